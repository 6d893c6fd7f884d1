"""A tool call as a step."""

from __future__ import annotations

import copy
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from agents.tool_context import ToolContext

from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool, SubAgent
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.items import output_as_text
from sinan_core.run_info import acting_as
from sinan_core.runtime.journal.effects import cut_short, effects_inside, with_effects
from sinan_core.runtime.journal.entries import Begun, Result
from sinan_core.runtime.journal.history import UNKNOWN_OUTCOME, told
from sinan_core.runtime.journal.places import CallPlace
from sinan_core.runtime.journal.waits import Paused
from sinan_core.runtime.loop.approval import Approving
from sinan_core.runtime.loop.cursor import MadeCall
from sinan_core.runtime.loop.detaching import detach
from sinan_core.runtime.loop.results import show_result
from sinan_core.runtime.loop.resumable.call import ResumableCall
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult, as_parts, size_of, within

MAX_RUN_RESULT_CHARS = 20_000_000
"""What all tool results of one run may add up to. They are held in memory, and stored again as its turn."""
_ALWAYS_ALLOWED_CHARS = 10_000
_LAPSES = (RunErrorKind.APPROVAL_EXPIRED, RunErrorKind.WAIT_EXPIRED)
_SERVER_IS_DOWN = "This call has not been run, because the tool's server is down."

RunSubAgent = Callable[[SubAgent, ToolCall, CallPlace], Awaitable[ToolResult]]


