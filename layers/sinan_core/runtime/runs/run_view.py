"""What a journal amounts to for the run's caller."""

from __future__ import annotations

from dataclasses import replace

from sinan_core.errors import RunErrorKind
from sinan_core.items import citations_in
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.entries import ApprovalWait, QuestionWait, Result, SignalWait, Sleep, Wait
from sinan_core.runtime.journal.places import OPENED, ROOT
from sinan_core.runtime.verdicts import guardrail_report
from sinan_core.sdk.failures import classify_run_error, safe_message
from sinan_core.stores.record import RunRecord
from sinan_core.text import clean_text
from sinan_core.types.runs import Approval, OpenWait, Question, Run, Status, TimedStep, UnknownOutcome


def run_view(record: RunRecord, status: Status, journal: Contents | None = None) -> Run:
    """The run as every door reports it, without a response, an error, or what it waits for."""
    journal = journal or Contents()
    responses = [response for _, response in journal.responses() if not response.detached]
    return Run(
        run_id=record.run_id,
        status=status,
        agent=_active_agent(record, journal),
        session_id=record.session_id,
        response=None,
        tools_called=[begun.tool for _, begun in journal.begun_tools()],
        usage=journal.tokens().to_usage(),
        reasoning=journal.thoughts(),
        unknown_outcomes=_unknown_outcomes(journal),
        citations=list(dict.fromkeys(each for response in responses for each in citations_in(response.output))),
        model=responses[-1].model if responses else None,
        provider=responses[-1].provider if responses else None,
        detached=[result.detached for result in journal.all(Result) if result.detached],
    )


def with_failure(run: Run, error: BaseException) -> Run:
    kind = classify_run_error(error)
    return replace(
        run,
        status="cancelled" if kind is RunErrorKind.CANCELLED else "failed",
        response=None,
        error=clean_text(safe_message(error)),
        error_kind=kind,
        guardrail=guardrail_report(error),
    )


def with_waits(run: Run, waits: list[Wait]) -> Run:
    approvals, questions, others = [], [], []
    for wait in waits:
        if isinstance(wait, ApprovalWait):
            approvals.append(
                Approval(wait.id, wait.tool, wait.arguments, wait.approvers, wait.agent, wait.server, wait.until)
            )
        elif isinstance(wait, QuestionWait):
            questions.append(Question(wait.id, wait.prompt, wait.schema, wait.until))
        elif isinstance(wait, Sleep | SignalWait):
            others.append(OpenWait("sleep" if isinstance(wait, Sleep) else "signal", wait.name, wait.until))
    return replace(run, approvals=approvals, questions=questions, waits=others)


def timeline(journal: Contents) -> list[TimedStep]:
    """When each model and tool call ran."""
    steps = []
    for conversation in (ROOT, *(call.sub_agent for call in journal.calls(sub_agents=True))):
        depth = conversation.depth
        for _, each in journal.responses(conversation):
            usage = each.tokens.to_usage()
            if not each.detached:
                steps.append(TimedStep("model", each.agent, each.model, depth, each.started, each.ended, usage=usage))
        for call, begun in journal.begun_tools(conversation):
            result = journal.get(call.result) or Result()
            steps.append(
                TimedStep("tool", begun.agent, begun.tool, depth, begun.started, result.ended, failed=result.failed)
            )
    return sorted(steps, key=lambda step: step.started)


def _active_agent(record: RunRecord, journal: Contents) -> str:
    opened = journal.get(OPENED)
    agent = opened.agent if opened else record.agent
    for call in journal.calls():
        result = journal.get(call.result)
        if result and result.handoff and result.shown:  # its guardrails have let the message in
            agent = result.handoff
    return agent


def _unknown_outcomes(journal: Contents) -> list[UnknownOutcome]:
    unknown = []
    for call in journal.calls(sub_agents=True):
        if not (begun := journal.get(call.begun)):
            continue
        for each, result in [(begun, journal.get(call.result)), *(journal.steps(call) if begun.resumable else ())]:
            if result.unknown if result else not each.repeatable:
                unknown.append(UnknownOutcome(id=each.id, tool=each.tool, idempotency_key=each.key))
                if each.step:
                    unknown[-1]["step"] = each.step
    return unknown
