"""A fixed workflow of agents, in sequence and in parallel."""

from __future__ import annotations

import asyncio
import dataclasses
from collections.abc import Sequence
from typing import Any

from sinan_core.catalog import AgentContext, Catalog
from sinan_core.doors.library.call import Call, OnEvent, relay
from sinan_core.doors.library.runner import BaseAgentRunner
from sinan_core.doors.library.sessions import AgentSession
from sinan_core.plain_json import as_text
from sinan_core.runtime.request import LiveObjects, new_session_id
from sinan_core.types.runs import Run
from sinan_core.types.usage import Tokens

_NO_STAGES = 'List at least one stage, such as AgentOrchestrator(["research", ["critic", "checker"], "writer"]).'


class AgentOrchestrator(BaseAgentRunner):
    """`agents` lists the stages in order; a stage is an agent's name, or a list of names that run at once.

    Each stage gets the query and the results of the stage before it. A subclass with a `run_workflow` of its own
    needs no stages.
    """

    def __init__(self, agents: Sequence[str | Sequence[str]] | None = None, catalog: Catalog | None = None) -> None:
        super().__init__(catalog)
        if agents is not None and (isinstance(agents, str) or not agents or not all(agents)):
            raise ValueError(_NO_STAGES)
        self.stages = list(agents or ())

    def create_context(self, context_data: Any) -> Any:
        """An `AgentContext` if the data is a dict of its fields, and otherwise the data itself."""
        fields = {field.name for field in dataclasses.fields(AgentContext)}
        fits = isinstance(context_data, dict) and context_data.keys() <= fields
        return self.setup_context(**context_data) if fits else context_data

    async def run_workflow(
        self,
        user_query: str,
        context_data: Any,
        session_id: str | None = None,
        initial_history: Sequence[Any] | None = None,
        event_callback: OnEvent | None = None,
    ) -> dict[str, Any]:
        """The last stage's output as `result` (by agent, if it was parallel), or the first run that did not succeed."""
        if not self.stages:
            raise ValueError(_NO_STAGES)
        session_id = session_id or new_session_id()
        live, message = LiveObjects(self.create_context(context_data)), user_query
        tokens = Tokens()

        async def run(name: str, message: str) -> Run:
            call = Call(AgentSession(session_id, initial_history), self.catalog, live, event_callback is not None)
            tagged = event_callback and (lambda event: event_callback({**event, "agent": name}))
            return await relay(call.turn(name, message), tagged)

        for stage in self.stages:
            names = [stage] if isinstance(stage, str) else stage
            latest = await asyncio.gather(*(run(name, message) for name in names))
            tokens = sum((Tokens.from_usage(result.usage) for result in latest), tokens)
            self.last_usage = tokens.to_usage()
            if failed := next((result for result in latest if not result.success), None):
                return dataclasses.replace(failed, usage=self.last_usage).to_dict()
            outputs = {name: result.response for name, result in zip(names, latest, strict=True)}
            message = "\n\n".join([user_query, *(f"Result from {n}:\n{as_text(out)}" for n, out in outputs.items())])
        result = outputs[stage] if isinstance(stage, str) else outputs
        return {"success": True, "result": result, "usage": self.last_usage, "session_id": session_id}
