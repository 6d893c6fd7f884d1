"""The two halves of a detached call's own run: the call itself, and then the turn that reports what came of it."""

from __future__ import annotations

from typing import Any, NoReturn

from agents import InputGuardrail

from sinan_core.catalog.resolved import ResolvedAgent
from sinan_core.items import user_message
from sinan_core.runtime.failures import catalog_changed
from sinan_core.runtime.journal.entries import Admitted, Response
from sinan_core.runtime.journal.history import OUTCOME_NOTICE, items_of
from sinan_core.runtime.journal.places import DETACHED_CALL
from sinan_core.runtime.journal.steps import Suspended
from sinan_core.runtime.loop.conversation import Conversation
from sinan_core.runtime.loop.model_input import ModelInput
from sinan_core.runtime.loop.scope import RunScope
from sinan_core.runtime.loop.tool_step import ToolStep
from sinan_core.runtime.request import Origin
from sinan_core.sdk.callee import context_without_agent


class CallEnded(Suspended):
    """Until the run's turn comes in its session."""


class DetachedCall(Conversation):
    """Makes the one call, under all the guardrails that were in force where the model asked for it."""

    def __init__(self, run: RunScope, entry: ResolvedAgent) -> None:
        super().__init__(run, entry, [], ModelInput())

    async def make(self, origin: Origin) -> NoReturn:
        scope, response = self._scope, _response_of(self._run)
        [call], agents = response.output, agents_of(origin, self._entry)
        tools = agents[-1].function_tools if agents else []
        tool = next((tool for tool in tools if tool.name == call["name"]), None)
        if not (agents and tool):
            raise catalog_changed(f"{response.agent} no longer has the tool {call['name']}")
        await self._admit(agents)
        scope.steering.use_hooks_of(self._active.sdk_agent)
        scope.cursor.advance(response, set(), replayed=True)
        context = context_without_agent(self._run.context.context, tool.tool, call["call_id"], call["arguments"])
        context.agent = self._active.sdk_agent
        await ToolStep(scope, self._active, tool, self._run_sub_agent).answer(context, call["arguments"])
        scope.cursor.raise_deferred()
        raise CallEnded


class OutcomeTurn(Conversation):
    """A turn that opens with the call and its result, in place of a user's message.

    The guardrails of the agents that made the call stay in force, as after a handoff. Those for a structured answer
    could not judge this turn's, so then the model gets only as much of the call as the caller may see.
    """

    def __init__(
        self, run: RunScope, entry: ResolvedAgent, active: ResolvedAgent, origin: Origin, model_input: ModelInput
    ) -> None:
        response, involved = _response_of(run), agents_of(origin, entry)
        others = [agent for agent in involved or () if agent not in (entry, active)]
        typed = [
            agent for agent in others if agent.output_guardrails and agent.sdk_agent.output_type not in (None, str)
        ]
        outcome = items_of(run.journal, DETACHED_CALL.made_in, response, for_caller=bool(typed) or involved is None)
        super().__init__(run, entry, [*user_message(OUTCOME_NOTICE), *outcome], model_input)
        self._scope.guardrails.add([*(agent for agent in others if agent not in typed), active])
        self._scope.cursor.advance(response, set(), replayed=False)

    async def _check_message(self, guardrails: list[InputGuardrail[Any]]) -> Admitted:
        """No client wrote it."""
        return Admitted([])


def agents_of(origin: Origin, entry: ResolvedAgent) -> list[ResolvedAgent] | None:
    """Those that had a part in the call, or `None` if the entry agent does not lead to each."""
    agents = {agent.name: agent for agent in reversed(list(entry.reachable(sub_agents=True)))}
    return [agents[name] for name in origin["agents"]] if agents.keys() >= {*origin["agents"]} else None


def _response_of(run: RunScope) -> Response:
    return next(response for _, response in run.journal.responses())
