// How a turn stands or has ended, in words.

import { box, code, element, link, note } from "./dom.js";

const FAILURES = {
  approval_expired: "Nobody decided in time",
  budget_exceeded: "A spending limit was reached",
  catalog_changed: "The catalog changed while the run was stopped",
  context_overflow: "The request is too long for the model",
  input_guardrail_tripwire: "A guardrail blocked the message",
  interrupted: "The run was cut off and given up",
  max_turns: "The agent took too many steps",
  model_behavior: "The model's answer could not be used",
  model_refusal: "The model refused to answer",
  model_timeout: "The model took too long",
  output_guardrail_tripwire: "A guardrail blocked the answer",
  provider_auth: "The provider refused the key",
  provider_error: "The model's provider failed",
  provider_rejected: "The provider refused the request",
  rate_limited: "The provider is limiting requests",
  tool_guardrail_tripwire: "A guardrail blocked a tool call",
  wait_expired: "What the run waited for never came",
};

const failureTitle = (kind) => FAILURES[kind] ?? "The run failed";

// What a screen reader is told when a run stops: the whole answer once, and not each word as it comes.
export function spoken({ status, agent, response, error_kind: kind }) {
  return {
    completed: `${agent} answered: ${typeof response === "string" ? response : JSON.stringify(response)}`,
    failed: failureTitle(kind),
    cancelled: "Stopped.",
    requires_action: `${agent} is waiting for a decision or an answer.`,
    waiting: `${agent} is waiting for a signal or a time.`,
  }[status];
}

// Plain data for `outcomeNode`, so that a turn redraws only what has changed.
export function outcomeParts({ status, turn, run, trouble, isInLine }) {
  const kind = turn.error_kind ?? run?.error_kind;
  return [
    ...(run?.decisions ?? []).map((decision) => ({ decision })),
    ...(status === "in_progress" ? [] : (run?.unknown_outcomes ?? [])).map((unknown) => ({ unknown })),
    status === "failed" && { failure: { kind, message: run?.error, guardrail: run?.guardrail?.name } },
    status === "cancelled" && { remark: "Stopped." },
    isInLine && { remark: "Queued behind the open turn." },
    trouble && { remark: `This turn could not be brought up to date. ${trouble}` },
  ];
}

export function outcomeNode({ decision, unknown, failure, remark }) {
  if (decision) return decisionNote(decision);
  if (unknown) {
    const step = unknown.step && ` in its step “${unknown.step}”`;
    return box(
      "notice warning",
      element("p", {}, code(unknown.tool), " was cut off", step, ". It may have taken effect."),
    );
  }
  if (failure) {
    const detail = failure.guardrail ? `It did not pass ${failure.guardrail}.` : failure.message;
    return box("notice failure", element("strong", {}, failureTitle(failure.kind)), detail && element("p", {}, detail));
  }
  return note(remark);
}

function decisionNote({ tool, approve, by, reason, original_arguments: original }) {
  const verdict = approve ? ` was approved${original ? " with changes" : ""}` : " was rejected";
  return note(
    code(tool ?? "A call"),
    verdict,
    by && ` by ${by}`,
    reason ? ": " : ".",
    reason && element("bdi", {}, reason),
  );
}

// A model can cite one source in several places.
export const distinctSources = (citations) => [
  ...new Map(citations.map((each) => [each.url ?? each.file_id ?? each.filename, each])).values(),
];

export function citationNode({ url, title, filename, file_id: fileId }) {
  if (!url) return element("li", { dir: "auto" }, filename ?? fileId);
  const host = URL.parse(url)?.hostname;
  return element("li", {}, link(url, element("bdi", {}, title || url)), title && host && ` · ${host}`);
}
