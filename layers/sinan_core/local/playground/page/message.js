// A user's message, which is text or a list of parts.

import { iconButton } from "./controls.js";
import { box, element } from "./dom.js";
import { storedFile } from "./files.js";

const partsOf = (message) => (typeof message === "string" ? [{ type: "text", text: message }] : (message ?? []));

export const filesIn = (message) => partsOf(message).filter(({ type }) => type === "file");

export function textIn(message) {
  return partsOf(message)
    .flatMap(({ type, text }) => (type === "text" ? [text] : []))
    .join("\n");
}

// A stored message says more of its files than a client may.
export function toSendAgain(message) {
  if (typeof message === "string") return message;
  return message.map((part) => (part.type === "file" ? { type: "file", file_id: part.file_id } : part));
}

// A turn that `isOutcome` reports a detached call. A message `isLost` if its turn ended before guardrails passed it.
export function messageNode(api, { message, isOutcome, isLost }, edit) {
  if (isOutcome) return box("speaker handoff", "A call from an earlier turn");
  if (!message) return box("user withheld", isLost ? "This message was not kept." : "…");
  const text = textIn(message);
  const files = filesIn(message).map((file) => storedFile(api, file));
  return box(
    "question",
    element("h2", { className: "unseen" }, "You said"),
    element("ul", { className: "files", ariaLabel: "Attached files" }, ...files),
    box(
      "bubble",
      edit && iconButton("edit", "Edit message", edit),
      text && element("div", { className: "user", dir: "auto" }, text),
    ),
  );
}
