// What an open run waits for: a card for each thing that this caller can give, and a note for the rest.

import { approvalCard, argumentList } from "./approval.js";
import { form, submitButton } from "./controls.js";
import { box, code, element, note } from "./dom.js";
import { fieldFor } from "./fields.js";
import { moment, visible } from "./format.js";

// Plain data for `waitNode`.
export function waitsOf({ approvals = [], questions = [], client_calls: calls = [], waits = [] } = {}) {
  return [
    ...questions.map((question) => ({ question })),
    ...approvals.map((approval) => ({ approval })),
    ...calls.map((call) => ({ call })),
    ...waits.map((wait) => ({ [wait.kind]: wait })),
  ];
}

export function waitNode(api, run, { question, approval, call, signal, sleep }) {
  const answer = (id) => (value) => run.give((live) => api.answer(run.id, { id, value }, live));
  if (question) {
    const title = element("h2", { dir: "auto" }, visible(question.prompt));
    return valueCard([title], fieldFor(question.schema, { label: "Your answer" }), "Answer", answer(question.id));
  }
  if (call) {
    const title = element("h2", {}, code(call.tool), " runs in the client, which has not answered");
    return valueCard(
      [title, argumentList(call.arguments)],
      fieldFor({}, { label: "Result" }),
      "Send result",
      answer(call.id),
    );
  }
  if (signal) {
    const title = element("h2", {}, "Waiting for the signal ", code(visible(signal.name)));
    const send = (value) => run.give(async () => void (await api.signal(run.id, signal.name, value)));
    const field = fieldFor({}, { label: "Value", required: false });
    return valueCard([title, note(`Until ${moment(signal.until)}`)], field, "Send signal", send);
  }
  if (sleep) return box("notice", `Sleeping until ${moment(sleep.until)}.`);
  if (!isCallers(approval, api.caller)) {
    const { tool, approvers, expires_at: end } = approval;
    const text = element(
      "p",
      {},
      code(tool),
      ` waits for a decision by ${approvers.join(" or ")}, until ${moment(end)}.`,
    );
    return box("notice", text, note("Sign in as one of them, and it is under Approvals."));
  }
  return approvalCard(approval, (decision) => run.give((live) => api.decide(run.id, decision, live)));
}

// Neither a role nor being an operator counts for one's own run.
const isCallers = ({ approvers }, caller) =>
  !approvers?.length || approvers.includes("requester") || approvers.includes(caller);

function valueCard([title, ...rest], field, action, send) {
  const properties = { className: "card", ariaLabel: title.textContent };
  return form(properties, () => send(field.read()), title, ...rest, field.node, box("actions", submitButton(action)));
}
