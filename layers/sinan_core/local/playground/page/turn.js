// One message and what came of it. The transcript's words show at once, and the run's events fill in the rest.

import { Answer } from "./answer.js";
import { button } from "./controls.js";
import { arrange, box, element, setText, showEach, span } from "./dom.js";
import { storedFile } from "./files.js";
import { moment } from "./format.js";
import { messageNode } from "./message.js";
import { announce } from "./notices.js";
import { citationNode, distinctSources, outcomeNode, outcomeParts, spoken } from "./outcome.js";
import { FollowedRun, hasEnded, isRunning } from "./run.js";
import { whenNear } from "./scrolling.js";
import { Timeline } from "./timeline.js";
import { TurnActions } from "./turn_actions.js";
import { waitNode, waitsOf } from "./waits.js";

export class Turn {
  node = element("article", { className: "turn" });
  // As the transcript has it. An open detached call is not there yet, and has only `run_id` and `origin`.
  data;
  // Built from the run's events.
  answer = new Answer();
  #api;
  #conversation;
  #actions;
  #timeline;
  #withdraw;
  #place = {};
  // Stands for `answer` if the turn had ended when it was first drawn, until its events have been read.
  #summary;
  #isNear = false;
  #wasOpen;
  #announced;
  #heard = { file: [], citation: [] };
  #parts = {
    asked: box("asked"),
    files: element("ul", { className: "files", ariaLabel: "Returned files" }),
    citations: element("ol", { className: "citations", ariaLabel: "Sources" }),
    outcome: box("outcome"),
    waits: box("waits"),
    footer: element("footer"),
    time: span("time"),
  };

  constructor(api, conversation, data) {
    this.#api = api;
    this.#conversation = conversation;
    this.data = data;
    this.run = new FollowedRun(api, data.run_id, this);
    this.run.setStatus(data.status);
    this.#actions = new TurnActions(conversation);
    this.#timeline = new Timeline(api, data.run_id);
    this.#withdraw = button("Cancel", () => conversation.stop(this), "quiet");
    this.#wasOpen = !hasEnded(data.status);
    if (!this.#wasOpen) this.#summarize();
  }

  get status() {
    return this.run.status;
  }

  // Resolves once what the transcript has of it is drawn.
  get shown() {
    return this.#summary?.shown;
  }

  // `place` says whether it `isLast`, whether it `isDetached`, and whether it `isInLine` behind an open turn.
  update(data, place) {
    this.data = data;
    this.#place = place;
    this.run.setStatus(data.status);
    this.draw();
    if (this.#summary ? this.#isNear : !place.isInLine) this.run.catchUp();
  }

  hear(name, data) {
    this.answer.hear(name, data);
    this.#heard[name]?.push(data);
    if (this.#summary || name.endsWith("_delta")) return;
    this.draw();
    if (name === "agent_updated") this.#conversation.draw();
  }

  moved() {
    this.#conversation.draw();
    this.#conversation.changed();
  }

  draw() {
    const { data, status } = this;
    const { latest: run, trouble, isComplete } = this.run;
    const { asked, files, citations, outcome, waits, footer } = this.#parts;
    const isStored = hasEnded(data.status);
    if (isComplete && isStored) this.#finish();
    this.answer.markCalls(status, run);

    const said = { message: data.message, isOutcome: Boolean(data.origin), isLost: isStored && !data.message };
    const edit = data.run_id && (() => this.#conversation.composer.edit(this.data));
    showEach(asked, [said], () => messageNode(this.#api, said, edit));
    this.#drawSources(this.#parts, isStored);
    showEach(outcome, outcomeParts({ status, turn: data, run, trouble, isInLine: this.#place.isInLine }), outcomeNode);
    showEach(waits, hasEnded(status) ? [] : waitsOf(run), (wait) => waitNode(this.#api, this.run, wait));
    this.#drawFooter(footer);

    arrange(this.node, [asked, (this.#summary ?? this.answer).node, files, citations, outcome, waits, footer]);
    this.node.dataset.status = status;
    this.node.ariaBusy = isRunning(status) && !this.#place.isInLine && !trouble ? "true" : null;
    if (this.#wasOpen) this.#announce();
  }

  #summarize() {
    const { data } = this;
    this.#summary = new Answer();
    if (data.agent) this.#summary.hear("agent_updated", { agent: data.agent });
    this.#summary.finish(data);
    whenNear(this.node, () => {
      this.#isNear = Boolean(data.run_id);
      if (this.#isNear) this.run.catchUp();
    });
  }

  async #finish() {
    this.answer.finish(this.data);
    if (!this.#summary) return;
    await this.answer.shown;
    this.#summary = undefined;
    this.draw();
  }

  #drawSources({ files, citations }, isStored) {
    const { data } = this;
    const returned = isStored ? (data.files ?? []).filter(({ tool }) => tool) : this.#heard.file;
    showEach(files, returned, (file) => storedFile(this.#api, file));
    showEach(citations, distinctSources(isStored ? (data.citations ?? []) : this.#heard.citation), citationNode);
  }

  #drawFooter(footer) {
    const { data } = this;
    const { isLast, isInLine, isDetached } = this.#place;
    if (!hasEnded(data.status)) return arrange(footer, [(isInLine || isDetached) && this.#withdraw]);
    this.#actions.update(data, isLast);
    this.#timeline.update(data, this.run.latest);
    setText(this.#parts.time, data.created_at ? moment(data.created_at) : "");
    arrange(footer, [this.#actions.node, this.#parts.time, data.run_id && this.#timeline.node]);
  }

  #announce() {
    const { latest: run } = this.run;
    const stop = run && spoken(run) && JSON.stringify([run.status, waitsOf(run)]);
    if (!stop || stop === this.#announced) return;
    this.#announced = stop;
    announce(spoken(run));
  }
}
