"""Passing a model response through the output guardrails, part by part.

A blocked message ends the run. Anything else that is blocked is withheld, and the run goes on.
"""

from __future__ import annotations

from agents import AgentOutputSchemaBase

from sinan_core.items import WITHHELD, Item, calls_in, text_of, thoughts_in, with_text
from sinan_core.plain_json import dumps
from sinan_core.runtime.loop.guardrails import Guardrails
from sinan_core.sdk.outputs import payload_in


async def checked_output(
    guardrails: Guardrails, output: list[Item], schema: AgentOutputSchemaBase | None
) -> list[Item]:
    """The response without what the agent may not say. Guardrails for a structured answer can judge no other text."""
    if not guardrails.judge_output:
        return output
    messages = [item for item in output if item["type"] == "message" and text_of(item)]
    answer = messages[-1] if messages and not calls_in(output) else None
    checked = []
    for item in output:
        if item["type"] == "message":
            if schema and item is answer and not _refusals_in(item):
                payload = payload_in(schema, text_of(item))  # without the unchecked prose around it
                await guardrails.check_output(schema.validate_json(payload))
                item = with_text(item, payload)
            else:
                item = await _checked_message(guardrails, item, as_text=schema is None)
        elif item["type"] == "reasoning":
            text = "\n\n".join(filter(None, dict.fromkeys([*thoughts_in([item]), text_of(item)])))
            if text and (schema or not await guardrails.may_say(text)):
                item = {key: value for key, value in item.items() if key not in ("content", "provider_data")}
                item["summary"] = []
        checked.append(item)
    return checked


async def withheld_calls(guardrails: Guardrails, output: list[Item]) -> list[int]:
    """The positions of the calls that the caller may not see, those that the provider ran itself included."""
    withheld = []
    for position, item in enumerate(output if guardrails.judge_output else ()):
        if item["type"] == "function_call":
            may_be_seen = await guardrails.may_show_call(item)
        else:
            is_speech = item["type"] in ("message", "reasoning")
            may_be_seen = is_speech or await guardrails.may_show(dumps(_without_ids(item)))
        if not may_be_seen:
            withheld.append(position)
    return withheld


async def _checked_message(guardrails: Guardrails, message: Item, *, as_text: bool) -> Item:
    if as_text and (text := text_of(message)):
        await guardrails.check_output(text)
    refusals = _refusals_in(message)
    may_refuse = not refusals or (as_text and await guardrails.may_say("".join(refusals)))
    parts = []
    for part in message["content"]:
        if part["type"] == "refusal":
            parts.append({"type": "refusal", "refusal": part["refusal"] if may_refuse else WITHHELD})
        elif not as_text:
            parts.append({"type": "output_text", "text": part["text"] and WITHHELD, "annotations": []})
        else:
            sources = part.get("annotations") or []
            if sources and not await guardrails.may_show(dumps(sources)):
                sources = []
            # Log probabilities are left out, since they spell out what the model nearly said.
            parts.append({"type": "output_text", "text": part["text"], "annotations": sources})
    return {**message, "content": parts}


def _refusals_in(message: Item) -> list[str]:
    return [part["refusal"] for part in message["content"] if part["type"] == "refusal"]


def _without_ids(item: Item) -> Item:
    """A provider's random ids are nobody's data, and could look like some."""
    return {key: value for key, value in item.items() if key not in ("id", "call_id")}
