"""A model call as a step."""

from __future__ import annotations

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from agents import (
    Agent,
    Model,
    ModelResponse,
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    ModelRetryNormalizedError,
    UserError,
)
from agents.run_config import CallModelData, ModelInputData

from sinan_core.catalog import AgentDefinition
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.items import Item, calls_in
from sinan_core.runtime.failures import catalog_changed
from sinan_core.runtime.journal.contents import calls_of
from sinan_core.runtime.journal.entries import Response, Result
from sinan_core.runtime.loop.live_answer import LiveAnswer
from sinan_core.runtime.loop.output_checks import checked_output, withheld_calls
from sinan_core.runtime.loop.results import show_result
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.sdk.failures import classify_run_error
from sinan_core.sdk.nested_runs import name_of
from sinan_core.sdk.replies import as_sdk_response, ask_model, give_calls_distinct_ids
from sinan_core.sdk.requests import request_for
from sinan_core.sdk.usage import ModelCall, estimate_tokens
from sinan_core.types.usage import Tokens


@dataclass(frozen=True)
class ChosenModel:
    model: Model
    timeout: float | None
    """Applied here and not by the SDK, so that the time of guardrails and of waiting for a cap does not count."""


@dataclass
class _Step:
    """One step's state, which lasts across the SDK's retries of it."""

    agent: Agent[Any]
    advice: list[Item] | None = None
    """`None` until the first request has been prepared."""
    provider_error: Exception | None = None
    had_begun: bool = False


