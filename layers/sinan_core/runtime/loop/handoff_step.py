"""A handoff as a step."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

from agents import Agent, Handoff, RunContextWrapper

from sinan_core.catalog.resolved import ResolvedAgent, ResolvedHandoff
from sinan_core.plain_json import as_text
from sinan_core.run_info import acting_as
from sinan_core.runtime.journal.entries import Begun, Result
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.results import show_result
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.types.events import AgentUpdated
from sinan_core.user_code import call_on_loop

TakeOver = Callable[[ResolvedAgent, bool], Awaitable[Agent[Any]]]
"""Gives the conversation to an agent, and returns that agent for the SDK's loop. The flag says that it is no replay."""


class _Declined(Exception):
    """The handoff's callback failed, and its failure function has made this answer of that."""


class HandoffStep:
    """A handoff's callback has a tool's guarantee: it runs once, and is reported as unknown if it was cut off."""

    def __init__(self, scope: ConversationScope, agent: str, resolved: ResolvedHandoff, take_over: TakeOver) -> None:
        self._scope = scope
        self._agent = agent
        self._resolved = resolved
        self._handoff = resolved.handoff
        self._take_over = take_over

    def stand_in(self, is_enabled: Any) -> Handoff[Any, Any]:
        def answer_if_declined(context: RunContextWrapper[Any], error: Exception) -> str:
            if not isinstance(error, _Declined):
                raise error
            return str(error)

        on_failure = answer_if_declined if self._handoff.failure_error_function else None
        return replace(
            self._handoff, on_invoke_handoff=self._hand_off, is_enabled=is_enabled, failure_error_function=on_failure
        )

    async def _hand_off(self, context: RunContextWrapper[Any], arguments: str) -> Agent[Any]:
        scope, run, link = self._scope, self._scope.run, self._resolved.target
        scope.cursor.raise_deferred()
        made = next(call for call in scope.cursor.calls.values() if call.item.get("name") == self._handoff.tool_name)
        target = link() if link else None

        async def choose() -> ResolvedAgent:
            chosen = await call_on_loop(self._handoff.on_invoke_handoff, context, arguments)
            return link() if link else run.dependencies.resolver.adopt(chosen)

        async def carry_out() -> Result:
            nonlocal target
            unknown = run.steps.must_not_repeat(made.place, repeatable=target is None)
            if target is None or (self._resolved.has_callback and not unknown):
                async with run.steps.effect(made.place, self._begun(made)):
                    try:
                        target = await choose()
                    except Exception as error:
                        if not (on_failure := self._handoff.failure_error_function):
                            raise
                        return Result(as_text(await call_on_loop(on_failure, context, error)), failed=True)
            return Result(self._handoff.get_transfer_message(target.sdk_agent), unknown=unknown, handoff=target.name)

        with acting_as(run.info(made.place)):
            result = await run.steps.step(made.place.result, carry_out)
            if result.handoff is None:
                await show_result(scope, made.item["call_id"], result, None)
                raise _Declined(result.output)
            target = target or await choose()  # a handoff that was made by hand must be asked on each replay
        agent = await self._take_over(target, result.shown is None)
        if result.shown is None:
            run.journal.record(made.place.result, replace(result, shown=True))
            scope.emit(AgentUpdated(target.name))
        return agent

    def _begun(self, made: MadeCall) -> Begun:
        run = self._scope.run
        key, now = run.info(made.place).idempotency_key, run.dependencies.clock.now()
        repeatable = self._resolved.target is None
        return Begun(made.item["call_id"], self._handoff.tool_name, key, self._agent, now, repeatable, handoff=True)
