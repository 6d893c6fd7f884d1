// The card on which a call is approved, edited or rejected.

import { form, labelled, submitButton } from "./controls.js";
import { box, code, element, note } from "./dom.js";
import { fieldFor, schemaLike } from "./fields.js";
import { isObject, moment, pretty, visible } from "./format.js";
import { announce } from "./notices.js";

// The card shows nothing as decided. It goes when the server no longer lists the approval.
export function approvalCard(approval, decide) {
  const { id, tool, arguments: given } = approval;
  const shown = box("arguments", argumentList(given));
  const reason = element("input", { dir: "auto", maxLength: 2000, onkeydown: ignoreEnter });
  const approve = submitButton("Approve");
  const edit = element("button", { type: "button", className: "quiet", hidden: !isObject(given) }, "Edit arguments");
  let editor;

  edit.onclick = () => {
    editor = editor ? undefined : fieldFor(schemaLike(given), { label: "Arguments", value: given });
    shown.replaceChildren(editor?.node ?? argumentList(given));
    edit.textContent = editor ? "Undo edits" : "Edit arguments";
    approve.textContent = editor ? "Approve with edits" : "Approve";
    shown.querySelector("input, textarea")?.focus();
  };
  shown.onkeydown = ignoreEnter;

  const submit = async (pressed) => {
    const isApproved = pressed === approve;
    const edited = isApproved ? editor?.read() : undefined;
    await decide({ id, approve: isApproved, reason: reason.value.trim() || undefined, arguments: edited });
    announce(`${tool} was ${isApproved ? "approved" : "rejected"}.`);
  };
  const title = element("h2", {}, code(tool), " needs your approval");
  const actions = box("actions", edit, submitButton("Reject", { className: "", formNoValidate: true }), approve);
  const properties = { className: "card approval", ariaLabel: `Approval of ${tool}` };
  return form(
    properties,
    submit,
    title,
    origin(approval),
    shown,
    labelled("Reason for your decision (optional)", reason),
    actions,
  );
}

// Enter in a field would press one of the two buttons, and neither is a safe guess.
function ignoreEnter(event) {
  if (event.key === "Enter" && event.target.matches("input")) event.preventDefault();
}

function origin({ requester, tenant, agent, server, expires_at: end }) {
  const who = requester && `For ${visible(requester)}${tenant ? ` of ${visible(tenant)}` : ""}`;
  const facts = [who, agent && `Called by ${agent}`, server && `On ${server}`, end && `Lapses ${moment(end)}`];
  return note(facts.filter(Boolean).join(" · "));
}

export function argumentList(given) {
  if (!isObject(given)) return element("pre", {}, pretty(given));
  const rows = Object.entries(given).flatMap(([name, value]) => [
    element("dt", {}, visible(name)),
    element(
      "dd",
      {},
      element("bdi", {}, visible(typeof value === "string" && value ? value : JSON.stringify(value, null, 2))),
    ),
  ]);
  return rows.length ? element("dl", {}, ...rows) : note("It takes no arguments.");
}
