"""Deciding on a run's approvals."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from sinan_core.catalog.resolved import ResolvedTool
from sinan_core.errors import NotFound, Refusal
from sinan_core.plain_json import dumps
from sinan_core.runtime.approvers import may_decide, standing
from sinan_core.runtime.dependencies import Dependencies
from sinan_core.runtime.journal.entries import ApprovalWait
from sinan_core.runtime.runs.answers import give
from sinan_core.runtime.runs.reading import journal_of, tool_of
from sinan_core.sdk.arguments import BadArguments, schema_problems
from sinan_core.sdk.failures import log_fields
from sinan_core.stores.answers import Answer
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest
from sinan_core.text import clean_text
from sinan_core.types.runs import Approval, Decision, Run
from sinan_core.types.users import Identity
from sinan_core.user_code import call_on_loop

log = logging.getLogger("sinan")


async def decide(
    dependencies: Dependencies, record: RunRecord, decisions: Sequence[Decision], by: Identity | None
) -> RunRecord:
    """`by` is `None` for the program that owns the run."""
    clock = dependencies.clock
    new: dict[str, Answer] = {}

    async def new_answers(record: RunRecord, run: Run, given: Mapping[str, Answer]) -> dict[str, Answer]:
        pending = {each.id: each for each in run.approvals if not clock.has_passed(each.expires_at)}
        new.clear()
        for decision in decisions:
            if earlier := new.get(decision.id) or given.get(decision.id):
                _check_is_repeat(earlier, decision)
            elif approval := pending.get(decision.id):
                new[decision.id] = await _answer(dependencies, record, approval, decision, by)
            elif record.status == "requires_action":
                raise NotFound("pending_approval")
            else:
                message = f"The run is {record.status}, and is not waiting for this decision."
                raise Refusal("not_awaiting_approval", message)
        return new

    record = await give(dependencies, record, new_answers)
    for approval_id, answer in new.items():
        _audit(record, approval_id, answer, by)
    return record


def _check_is_repeat(earlier: Answer, decision: Decision) -> None:
    if earlier.kind != "decision":
        raise NotFound("pending_approval")
    if earlier.value["approve"] != decision.approve:
        raise Refusal("already_decided", "This approval has been decided the other way.")
    if earlier.digest != _digest_of_edit(decision):
        raise Refusal("already_decided", "This call has been approved with other arguments.")


async def _answer(
    dependencies: Dependencies, record: RunRecord, approval: Approval, decision: Decision, by: Identity | None
) -> Answer:
    entries = sorted(standing(by, record.identity, dependencies.catalog.identity)) if by else None
    if entries is not None and not may_decide(entries, approval.approvers):
        raise Refusal("forbidden", "This approval is not yours to decide.")
    value = {
        "approve": decision.approve,
        "tool": approval.tool,
        "arguments": approval.arguments,
        "approvers": approval.approvers,
    }
    if decision.arguments is not None:
        if not decision.approve:
            raise _does_not_fit("they can be edited only in an approval, not in a rejection")
        edited = await _validated(dependencies, record, approval, decision.arguments)
        if edited != approval.arguments:
            value |= {"arguments": edited, "original_arguments": approval.arguments}
    reason, now = decision.reason and clean_text(decision.reason), dependencies.clock.now()
    return Answer(value, reason, by.name if by else None, now, digest=_digest_of_edit(decision), standing=entries)


async def _validated(
    dependencies: Dependencies, record: RunRecord, approval: Approval, arguments: dict[str, Any]
) -> dict[str, Any]:
    """As the tool will get them. A tool that the catalog does not hold is known by the schema that was recorded."""
    if tool := tool_of(dependencies, record.agent, approval):
        return await _validated_by(tool, arguments)
    waits = (await journal_of(dependencies.store, record)).all(ApprovalWait)
    schema = next((wait.parameters for wait in waits if wait.id == approval.id), None)
    _refuse_if(schema_problems(schema, arguments, ("pattern",)) if schema else "those of this call cannot be edited")
    return arguments


async def _validated_by(tool: ResolvedTool, arguments: dict[str, Any]) -> dict[str, Any]:
    """Stricter than for a model: a misspelled key would otherwise be dropped, and its default be used."""
    _refuse_if(schema_problems(tool.tool.params_json_schema, arguments, ("pattern", "required")))
    try:
        values: dict[str, Any] = (await call_on_loop(tool.validate, dumps(arguments))).values
    except BadArguments as error:
        raise _does_not_fit(str(error)) from None
    except Exception as error:
        log.warning("A tool's validator raised on an edit", extra={"tool": tool.name, **log_fields(error)})
        raise _does_not_fit("the tool could not validate them") from None
    _refuse_if("; ".join(f"{name}: there is no such parameter" for name in arguments.keys() - values))
    return values


def _refuse_if(problems: str) -> None:
    if problems:
        raise _does_not_fit(problems)


def _does_not_fit(problems: str) -> Refusal:
    return Refusal("invalid_request", f"arguments: {problems}"[:1000])


def _digest_of_edit(decision: Decision) -> str | None:
    return None if decision.arguments is None else digest(decision.arguments)


def _audit(record: RunRecord, approval_id: str, answer: Answer, by: Identity | None) -> None:
    """The log outlasts the run's record. It gets neither the arguments nor the reason."""
    what = {"run_id": record.run_id, "approval_id": approval_id, "tool": answer.value["tool"]}
    how = {"approve": answer.value["approve"], "edited": "original_arguments" in answer.value}
    who = {"by": answer.by, "caller": by and by.caller, "tenant": by and by.tenant}
    log.info("An approval was decided", extra=what | how | who)
