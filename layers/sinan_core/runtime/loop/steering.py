"""One run's own copies of its agents' capabilities."""

from __future__ import annotations

import inspect
import json
from collections.abc import Iterable
from typing import Any

from agents import RunContextWrapper, Tool

from sinan_core.capabilities import Capability, ToolErrorRecovery, TurnBudget
from sinan_core.catalog import AgentDefinition, Catalog
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.runs.run_view import user_message


def declared_capabilities(definition: AgentDefinition, catalog: Catalog, *, as_tool: bool) -> list[Capability]:
    budget = (definition.as_tool_turn_budget if as_tool else None) or definition.turn_budget
    recovery = ToolErrorRecovery(catalog.tools) if definition.error_recovery else None
    return [*definition.capabilities, *filter(None, (budget, recovery))]


class Steering:
    """The capabilities in force. They stay across handoffs; an agent that takes over adds the kinds still missing."""

    def __init__(self, journal: Journal, path: str) -> None:
        self._journal = journal
        self._key = f"state:{path}"
        self._saved: dict[str, Any] = journal.entries.get(self._key, {})
        self._active: dict[str, Capability] = {}

    def adopt(self, owner: str, prototypes: Iterable[Capability]) -> list[Capability]:
        present = {type(capability) for capability in self._active.values()}
        clones = []
        for number, prototype in enumerate(prototypes):
            if type(prototype) not in present:
                key = f"{owner}:{number}:{type(prototype).__name__}"
                clone = self._active[key] = prototype.clone()
                clone.reset()
                if key in self._saved:
                    clone.from_snapshot(self._saved[key])
                clones.append(clone)
        return clones

    @property
    def budget(self) -> TurnBudget | None:
        return next((capability for capability in self._active.values() if isinstance(capability, TurnBudget)), None)

    def tools(self) -> list[Tool]:
        return [tool for capability in self._active.values() for tool in capability.tools()]

    async def advice(self, context: RunContextWrapper[Any]) -> list[dict[str, Any]]:
        """One item for the end of the input, where it leaves the provider's cached prefix alone.

        It may quote tool output, so it has the user's role and never the system's.
        """
        return user_message("\n\n".join(filter(None, await self.notify("instructions", context))))

    async def notify(self, hook: str, *args: Any) -> list[Any]:
        results = []
        for capability in list(self._active.values()):
            result = getattr(capability, hook)(*args)
            results.append(await result if inspect.isawaitable(result) else result)
        return results

    def save(self) -> None:
        snapshots = {key: state for key, c in self._active.items() if (state := c.to_snapshot()) is not None}
        if (merged := self._saved | snapshots) != self._saved:
            self._saved = _json_copy(merged)
            self._journal.record(self._key, self._saved, urgent=False)


def _json_copy(value: dict[str, Any]) -> dict[str, Any]:
    """Fails now, and not at the write, if a snapshot is not JSON."""
    return dict(json.loads(json.dumps(value)))
