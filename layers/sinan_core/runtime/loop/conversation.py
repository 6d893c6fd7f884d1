"""Running agents on the SDK's loop: the run's own conversation, and each call of a sub-agent."""

from __future__ import annotations

from functools import partial
from typing import Any

from agents import Agent, InputGuardrail, MaxTurnsExceeded, RunConfig, RunContextWrapper, Runner, RunResult, UserError

from sinan_core.capabilities.turn_budget import active_budget
from sinan_core.catalog.resolved import ResolvedAgent, SubAgent, TurnRules
from sinan_core.errors import RunErrorKind
from sinan_core.items import Item, parts_of, text_of, user_message
from sinan_core.runtime.files.attaching import file_parts_of
from sinan_core.runtime.journal.entries import Admitted
from sinan_core.runtime.journal.history import turn_items
from sinan_core.runtime.journal.places import ROOT, CallPlace
from sinan_core.runtime.loop.binding import Binder
from sinan_core.runtime.loop.client_tools import text_for_guardrails
from sinan_core.runtime.loop.cursor import Cursor
from sinan_core.runtime.loop.guardrails import Guardrails
from sinan_core.runtime.loop.model_input import ModelInput
from sinan_core.runtime.loop.model_step import ModelStep
from sinan_core.runtime.loop.rescue import rescue_prompt
from sinan_core.runtime.loop.scope import ConversationScope, RunScope
from sinan_core.runtime.loop.steering import Steering
from sinan_core.runtime.loop.sub_agent import SubAgentCall, call_sub_agent
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult
from sinan_core.sdk.callee import format_tool_error
from sinan_core.sdk.failures import classify_run_error
from sinan_core.sdk.nested_runs import CountedElsewhere

DEFAULT_MAX_TURNS = 10
_OUT_OF_ROOM = (RunErrorKind.MAX_TURNS, RunErrorKind.CONTEXT_OVERFLOW)


