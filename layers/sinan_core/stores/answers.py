"""What people and programs have given a run: decisions, answers to questions, and signals."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal

from sinan_core.plain_json import dumps
from sinan_core.stores.rows import Payload, inline_payload


@dataclass(frozen=True)
class Answer:
    """What ends one wait. A run keeps its answers by the id of that wait."""

    value: Any
    """For a decision, `approve`, and in format 2 also the other fields of `DecisionMade` that describe the call."""
    note: str | None = None
    """The reason for a decision."""
    by: str | None = None
    at: float | None = None
    kind: Literal["decision", "answer", "signal", "moved"] = "decision"
    """`moved` is no answer: the wait has gone to the run of a detached call, and must be answered there."""
    digest: str | None = None
    """Of the value or the edited arguments as they were sent, to tell a repeat from a second, different answer."""
    standing: list[str] | None = None
    """The entries of an approvers list that the decider matched."""
    is_inherited: bool = False
    """It is a signal for the run that made a detached call, and so for that call alone."""


def signal_id(name: str) -> str:
    """The id of every wait for this signal. It is known beforehand, so that a signal can come first."""
    return f"signal:{name}"


def answers_payload(answers: Mapping[str, Answer]) -> Payload | None:
    return inline_payload(dumps({wait_id: vars(answer) for wait_id, answer in answers.items()})) if answers else None


def kept_afterwards(answers: Mapping[str, Answer], blocked: Collection[str]) -> dict[str, Answer]:
    """Decisions stay, without a reason that a guardrail has `blocked`. Other values go when the request does."""
    kept = {}
    for wait_id, answer in answers.items():
        value = answer.value if answer.kind == "decision" else None
        kept[wait_id] = replace(answer, value=value, note=None if wait_id in blocked else answer.note)
    return kept


def answers_of_format_1(decisions: dict[str, dict[str, Any]]) -> Payload | None:
    answers = {
        wait_id: Answer({"approve": decision["approve"]}, decision["reason"], decision["by"])
        for wait_id, decision in decisions.items()
    }
    return answers_payload(answers)
