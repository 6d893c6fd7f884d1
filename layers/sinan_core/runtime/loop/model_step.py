"""The model as the SDK's loop sees it: replayed from the journal if it can be, else called, checked and recorded."""

from __future__ import annotations

import json
import time
from collections.abc import AsyncIterator
from typing import Any

from agents import (
    Agent,
    AgentOutputSchemaBase,
    Model,
    ModelResponse,
    ModelRetryAdvice,
    ModelRetryAdviceRequest,
    OutputGuardrailTripwireTriggered,
    RunContextWrapper,
)
from agents.run_config import CallModelData, ModelInputData
from openai.types.responses import Response

from sinan_core.catalog import AgentDefinition
from sinan_core.errors import RunError, RunErrorKind, classify_run_error
from sinan_core.items import text_of, with_text
from sinan_core.runtime.budgets import check_budgets, counts_of, record_billed, sdk_usage
from sinan_core.runtime.guardrails import check_output
from sinan_core.runtime.journal.journal import Entry
from sinan_core.runtime.loop.model_call import call_model
from sinan_core.runtime.loop.scope import Frame, catalog_changed
from sinan_core.runtime.loop.window import capped, window
from sinan_core.runtime.runs.run_view import WITHHELD, calls_in, thoughts_in, thoughts_so_far
from sinan_core.sdk.outputs import payload_in
from sinan_core.stores.history import Item

_ARGUMENTS = ("system_instructions", "input", "model_settings", "tools", "output_schema", "handoffs", "tracing")
_SHRINK_BY = (2, 8, None)
"""What history is divided by each time the provider says that it does not fit; at last it is left out."""


def parsed_arguments(arguments: str) -> Any:
    try:
        return json.loads(arguments or "{}", parse_constant=str)
    except (ValueError, RecursionError):
        return arguments


