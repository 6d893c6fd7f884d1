"""Putting a request into the form that each of the SDK's models should get it in."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

from agents import Model, ModelSettings, ModelTracing, OpenAIChatCompletionsModel, OpenAIResponsesModel
from agents.models.fake_id import FAKE_RESPONSES_ID
from agents.models.openai_responses import OpenAIResponsesWSModel
from openai import AsyncOpenAI
from pydantic_core import from_json

from sinan_core.items import Item
from sinan_core.plain_json import dumps

_ENCRYPTED_REASONING = "reasoning.encrypted_content"
_REASONING_MODEL = re.compile(r"(o\d|gpt-[5-9])(?!.*-chat)")


def request_for(model: Model, items: list[Item], request: dict[str, Any]) -> dict[str, Any]:
    """The arguments for `get_response` or `stream_response`. `request` has them as the SDK's loop gave them."""
    settings: ModelSettings = request["model_settings"]
    items = [_with_object_arguments(item) if item.get("type") == "function_call" else item for item in items]
    if isinstance(model, OpenAIChatCompletionsModel):
        if _store_is_unset(settings) and is_openai(client_of(model)):  # the SDK would ask it to keep a copy
            settings = replace(settings, store=False)
    elif isinstance(model, OpenAIResponsesModel):
        settings = _for_responses(model, settings)
        if not settings.store:
            items = _without_references(items)
        if _can_skip_copying(model, items, request["tracing"]):
            extra_body: Any = settings.extra_body or {}
            items, settings = [], replace(settings, extra_body={**extra_body, "input": items})
    return {**request, "input": items, "model_settings": settings}


def client_of(model: Model) -> AsyncOpenAI | None:
    """The client through which one of the SDK's two OpenAI models speaks HTTP. `None` for any other model."""
    is_known = isinstance(model, OpenAIChatCompletionsModel | OpenAIResponsesModel)
    client = vars(model).get("_client") if is_known and not isinstance(model, OpenAIResponsesWSModel) else None
    return client if isinstance(client, AsyncOpenAI) else None


def is_openai(client: AsyncOpenAI | None) -> bool:
    """Whether the client talks to OpenAI itself. Other hosts refuse some of its parameters."""
    return client is not None and client.base_url.host == "api.openai.com"


def is_known_to_store(client: AsyncOpenAI | None) -> bool:
    return client is not None and client.base_url.host.endswith(
        (".openai.com", ".azure.com", ".api.aws", ".amazonaws.com")
    )


def _with_object_arguments(call: Item) -> Item:
    """Many hosts parse the arguments in a history, and would refuse it for ever over one call that was cut short."""
    try:
        if isinstance(from_json(call["arguments"], allow_inf_nan=False), dict):
            return call
    except ValueError:
        pass
    return {**call, "arguments": dumps({"text": call["arguments"]} if call["arguments"] else {})}


def _for_responses(model: OpenAIResponsesModel, settings: ModelSettings) -> ModelSettings:
    """The provider keeps no copy unless asked. Reasoning then carries over encrypted, which other models refuse."""
    if _store_is_unset(settings):
        settings = replace(settings, store=False)
    if settings.store is False and (settings.reasoning or _REASONING_MODEL.match(model.model)):
        settings = replace(settings, response_include=[*(settings.response_include or ()), _ENCRYPTED_REASONING])
    return settings


def _store_is_unset(settings: ModelSettings) -> bool:
    extras: Any = (settings.extra_args, settings.extra_body)
    return settings.store is None and not any("store" in (extra or ()) for extra in extras)


def _without_references(items: list[Item]) -> list[Item]:
    """Drop reasoning that is only an id, which a provider that stores nothing cannot look up.

    What follows it loses its ids, or the provider would miss the reasoning that they came with.
    """
    if not any(map(_is_reference, items)):
        return items
    kept, orphaned = [], False
    for item in items:
        if item.get("type") == "reasoning":
            orphaned = _is_reference(item)
            if orphaned:
                continue
        elif orphaned and item.get("type") in ("message", "function_call"):
            item = {key: value for key, value in item.items() if key != "id"}
        kept.append(item)
    return kept


def _is_reference(item: Item) -> bool:
    return item.get("type") == "reasoning" and not (item.get("encrypted_content") or item.get("content"))


def _can_skip_copying(model: Model, items: list[Item], tracing: ModelTracing) -> bool:
    """The items are JSON already, and as `input` the SDK would copy each twice. It must clean another API's, though."""
    if type(model) is not OpenAIResponsesModel or tracing.include_data():
        return False
    return not any("provider_data" in item or item.get("id") == FAKE_RESPONSES_ID for item in items)
