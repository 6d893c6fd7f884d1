"""One conversation's own copies of its agents' capabilities, and the hooks of the SDK's agents."""

from __future__ import annotations

import copy
import json
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

from agents import Agent, ModelResponse, RunContextWrapper, RunHooks, Tool, Usage

from sinan_core.capabilities import Capability, TurnBudget
from sinan_core.catalog.sdk_agents import CatalogAgent
from sinan_core.items import Item, user_message
from sinan_core.runtime.journal.entries import CapabilityState
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.places import ConversationPlace
from sinan_core.text import clean_text
from sinan_core.user_code import call_on_loop

Context = RunContextWrapper[Any]


class Steering:
    """The capabilities in force. They stay across handoffs; an agent that takes over adds the classes still missing.

    The `on_*` methods tell them, and the active agent's own hooks, of a step that is really happening. None is called
    for a step that is replayed, which is why the agent that the SDK's loop gets has no hooks.
    """

    def __init__(self, journal: Journal, conversation: ConversationPlace, run_hooks: RunHooks[Any] | None) -> None:
        self._journal = journal
        self._key = conversation.state
        state = journal.get(self._key)
        self._saved = state.snapshots if state else {}
        self._active: dict[str, Capability] = {}
        self._run_hooks = run_hooks
        self._agent: Agent[Any]

    def adopt(self, owner: str, prototypes: Iterable[Capability]) -> list[Capability]:
        present = {type(capability) for capability in self._active.values()}
        numbers: Counter[str] = Counter()
        clones = []
        for prototype in prototypes:
            if type(prototype) not in present:
                class_name = type(prototype).__name__
                key = f"{owner}:{numbers[class_name]}:{class_name}"
                numbers[class_name] += 1
                clone = self._active[key] = prototype.clone()
                clone.reset()
                if key in self._saved:
                    clone.from_snapshot(self._saved[key])
                clones.append(clone)
        return clones

    def use_hooks_of(self, agent: Agent[Any]) -> None:
        self._agent = agent

    def agent_as_shown(self, bound: Any) -> Any:
        """The user's callbacks get the user's own agent, and not the copy that the SDK's loop runs."""
        return bound if isinstance(self._agent, CatalogAgent) else self._agent

    @property
    def budget(self) -> TurnBudget | None:
        return next((capability for capability in self._active.values() if isinstance(capability, TurnBudget)), None)

    @property
    def has_listeners(self) -> bool:
        return bool(self._active or self._agent.hooks or self._run_hooks)

    def limit_turns(self, max_turns: int) -> None:
        """Keep a turn budget from promising more than the conversation has."""
        if budget := self.budget:
            budget.absolute_max = min(budget.absolute_max, max_turns)

    def tools(self) -> list[Tool]:
        return [tool for capability in self._active.values() for tool in capability.tools()]

    async def advice(self, context: Context) -> list[Item]:
        """One item for the end of the input, where it leaves the provider's cached prefix alone.

        It may quote tool output, so it has the user's role and never the system's.
        """
        return user_message(clean_text("\n\n".join(filter(None, await self._tell("instructions", context)))))

    async def on_agent_start(self, context: Context, agent: Agent[Any]) -> None:
        await self._tell_all("on_agent_start", "on_start", context, self.agent_as_shown(agent))

    async def on_agent_end(self, context: Context, agent: Agent[Any], output: Any) -> None:
        await self._tell_all("on_agent_end", "on_end", context, self.agent_as_shown(agent), output)

    async def on_llm_start(self, context: Context, agent: Agent[Any], system: str | None, items: list[Item]) -> None:
        await self._tell_all("on_llm_start", "on_llm_start", context, self.agent_as_shown(agent), system, items)

    async def on_llm_end(self, context: Context, agent: Agent[Any], response: ModelResponse) -> None:
        so_far = copy.copy(context)  # the SDK's loop has yet to count this response
        so_far.usage = Usage()
        for usage in (context.usage, response.usage):
            so_far.usage.add(usage)
        await self._tell_all("on_llm_end", "on_llm_end", so_far, self.agent_as_shown(agent), response)

    async def on_tool_start(self, context: Any, tool: Tool) -> None:
        await self._tell("on_tool_start", context, tool, context.tool_arguments)
        await self._tell_hooks("on_tool_start", "on_tool_start", context, context.agent, tool)

    async def on_tool_end(self, context: Any, tool: Tool, text: str, value: Callable[[], Any]) -> None:
        """Capabilities get the result as the model reads it, and the SDK's hooks as the tool returned it."""
        await self._tell("on_tool_end", context, tool, text)
        if self._run_hooks or self._agent.hooks:
            await self._tell_hooks("on_tool_end", "on_tool_end", context, context.agent, tool, value())

    async def on_handoff(self, context: Context, former: Agent[Any], target: Agent[Any]) -> None:
        await self._tell("on_handoff", context, former, target)
        if self._run_hooks:
            await call_on_loop(self._run_hooks.on_handoff, context, former, target)
        if self._agent.hooks:
            await call_on_loop(self._agent.hooks.on_handoff, context, target, former)

    def save(self) -> None:
        """Record the capabilities' state, to be stored with the step that has changed it."""
        snapshots = {key: state for key, each in self._active.items() if (state := each.to_snapshot()) is not None}
        if (merged := self._saved | snapshots) != self._saved:
            self._saved = json.loads(json.dumps(merged))  # fails now, and not at the write, if one is not JSON
            self._journal.record(self._key, CapabilityState(self._saved))

    async def _tell(self, hook: str, *args: Any) -> list[Any]:
        return [await call_on_loop(getattr(capability, hook), *args) for capability in list(self._active.values())]

    async def _tell_hooks(self, of_run: str, of_agent: str, *args: Any) -> None:
        for hooks, name in ((self._run_hooks, of_run), (self._agent.hooks, of_agent)):
            if hooks:
                await call_on_loop(getattr(hooks, name), *args)

    async def _tell_all(self, name: str, name_for_agent: str, *args: Any) -> None:
        await self._tell(name, *args)
        await self._tell_hooks(name, name_for_agent, *args)
