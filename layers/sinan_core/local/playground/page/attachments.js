// The files of the message that is being written. Each is uploaded as soon as it is added.

import { iconButton } from "./controls.js";
import { $, arrange, box, element } from "./dom.js";
import { tileContent } from "./files.js";
import { announce } from "./notices.js";

export class Attachments {
  #api;
  #entries = [];
  #changed;

  constructor(api, changed) {
    this.#api = api;
    this.#changed = changed;
  }

  get entries() {
    return this.#entries;
  }

  set entries(entries) {
    this.#entries = entries;
    arrange(
      $("attachments"),
      entries.map(({ node }) => node),
    );
    this.#changed();
  }

  upload(file) {
    // A browser knows no type for many text files. The server checks the content.
    const info = { name: file.name, size: file.size, media_type: file.type || "text/plain" };
    const preview = URL.createObjectURL(file);
    this.#add(info, this.#api.upload(file, info.media_type), () => preview).finally(() => URL.revokeObjectURL(preview));
  }

  // A file of an earlier message, which is being edited.
  keep(info) {
    this.#add(info, Promise.resolve(info.file_id), async () => (await this.#api.file(info.file_id)).url);
  }

  // Waits for the uploads. A message is not sent without a file that has failed.
  parts() {
    const part = async ({ name, id }) => ({
      type: "file",
      file_id: await id.catch(() => Promise.reject(new Error(`${name} was not uploaded. Remove it to send the rest.`))),
    });
    return Promise.all(this.#entries.map(part));
  }

  async #add(info, id, source) {
    const { nodes, detail, showImage } = tileContent(info, source);
    const remove = iconButton(
      "close",
      `Remove ${info.name}`,
      () => (this.entries = this.#entries.filter((each) => each !== entry)),
    );
    const tile = box("file", ...nodes, remove);
    const entry = { name: info.name, id, node: element("li", {}, tile) };
    this.entries = [...this.#entries, entry];
    const [sizeText, shown] = [detail.textContent, showImage()];
    detail.textContent = "Uploading…";
    try {
      await id;
      detail.textContent = sizeText;
      announce(`${info.name} is attached.`);
    } catch (error) {
      if (this.#api.isClosed) return;
      tile.classList.add("failed");
      detail.textContent = error.message;
      announce(`${info.name} was not uploaded. ${error.message}`);
    }
    await shown;
  }
}
