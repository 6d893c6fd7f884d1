"""A model call as a step."""

from __future__ import annotations

from collections.abc import AsyncIterator, Sequence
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
)
from agents.run_config import CallModelData, ModelInputData

from sinan_core.catalog import AgentDefinition
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.items import HOSTED_APPROVAL, Item, calls_in
from sinan_core.runtime.failures import catalog_changed
from sinan_core.runtime.journal.contents import calls_of
from sinan_core.runtime.journal.entries import Response, Result
from sinan_core.runtime.loop.asking import Answer, Asking, ModelFailed, Request, new_call
from sinan_core.runtime.loop.model_choice import ModelChoice
from sinan_core.runtime.loop.output_checks import checked_output, withheld_calls
from sinan_core.runtime.loop.results import show_result
from sinan_core.runtime.loop.scope import ConversationScope
from sinan_core.sdk.dialects.output import as_sdk_response, give_calls_distinct_ids
from sinan_core.sdk.failures import TRANSIENT, classify_run_error
from sinan_core.sdk.function_tools import shown_to_model

_LASTING = (RunErrorKind.PROVIDER_AUTH, RunErrorKind.CONTEXT_OVERFLOW)


@dataclass
class _Step:
    """One step's state, which lasts across the SDK's retries of it."""

    agent: Agent[Any]
    advice: list[Item] | None = None
    """`None` until the first request has been prepared."""
    failure: ModelFailed | None = None


class ModelStep(Model):
    """The model as the SDK's loop sees it: replayed from the journal if it can be, else called, checked and recorded.

    The loop calls `prepare` once for each step, and `get_response` for each of its attempts.
    """

    def __init__(
        self,
        scope: ConversationScope,
        definition: AgentDefinition,
        choices: Sequence[ModelChoice],
        timeout: float | None,
        rescue: bool,
    ) -> None:
        self._scope = scope
        self._definition = definition
        self._choices = choices
        self._timeout = timeout  # not left to the SDK, which would count guardrails, caps and fallbacks against it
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
        """A lasting fault is not retried whatever the policy, and nor is an error such as a guardrail's."""
        error, failure, kind = request.error, self._step.failure, classify_run_error(request.error)
        if not failure or error is not failure.error or kind in _LASTING:
            return ModelRetryAdvice(suggested=False, normalized=ModelRetryNormalizedError(is_abort=True))
        advice = failure.model.get_retry_advice(request) if failure.model else None
        return advice or (ModelRetryAdvice(suggested=True) if kind in TRANSIENT else None)

    async def _respond(self, request: Request) -> Response:
        scope, agent, clock = self._scope, self._step.agent, self._scope.run.dependencies.clock
        started = clock.now()
        asking = Asking(scope, self._choices, partial(self._input, request))
        choice, sent, output, tokens, live = await self._answer(asking, request)
        ended = clock.now()
        await scope.guardrails.admitted()
        if calls_in(output):
            give_calls_distinct_ids(output, {*scope.cursor.used_ids, *(item.get("call_id", "") for item in sent)})
        output = await checked_output(scope.guardrails, output, request["output_schema"])
        handoffs = {handoff.tool_name for handoff in request["handoffs"]}
        offered = handoffs | {tool.name for tool in request["tools"]}
        response = Response(
            agent=agent.name,
            model=choice.name,
            provider=choice.named_provider,
            output=output,
            tokens=tokens,
            started=started,
            ended=ended,
            offered={call["name"]: call["name"] in offered for call in output if call["type"] == "function_call"},
            withheld=await withheld_calls(scope.guardrails, output) if scope.is_root else [],
            repair=scope.model_input.repair,
            media_refused=scope.model_input.media_refused,
            rescue=self._rescue,
        )
        if scope.steering.has_listeners:
            await scope.steering.on_llm_end(scope.run.context, agent, as_sdk_response(output, tokens))
        scope.steering.save()
        if live:
            live.finish(response, handoffs)
        asking.approved_calls.note_known()
        return response

    async def _answer(self, asking: Asking, request: Request) -> Answer:
        tools = [shown_to_model(tool) for tool in request["tools"]]
        try:
            return await asking.answer({**request, "tools": tools}, self._timeout)
        except ModelFailed as failure:
            self._step.failure = failure
        raise self._step.failure.error

    async def _input(self, request: Request) -> list[Item]:
        scope, step, context = self._scope, self._step, self._scope.run.context
        instructions = request["system_instructions"]
        items: Any = scope.model_input.compose(request["input"], self._definition)
        items = await scope.model_input.with_files(items)
        if trim := self._definition.tool_output_trim:
            items = trim.build()(CallModelData(ModelInputData(items, instructions), step.agent, context.context)).input
        if step.advice is None:
            step.advice = await scope.steering.advice(context)
            await scope.steering.on_llm_start(context, step.agent, instructions, items + step.advice)
            if self._was_due_when_the_process_died():
                scope.run.meter.count_cut_off(new_call(self._choices[0], items, request))
        return [*items, *step.advice]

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
                result = Result(item["output"], failed=True) if is_function else Result(item=item)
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
            if call["type"] not in ("function_call", HOSTED_APPROVAL):
                raise RunError(RunErrorKind.INTERRUPTED, f"A run cannot be resumed after a {call['type']}.")
            taken_up = place.approval in journal or place.begun in journal or place.result in journal
            if taken_up and recorded.offered.get(call["name"]) and call["name"] not in known:
                raise catalog_changed(f"{agent.name} no longer has the tool {call['name']}")
