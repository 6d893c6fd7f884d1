"""From YAML entries and Python definitions to complete agents."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any, TypeVar, cast

from agents import ModelSettings
from openai.types.shared import Reasoning
from pydantic import ValidationError

from sinan_core.capabilities import Capability
from sinan_core.catalog.definitions import AgentDefinition
from sinan_core.catalog.problems import Place, nearest
from sinan_core.catalog.registries import Registries, Registry, process_registries
from sinan_core.catalog.yaml.agent_catalog import AgentCatalog
from sinan_core.catalog.yaml.agent_schema import AgentSpec, BuilderReference
from sinan_core.catalog.yaml.tree import KeyPath
from sinan_core.sdk.defaults import get_default_model_settings
from sinan_core.sdk.nested_runs import name_of

T = TypeVar("T")

_NO_ENTRY = AgentSpec.model_construct()
_SAID_BY_SDK_AGENT = frozenset({"instructions", "output"})


class _WatchedConfig(dict[str, Any]):
    """Notes the keys that a capability's factory asks for: `config.get("level")` shows `levle` to be a typo."""

    def __init__(self, values: dict[str, Any]) -> None:
        super().__init__(values)
        self.asked: set[str] = set()

    def get(self, key: str, default: Any = None) -> Any:
        self.asked.add(key)
        return super().get(key, default)

    def __getitem__(self, key: str) -> Any:
        self.asked.add(key)
        return super().__getitem__(key)


@dataclass
class Names:
    """Looks up what YAML names in the folder's registries, then in the process's, and reports what is in neither."""

    yaml: AgentCatalog
    registries: Registries
    unimported: Collection[str]
    """The words of the files that failed to import. A name among them is not reported again as unknown."""

    def find(self, registry: Registry[T], name: str) -> T | None:
        if name not in registry and name in (shared := self._shared(registry)):
            registry.put(name, cast(T, shared.get(name)))
        return registry.get(name) if name in registry else None

    def require(self, registry: Registry[T], name: str, place: Place, others: Iterable[str] = ()) -> T | None:
        value = self.find(registry, name)
        if value is None and name not in self.unimported:
            choices = chain(registry, self._shared(registry), others)
            self.yaml.source.report.unknown(place, registry.kind, name, choices, f"add it with {registry.decorator}")
        return value

    def _shared(self, registry: Registry[T]) -> Registry[T]:
        return next(shared for shared in process_registries().all() if shared.kind == registry.kind)