class ModelStep(Model):
    """`before` and `after` run once for each step, outside the SDK's retries and timeout; `get_response` inside."""

    def __init__(self, frame: Frame, definition: AgentDefinition, model: Model, name: str) -> None:
        self._frame = frame
        self._definition = definition
        self._model = model
        self._name = name

    async def before(self, context: RunContextWrapper[Any], agent: Agent[Any], system: str | None, items: Any) -> None:
        frame, run = self._frame, self._frame.run
        frame.raise_deferred()
        frame.instructions = system or ""
        self._record_sdk_results(items)
        if recorded := frame.recorded:
            self._check_replayable(agent, recorded)
            return
        run.before_step()
        await run.journal.save()
        await check_budgets(run)
        self._agent = agent
        self._turn = [self._for_model(item) for item in items]
        self._advice = await frame.steering.advice(context)
        self._compose()
        await frame.steering.notify("on_llm_start", context, agent, system, self._input)

    async def get_response(self, *args: Any, **request: Any) -> ModelResponse:
        frame = self._frame
        if recorded := frame.recorded:
            output = Response.model_construct(output=recorded["output"]).output
            response = ModelResponse(output, sdk_usage(recorded["usage"]), None)
        else:
            started = time.time()
            response = await self._call({**dict(zip(_ARGUMENTS, args, strict=False)), **request})
            usage = counts_of(response.usage)
            frame.unrecorded = {"model": self._name, "usage": usage, "started": started, "ended": time.time()}
        frame.run.own_usage.add(response.usage)
        return response

    async def after(self, context: RunContextWrapper[Any], agent: Agent[Any], response: ModelResponse) -> None:
        frame, entry = self._frame, self._frame.recorded
        if entry is None:
            await frame.admitted()
            output = await self._checked(context, agent, [dict(item) for item in response.to_input_items()])
            self._announce(agent, output)
            entry = {**(frame.unrecorded or {}), "agent": agent.name, "output": output, "rescue": frame.rescuing}
            record_billed(frame.run, f"model:{frame.place}", entry)
            frame.unrecorded, frame.run.progressed = None, True
            await frame.steering.notify("on_llm_end", context, agent, response)
            frame.steering.save()
        calls = reversed(list(enumerate(calls_in(entry["output"]))))
        frame.calls = {call["call_id"]: (f"{frame.place}.{number}", call) for number, call in calls}
        frame.number += 1

    def stream_response(self, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        raise NotImplementedError("Tokens go from the provider straight to the journal, not through the SDK's loop.")

    def get_retry_advice(self, request: ModelRetryAdviceRequest) -> ModelRetryAdvice | None:
        if isinstance(request.error, RunError):
            return ModelRetryAdvice(suggested=request.error.kind is not RunErrorKind.CONTEXT_OVERFLOW)
        if classify_run_error(request.error) is RunErrorKind.PROVIDER_ERROR and self._frame.run.partial_text:
            return ModelRetryAdvice(suggested=True)  # readers are told to drop what they have
        return self._model.get_retry_advice(request)

    async def _call(self, request: dict[str, Any]) -> ModelResponse:
        whole, divisors = self._history_chars, iter(_SHRINK_BY)
        while True:
            try:
                return await call_model(self._frame, self._model, self._name, self._input, request)
            except Exception as error:
                if not self._history_chars or classify_run_error(error) is not RunErrorKind.CONTEXT_OVERFLOW:
                    raise
                divisor = next(divisors)
                self._frame.window_chars = whole // divisor if divisor else 0
                self._compose()

    def _compose(self) -> None:
        frame, definition = self._frame, self._definition
        limits = definition.history_window
        chars = limits.max_chars if frame.window_chars is None else frame.window_chars
        history, self._history_chars = window(frame.turns, chars, limits.max_items, definition.max_tool_result_chars)
        items: Any = history + self._turn
        if definition.tool_output_trim:
            data = CallModelData(ModelInputData(items, frame.instructions), self._agent, frame.run.context)
            items = definition.tool_output_trim.build()(data).input
        self._input: list[Item] = items + self._advice

    def _for_model(self, item: Item) -> Item:
        if item.get("type") == "function_call_output" and item["call_id"] in self._frame.content:
            return {**item, "output": self._frame.content[item["call_id"]]}
        return capped(item, self._definition.max_tool_result_chars)

    def _record_sdk_results(self, items: list[Item]) -> None:
        """Record what the SDK answered by itself: calls of unknown tools, surplus handoffs, its own kinds of tool."""
        frame = self._frame
        for item in items[-len(frame.calls) :] if frame.calls else ():
            place, call = frame.calls.get(item.get("call_id", ""), ("", {}))
            if place and item["type"].endswith("_output") and f"result:{place}" not in frame.run.journal.entries:
                if call["type"] == "function_call":
                    frame.run.journal.record(f"result:{place}", {"output": item["output"]})
                    if not call["name"].startswith("transfer_to_"):
                        frame.emit(
                            "tool_output", {"id": call["call_id"], "tool": call["name"], "output": item["output"]}
                        )
                else:
                    frame.run.journal.record(f"result:{place}", {"item": item})

    def _check_replayable(self, agent: Agent[Any], recorded: Entry) -> None:
        frame, entries = self._frame, self._frame.run.journal.entries
        if recorded["rescue"] and not frame.rescuing:
            raise RunError(RunErrorKind.CONTEXT_OVERFLOW, "The request does not fit in the model's context.")
        if recorded["agent"] != agent.name:
            raise catalog_changed(f"{recorded['agent']} no longer has the conversation at this point")
        offered = {tool.name for tool in agent.tools}
        for number, call in enumerate(calls_in(recorded["output"])):
            if call["type"] != "function_call":
                raise RunError(RunErrorKind.INTERRUPTED, f"A run cannot be resumed after a {call['type']}.")
            begun = any(f"{kind}:{frame.place}.{number}" in entries for kind in ("ask", "call"))
            if begun and call["name"] not in offered:
                raise catalog_changed(f"{agent.name} no longer has the tool {call['name']}")

    async def _checked(self, context: RunContextWrapper[Any], agent: Agent[Any], output: list[Item]) -> list[Item]:
        """Pass every text through the output guardrails. Narration that they cannot or will not pass is dropped."""
        guardrails = self._frame.output_guardrails
        schema = agent.output_type if isinstance(agent.output_type, AgentOutputSchemaBase) else None
        if not guardrails:
            return output
        messages = [item for item in output if item["type"] == "message" and text_of(item)]
        answer = messages[-1] if messages and not calls_in(output) else None
        checked = []
        for item in output:
            if any(item is message for message in messages):
                if schema is None:
                    await check_output(guardrails, context, agent, text_of(item))
                elif item is answer:
                    payload = payload_in(schema, text_of(item))  # without the unchecked prose around it
                    await check_output(guardrails, context, agent, schema.validate_json(payload))
                    item = with_text(item, payload)
                else:
                    item = with_text(item, WITHHELD)
            elif item["type"] == "reasoning" and (schema or not await self._passes(context, agent, item)):
                item = {key: value for key, value in item.items() if key != "content"} | {"summary": []}
            checked.append(item)
        return checked

    async def _passes(self, context: RunContextWrapper[Any], agent: Agent[Any], reasoning: Item) -> bool:
        try:
            if text := "\n\n".join(filter(None, [*thoughts_in([reasoning]), text_of(reasoning)])):
                await check_output(self._frame.output_guardrails, context, agent, text)
        except OutputGuardrailTripwireTriggered:
            return False
        return True

    def _announce(self, agent: Agent[Any], output: list[Item]) -> None:
        frame, run = self._frame, self._frame.run
        if not frame.is_root:
            return
        streamed, run.partial_text = run.partial_text, False
        earlier = len(thoughts_so_far(run.journal.entries))
        for index, thought in enumerate([] if streamed else thoughts_in(output), earlier):
            frame.emit("reasoning_part_added", {"index": index})
            frame.emit("reasoning_delta", {"delta": thought, "index": index})
            frame.emit("reasoning_part_done", {"index": index, "text": thought})
        handoffs = {getattr(handoff, "tool_name", None) for handoff in agent.handoffs}
        for item in output:
            if item["type"] == "message" and (text := text_of(item)):
                if not streamed:
                    run.note_first_token()
                    frame.emit("text_delta", {"delta": text})
                frame.emit("message_output", {"text": text})
            elif item["type"] == "function_call" and item["name"] not in handoffs:
                call = {"id": item["call_id"], "tool": item["name"], "arguments": parsed_arguments(item["arguments"])}
                frame.emit("tool_call", {**call, "message": f"Calling {item['name']}"})
