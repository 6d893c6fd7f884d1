"""Recovering a structured answer that the model wrapped in prose or a code fence."""

from __future__ import annotations

import json
from contextlib import suppress
from functools import lru_cache
from typing import Any

from agents import (
    Agent,
    AgentOutputSchema,
    AgentOutputSchemaBase,
    ItemHelpers,
    ModelBehaviorError,
    RunErrorHandlerInput,
    RunErrorHandlerResult,
)

from sinan_core.items import ENVELOPE
from sinan_core.plain_json import embedded_json
from sinan_core.sdk.schemas import can_be_strict
from sinan_core.text import clean_escapes


class RecoveringSchema(AgentOutputSchemaBase):
    """Accepts an embedded payload only if it alone satisfies the schema: nothing is invented or guessed."""

    def __init__(self, schema: AgentOutputSchemaBase) -> None:
        self._schema = schema

    def is_plain_text(self) -> bool:
        return self._schema.is_plain_text()

    def name(self) -> str:
        return self._schema.name()

    def json_schema(self) -> dict[str, Any]:
        return self._schema.json_schema()

    def is_strict_json_schema(self) -> bool:
        return self._schema.is_strict_json_schema()

    def validate_json(self, json_str: str) -> Any:
        return self._schema.validate_json(self.payload(json_str))

    def payload(self, text: str) -> str:
        if self._accepts(text := clean_escapes(text)):
            return text
        enveloped = self.json_schema().get("properties", {}).keys() == {ENVELOPE}
        found = set()
        for value in embedded_json(text):
            readings = (value, {ENVELOPE: value}) if enveloped else (value,)
            texts = (json.dumps(reading, ensure_ascii=False) for reading in readings)
            found.add(next(filter(self._accepts, texts), None))
        valid = [payload for payload in found if payload]
        return valid[0] if len(valid) == 1 else text

    def _accepts(self, text: str) -> bool:
        try:
            self._schema.validate_json(text)
        except ModelBehaviorError:
            return False
        return True


def payload_in(schema: AgentOutputSchemaBase, text: str) -> str:
    return schema.payload(text) if isinstance(schema, RecoveringSchema) else text


@lru_cache(1024)
def _schema_of_type(declared: Any) -> AgentOutputSchema:
    schema = AgentOutputSchema(declared)
    is_fit = schema.is_plain_text() or can_be_strict(schema.json_schema())
    return schema if is_fit else AgentOutputSchema(declared, strict_json_schema=False)


def output_schema(agent: Agent[Any], *, recover: bool) -> AgentOutputSchemaBase | None:
    """The schema of an agent's answers, or `None` if they are plain text."""
    declared: Any = agent.output_type
    if declared is None or declared is str:
        return None
    schema = declared if isinstance(declared, AgentOutputSchemaBase) else _schema_of_type(declared)
    return None if schema.is_plain_text() else RecoveringSchema(schema) if recover else schema


def recover_invalid_final_output(failure: RunErrorHandlerInput[Any]) -> RunErrorHandlerResult | None:
    """The same recovery as an `invalid_final_output` handler, for a `Runner` that you drive yourself."""
    schema = output_schema(failure.run_data.last_agent, recover=True)
    texts = [ItemHelpers.extract_text(item) for item in failure.run_data.raw_responses[-1].output]
    if schema and (text := next(filter(None, reversed(texts)), None)):
        with suppress(ModelBehaviorError):
            return RunErrorHandlerResult(schema.validate_json(text), include_in_history=False)
    return None
