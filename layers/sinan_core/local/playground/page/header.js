// The bar above the conversation: its title, who is answering, and what can be done with the session.

import { go } from "./address.js";
import { labelled, onPress } from "./controls.js";
import { openDialog } from "./dialog.js";
import { $, element, setText } from "./dom.js";
import { announce } from "./notices.js";

// Without `session`, it has only a title. The tab's own title stays as it is, since the browser's history keeps that.
export function showHeader({ title, speaker, session, api, changed }) {
  setText($("title"), title);
  setText($("speaker"), speaker ? `Talking to ${speaker}` : "");
  $("session-actions").hidden = !session;
  if (!session) return;

  const id = session.session_id;
  const leave = (message) => {
    announce(message);
    go();
    changed();
  };
  $("rename").onclick = () => {
    const input = element("input", { dir: "auto", required: true, value: session.title ?? "" });
    openDialog({ title: "Rename the session", content: [labelled("Title", input)], confirm: "Save" }, async () => {
      await api.rename(id, input.value.trim());
      await changed();
    });
    input.select();
  };
  onPress($("archive"), async () => {
    await api.archive(id);
    leave("The session is archived until its next message.");
  });
  $("delete").onclick = () => {
    const warning = element(
      "p",
      {},
      element("bdi", {}, `“${title}”`),
      " and its files will be erased, and its open runs stopped.",
    );
    openDialog({ title: "Delete the session?", content: [warning], confirm: "Delete", isDangerous: true }, async () => {
      await api.delete(id);
      leave("The session is deleted.");
    });
  };
}
