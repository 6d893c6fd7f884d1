"""What a feature is made of, and what comes of running it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from agents import Agent
from openai import AsyncOpenAI

APIS = ("responses", "chat_completions")


@dataclass
class App:
    """The program around the agents. A feature is built anew, with a new one, for each runner."""

    client: AsyncOpenAI
    cleanup: ExitStack
    log: list[tuple] = field(default_factory=list)

    def saw(self, *event):
        """Note that one of the program's callbacks ran, and with what."""
        self.log.append(event)


@dataclass
class Case:
    agent: Agent
    script: Sequence[Any]
    """The model's replies, for all turns and all agents, in order."""
    turns: Sequence[str] = ("Hello",)
    context: Any = None
    max_turns: int | None = None
    approve: bool = True
    """The decision on each call that waits for one."""
    reason: str | None = None
    fails: type[Exception] | None = None
    """What one of the turns raises on the SDK."""
    differs: Sequence[Any] = ()
    """The intended differences that show in this case."""


@dataclass
class Turn:
    output: Any = None
    output_type: str | None = None
    last_agent: str | None = None
    failure: str | None = None
    pauses: list[list[str]] = field(default_factory=list)
    """The tools that waited for approval, at each pause."""
    usage: dict[str, int] = field(default_factory=dict)


@dataclass
class Outcome:
    turns: list[Turn]
    log: list[tuple]
    requests: list[dict]
    """The body of each request to the model, with its path and any `x-app` header."""


@dataclass(frozen=True)
class Feature:
    build: Callable[[App], Case]
    apis: Sequence[str] = APIS

    @property
    def name(self):
        return self.build.__name__


def feature(build):
    return Feature(build)


def responses_feature(build):
    """A feature that Chat Completions does not have."""
    return Feature(build, ["responses"])
