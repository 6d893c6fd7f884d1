"""One turn of a conversation, as a result or as events. A failed run is data, never an exception."""

from __future__ import annotations

from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from typing import Any

from agents import Agent, Session

from sinan_core.catalog import Catalog
from sinan_core.doors.library.call import Call, relay
from sinan_core.doors.library.hooks import FINALIZING, THINKING, tool_progress
from sinan_core.runtime.runs.request import LiveObjects


async def chat(
    message: str,
    agent_name: str | None = None,
    session: Session | None = None,
    context: Any = None,
    model_override: str | None = None,
    agent: Agent[Any] | None = None,
    prompt_cache_key: str | None = None,
    *,
    catalog: Catalog | None = None,
) -> dict[str, Any]:
    """Run one turn and return the run."""
    call = Call(session, catalog, LiveObjects(context, agent))
    return await relay(call.turn(agent_name, message, model=model_override, prompt_cache_key=prompt_cache_key))


async def chat_streamed(
    message: str,
    agent_name: str | None = None,
    session: Session | None = None,
    context: Any = None,
    model_override: str | None = None,
    agent: Agent[Any] | None = None,
    prompt_cache_key: str | None = None,
    *,
    catalog: Catalog | None = None,
) -> AsyncGenerator[dict[str, Any], None]:
    """Run one turn and yield every event, token by token."""
    call = Call(session, catalog, LiveObjects(context, agent), stream=True)
    async with aclosing(call.turn(agent_name, message, model=model_override, prompt_cache_key=prompt_cache_key)) as run:
        async for _, name, data in run:
            yield {"event": name, "data": data}


async def chat_with_hooks(
    message: str,
    agent_name: str | None = None,
    session: Session | None = None,
    context: Any = None,
    tool_friendly_names: Mapping[str, str] | None = None,
    model_override: str | None = None,
    agent: Agent[Any] | None = None,
    prompt_cache_key: str | None = None,
    *,
    catalog: Catalog | None = None,
) -> AsyncGenerator[dict[str, Any], None]:
    """Run one turn and yield what the agent is doing, then the run."""
    call, reasoning = Call(session, catalog, LiveObjects(context, agent)), []
    async with aclosing(call.turn(agent_name, message, model=model_override, prompt_cache_key=prompt_cache_key)) as run:
        async for event_id, name, data in run:
            if name == "agent_updated":
                yield {"event": "thinking", "data": dict(THINKING)}
            elif name in ("tool_call", "tool_output"):
                yield tool_progress(
                    "tool_start" if name == "tool_call" else "tool_end", data["tool"], tool_friendly_names
                )
            elif name == "reasoning":
                reasoning = [{"event": name, "data": data}]
            elif event_id is None:
                finalizing = [{"event": "finalizing", "data": dict(FINALIZING)}] if name == "answer" else []
                for event in (*finalizing, *reasoning, {"event": name, "data": data}):
                    yield event


async def resume(
    run_id: str,
    decisions: Sequence[Mapping[str, Any]],
    session: Session,
    context: Any = None,
    agent: Agent[Any] | None = None,
    *,
    catalog: Catalog | None = None,
) -> dict[str, Any]:
    """Decide on a paused run's approvals, each `{id, approve, reason?}`, and carry it on.

    The context was not stored, so pass it again; also the agent, if the run was given one.
    """
    return await relay(Call(session, catalog, LiveObjects(context, agent)).resume(run_id, decisions))


async def cancel(run_id: str, session: Session) -> dict[str, Any]:
    """End a paused or running run, which frees its session."""
    return await Call(session, None, LiveObjects()).cancel(run_id)
