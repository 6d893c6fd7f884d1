"""Finding a stored run, and how it stands now."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from sinan_core.catalog.resolved import ResolvedTool
from sinan_core.catalog.tool_definition import Approvers
from sinan_core.errors import NotFound
from sinan_core.runtime.approvers import or_default
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.journal.codec import decode
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.request import RunRequest
from sinan_core.runtime.runs.run_view import run_view
from sinan_core.stores.answers import Answer
from sinan_core.stores.record import RunRecord
from sinan_core.stores.store import Store
from sinan_core.types.runs import Approval, DecisionMade, Feedback, Run
from sinan_core.types.users import Identity


async def find(store: Store, owner: str, run_id: str) -> RunRecord:
    record = await store.call(store.runs.get, owner, run_id)
    if record is None:
        raise NotFound("run")
    return record


async def current_view(dependencies: Dependencies, record: RunRecord) -> Run:
    run, _ = await view_and_answers(dependencies, record)
    return run


async def view_and_answers(dependencies: Dependencies, record: RunRecord) -> tuple[Run, dict[str, Answer]]:
    """What is stored is the run as it last stopped. Since then it may have been answered, and have gone on."""
    store = dependencies.store
    stored = await store.call(store.runs.result, record)
    answers = await store.call(store.runs.answers, record) if record.answers else {}
    run = replace(stored or run_view(record, record.status), status=record.status, detached=list(record.detached))
    approvals = [replace(each, expires_at=each.expires_at or run.expires_at) for each in run.approvals]  # format 1
    run = replace(run, approvals=approvals, waits=run.waits if record.paused else [])
    run = replace(run, feedback=Feedback.parse(record.feedback) if record.feedback else None)
    return as_answered(dependencies, record, run, answers), answers


def as_answered(dependencies: Dependencies, record: RunRecord, run: Run, answers: Mapping[str, Answer]) -> Run:
    """The run with its decisions, and with only what is still open, for those who may decide on it now."""
    approvals = [each for each in run.approvals if each.id not in answers]
    if not record.local:
        approvals = [with_current_approvers(dependencies, record.agent, record.identity, each) for each in approvals]
    questions = [each for each in run.questions if each.id not in answers]
    client_calls = [each for each in run.client_calls if each.id not in answers]
    ends = [*(each.expires_at for each in approvals), *(each.expires_at for each in questions)]
    ends += [each.expires_at for each in client_calls]
    return replace(
        run,
        approvals=approvals,
        questions=questions,
        client_calls=client_calls,
        expires_at=min(filter(None, [*ends, *(each.until for each in run.waits)]), default=None),
        decisions=[_decision(*each) for each in answers.items() if each[1].kind == "decision"],
    )


def with_current_approvers(dependencies: Dependencies, entry: str, requester: Identity, approval: Approval) -> Approval:
    """Who may decide follows the catalog that is deployed now, unless that has a function for it, or lacks the tool."""
    named: Approvers = approval.approvers
    if server := dependencies.catalog.remote_mcp_servers.get(approval.server or ""):
        named = server.approvers
    elif tool := tool_of(dependencies, entry, approval):
        named = tool.policy.approvers
    return replace(approval, approvers=or_default(approval.approvers if callable(named) else named, requester))


def tool_of(dependencies: Dependencies, entry: str, approval: Approval) -> ResolvedTool | None:
    """The tool that an approval is for, if the catalog's agent `entry` still leads to it."""
    if approval.server or entry not in dependencies.catalog.agents:
        return None
    agents = dependencies.resolver.agent(entry).reachable(sub_agents=True)
    owners = (agent for agent in agents if approval.agent in (agent.name, None))  # format 1 does not name one
    return next((tool for agent in owners for tool in agent.function_tools if tool.name == approval.tool), None)


def stored_request(store: Store, record: RunRecord) -> RunRequest | None:
    """`None` once the run has ended, or has outlived the retention period. It blocks, as the store's parts do."""
    stored = None if store.clock.has_passed(record.expires) else store.runs.request(record)
    return RunRequest.from_stored(stored) if stored else None


async def journal_of(store: Store, record: RunRecord) -> Contents:
    return Contents(decode(await store.call(store.runs.journal, record, record.replay_from, events=False)))


def _decision(approval_id: str, answer: Answer) -> DecisionMade:
    return DecisionMade.parse(
        {**answer.value, "id": approval_id, "by": answer.by, "at": answer.at, "reason": answer.note}
    )
