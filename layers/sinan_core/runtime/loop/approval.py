"""A tool call's approval, as a wait."""

from __future__ import annotations

import json
from typing import Any

from sinan_core.items import arguments_of
from sinan_core.plain_json import dumps
from sinan_core.runtime.failures import approval_expired, catalog_changed
from sinan_core.runtime.journal.entries import ApprovalWait
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.stores.rows import digest

_REASON_WITHHELD = "A reason was given, but a guardrail rejected it."
_CANNOT_BE_SHOWN = "This call has not been run. It needs an approval, and a guardrail forbids showing its arguments."


async def approved(scope: ConversationScope, made: MadeCall, call: ToolCall, agent: str) -> ToolCall | ToolResult:
    """The call that may go ahead, or the result that says why not. Raises `Paused` while it is undecided."""
    run, tool = scope.run, call.tool
    wait = run.journal.get(made.place.approval)
    if wait is None:
        if not await call.needs_approval():
            return call
        if not await scope.guardrails.may_show(call.arguments.text):
            return ToolResult.error(_CANNOT_BE_SHOWN)
        until = run.dependencies.clock.now() + run.dependencies.catalog.limits.approval_hours * 3600
        wait = ApprovalWait(
            id=f"approval_{digest(run.info(made.place).idempotency_key, tool.name, call.arguments.text)}",
            until=min(until, run.record.expires or until),
            tool=tool.name,
            arguments=call.arguments.values,
            schema=digest(tool.tool.params_json_schema),
            agent=agent,
            approvers=list(tool.policy.approvers),
            server=tool.server,
        )
    answer = run.waits.wait(made.place.approval, wait)
    if answer is None:
        raise approval_expired()
    if not answer.value["approve"]:
        reason = answer.note if not answer.note or await scope.guardrails.may_hear(answer.note) else _REASON_WITHHELD
        rejection = {"error": "This call was rejected and has not been run.", "reason": reason}
        return ToolResult(json.dumps(rejection, ensure_ascii=False), True)
    return await _as_approved(call, made, wait)


def check_still_fits(scope: ConversationScope, made: MadeCall, schema: dict[str, Any]) -> None:
    """Raises if the call has been approved, and its tool's parameters have changed since."""
    wait = scope.run.journal.get(made.place.approval)
    answer = wait and scope.run.waits.answers.get(wait.id)
    if wait and answer and answer.value["approve"] and wait.schema != digest(schema):
        raise _no_longer_takes(wait)


async def _as_approved(call: ToolCall, made: MadeCall, wait: ApprovalWait) -> ToolCall:
    """Validating the model's arguments again may give others, as when a default is today's date."""
    if wait.arguments == (call.arguments.values if wait.validated else arguments_of(made.item)):
        return call
    pinned = await ToolCall.validate(call.tool, call.context, dumps(wait.arguments))
    if isinstance(pinned, ToolCall) and pinned.arguments.values == wait.arguments:
        return pinned
    raise _no_longer_takes(wait)


def _no_longer_takes(wait: ApprovalWait) -> Exception:
    return catalog_changed(f"{wait.tool} no longer takes the arguments that were approved")
