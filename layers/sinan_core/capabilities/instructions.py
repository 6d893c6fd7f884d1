"""System instructions assembled from named sections."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from sinan_core.capabilities.turn_budget import get_turn_budget


class InstructionBuilder:
    """Override the sections you need. `build()` joins those that have text, with a blank line between."""

    def __init__(self, context: Any, agent_def: Any) -> None:
        self.context = context
        self.agent_def = agent_def

    @classmethod
    def callable(cls) -> Callable[[Any, Any], str]:
        """The value for `AgentDefinition(instructions=...)`."""
        return lambda context, agent_def: cls(context, agent_def).build()

    def build(self) -> str:
        extras = [f"{header}\n{body}" if header else body for header, body in self.extra_sections() if body]
        return "\n\n".join(section for section in [*self.sections(), *extras] if section)

    def sections(self) -> list[str | None]:
        """The text of each section, in order."""
        return [
            self.persona(),
            self.domain_knowledge(),
            self.context_section(),
            self.steps(),
            self.rules(),
            self.output_format(),
            self.turn_budget_section(),
        ]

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
        budget = get_turn_budget(self.context)
        if budget is None:
            return None
        return f"Turn budget: plan to finish within {min(budget.default_turns, budget.absolute_max)} turns."

    @staticmethod
    def format_persona(role: str, override: str | None = None) -> str:
        """`override` when there is one, otherwise a sentence that gives the model this role."""
        return override or f"You are {'an' if role.lower().startswith(tuple('aeio')) else 'a'} {role}."

    @staticmethod
    def format_steps(steps: Iterable[str], start: int = 1) -> str:
        return _listing("Steps:", [f"{number}. {step}" for number, step in enumerate(steps, start)])

    @staticmethod
    def format_rules(rules: Iterable[str], header: str = "Rules:") -> str:
        return _listing(header, [f"- {rule}" for rule in rules])

    def _ctx_attr(self, name: str, default: Any = None) -> Any:
        """An attribute or key of the run's context."""
        context = getattr(self.context, "context", self.context)
        value = context.get(name) if isinstance(context, Mapping) else getattr(context, name, None)
        return default if value is None else value


def _listing(header: str, lines: list[str]) -> str:
    return "\n".join([header, *lines]) if lines else ""
