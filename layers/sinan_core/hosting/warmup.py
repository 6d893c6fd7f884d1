"""A turn with a tool call, played against canned answers so that imports, schemas and caches are ready."""

from __future__ import annotations

import json
from typing import Any

import httpx2
from agents import Agent, function_tool
from openai import AsyncOpenAI

from sinan_core.catalog import ProviderConfig
from sinan_core.catalog.definitions import DEFAULT_PROVIDER
from sinan_core.catalog.resolver import Resolver
from sinan_core.errors import RunError, RunErrorKind
from sinan_core.runtime.providers import Providers
from sinan_core.runtime.request import Attempt, LiveObjects, RunRequest
from sinan_core.runtime.runs.runtime import Runtime
from sinan_core.settings import Settings
from sinan_core.stores.store import Store
from sinan_core.stores.tables.memory import MemoryTable
from sinan_core.types.users import Identity

NAME = "sinan-warmup"


async def warm_up(resolver: Resolver, api: str, *, stream: bool) -> None:
    """The run has a store and a model client of its own, and reports nothing."""
    http = httpx2.AsyncClient(transport=httpx2.MockTransport(_answer), trust_env=False)
    async with AsyncOpenAI(api_key=NAME, base_url="https://warmup.invalid", http_client=http) as client:
        providers = Providers({DEFAULT_PROVIDER: ProviderConfig.model_validate({"api": api})}, Settings())
        agent = Agent(NAME, model=providers.models(DEFAULT_PROVIDER, NAME, client)[0], tools=[_tool])
        runtime = Runtime(Store(MemoryTable()), resolver, providers)
        attempt = Attempt(stream=stream, live=LiveObjects(agent=resolver.adopt(agent)))
        run = await (await runtime.start(RunRequest(NAME, NAME, Identity.of(NAME), NAME), attempt)).result()
        await providers.close()
    if not run.success:
        raise RunError(RunErrorKind.UNKNOWN, f"The warm-up ended {run.status}.")


@function_tool(name_override=NAME, use_docstring_info=False)
def _tool() -> str:
    return NAME


def _answer(request: httpx2.Request) -> httpx2.Response:
    body = json.loads(request.content)
    items = body.get("input") or body["messages"]
    whole, events = (_response if "input" in body else _completion)(calls=len(items) == 1)
    if not body.get("stream"):
        return httpx2.Response(200, json=whole)
    text = "".join(f"data: {json.dumps(event)}\n\n" for event in events)
    return httpx2.Response(200, text=text, headers={"content-type": "text/event-stream"})


def _response(*, calls: bool) -> tuple[Any, list[Any]]:
    part = {"type": "output_text", "text": NAME, "annotations": []}
    call = {"type": "function_call", "call_id": NAME, "name": NAME, "arguments": "{}"}
    message = {"type": "message", "role": "assistant", "content": [part]}
    item = {"id": NAME, "status": "completed", **(call if calls else message)}
    details = {"input_tokens_details": {"cached_tokens": 0}, "output_tokens_details": {"reasoning_tokens": 0}}
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2, **details}
    whole = {"id": NAME, "object": "response", "status": "completed", "output": [item], "usage": usage}
    place = {"item_id": NAME, "output_index": 0, "content_index": 0, "sequence_number": 0, "logprobs": []}
    events: dict[str, dict[str, Any]] = {
        "created": {"response": whole},
        "output_item.added": {"item": item},
        "content_part.added": {"part": part},
        "output_text.delta": {"delta": NAME},
        "output_item.done": {"item": item},
        "completed": {"response": whole},
    }
    return whole, [{"type": f"response.{name}", **place, **fields} for name, fields in events.items()]


def _completion(*, calls: bool) -> tuple[Any, list[Any]]:
    call = {"index": 0, "id": NAME, "type": "function", "function": {"name": NAME, "arguments": "{}"}}
    message = {"role": "assistant", **({"tool_calls": [call]} if calls else {"content": NAME})}
    choice = {"index": 0, "message": message, "delta": message, "finish_reason": "tool_calls" if calls else "stop"}
    usage = {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2}
    whole = {"id": NAME, "created": 0, "model": NAME, "choices": [choice], "usage": usage}
    return whole, [whole]
