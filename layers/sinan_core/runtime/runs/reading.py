"""Finding a stored run, and how it stands now."""

from __future__ import annotations

from dataclasses import replace

from sinan_core.errors import NotFound
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.journal.codec import decode
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.runs.run_view import run_view, timeline
from sinan_core.stores.record import RunRecord
from sinan_core.stores.store import Store
from sinan_core.types.runs import Approval, Run, TimedStep


async def find(store: Store, caller: str, run_id: str) -> RunRecord:
    record = await store.call(store.runs.get, caller, run_id)
    if record is None:
        raise NotFound("run")
    return record


async def current_view(dependencies: Dependencies, record: RunRecord) -> Run:
    """What is stored is the run as it last stopped. Since then it may have gone on, and approvals been decided."""
    store = dependencies.store
    stored = await store.call(store.runs.result, record)
    run = replace(stored or run_view(record, record.status), status=record.status)
    if not run.approvals:
        return replace(run, expires_at=None)
    answered = await store.call(store.runs.answers, record)
    waiting = [approval for approval in run.approvals if approval.id not in answered]
    run = replace(run, approvals=waiting, expires_at=run.expires_at if waiting else None)
    return with_current_approvers(dependencies, record, run)


def with_current_approvers(dependencies: Dependencies, record: RunRecord, run: Run) -> Run:
    """Who may decide follows the catalog that is deployed now, unless that no longer has the tool."""
    if not run.approvals or record.local or record.agent not in dependencies.catalog.agents:
        return run
    agents = list(dependencies.resolver.agent(record.agent).reachable(sub_agents=True))

    def updated(approval: Approval) -> Approval:
        if approval.server:
            server = dependencies.catalog.remote_mcp_servers.get(approval.server)
            return replace(approval, approvers=list(server.approvers)) if server else approval
        owners = (agent for agent in agents if approval.agent in (agent.name, None))  # format 1 does not name one
        tool = next((tool for agent in owners for tool in agent.function_tools if tool.name == approval.tool), None)
        return replace(approval, approvers=list(tool.policy.approvers)) if tool else approval

    return replace(run, approvals=[updated(approval) for approval in run.approvals])


async def timed_steps(store: Store, record: RunRecord) -> list[TimedStep]:
    return timeline(Contents(decode(await store.call(store.runs.journal, record))))
