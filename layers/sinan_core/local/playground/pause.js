// What a paused run waits for: cards for what is this user's to say, and a note for each of the rest.

import { identity, path, request } from "./api.js";
import { approvalCards } from "./approvals.js";
import { box } from "./dom.js";
import { questionCard } from "./questions.js";

const POLL_INTERVAL = 1000;
const until = (seconds) => `until ${new Date(seconds * 1000).toLocaleString()}`;

// Neither a role nor being an operator counts for one's own run.
const isMine = ({ approvers }) => !approvers || approvers.includes("requester") || approvers.includes(identity.caller);

// `send` gets the request that carries the run on.
export function pauseNodes({ run_id: id, approvals = [], questions = [], waits = [] }, send) {
  const post = (route, body) => send({ url: path("runs", id, route), body: { ...body, stream: true } });
  const notes = [
    ...approvals
      .filter((approval) => !isMine(approval))
      .map(({ tool, approvers, expires_at: end }) => `${tool} waits for a decision by ${approvers.join(" or ")}, ${until(end)}.`),
    ...waits.map(({ kind, name, until: end }) =>
      kind === "sleep" ? `Sleeping ${until(end)}.` : `Waiting for the signal ${name}, ${until(end)}.`,
    ),
  ];
  return [
    ...questions.map((question) => questionCard(question, (answer) => post("answers", { answers: [answer] }))),
    ...approvalCards(approvals.filter(isMine), (decisions) => post("approvals", { decisions })),
    ...notes.map((text) => box("note", text)),
  ];
}

const standing = ({ status, approvals = [], questions = [], waits = [] }) =>
  JSON.stringify([status, [...approvals, ...questions].map(({ id }) => id), waits.map(({ name, until: end }) => [name, end])]);

// Resolves to true once time or somebody else has moved the run on, or to false once `isWanted` no longer holds.
export async function movedOn(run, isWanted) {
  while (isWanted()) {
    await new Promise((resume) => setTimeout(resume, POLL_INTERVAL));
    // A run that has been deleted has moved on too. Any other failure may pass.
    const now = await request(path("runs", run.run_id)).catch((error) => (error.status === 404 ? {} : run));
    if (standing(now) !== standing(run)) return isWanted();
  }
  return false;
}
