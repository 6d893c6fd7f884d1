// A modal form. The browser keeps the focus in it, closes it on Escape, and gives the focus back.

import { form, submitButton } from "./controls.js";
import { box, element } from "./dom.js";

// It stays open until `work` has succeeded.
export function openDialog({ title, content, confirm, isDangerous }, work) {
  const dialog = element("dialog", { ariaLabel: title, onclose: () => dialog.remove() });
  const cancel = element("button", { type: "button", autofocus: isDangerous, onclick: () => dialog.close() }, "Cancel");
  const actions = box("actions", cancel, submitButton(confirm, isDangerous && { className: "danger" }));
  const submit = async () => {
    await work();
    dialog.close();
  };
  dialog.append(form({}, submit, element("h2", {}, title), ...content, actions));
  document.body.append(dialog);
  dialog.showModal();
}

export const closeDialogs = () => document.querySelectorAll("dialog").forEach((dialog) => dialog.close());