class ModelStep(Model):
    """The model as the SDK's loop sees it: replayed from the journal if it can be, else called, checked and recorded.

    The loop calls `prepare` once for each step, and `get_response` for each of its attempts.
    """

    def __init__(
        self, scope: ConversationScope, definition: AgentDefinition, chosen: ChosenModel, rescue: bool
    ) -> None:
        self._scope = scope
        self._definition = definition
        self._model = chosen.model
        self._timeout = chosen.timeout
        self._rescue = rescue
        self._step: _Step

    async def prepare(self, agent: Agent[Any], items: list[Item]) -> None:
        self._scope.cursor.raise_deferred()
        await self._record_sdk_results(items)
        if recorded := self._scope.cursor.recorded:
            self._check_replayable(agent, recorded)
        self._step = _Step(agent)

    async def get_response(self, *_: Any, **request: Any) -> ModelResponse:
        cursor = self._scope.cursor
        replayed = cursor.recorded is not None
        response = await self._scope.run.steps.step(cursor.next.response, partial(self._respond, request))
        cursor.advance(response, {handoff.tool_name for handoff in request["handoffs"]}, replayed=replayed)
        return as_sdk_response(response.output, response.tokens)

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        raise NotImplementedError("Tokens go from the provider straight to the journal, not through the SDK's loop.")

    def get_retry_advice(self, request: ModelRetryAdviceRequest) -> ModelRetryAdvice | None:
        error, kind = request.error, classify_run_error(request.error)
        if error is not self._step.provider_error:  # such as a guardrail's, which no retry policy may overrule
            return ModelRetryAdvice(suggested=False, normalized=ModelRetryNormalizedError(is_abort=True))
        if isinstance(error, RunError):
            return ModelRetryAdvice(suggested=kind is not RunErrorKind.CONTEXT_OVERFLOW)
        if kind is RunErrorKind.PROVIDER_ERROR and self._step.had_begun:
            return ModelRetryAdvice(suggested=True)  # readers are told to drop what they have
        return self._model.get_retry_advice(request)

    async def _respond(self, request: dict[str, Any]) -> Response:
        scope, agent, clock = self._scope, self._step.agent, self._scope.run.dependencies.clock
        started = clock.now()
        output, tokens, live = await self._ask_until_accepted(request)
        ended = clock.now()
        await scope.guardrails.admitted()
        give_calls_distinct_ids(output, scope.cursor.used_ids)
        output = await checked_output(scope.guardrails, output, request["output_schema"])
        handoffs = {handoff.tool_name for handoff in request["handoffs"]}
        offered = handoffs | {tool.name for tool in request["tools"]}
        response = Response(
            agent=agent.name,
            model=name_of(self._model),
            output=output,
            tokens=tokens,
            started=started,
            ended=ended,
            offered={call["name"]: call["name"] in offered for call in calls_in(output) if "name" in call},
            withheld=await withheld_calls(scope.guardrails, output) if scope.is_root else [],
            repair=scope.model_input.repair,
            rescue=self._rescue,
        )
        if scope.steering.has_listeners:
            await scope.steering.on_llm_end(scope.run.context, agent, as_sdk_response(output, tokens))
        scope.steering.save()
        if live:
            live.finish(response, handoffs)
        return response

    async def _ask_until_accepted(self, request: dict[str, Any]) -> tuple[list[Item], Tokens, LiveAnswer | None]:
        """Ask again with less history if it does not fit, and in a simpler form if it is refused."""
        model_input = self._scope.model_input
        while True:
            items = await self._input(request)
            try:
                return await self._ask(items, request)
            except Exception as error:
                kind = classify_run_error(error)
                # The SDK raises UserError for an item that it cannot turn into a Chat Completions message.
                refused = kind is RunErrorKind.PROVIDER_REJECTED or isinstance(error, UserError)
                overflowed = kind is RunErrorKind.CONTEXT_OVERFLOW
                if not ((overflowed and model_input.shrink()) or (refused and model_input.simplify())):
                    raise

    async def _input(self, request: dict[str, Any]) -> list[Item]:
        scope, step, context = self._scope, self._step, self._scope.run.context
        instructions = request["system_instructions"]
        items: Any = scope.model_input.compose(request["input"], self._definition)
        if trim := self._definition.tool_output_trim:
            items = trim.build()(CallModelData(ModelInputData(items, instructions), step.agent, context.context)).input
        if step.advice is None:
            step.advice = await scope.steering.advice(context)
            await scope.steering.on_llm_start(context, step.agent, instructions, items + step.advice)
            if self._was_due_when_the_process_died():
                scope.run.meter.count_cut_off(self._new_call(items, request))
        return [*items, *step.advice]

    async def _ask(self, items: list[Item], request: dict[str, Any]) -> tuple[list[Item], Tokens, LiveAnswer | None]:
        scope, run, call = self._scope, self._scope.run, self._new_call(items, request)
        can_stream = not (request["output_schema"] and scope.guardrails.judge_output)
        live = LiveAnswer(scope, scope.guardrails.holdback if can_stream else None) if scope.is_root else None
        listener = live if run.attempt.stream else None
        async with run.meter.call(call, scope.cursor.conversation, request["model_settings"].max_tokens, run.token_cap):
            try:
                output = await ask_model(
                    self._model, request_for(self._model, items, request), call, listener, self._timeout
                )
            except Exception as error:
                self._step.provider_error, self._step.had_begun = error, call.accepted
                raise
        return output, call.tokens() or Tokens(), live

    def _new_call(self, items: list[Item], request: dict[str, Any]) -> ModelCall:
        def input_tokens() -> int:
            tools = [
                [tool.name, getattr(tool, "description", ""), getattr(tool, "params_json_schema", "")]
                for tool in request["tools"]
            ]
            return estimate_tokens(request["system_instructions"], items, tools)

        return ModelCall(name_of(self._model), input_tokens)

    def _was_due_when_the_process_died(self) -> bool:
        """Whether all that comes before this step was stored, so that the last attempt has probably made this call."""
        run, cursor = self._scope.run, self._scope.cursor
        if not run.took_over:
            return False
        stored = run.journal.inherited
        if cursor.next.number == 0:
            started_by = cursor.conversation.started_by
            return started_by is None or started_by.begun in stored
        return all(call.place.result in stored for call in cursor.calls.values())

    async def _record_sdk_results(self, items: list[Item]) -> None:
        """Record what the SDK answered by itself: calls of unknown tools, surplus handoffs, its own kinds of tool."""
        scope, calls = self._scope, self._scope.cursor.calls
        for item in items[-len(calls) :] if calls else ():
            call = calls.get(item.get("call_id", ""))
            if call and item["type"].endswith("_output") and call.place.result not in scope.run.journal:
                is_function = call.item["type"] == "function_call"
                result = Result(item["output"]) if is_function else Result(item=item)
                has_event = is_function and not call.is_handoff
                event_chars = self._definition.max_tool_result_chars if has_event else None
                await show_result(scope, item["call_id"], result, event_chars)

    def _check_replayable(self, agent: Agent[Any], recorded: Response) -> None:
        journal = self._scope.run.journal
        if recorded.rescue and not self._rescue:
            raise RunError(RunErrorKind.CONTEXT_OVERFLOW, "The request does not fit in the model's context.")
        if recorded.agent != agent.name:
            raise catalog_changed(f"{recorded.agent} no longer has the conversation at this point")
        known = {tool.name for tool in agent.tools} | {getattr(each, "tool_name", None) for each in agent.handoffs}
        for place, call in calls_of(self._scope.cursor.next, recorded).items():
            if call["type"] != "function_call":
                raise RunError(RunErrorKind.INTERRUPTED, f"A run cannot be resumed after a {call['type']}.")
            taken_up = place.approval in journal or place.begun in journal or place.result in journal
            if taken_up and recorded.offered.get(call["name"]) and call["name"] not in known:
                raise catalog_changed(f"{agent.name} no longer has the tool {call['name']}")
