// What the agents did in one turn, in order: who spoke, what they thought, called and said.

import { box, code, element } from "./dom.js";
import { pretty } from "./format.js";
import { Markdown } from "./markdown.js";
import { hasEnded, isPaused } from "./run.js";
import { ToolCall } from "./tool_call.js";

export class Answer {
  node = box("answer");
  agent;
  #calls = [];
  #messages = [];
  // What the current model call has sent, which a restart takes back.
  #drafts = [];
  #message;
  #thought;
  #isFinished = false;

  // Resolves once its Markdown has been drawn.
  get shown() {
    return Promise.all(this.#messages.map((message) => message.shown));
  }

  hear(name, data) {
    switch (name) {
      case "agent_updated":
        this.#switchTo(data.agent);
        break;
      case "reasoning_part_added":
        this.#thought = undefined;
        break;
      case "reasoning_delta":
        this.#openThought().append(data.delta);
        break;
      case "reasoning_part_done":
        this.#openThought().textContent = data.text;
        this.#thought = undefined;
        break;
      case "text_delta":
        this.#write((this.#message?.text ?? "") + data.delta);
        break;
      case "message_output":
        this.#write(data.text);
        this.#settle();
        break;
      case "restart":
        this.#dropDrafts();
        break;
      case "tool_call":
        this.#call(data);
        break;
      case "tool_output":
        this.#call({ id: data.id, tool: data.tool }).finish(data);
    }
  }

  // A call without a result is running only while its run is.
  markCalls(status, run) {
    const waiting = [...(run?.approvals ?? []), ...(run?.questions ?? [])].map((each) => each.call_id);
    for (const call of this.#calls) {
      if (run?.unknown_outcomes?.some(({ id }) => id === call.id) && hasEnded(status)) call.mark("unknown");
      else if (call.isOpen && hasEnded(status)) call.mark("unfinished");
      else if (call.isOpen) call.mark(isPaused(status) || waiting.includes(call.id) ? "waiting" : "running");
    }
  }

  // Leave what the ended turn has kept: a stopped turn keeps its half-written text, and a failed one does not.
  finish({ status, response }) {
    if (this.#isFinished) return;
    this.#isFinished = true;
    if (status === "failed") this.#dropDrafts();
    if (typeof response === "string") {
      if (response && !this.#messages.some(({ text }) => text && response.includes(text))) this.#write(response);
    } else if (response != null) {
      if (/^\s*[[{]/.test(this.#messages.at(-1)?.text)) this.#messages.pop().node.remove(); // the same, as JSON text
      this.node.append(box("text", element("pre", { tabIndex: 0 }, code(pretty(response)))));
    }
  }

  #switchTo(agent) {
    if (agent === this.agent) return;
    this.#settle();
    const name = element("strong", {}, agent);
    this.node.append(this.agent ? box("speaker handoff", "Handed off to ", name) : box("speaker", name));
    this.agent = agent;
  }

  #write(text) {
    if (this.#message) return this.#message.set(text);
    this.#message = new Markdown(text);
    this.#messages.push(this.#message);
    this.#draft(this.#message.node);
  }

  #openThought() {
    return (this.#thought ??= this.#draft(element("div", { className: "thought", dir: "auto" })));
  }

  #draft(node) {
    this.#drafts.push(node);
    return this.node.appendChild(node);
  }

  #dropDrafts() {
    for (const node of this.#drafts) node.remove();
    this.#messages = this.#messages.filter((message) => message !== this.#message);
    this.#settle();
  }

  #settle() {
    this.#drafts = [];
    this.#message = this.#thought = undefined;
  }

  // Some hosts use one id for several calls, so only an open call can be the one meant.
  #call(data) {
    this.#settle();
    let call = this.#calls.find(({ id, isOpen }) => isOpen && id === data.id);
    if (!call) {
      call = new ToolCall(data);
      this.#calls.push(call);
      this.node.append(call.node);
    }
    return call;
  }
}
