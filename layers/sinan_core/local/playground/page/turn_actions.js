// What can be done with a turn that has ended: copy, regenerate, fork and rate it.

import { iconButton, labelled } from "./controls.js";
import { openDialog } from "./dialog.js";
import { arrange, box, element } from "./dom.js";
import { pretty } from "./format.js";
import { announce } from "./notices.js";

export class TurnActions {
  node = box("turn-actions");
  #turn;
  #conversation;
  #buttons;

  constructor(conversation) {
    this.#conversation = conversation;
    this.#buttons = {
      copy: iconButton("copy", "Copy the answer", () => this.#copy()),
      regenerate: iconButton("redo", "Regenerate", () => conversation.regenerate(this.#turn)),
      fork: iconButton("fork", "Fork from here", () => conversation.forkAfter(this.#turn)),
      good: iconButton("good", "Good answer", () => this.#score(1)),
      bad: iconButton("bad", "Bad answer", () => this.#score(-1)),
      comment: iconButton("comment", "Comment on the answer", () => this.#comment()),
    };
  }

  update(turn, isLast) {
    this.#turn = turn;
    const { copy, regenerate, fork, good, bad, comment } = this.#buttons;
    good.ariaPressed = String(turn.feedback?.score === 1);
    bad.ariaPressed = String(turn.feedback?.score === -1);
    // The run of a copied turn, and so its feedback, belongs to the original session.
    const rating = turn.run_id && !turn.copied_from ? [good, bad, turn.feedback && comment] : [];
    arrange(this.node, [
      turn.response != null && copy,
      isLast && turn.run_id && turn.message && regenerate,
      fork,
      ...rating,
    ]);
  }

  async #copy() {
    const { response } = this.#turn;
    await navigator.clipboard.writeText(typeof response === "string" ? response : pretty(response));
    announce("Copied.");
  }

  // Pressing the same one again takes the feedback back.
  #score(score) {
    const { feedback } = this.#turn;
    return this.#conversation.rate(
      this.#turn,
      feedback?.score === score ? undefined : { score, comment: feedback?.comment },
    );
  }

  #comment() {
    const { score, comment = "" } = this.#turn.feedback;
    const input = element("textarea", { rows: 3, dir: "auto", value: comment });
    const dialog = { title: "Comment on the answer", content: [labelled("Comment", input)], confirm: "Save" };
    openDialog(dialog, () => this.#conversation.rate(this.#turn, { score, comment: input.value.trim() || undefined }));
  }
}
