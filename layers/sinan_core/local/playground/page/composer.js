// The box in which a message is written or edited, with Send and Stop.

import { Attachments } from "./attachments.js";
import { act, onPress } from "./controls.js";
import { $, setText } from "./dom.js";
import { filesIn, textIn } from "./message.js";

// It belongs to one conversation, so a draft cannot be sent to another session or as another caller.
export class Composer {
  #conversation;
  #attachments;
  // While an earlier message is edited: its run, and the draft that was put aside for it.
  #editing;

  constructor(api, conversation) {
    this.#conversation = conversation;
    this.#attachments = new Attachments(api, () => this.draw());
    this.#listen();
    $("composer").ariaBusy = $("stop").ariaBusy = null;
    $("message").readOnly = false;
  }

  draw() {
    const { isBusy } = this.#conversation;
    $("stop").hidden = !isBusy;
    $("interrupt").hidden = !isBusy || this.#isEmpty;
    $("editing").hidden = !this.#editing;
    $("send").ariaDisabled = String(this.#isEmpty);
    setText($("send"), isBusy ? "Queue" : "Send");
  }

  edit({ run_id: runId, message }) {
    const aside = this.#editing?.aside ?? { text: $("message").value, entries: this.#attachments.entries };
    this.#editing = { runId, aside };
    this.#show({ text: textIn(message), entries: [] });
    for (const file of filesIn(message)) this.#attachments.keep(file);
    $("message").focus();
  }

  // Go back to the draft that an edit has put aside, or else to an empty box.
  reset() {
    const aside = this.#editing?.aside ?? { text: "", entries: [] };
    this.#editing = undefined;
    this.#show(aside);
  }

  get #isEmpty() {
    return !$("message").value.trim() && !this.#attachments.entries.length;
  }

  #show({ text, entries }) {
    $("message").value = text;
    this.#attachments.entries = entries;
  }

  // The message stays in the box until the server has taken it.
  #send(onBusy) {
    if (this.#isEmpty) return;
    act($("composer"), "Sending", async () => {
      const text = $("message").value;
      $("message").readOnly = true;
      try {
        const files = await this.#attachments.parts();
        const words = text.trim() ? [{ type: "text", text }] : [];
        const message = files.length ? [...words, ...files] : text;
        await this.#conversation.send({ message, replace: this.#editing?.runId }, onBusy);
        this.reset();
      } finally {
        $("message").readOnly = false;
      }
    });
  }

  #attach(files) {
    if (!$("composer").hidden && !$("composer").ariaBusy) for (const file of files) this.#attachments.upload(file);
  }

  #listen() {
    $("composer").onsubmit = (event) => {
      event.preventDefault();
      this.#send(this.#conversation.isBusy ? "queue" : "reject");
    };
    $("interrupt").onclick = () => this.#send("interrupt");
    onPress($("stop"), () => this.#conversation.stop());
    $("stop-editing").onclick = () => this.reset();

    $("message").oninput = () => this.draw();
    $("message").onkeydown = (event) => {
      if (event.isComposing) return;
      if (event.key === "Escape" && this.#editing) this.reset();
      if (event.key === "Enter" && !event.shiftKey) {
        event.preventDefault();
        $("composer").requestSubmit();
      }
    };

    $("attach").onclick = () => $("picker").click();
    $("picker").onchange = ({ target }) => {
      this.#attach(target.files);
      target.value = "";
    };
    // Text that is copied from a document often comes with a picture of itself.
    $("message").onpaste = ({ clipboardData }) =>
      clipboardData.getData("text/plain") || this.#attach(clipboardData.files);
    document.ondragover =
      document.ondragleave =
      document.ondrop =
        (event) => {
          if (!event.dataTransfer.types.includes("Files")) return;
          event.preventDefault();
          $("composer").classList.toggle("dropping", event.type === "dragover");
          if (event.type === "drop") this.#attach(event.dataTransfer.files);
        };
  }
}