class ToolStep:
    """A tool as the SDK's loop sees it: replayed from the journal, or else validated, screened, approved and run."""

    def __init__(
        self, scope: ConversationScope, agent: ResolvedAgent, tool: ResolvedTool, run_sub_agent: RunSubAgent
    ) -> None:
        self._scope = scope
        self._agent = agent
        self._tool = tool
        self._run_sub_agent = run_sub_agent
        self._fresh: dict[CallPlace, ToolResult] = {}
        self._used_keys: set[CallPlace] = set()
        source = agent.sdk_agent
        stops_with_type = source.tool_use_behavior != "run_llm_again" and source.output_type not in (None, str)
        self._gives_objects = stops_with_type or callable(source.tool_use_behavior) or scope.results_are_read
        self._detaches = tool.policy.detached and not _is_the_answer(source.tool_use_behavior, tool.name)

    async def answer(self, context: ToolContext[Any], arguments: str) -> Any:
        scope, run = self._scope, self._scope.run
        made = scope.cursor.take_up(context.tool_call_id)
        context = copy.copy(context)
        context.agent = scope.steering.agent_as_shown(context.agent)
        try:
            with acting_as(replace(run.info(made.place), on_key_used=partial(self._used_keys.add, made.place))):
                result = await run.steps.step(made.place.result, partial(self._carry_out_or_detach, made, context))
                fresh = self._fresh.pop(made.place, None)
                if result.shown is None:
                    await self._report(made, context, result, fresh)
                    result = run.journal.get(made.place.result) or result  # with the guardrails' verdict
        except Exception as error:
            scope.cursor.defer(error)
            return ""
        given = self._value(result, fresh) if self._gives_objects else output_as_text(result.output)
        if given is not (output := told(result)):
            scope.model_input.attach(context.tool_call_id, str(given), output)
        return given

    def _value(self, result: Result, fresh: ToolResult | None) -> Any:
        """What the tool returned, for the user's code. On a replay that is made anew from the recorded JSON."""
        if fresh and fresh.value is not None:
            return fresh.value
        text = output_as_text(result.output)
        if result.failed:
            return text
        inner = self._tool.sub_agent.agent().sdk_agent.output_type if self._tool.sub_agent else None
        return self._tool.callee.rebuilt(text, inner, self._agent.sdk_agent.output_type)

    async def _carry_out_or_detach(self, made: MadeCall, context: ToolContext[Any]) -> Result:
        scope = self._scope
        approving = Approving(scope, made, self._agent.name)
        try:
            result = await self._carry_out(made, context, approving)
        except Paused:
            pending = await detach(scope, made, self._agent.name) if self._detaches else None
            if pending is None:
                raise
            return pending
        except RunError as error:
            if not (scope.run.record.apart and scope.is_root and error.kind in _LAPSES):
                raise
            result = ToolResult(cut_short(scope.run.journal, made.place, str(error)), True)  # for the user to be told
        if result.files:
            given = await scope.run.files.give(
                result.files, self._tool.name, scope.run.info(made.place).idempotency_key
            )
            result = result._replace(output=[*as_parts(result.output), *given])
        return replace(self._result(result, approving.edited_arguments()), used_key=made.place in self._used_keys)

    async def _carry_out(self, made: MadeCall, context: ToolContext[Any], approving: Approving) -> ToolResult:
        scope, tool = self._scope, self._tool
        if scope.run.steps.must_not_repeat(made.place, repeatable=tool.restartable):
            return ToolResult(UNKNOWN_OUTCOME, failed=True, unknown=True)
        if tool.is_away:
            return ToolResult.error(_SERVER_IS_DOWN)
        approving.check_still_fits(tool.tool.params_json_schema)
        is_new = made.place.begun not in scope.run.journal
        call = await ToolCall.validate(tool, context, context.tool_arguments)
        if isinstance(call, ToolResult) and tool.policy.resumable and not is_new:
            return ToolResult(cut_short(scope.run.journal, made.place, "The tool no longer takes its arguments."), True)
        if isinstance(call, ToolResult):  # it counts as a call that has failed, so that error recovery sees it
            await scope.steering.on_tool_start(context, tool.tool)
            scope.run.journal.record(made.place.begun, self._begun(made, None, approving))
            return call
        if is_new and (refusal := await call.screen(scope.guardrails.for_tools)):
            return refusal
        call = await approving.approved(call)
        if isinstance(call, ToolResult):
            return call
        if is_new:
            await scope.steering.on_tool_start(call.context, tool.tool)
        self._fresh[made.place] = await self._run(made.place, call, self._begun(made, call, approving))
        return self._fresh[made.place]

    async def _run(self, place: CallPlace, call: ToolCall, begun: Begun) -> ToolResult:
        run, tool = self._scope.run, self._tool
        if (first := run.journal.get(place.begun)) and first.arguments not in (None, call.arguments.values):
            call = await call.with_exactly(first.arguments) or call  # as when a default is today's date
        async with (
            run.tool_threads if not tool.sub_agent and tool.callee.takes_a_thread else nullcontext(),
            run.steps.effect(place, begun),
        ):
            if tool.sub_agent:
                return await self._run_sub_agent(tool.sub_agent, call, place)
            if not begun.resumable:
                return await call.run()
            result = await ResumableCall(self._scope, place, call, begun).run()
        if not result.failed:
            return result
        return result._replace(output=with_effects(result.output, effects_inside(run.journal, place)))

    async def _report(
        self, made: MadeCall, context: ToolContext[Any], result: Result, fresh: ToolResult | None
    ) -> None:
        """Tell the caller and the capabilities, and store the result with what they make of it."""
        scope = self._scope
        await show_result(scope, context.tool_call_id, result, self._agent.definition.max_tool_result_chars)
        if made.place.begun in scope.run.journal and not result.detached and (fresh or not result.unknown):
            value = partial(self._value, result, fresh)
            await scope.steering.on_tool_end(context, self._tool.tool, output_as_text(result.output), value)
            scope.steering.save()
            await scope.run.journal.save()

    def _begun(self, made: MadeCall, call: ToolCall | None, approving: Approving) -> Begun:
        tool = self._tool
        is_resumable = tool.policy.resumable and not tool.sub_agent
        return Begun(
            id=made.item["call_id"],
            tool=tool.name,
            key=self._scope.run.info(made.place).idempotency_key,
            agent=self._agent.name,
            started=self._now(),
            repeatable=tool.restartable,
            resumable=is_resumable,
            arguments=call.arguments.values if call and is_resumable else None,
            edited=approving.edited_arguments() is not None,
        )

    def _result(self, result: ToolResult, edited: dict[str, Any] | None) -> Result:
        output = result.output
        if size_of(output) > _ALWAYS_ALLOWED_CHARS:
            used = sum(size_of(earlier.output) for earlier in self._scope.run.journal.all(Result))
            output = within(output, max(MAX_RUN_RESULT_CHARS - used, _ALWAYS_ALLOWED_CHARS))
        return Result(output, result.failed, result.unknown, ended=self._now(), edited=edited)

    def _now(self) -> float:
        return self._scope.run.dependencies.clock.now()


def _is_the_answer(tool_use_behavior: Any, tool: str) -> bool:
    """Whether the turn ends with the tool's result, for which the news that it is pending could not stand in."""
    if isinstance(tool_use_behavior, dict):
        return tool in tool_use_behavior["stop_at_tool_names"]
    return bool(tool_use_behavior == "stop_on_first_tool")
