// The session that is open, or the one that the next message will start.

import { addressOf, go, remember } from "./address.js";
import { Api, NoAnswer } from "./api.js";
import { Composer } from "./composer.js";
import { $, arrange, box, element, note } from "./dom.js";
import { newestOnly } from "./freshness.js";
import { showHeader } from "./header.js";
import { toSendAgain } from "./message.js";
import { loading } from "./notices.js";
import { pinToEnd } from "./scrolling.js";
import { Transcript } from "./transcript.js";

export class Conversation {
  id;
  // As the server last described it: nothing until then, and null if it has no such session.
  session;
  #api;
  #agents;
  #transcript;
  #lastTry;
  #blank = box("blank");

  // `changed` is called when this page has changed something on the server, or has seen a run move on.
  constructor(place, agents, changed) {
    this.id = place.session;
    this.changed = changed;
    this.#api = new Api(place);
    this.#agents = agents;
    this.#transcript = new Transcript(this.#api, this);
    this.composer = new Composer(this.#api, this);
    this.composer.reset();
    this.draw();
    pinToEnd();
  }

  get isBusy() {
    return Boolean(this.#transcript.open);
  }

  close() {
    this.#api.close();
  }

  refresh() {
    return this.id ? loading("session", this.#reload) : this.#agents.refresh();
  }

  draw() {
    if (this.#api.isClosed) return; // the header and the composer are another's by now
    const { session, id } = this;
    const speaker = this.#transcript.open?.answer.agent ?? session?.agent;
    showHeader({ title: titleOf(id, session), speaker, session, api: this.#api, changed: this.changed });
    $("welcome").hidden = Boolean(id);
    $("composer").hidden = Boolean(id) && !session;
    arrange($("view"), [session === null ? this.#blank : session && this.#transcript.node]);
    this.composer.draw();
  }

  // Resolves once the server has accepted the message.
  async send(fields, onBusy) {
    if (!this.session?.entry && !this.#agents.chosen) await this.#agents.refresh();
    const agent = this.session?.entry ?? this.#agents.chosen;
    if (!agent) throw new Error("There is no agent that this caller may use.");
    const turn = { ...fields, session_id: this.id, on_busy: onBusy };
    // A queued turn is not streamed, as a browser has only six connections to a host.
    const events = await this.#start(agent, turn, onBusy !== "queue");
    pinToEnd();
    if (!events) return void this.changed();
    const { value: first } = await events.next();
    if (!first) throw new NoAnswer();
    this.#lastTry = undefined;
    if (!this.id) remember({ session: (this.id = first.data.session_id) });
    this.session ??= { session_id: this.id, entry: agent };
    const message = typeof fields.message === "string" ? fields.message : null;
    this.#transcript.add({ ...fields, message, run_id: first.data.run_id, status: "in_progress" }, events);
    this.draw();
    this.changed();
  }

  regenerate({ run_id: runId, message }) {
    return this.send({ message: toSendAgain(message), replace: runId }, "reject");
  }

  async stop(turn = this.#transcript.open) {
    if (turn) await this.#api.cancel(turn.run.id);
    await this.changed();
  }

  async rate({ run_id: runId }, feedback) {
    const run = await this.#api.rate(runId, feedback);
    const turn = this.#transcript.turns.find(({ data }) => data.run_id === runId);
    if (turn) Object.assign(turn, { data: { ...turn.data, feedback: run.feedback } }).draw();
    await this.changed();
  }

  async forkAfter(data) {
    const turns = this.#transcript.turns.map((turn) => turn.data);
    const next = turns.slice(turns.indexOf(data) + 1).find((turn) => turn.run_id);
    const fork = await this.#api.fork(this.id, next?.run_id);
    go({ session: fork.session_id });
  }

  // A message whose answer was lost is sent again under the same key, so it cannot run twice.
  async #start(agent, turn, live) {
    const what = JSON.stringify([agent, turn.message, turn.replace]);
    if (this.#lastTry?.what !== what) this.#lastTry = { what, key: crypto.randomUUID() };
    try {
      const events = await this.#api.start(agent, turn, this.#lastTry.key, live);
      if (!events) this.#lastTry = undefined;
      return events;
    } catch (error) {
      if (error.code === "session_busy") this.changed();
      throw error;
    }
  }

  #reload = newestOnly(
    () => Promise.all([this.#api.session(this.id), this.#api.turns(this.id)]).catch(nullIfMissing),
    async (found) => {
      const [session, page] = found ?? [null, { turns: [] }];
      this.#transcript.showNewest(page, session?.detached);
      if (this.session === undefined) await Promise.all(this.#transcript.turns.map((turn) => turn.shown));
      if (!session && this.session !== null) this.#blank.replaceChildren(...missing(this.#api.caller));
      this.session = session;
      this.draw();
    },
  );
}

function titleOf(id, session) {
  if (!id) return "New session";
  if (session === undefined) return "Loading…";
  return session ? (session.title ?? "Untitled session") : "No such session";
}

function nullIfMissing(error) {
  if (error.code !== "session_not_found") throw error;
  return null;
}

function missing(caller) {
  return [
    element("h2", {}, `The server has no such session for ${caller}`),
    note("It was deleted, or it is another caller's, or the server has restarted without its data."),
    element("a", { href: addressOf() }, "Start a new session"),
  ];
}
