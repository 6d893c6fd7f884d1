"""The OpenAI-compatible routes, in which `model` names an agent."""

from __future__ import annotations

from typing import Any

from sinan_core.catalog import AgentDefinition
from sinan_core.catalog.resolved import ResolvedAgent, ResolvedTool
from sinan_core.doors.http.chat_completions.answers import NO_RETRY, Answer
from sinan_core.doors.http.chat_completions.bodies import ChatMessage, Completion, CompletionBody, Model, Models
from sinan_core.doors.http.exchange import KEY_HEADER, EventStream, Exchange, error_response, route
from sinan_core.doors.http.operations import operation
from sinan_core.errors import NotFound, Refusal
from sinan_core.runtime.request import Attempt, RunRequest
from sinan_core.runtime.runs.handles import LiveRun

_CLIENT_NOTE = "The user's chat application adds this note:\n"


@operation(body=CompletionBody, answer=Completion, streams=True, headers=KEY_HEADER)
async def create_chat_completion(exchange: Exchange) -> Any:
    """Run one turn on the history that the client supplies. The last message is the user's."""
    try:
        body = await exchange.body(CompletionBody)
        run = await exchange.runtime.start(_request(exchange, body), Attempt(exchange.deadline, bool(body.stream)))
        answer = Answer(exchange, run, body.model)
        if not body.stream:
            return await answer.whole()
        include_usage = bool(body.stream_options and body.stream_options.include_usage)
        return EventStream(answer.chunks(include_usage), executes=isinstance(run, LiveRun))
    except Exception as error:
        response = error_response(exchange.request, error)
        response.headers.update(NO_RETRY)
        if response.status_code == 422:  # OpenAI's clients expect 400
            response.status_code = 400
        return response


@operation(answer=Models)
async def list_models(exchange: Exchange) -> Any:
    """The agents that the caller may use, as models."""
    return {"object": "list", "data": [_model(agent) for agent in exchange.agents]}


@operation(answer=Model)
async def get_model(exchange: Exchange) -> Any:
    """One agent, as a model."""
    return _model(_agent(exchange, exchange.request.path_params["model"]))


def _model(agent: AgentDefinition) -> dict[str, Any]:
    return {"id": agent.name, "object": "model", "created": 0, "owned_by": "sinan"}


def _agent(exchange: Exchange, name: str) -> AgentDefinition:
    agent = exchange.service.catalog.agents.get(name)
    if agent is None or not agent.can_be_addressed_by(exchange.identity):
        raise NotFound("model")
    return agent


def _request(exchange: Exchange, body: CompletionBody) -> RunRequest:
    agent = _agent(exchange, body.model)
    turns = [message for message in body.messages if message.role in ("user", "assistant")]
    if not turns or turns[-1].role != "user" or not turns[-1].text.strip():
        raise Refusal("invalid_request", "messages: the conversation must end with a user message that has text")
    # OpenAI's clients number their retries, and make one after a lost answer too.
    retry = exchange.request.headers.get("x-stainless-retry-count", "0") != "0"
    if retry and not exchange.run_id and _has_effects(exchange.runtime.resolver.agent(agent.name)):
        raise Refusal(
            "unsafe_retry",
            "An earlier attempt may have run this agent's tools. Send an Idempotency-Key header to make retries safe.",
        )
    history = [_item(message) for message in body.messages if message is not turns[-1] and message.text.strip()]
    return RunRequest(
        agent.name,
        turns[-1].text,
        exchange.identity,
        run_id=exchange.run_id,
        history=history or None,
        model_settings=body.model_dump(include={"temperature", "top_p"}, exclude_none=True) or None,
    )


def _item(message: ChatMessage) -> dict[str, Any]:
    """A client speaks with the user's authority at most, whatever role it claims."""
    if message.role in ("system", "developer"):
        return {"role": "user", "content": _CLIENT_NOTE + message.text}
    return {"role": message.role, "content": message.text}


def _has_effects(entry: ResolvedAgent) -> bool:
    """Whether a second run could repeat, unasked, a call that is not known to be idempotent."""
    for agent in entry.reachable(sub_agents=True):
        definition = agent.definition
        has_servers = definition.remote_mcp_servers or agent.sdk_agent.mcp_servers
        has_callbacks = any(handoff.has_callback for handoff in agent.handoffs)
        if has_servers or has_callbacks or any(each.tools() for each in definition.capabilities):
            return True
        for tool in agent.tools:
            if not (isinstance(tool, ResolvedTool) and (tool.repeatable or tool.policy.needs_approval is True)):
                return True
    return False


routes = [
    route("POST", "/v1/chat/completions", create_chat_completion),
    route("GET", "/v1/models", list_models),
    route("GET", "/v1/models/{model}", get_model),
]
