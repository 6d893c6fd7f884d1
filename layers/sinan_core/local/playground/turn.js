// One user message and all that the agents did about it, from live events or from stored history.

import { box, element, pretty, span } from "./dom.js";

const HANDOFF = "transfer_to_";
// History has this, in the role of the user, before the outcome of a detached call.
const OUTCOME_NOTICE = "[This is a notice from the system, and not from the user.";
const textOf = (content) =>
  typeof content === "string" ? content : (content ?? []).map((part) => part.text ?? part.refusal ?? "").join("");

export class Turn {
  id;
  lastEventId;
  seen = new Set();
  result;
  pause;
  detached = false;
  #agent;
  #text;
  #thought;
  #unsettled = [];
  #tools = new Map();
  #said = false;

  constructor(message, onStart = () => {}) {
    this.message = message;
    this.onStart = onStart;
    this.body = box("body");
    this.waiting = box("waiting");
    this.footer = box("footer");
    const asked = message && element("div", { className: "user", dir: "auto" }, message);
    this.node = element("article", { className: "turn" }, asked, this.body, this.waiting, this.footer);
  }

  show(name, data) {
    switch (name) {
      case "run":
        this.id = data.run_id;
        return this.onStart(data);
      case "agent_updated":
        return this.#switchTo(data.agent);
      case "reasoning_part_added":
        return void (this.#thought = undefined);
      case "reasoning_delta":
        return (this.#thought ??= this.#draft("thought")).append(data.delta);
      case "reasoning_part_done":
        (this.#thought ?? this.#draft("thought")).textContent = data.text;
        return void (this.#thought = undefined);
      case "text_delta":
        return (this.#text ??= this.#draft("text")).append(data.delta);
      case "message_output":
        (this.#text ?? this.#draft("text")).textContent = data.text;
        this.#said = true;
        return this.#settle();
      case "restart":
        for (const node of this.#unsettled) node.remove();
        return this.#settle();
      case "tool_call":
        return this.#call(data);
      case "tool_output":
        return this.#output(data);
      case "requires_action":
      case "waiting":
      case "answer":
      case "error":
        return this.#end(data);
    }
  }

  showStored(item) {
    if (item.type === "reasoning") {
      for (const part of item.summary ?? []) this.show("reasoning_part_done", part);
    } else if (item.type === "function_call" && item.name.startsWith(HANDOFF)) {
      this.body.append(box("handoff", "Handed off to ", element("strong", {}, item.name.slice(HANDOFF.length))));
    } else if (item.type === "function_call") {
      this.#call({ id: item.call_id, tool: item.name, arguments: item.arguments });
    } else if (item.type === "function_call_output" && this.#tools.has(item.call_id)) {
      this.#output({ id: item.call_id, output: item.output, status: item.status });
    } else if (item.role === "assistant") {
      this.show("message_output", { text: textOf(item.content) });
    }
  }

  static fromHistory(items) {
    const turns = [];
    for (const item of items) {
      if (item.role !== "user") turns.at(-1)?.showStored(item);
      else if (textOf(item.content).startsWith(OUTCOME_NOTICE)) turns.push(Turn.ofDetachedCall());
      else turns.push(new Turn(textOf(item.content)));
    }
    return turns;
  }

  static ofDetachedCall(id) {
    const turn = Object.assign(new Turn(null), { id, detached: true });
    turn.body.append(box("handoff", "A call from an earlier turn"));
    return turn;
  }

  fail(title, detail) {
    this.body.append(box("failure", element("strong", {}, title), detail));
  }

  #draft(className) {
    const node = this.body.appendChild(element("div", { className, dir: "auto" }));
    this.#unsettled.push(node);
    return node;
  }

  #settle() {
    this.#unsettled = [];
    this.#text = this.#thought = undefined;
  }

  #switchTo(agent) {
    if (agent === this.#agent) return;
    const name = element("strong", {}, agent);
    this.body.append(this.#agent ? box("handoff", "Handed off to ", name) : box("speaker", name));
    this.#agent = agent;
  }

  #call({ id, tool, arguments: given }) {
    this.#settle();
    if (this.#tools.get(id)?.classList.contains("running")) return;
    const brief = span("brief", pretty(given ?? "", 0).slice(0, 200));
    const summary = element("summary", {}, span("state"), element("code", {}, tool), brief);
    const card = element("details", { className: "tool running" }, summary, ...labelled("Arguments", given));
    this.#tools.set(id, this.body.appendChild(card));
  }

  #output({ id, tool, output, status }) {
    if (!this.#tools.has(id)) this.#call({ id, tool });
    const card = this.#tools.get(id);
    card.classList.replace("running", stateOf(status, pretty(output, 0)));
    card.append(...labelled("Result", output));
  }

  #end(run) {
    this.result = run;
    if (run.status === "completed" && !this.#said && !this.#text) {
      this.#draft("text").append(typeof run.response === "string" ? run.response : pretty(run.response));
    } else if (run.status === "cancelled") {
      this.body.append(box("note", "The run was cancelled."));
    } else if (run.status === "failed") {
      this.fail(run.error_kind, run.guardrail?.name ? `${run.error} (${run.guardrail.name})` : run.error);
    }
    this.#settle();
  }
}

// In history, only the output may tell.
function stateOf(status, output) {
  if (status === "pending" || output.startsWith('{"status":"pending","run_id":')) return "pending";
  return status === "failed" || /^\{\s*"error":\s*"/.test(output) ? "failed" : "done";
}

// An end user gets null for the data of a tool that is not `visible`.
function labelled(label, value) {
  return value === undefined || value === null ? [] : [box("label", label), element("pre", {}, pretty(value))];
}
