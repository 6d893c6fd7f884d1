"""The OpenAI-compatible routes, in which `model` names an agent."""

from __future__ import annotations

from typing import Any

from sinan_core.doors.http.exchange import KEY_HEADER, Exchange, route
from sinan_core.doors.http.operations import operation
from sinan_core.doors.http.protocols.attachments import history_item, message_of
from sinan_core.doors.http.protocols.chat_completions.answers import Answer
from sinan_core.doors.http.protocols.chat_completions.bodies import (
    ChatMessage,
    Completion,
    CompletionBody,
    Model,
    Models,
)
from sinan_core.doors.http.protocols.chats import addressed_agent, begin
from sinan_core.doors.http.protocols.following import follow
from sinan_core.doors.http.protocols.openai_clients import is_ai_sdk, refuse_unsafe_retry, with_openai_errors
from sinan_core.errors import Refusal
from sinan_core.items import Item
from sinan_core.runtime.request import RunRequest

_CLIENT_NOTE = "The user's chat application adds this note:\n"


@operation(body=CompletionBody, answer=Completion, streams=True, headers=KEY_HEADER)
@with_openai_errors
async def create_chat_completion(exchange: Exchange) -> Any:
    """Run one turn on the history that the client supplies. The last message is the user's."""
    body = await exchange.body(CompletionBody)
    following = await follow(exchange, await begin(exchange, _request(exchange, body), None, stream=bool(body.stream)))
    include_usage = bool(body.stream_options and body.stream_options.include_usage)
    answer = Answer(following.record.run_id, body.model, include_usage, for_ai_sdk=is_ai_sdk(exchange))
    return following.stream(answer, following.past) if body.stream else answer.whole(await following.result())


@operation(answer=Models)
async def list_models(exchange: Exchange) -> Any:
    """The agents that the caller may use, as models."""
    return {"object": "list", "data": [_model(agent.name) for agent in exchange.agents]}


@operation(answer=Model)
async def get_model(exchange: Exchange) -> Any:
    """One agent, as a model."""
    return _model(addressed_agent(exchange, exchange.request.path_params["model"], "model"))


def _model(agent: str) -> dict[str, Any]:
    return {"id": agent, "object": "model", "created": 0, "owned_by": "sinan"}


def _request(exchange: Exchange, body: CompletionBody) -> RunRequest:
    agent = addressed_agent(exchange, body.model, "model")
    turns = [message for message in body.messages if message.role in ("user", "assistant")]
    if not turns or turns[-1].role != "user":
        raise Refusal("invalid_request", "messages: the conversation must end with a user message")
    refuse_unsafe_retry(exchange, agent)
    history = [item for message in body.messages if message is not turns[-1] and (item := _item(message))]
    return RunRequest(
        agent,
        message_of(turns[-1].parts()),
        exchange.identity,
        run_id=exchange.run_id,
        history=history or None,
        model_settings=body.model_dump(include={"temperature", "top_p"}, exclude_none=True) or None,
    )


def _item(message: ChatMessage) -> Item | None:
    """A client speaks with the user's authority at most, whatever role it claims."""
    if message.role in ("user", "assistant"):
        return history_item(message.role, message.parts())
    note = history_item("system", message.parts())
    return note and {"role": "user", "content": _CLIENT_NOTE + note["content"]}


routes = [
    route("POST", "/v1/chat/completions", create_chat_completion),
    route("GET", "/v1/models", list_models),
    route("GET", "/v1/models/{model}", get_model),
]
