"""Running agents on the SDK's loop: the conversation itself, and each call of a sub-agent."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

from agents import Agent, Handoff, ModelResponse, RunConfig, RunContextWrapper, RunHooks, Runner, UserError
from agents.tool_context import ToolContext

from sinan_core.capabilities.turn_budget import active_budget
from sinan_core.errors import RunErrorKind, classify_run_error, structured_tool_error
from sinan_core.items import text_of
from sinan_core.runtime.budgets import record_discarded
from sinan_core.runtime.builder import AgentTool, CatalogAgent
from sinan_core.runtime.guardrails import check_input, check_output
from sinan_core.runtime.journal.journal import of_kind
from sinan_core.runtime.loop.binding import bind
from sinan_core.runtime.loop.model_step import ModelStep
from sinan_core.runtime.loop.rescue import rescue_prompt
from sinan_core.runtime.loop.scope import Frame, RunState, Suspended
from sinan_core.runtime.loop.steering import Steering, declared_capabilities
from sinan_core.runtime.loop.window import window
from sinan_core.runtime.runs.run_view import turn_items, user_message
from sinan_core.runtime.tool_calls import ToolResult, format_tool_error
from sinan_core.stores.history import Turn
from sinan_core.stores.lease import LeaseLost

T = TypeVar("T")

DEFAULT_MAX_TURNS = 10
MAX_DEPTH = 16
_OUT_OF_ROOM = (RunErrorKind.MAX_TURNS, RunErrorKind.CONTEXT_OVERFLOW)
_ENDS_THE_RUN = (
    RunErrorKind.BUDGET_EXCEEDED,
    RunErrorKind.CANCELLED,
    RunErrorKind.CATALOG_CHANGED,
    RunErrorKind.STORAGE_UNAVAILABLE,
)
"""What a sub-agent does not report to its parent as a mere tool error."""


class Conversation(RunHooks[Any]):
    def __init__(self, run: RunState, entry: Agent[Any], message: str, path: str = "", turns: Sequence[Turn] = ()):
        self._frame = Frame(run, path, message, Steering(run.journal, path), list(turns))
        self._entry = self._active = entry
        self._definition = run.builder.definition_of(entry)
        self._input_guardrails: list[Any] = []
        self._as_tool = bool(path) or run.live.as_tool

    async def run(self, active: Agent[Any] | None = None) -> Any:
        """The final output. `active` took the conversation over in an earlier turn."""
        frame, run = self._frame, self._frame.run
        given = run.live.capabilities if frame.is_root else ()
        clones = frame.steering.adopt("", given)
        try:
            await self._admit(self._entry, *filter(None, [active]), parallel=self._definition.parallel_input_guardrails)
            try:
                return await self._loop(frame.message, self._max_turns())
            except Exception as error:
                wanted = self._definition.fallback_on_overflow or (frame.is_root and run.request.fallback_on_overflow)
                if not (wanted and classify_run_error(error) in _OUT_OF_ROOM and (prompt := self._rescue_prompt())):
                    raise
            frame.rescuing, frame.turns, frame.calls = True, [], {}
            return await self._loop(prompt, 1)
        finally:
            self._drop_unrecorded()
            if frame.admission and not frame.admission.cancel() and not frame.admission.cancelled():
                frame.admission.exception()
            for original, clone in zip(given, clones, strict=True):  # so that the caller can inspect what it passed
                if (snapshot := clone.to_snapshot()) is not None:
                    original.from_snapshot(snapshot)

    async def _loop(self, message: str, max_turns: int) -> Any:
        frame, run = self._frame, self._frame.run
        agent = await self._bind()
        context = RunContextWrapper(run.context, run.sdk_usage)
        active_budget.set(frame.steering.budget)
        result = await Runner.run(
            agent,
            [*self._history_for_filters(), *user_message(message)],
            context=context,
            max_turns=max_turns,
            hooks=self,
            run_config=RunConfig(
                model_provider=run.providers,
                tracing_disabled=run.providers.settings.tracing == "off",
                trace_include_sensitive_data=run.providers.settings.tracing == "otel-content",
                tool_error_formatter=format_tool_error,
                tool_not_found_behavior="return_error_to_model",
            ),
        )
        frame.raise_deferred()
        if result.interruptions:
            raise UserError("Only function tools and catalog sub-agents can wait for approval.")
        if frame.calls:  # a tool's result is the answer, which no guardrail has seen
            await check_output(frame.output_guardrails, context, result.last_agent, result.final_output)
        return result.final_output

    async def on_llm_start(self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: Any) -> None:
        await _step_of(agent).before(context, agent, system_prompt, input_items)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        await _step_of(agent).after(context, agent, response)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        if not self._frame.recorded and not self._frame.rescuing:
            await self._frame.steering.notify("on_agent_start", context, agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        self._frame.raise_deferred()
        await self._frame.steering.notify("on_agent_end", context, agent, output)

    async def _admit(self, *agents: Agent[Any], parallel: bool = False) -> None:
        """Add these agents' guardrails and capabilities to those in force, and check the message."""
        frame, run = self._frame, self._frame.run
        self._active = agents[-1]
        new = _add(self._input_guardrails, (guardrail for agent in agents for guardrail in agent.input_guardrails))
        for agent in agents:
            _add(frame.output_guardrails, agent.output_guardrails)
            _add(frame.tool_guardrails, agent.tool_guardrails if isinstance(agent, CatalogAgent) else ())
            definition = run.builder.definition_of(agent)
            capabilities = declared_capabilities(definition, run.builder.catalog, as_tool=self._as_tool)
            frame.steering.adopt(agent.name, capabilities)
        if not new or frame.recorded:
            return

        async def check() -> None:
            supplied = map(text_of, run.request.history or ()) if frame.is_root else ()
            for text in (frame.message, *filter(None, supplied)):
                await check_input(new, RunContextWrapper(run.context), agents[-1], text)

        if parallel:
            frame.admission = asyncio.create_task(check())
        else:
            await check()

    async def _bind(self) -> Agent[Any]:
        addressed = self._frame.is_root and self._active is self._entry
        return await bind(
            self._frame, self._active, addressed=addressed, sub_agent=self._sub_agent, take_over=self._take_over
        )

    async def _take_over(self, handoff: Handoff[Any, Any], context: RunContextWrapper[Any], arguments: str) -> Any:
        frame, former = self._frame, self._active
        frame.raise_deferred()
        target = await handoff.on_invoke_handoff(context, arguments)
        await self._admit(target)
        place = min(place for place, call in frame.calls.values() if call.get("name") == handoff.tool_name)
        if f"result:{place}" not in frame.run.journal.entries:
            result = {"output": handoff.get_transfer_message(target), "handoff": target.name}
            frame.run.journal.record(f"result:{place}", result)
            frame.emit("agent_updated", {"agent": target.name})
            await frame.steering.notify("on_handoff", context, former, target)
        return await self._bind()

    async def _sub_agent(self, tool: AgentTool, context: ToolContext[Any], place: str) -> ToolResult:
        run = self._frame.run
        try:
            if place.count("/") >= MAX_DEPTH:
                raise ValueError(f"Sub-agents can be nested at most {MAX_DEPTH} deep.")
            message = tool.message(context.tool_arguments)
            return ToolResult.of(await Conversation(run, tool.agent(), message, f"{place}/").run())
        except Exception as error:
            if isinstance(error, Suspended | LeaseLost) or classify_run_error(error) in _ENDS_THE_RUN:
                raise
            report = json.loads(structured_tool_error(context, error))
            if ran := [call["tool"] for at, call in of_kind(run.journal.entries, "call") if at.startswith(f"{place}/")]:
                report["tools_already_run"] = ran
                report["retry_hint"] += " The tools that it had already run have taken effect: do not repeat them."
            return ToolResult.of(report)

    def _max_turns(self) -> int:
        frame, definition = self._frame, self._definition
        if budget := frame.steering.budget:
            return budget.absolute_max
        asked = definition.as_tool_max_turns if self._as_tool else frame.run.request.max_turns
        return asked or definition.max_turns or DEFAULT_MAX_TURNS

    def _rescue_prompt(self) -> str | None:
        frame, run = self._frame, self._frame.run
        self._drop_unrecorded()
        items = turn_items(frame.message, run.journal.entries, completed=True, path=frame.path)
        write = (run.live.prompt_builder if frame.is_root else None) or rescue_prompt
        prompt = write(frame.instructions, items, run.builder.definition_of(self._active))
        return prompt and f"{prompt}\n\nThe user's message:\n{frame.message}"

    def _history_for_filters(self) -> list[Any]:
        """History normally joins the input at the model call, sparing the SDK's loop; a handoff filter must see it."""
        frame, limits = self._frame, self._definition.history_window
        handoffs = [h for agent in handoff_graph(self._active) for h in agent.handoffs if isinstance(h, Handoff)]
        if not handoffs:
            return []
        turns, frame.turns = frame.turns, []
        return window(turns, limits.max_chars, limits.max_items, self._definition.max_tool_result_chars)[0]

    def _drop_unrecorded(self) -> None:
        if entry := self._frame.unrecorded:
            self._frame.unrecorded = None
            record_discarded(self._frame.run, entry["model"], entry["usage"])


def handoff_graph(entry: Agent[Any]) -> Iterable[Agent[Any]]:
    """The agent and all that it can hand off to, nearest first."""
    agents, seen = [entry], {id(entry)}
    for agent in agents:
        yield agent
        for target in agent.handoffs:
            if isinstance(target, Agent) and id(target) not in seen:
                seen.add(id(target))
                agents.append(target)


def _step_of(agent: Agent[Any]) -> ModelStep:
    assert isinstance(agent.model, ModelStep)
    return agent.model


def _add(present: list[T], more: Iterable[T]) -> list[T]:
    """Extend a list by the objects that it lacks, and return those."""
    start = len(present)
    for item in more:
        if not any(item is other for other in present):
            present.append(item)
    return present[start:]