class Conversation(CountedElsewhere):
    """One message, answered by an agent and those that it hands off to. It has the package's only `Runner` call."""

    def __init__(
        self,
        run: RunScope,
        entry: ResolvedAgent,
        opening: list[Item],
        model_input: ModelInput,
        inside: SubAgentCall | None = None,
    ) -> None:
        place, above, hooks = (inside.place, inside.guardrails, inside.hooks) if inside else (ROOT, None, None)
        self._inside = inside
        timer = partial(run.timing_guardrails, place.depth)
        guardrails = Guardrails(run.context, entry.sdk_agent, above, timer, () if above else run.live.tool_guardrails)
        cursor, steering = Cursor(run.journal, place), Steering(run.journal, place, hooks)
        self._scope = ConversationScope(
            run, cursor, guardrails, model_input, steering, bool(inside and inside.has_extractor)
        )
        self._run = run
        self._binder = Binder(self._scope, self._run_sub_agent, self._take_over)
        self._entry = self._active = entry
        self._opening = opening
        self._message = "\n\n".join(filter(None, map(_words_in, opening)))
        self._as_tool = not self._scope.is_root or run.live.as_tool
        self._instructions = ""
        self._rescuing = False
        self._max_turns = DEFAULT_MAX_TURNS

    async def answer(self, active: ResolvedAgent | None = None) -> RunResult:
        """`active` took the conversation over in an earlier turn."""
        scope = self._scope
        given = self._run.live.capabilities if scope.is_root else ()
        clones = scope.steering.adopt("", given)
        try:
            await self._admit([self._entry, active or self._entry], self._entry.definition.parallel_input_guardrails)
            self._max_turns = self._turn_limit()
            try:
                return await self._loop([*self._history_for_handoffs(), *self._opening], self._max_turns)
            except Exception as error:
                if isinstance(error, MaxTurnsExceeded):  # the last turn's calls may have yet to end
                    scope.cursor.raise_deferred()
                if not (prompt := await self._rescue_prompt(error)):
                    raise
            self._rescuing = True
            scope.model_input.take_history(self._active.definition)
            return await self._loop(user_message(prompt), 1)
        finally:
            scope.guardrails.close()
            for original, clone in zip(given, clones, strict=True):  # so that the caller can inspect what it passed
                if (snapshot := clone.to_snapshot()) is not None:
                    original.from_snapshot(snapshot)

    async def on_llm_start(self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: Any) -> None:
        self._instructions = system_prompt or ""
        if isinstance(agent.model, ModelStep):
            await agent.model.prepare(agent, input_items)

    async def on_agent_start(self, context: Any, agent: Agent[Any]) -> None:
        if not self._scope.cursor.recorded and not self._rescuing:
            await self._scope.steering.on_agent_start(context, agent)

    async def on_agent_end(self, context: Any, agent: Agent[Any], output: Any) -> None:
        self._scope.cursor.raise_deferred()
        await self._scope.steering.on_agent_end(context, agent, output)

    async def _loop(self, items: list[Any], max_turns: int) -> RunResult:
        scope, settings, shared = self._scope, self._run.dependencies.settings, self._run.context
        agent = await self._bind()
        result = await Runner.run(
            agent,
            items,
            context=(self._inside and self._inside.context) or RunContextWrapper(shared.context, shared.usage),
            max_turns=max_turns,
            hooks=self,
            run_config=RunConfig(
                model_provider=self._run.dependencies.providers,
                tracing_disabled=settings.tracing == "off",
                trace_include_sensitive_data=settings.tracing == "otel-content",
                tool_error_formatter=format_tool_error,
                tool_not_found_behavior="return_error_to_model",
            ),
        )
        scope.cursor.raise_deferred()
        if result.interruptions:
            raise UserError("Only function tools, sub-agents and MCP tools can wait for approval.")
        if scope.cursor.calls:  # a tool's result is the answer, and has not been judged as one
            await scope.guardrails.check_output(result.final_output)
        return result

    async def _admit(self, agents: list[ResolvedAgent], parallel: bool = False) -> None:
        """Add these agents' guardrails and capabilities to those in force, and check the message. The last goes on."""
        scope = self._scope
        self._active = agents[-1]
        new = scope.guardrails.add(agents)
        for agent in agents:
            scope.steering.adopt(agent.name, self._rules_of(agent).capabilities)
        if scope.cursor.recorded:
            return
        check = self._run.steps.step(scope.cursor.next.admitted, lambda: self._check_message(new))
        if parallel and new:
            scope.guardrails.admit_meanwhile(check)
        else:
            await check

    async def _check_message(self, guardrails: list[InputGuardrail[Any]]) -> Admitted:
        if guardrails:
            await self._run.meter.check_daily_cap()
            request = self._run.request
            supplied = [*map(_words_in, request.history or ()), *text_for_guardrails(request.client_tools or ())]
            earlier = [*filter(None, supplied)] if self._scope.is_root else []
            in_files = await self._run.files.readable_in(file_parts_of(request)) if self._scope.is_root else []
            message = self._message or (in_files.pop(0) if in_files else "")  # files alone are judged by their names
            await self._scope.guardrails.check_input(guardrails, message, [*earlier, *in_files])
        return Admitted([guardrail.get_name() for guardrail in guardrails])

    async def _bind(self) -> Agent[Any]:
        steering = self._scope.steering
        steering.use_hooks_of(self._active.sdk_agent)
        steering.limit_turns(self._max_turns)
        active_budget.set(steering.budget)
        addressed = self._scope.is_root and self._active is self._entry
        return await self._binder.bind(self._active, addressed=addressed, rescue=self._rescuing)

    async def _take_over(self, target: ResolvedAgent, is_new: bool) -> Agent[Any]:
        former = self._active
        await self._admit([target])
        if is_new:
            await self._scope.steering.on_handoff(self._run.context, former.sdk_agent, target.sdk_agent)
            self._scope.steering.save()
        return await self._bind()

    async def _run_sub_agent(self, sub_agent: SubAgent, call: ToolCall, place: CallPlace) -> ToolResult:
        async def converse(opening: list[Item], inside: SubAgentCall) -> RunResult:
            return await Conversation(self._run, sub_agent.agent(), opening, ModelInput(), inside).answer()

        return await call_sub_agent(self._scope, sub_agent, call, place, converse)

    def _rules_of(self, agent: ResolvedAgent) -> TurnRules:
        return agent.as_tool if self._as_tool else agent.in_conversation

    def _turn_limit(self) -> int:
        """The lower of `max_turns` and a turn budget's ceiling."""
        asked = None if self._as_tool else self._run.request.max_turns
        of_call = self._inside.max_turns if self._inside else None
        budget = self._scope.steering.budget
        limits = (asked or self._rules_of(self._entry).max_turns or of_call, budget.absolute_max if budget else None)
        return min(filter(None, limits), default=DEFAULT_MAX_TURNS)

    async def _rescue_prompt(self, error: Exception) -> str | None:
        """What to ask for one last answer, if this failure allows one."""
        run, is_root = self._run, self._scope.is_root
        wanted = self._entry.definition.fallback_on_overflow or (is_root and run.request.fallback_on_overflow)
        if not wanted or classify_run_error(error) not in _OUT_OF_ROOM:
            return None
        place = self._scope.cursor.conversation
        items = turn_items(self._message, run.journal, completed=True, conversation=place, for_caller=False)
        write = (run.live.prompt_builder if is_root else None) or rescue_prompt
        instructions = self._instructions or await self._active.sdk_agent.get_system_prompt(run.context)
        prompt = write(instructions or "", items, self._active.definition)
        return prompt and f"{prompt}\n\nThe user's message:\n{self._message}"

    def _history_for_handoffs(self) -> list[Item]:
        """History normally joins the input at the model call, sparing the SDK's loop. A handoff filter must see it."""
        if any(handoff.reads_history for agent in self._active.reachable() for handoff in agent.handoffs):
            return self._scope.model_input.take_history(self._entry.definition)
        return []


def _words_in(item: Item) -> str:
    """Parts stay apart, so that a guardrail sees where a word ends."""
    return (
        "\n".join(part["text"] for part in parts_of(item) if "text" in part)
        if "role" in item and parts_of(item)
        else text_of(item)
    )