class Merger:
    """Merges one agent's YAML entry with its Python definition, and knows where each value was written."""

    def __init__(self, name: str, names: Names) -> None:
        self.name = name
        self.names = names
        self.source = names.yaml.source
        self.in_yaml = name in names.yaml.document.agents
        self.spec = names.yaml.document.agents.get(name, _NO_ENTRY)
        python = names.registries.agents.get(name)
        self.python = python.given() if python else {}
        if "sdk_agent" in self.python:  # YAML is there to add to it, and so has the last word
            self.python = {key: value for key, value in self.python.items() if key not in self.spec.model_fields_set}
        self.tools = names.yaml.expand(self.python.get("tools", self.spec.tools), ("agents", name, "tools"))

    def place(self, *path: str | int) -> Place:
        """Where a key of this agent got its value."""
        if self.in_yaml and not (path and path[0] in self.python):
            return self.source.place("agents", self.name, *path)
        origin = self.names.registries.agents.places.get(self.name, Place(self.source.file))
        return dataclasses.replace(origin, key=".".join([self.name, *map(str, path[:1])]))

    def tool_place(self, tool: str) -> Place:
        path = self.tools[tool]
        return self.source.place(*path) if path[0] == "tool_groups" else self.place(*path[2:])

    def merge(self, disabled: Collection[str]) -> AgentDefinition:
        """The agent, without its links to the `disabled` agents."""
        for key in _SAID_BY_SDK_AGENT & self.spec.model_fields_set if "sdk_agent" in self.python else ():
            self.source.report.add(self.place(key), "an SDK agent of this name says this for itself; change it there")
        values = {**self._from_yaml(), **self.python, "name": self.name}
        values["tools"] = [tool for tool in self.tools if tool not in disabled]
        values["handoffs"] = [name for name in dict.fromkeys(values.get("handoffs", ())) if name not in disabled]
        # Guardrails add up: a Python definition must not silently switch off a check that the YAML shows.
        values["guardrails"] = list(dict.fromkeys([*self.spec.guardrails, *self.python.get("guardrails", ())]))
        values["internal"] = self.spec.internal or self.python.get("internal", False)
        self._add_budgets(values)
        return AgentDefinition(**values)

    def _from_yaml(self) -> dict[str, Any]:
        spec, registries = self.spec, self.names.registries
        values = spec.given()
        for key in ("when", "knowledge", "output", "effort", "tool_rules", "turn_budget", "as_tool_turn_budget"):
            values.pop(key, None)
        values.setdefault("error_recovery", self.in_yaml and "sdk_agent" not in self.python)
        values["fallbacks"] = [fallback.build() for fallback in spec.fallbacks]
        values["knowledge_text"] = self.names.yaml.knowledge_text(spec.knowledge)
        values["hosted_tools"] = [tool.build() for tool in spec.hosted_tools]
        values["capabilities"] = list(filter(None, map(self._capability, range(len(spec.capabilities)))))
        if spec.model_settings:
            values["model_settings"] = spec.model_settings.build()
        if spec.effort:
            values["model_settings"] = self._with_effort(values.get("model_settings"))
        if spec.tool_rules:
            self.source.report.add(self.place("tool_rules"), "nothing applies these; write them into `instructions`")
        if isinstance(spec.instructions, BuilderReference):
            values["instructions"] = self._named(registries.builders, spec.instructions.builder, "instructions")
        if spec.output:
            values["output_dataclass"] = self._named(registries.outputs, spec.output, "output")
        if spec.as_tool_parameters:
            parameters = self._named(registries.parameters, spec.as_tool_parameters, "as_tool_parameters")
            values["as_tool_parameters"] = parameters
        return values

    def _with_effort(self, written: ModelSettings | None) -> ModelSettings:
        settings = written or get_default_model_settings(name_of(self.python.get("model", self.spec.model)))
        reasoning = settings.reasoning or Reasoning()
        if written and reasoning.effort:
            self.source.report.add(self.place("effort"), "model_settings.reasoning.effort is set too; keep one of them")
        return dataclasses.replace(settings, reasoning=reasoning.model_copy(update={"effort": self.spec.effort}))

    def _named(self, registry: Registry[T], name: str, *path: str | int) -> T | None:
        return self.names.require(registry, name, self.source.place("agents", self.name, *path))

    def _capability(self, index: int) -> Capability | None:
        item, registry = self.spec.capabilities[index], self.names.registries.capabilities
        if self._named(registry, item.name, "capabilities", index) is None:
            return None
        path: KeyPath = ("agents", self.name, "capabilities", index, "config")
        config = _WatchedConfig(item.config)
        try:
            return registry.build(item.name, config)
        except ValidationError as error:
            self.source.explain(error, *path)
        except Exception as error:
            blamed = [key for key in item.config if repr(key) in str(error)][:1]
            self.source.report.add(self.source.place(*path, *blamed), f"{type(error).__name__}: {error}")
        finally:
            for key in item.config.keys() - config.asked:
                if close := nearest(key, config.asked - item.config.keys(), cutoff=0.75):
                    self.source.report.add(self.source.place(*path, key), f"unknown key {key!r}", close)
        return None

    def _add_budgets(self, values: dict[str, Any]) -> None:
        """Build the budgets last: their ceiling is `max_turns`, wherever that was set."""
        spec, ceiling = self.spec, values.get("max_turns")
        if spec.turn_budget:
            values.setdefault("turn_budget", spec.turn_budget.build(ceiling))
        inherited = None if "turn_budget" in self.python else spec.turn_budget
        if as_tool := spec.as_tool_turn_budget or inherited:
            values.setdefault("as_tool_turn_budget", as_tool.build(values.get("as_tool_max_turns") or ceiling))
