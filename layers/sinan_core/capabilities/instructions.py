"""System instructions assembled from named sections."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sinan_core.capabilities.tool_helpers import unwrap_context
from sinan_core.capabilities.turn_budget import get_turn_budget

_SECTIONS = ("persona", "domain_knowledge", "context_section", "steps", "rules", "output_format", "turn_budget_section")


class InstructionBuilder:
    """Override the sections you need. `build()` joins those that have text, with a blank line between.

    `ctx` is your own context object, and `context` is what the builder was given: in a run, the SDK's wrapper.
    """

    def __init__(self, context: Any, agent_def: Any) -> None:
        self.context = context
        self.ctx = unwrap_context(context)
        self.agent_def = agent_def

    @classmethod
    def callable(cls) -> Callable[..., str]:
        """The value for `AgentDefinition(instructions=...)`."""
        return lambda context=None, agent_def=None: cls(context, agent_def).build()

    def build(self) -> str:
        extras = [f"{header}\n{body}" if header else body for header, body in self.extra_sections() if body]
        texts = [text.strip() for text in [*self._section_texts(), *extras] if text]
        return "\n\n".join(filter(None, texts))

    def sections(self) -> list[str | None]:
        """The sections in order, each as the name of its method or as its text."""
        return list(_SECTIONS)

    def extra_sections(self) -> list[tuple[str, str]]:
        """`(header, body)` pairs to append."""
        return []

    def persona(self) -> str | None:
        return None

    def domain_knowledge(self) -> str | None:
        return getattr(self.agent_def, "knowledge_text", None) or None

    def context_section(self) -> str | None:
        return None

    def steps(self) -> str | None:
        return None

    def rules(self) -> str | None:
        return None

    def output_format(self) -> str | None:
        return None

    def turn_budget_section(self) -> str | None:
        """The size of the budget. The running count goes at the end of the input, so the prompt stays cacheable."""
        budget = get_turn_budget(self.ctx)
        if budget is None:
            return None
        return f"Turn budget: plan to finish within {min(budget.default_turns, budget.absolute_max)} turns."

    @staticmethod
    def format_persona(role: str, persona_override: str | None = None) -> str:
        """`persona_override` when there is one, otherwise a sentence that gives the model this role."""
        return persona_override or f"You are {'an' if role.lower().startswith(tuple('aeio')) else 'a'} {role}."

    @staticmethod
    def format_steps(step_list: Iterable[str], start: int = 1) -> str:
        return _listing("Steps:", [f"{number}. {step}" for number, step in enumerate(step_list, start)])

    @staticmethod
    def format_rules(rule_list: Iterable[str], header: str = "Rules:") -> str:
        return _listing(header, [f"- {rule}" for rule in rule_list])

    def _ctx_attr(self, name: str, default: Any = None) -> Any:
        """An attribute or key of the run's context. A key that is null counts as absent."""
        if not isinstance(self.ctx, Mapping):
            return getattr(self.ctx, name, default)
        value = self.ctx.get(name)
        return default if value is None else value

    def _section_texts(self) -> list[str | None]:
        entries = [entry for entry in self.sections() if entry]
        names = [entry for entry in entries if self._is_section(entry)]
        for entry in entries:
            if names and entry not in names and entry.isidentifier() and entry.islower():
                raise ValueError(f"sections() of {type(self).__name__} names {entry!r}; define it or correct the name")
        return [getattr(self, entry)() if entry in names else entry for entry in entries]

    def _is_section(self, name: str) -> bool:
        is_helper = name not in _SECTIONS and hasattr(InstructionBuilder, name)
        return not is_helper and inspect.isroutine(getattr(self, name, None))


def _listing(header: str, lines: list[str]) -> str:
    return "\n".join([header, *lines]) if lines else ""
