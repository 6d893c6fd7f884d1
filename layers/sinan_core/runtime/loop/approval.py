"""A tool call's approval, as a wait."""

from __future__ import annotations

import json
import logging
from typing import Any

from sinan_core.items import arguments_of
from sinan_core.plain_json import texts_in
from sinan_core.runtime.approvers import anybody_may_decide, may_decide, or_default
from sinan_core.runtime.failures import approval_expired, catalog_changed
from sinan_core.runtime.journal.entries import ApprovalWait
from sinan_core.runtime.journal.places import Place
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.stores.answers import Answer
from sinan_core.stores.rows import digest

_REASON_WITHHELD = "A reason was given, but a guardrail rejected it."
_CANNOT_BE_SHOWN = "This call has not been run. It needs an approval, and a guardrail forbids showing its arguments."
_NOBODY_TO_ASK = "This call has not been run. It needs an approval, and there is nobody who may give it."
_EDIT_REFUSED = "This call has not been run. An approver changed its arguments, and those were not accepted."

log = logging.getLogger("sinan")


class Approving:
    """It takes a second round if an edit makes the call one that its editor may not decide on."""

    def __init__(self, scope: ConversationScope, made: MadeCall, agent: str) -> None:
        self._scope = scope
        self._run = scope.run
        self._journal = scope.run.journal
        self._made = made
        self._agent = agent
        self._has_begun = made.place.begun in self._journal

    def check_still_fits(self, schema: dict[str, Any]) -> None:
        """Raises if the call has been approved, and its tool's parameters have changed since."""
        wait = self._journal.get(self._made.place.approval)
        answer = wait and self._run.waits.answers.get(wait.id)
        if wait and answer and answer.value["approve"] and wait.schema != digest(schema):
            raise _no_longer_takes(wait)

    async def approved(self, call: ToolCall) -> ToolCall | ToolResult:
        """The call that may go ahead, or the result that says why not. Raises `Paused` while it is undecided."""
        if self._made.place.approval not in self._journal and (self._has_begun or not await call.needs_approval()):
            return call
        return await self._round(self._made.place, call, None)

    def edited_arguments(self) -> dict[str, Any] | None:
        """What approvers have put in place of the model's arguments, if the model may be told."""
        place: Place = self._made.place
        edited = None
        while (wait := self._journal.get(place.approval)) and (answer := self._run.waits.answers.get(wait.id)):
            verdict = self._journal.get(place.after_edit.inner("text").settled)
            if verdict and not verdict.blocked:
                edited = answer.value["arguments"]
            place = place.after_edit
        return edited

    async def _round(self, place: Place, call: ToolCall, edit: Answer | None) -> ToolCall | ToolResult:
        """`edit` is the decision that ended the round before."""
        wait = self._journal.get(place.approval)
        if wait is None:
            if edit and (self._has_begun or edit.standing is None or not callable(call.tool.policy.approvers)):
                return call
            approvers = await self._approvers(call)
            if edit and approvers is not None and may_decide(edit.standing or (), approvers):
                return call
            if approvers is None:
                return ToolResult.error(_NOBODY_TO_ASK)
            if not await self._scope.guardrails.may_show(call.arguments.text):
                return ToolResult.error(_CANNOT_BE_SHOWN)
            wait = self._new_wait(place, call, approvers)
        answer = self._run.waits.wait(place.approval, wait)
        if answer is None:
            raise approval_expired()
        if not answer.value["approve"]:
            return await self._rejection(place, answer)
        if "original_arguments" not in answer.value:
            return await self._as_approved(call, wait)
        edited = await self._as_edited(place.after_edit, call, answer)
        return await self._round(place.after_edit, edited, answer) if isinstance(edited, ToolCall) else edited

    async def _approvers(self, call: ToolCall) -> list[str] | None:
        """`None` if there is nobody to ask. The program that owns a library run can always decide."""
        record, named = self._run.record, await call.approvers()
        if record.local:
            return named or []
        approvers = None if named is None else or_default(named, record.identity)
        if approvers is not None and anybody_may_decide(
            approvers, record.identity, self._run.dependencies.catalog.identity
        ):
            return approvers
        log.error(
            "A call was refused, because nobody may approve it. Set identity.operators in agents.yaml, or the tool's "
            "approvers, where `requester` lets end users decide for themselves. A role reaches only its own tenant.",
            extra={"tool": call.tool.name},
        )
        return None

    def _new_wait(self, place: Place, call: ToolCall, approvers: list[str]) -> ApprovalWait:
        tool = call.tool
        return ApprovalWait(
            id=f"approval_{digest(self._run.info(place).idempotency_key, tool.name, call.arguments.text)}",
            until=self._run.until_a_person_answers(),
            tool=tool.name,
            arguments=call.arguments.values,
            schema=digest(tool.tool.params_json_schema),
            agent=self._agent,
            approvers=approvers,
            server=tool.server,
            parameters=tool.tool.params_json_schema or None,
        )

    async def _rejection(self, place: Place, answer: Answer) -> ToolResult:
        reason = answer.note if await self._scope.may_hear(place, answer.note or "") else _REASON_WITHHELD
        rejection = {"error": "This call was rejected and has not been run.", "reason": reason}
        return ToolResult(json.dumps(rejection, ensure_ascii=False), True)

    async def _as_approved(self, call: ToolCall, wait: ApprovalWait) -> ToolCall:
        """Validating the model's arguments again may give others, as when a default is today's date."""
        if wait.arguments == (call.arguments.values if wait.validated else arguments_of(self._made.item)):
            return call
        if pinned := await call.with_exactly(wait.arguments):
            return pinned
        raise _no_longer_takes(wait)

    async def _as_edited(self, place: Place, call: ToolCall, answer: Answer) -> ToolCall | ToolResult:
        """The model will read the edit, so its new text passes the input guardrails too."""
        arguments, old_texts = answer.value["arguments"], set(texts_in(answer.value["original_arguments"]))
        new_text = "\n".join(text for text in texts_in(arguments) if text not in old_texts)
        edited = await call.with_exactly(arguments)
        if edited is None or not await self._scope.may_hear(place.inner("text"), new_text):
            return ToolResult.error(_EDIT_REFUSED)
        return edited if self._has_begun else await edited.screen(self._scope.guardrails.for_tools) or edited


def _no_longer_takes(wait: ApprovalWait) -> Exception:
    return catalog_changed(f"{wait.tool} no longer takes the arguments that were approved")
