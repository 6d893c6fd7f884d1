"""The guardrails that are in force in a conversation."""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Callable, Coroutine, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

from agents import Agent, InputGuardrail, RunContextWrapper, ToolInputGuardrail

from sinan_core.catalog.built_in_tools import ASK_USER
from sinan_core.catalog.resolved import OutputCheck, ResolvedAgent
from sinan_core.items import Item, arguments_of
from sinan_core.plain_json import texts_in
from sinan_core.runtime.verdicts import all_pass, check_input, check_output
from sinan_core.text import clean_text

T = TypeVar("T")
Timer = Callable[[str, str], AbstractContextManager[None]]
"""Times the checks inside it, given the names of the agent and of the guardrails."""

MAX_INPUT_CHECKS = 16
"""How often a guardrail is called for one request, however many messages its client supplies."""

_JSON_ESCAPE = re.compile(r'\\+(u[0-9a-fA-F]{4}|[nrtbf"/])?')
_ESCAPED = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f"}


class Guardrails:
    """Guardrails only ever come into force: they stay after a handoff.

    A sub-agent's tools are also under the tool guardrails of the conversations above it. So is what passes between it
    and a person, such as an approval, a question or an answer, under their input and output guardrails.
    """

    def __init__(
        self,
        context: RunContextWrapper[Any],
        agent: Agent[Any],
        above: Guardrails | None,
        timer: Timer,
        for_tools: Iterable[ToolInputGuardrail[Any]] = (),
    ) -> None:
        self._context = context
        self._agent = agent
        self._above = above
        self._timer = timer
        self._input: list[InputGuardrail[Any]] = []
        self._output: list[OutputCheck] = []
        self.for_tools: list[ToolInputGuardrail[Any]] = [*(above.for_tools if above else ()), *for_tools]
        self.agents_in_force: list[str] = [*(above.agents_in_force if above else ())]
        self._admission: asyncio.Task[Any] | None = None

    def add(self, agents: Sequence[ResolvedAgent]) -> list[InputGuardrail[Any]]:
        """Put these agents' guardrails in force, and return the new input guardrails. The last agent goes on."""
        self._agent = agents[-1].sdk_agent
        _extend(self.agents_in_force, (agent.name for agent in agents))
        for agent in agents:
            _extend(self._output, agent.output_guardrails)
            _extend(self.for_tools, agent.tool_guardrails)
        return _extend(self._input, (guardrail for agent in agents for guardrail in agent.input_guardrails))

    @property
    def agent_name(self) -> str:
        """Of the agent that has the conversation."""
        return self._agent.name

    async def check_input(self, guardrails: Sequence[InputGuardrail[Any]], message: str, earlier: list[str]) -> None:
        """Raises if one trips. The message is judged alone, and so are earlier messages while they are few."""
        each = math.ceil(len(earlier) / (MAX_INPUT_CHECKS - 1)) or 1
        groups = ("\n\n".join(earlier[start : start + each]) for start in range(0, len(earlier), each))
        with self._timing(guardrails):
            for text in (message, *groups):
                await check_input(guardrails, self._context, self._agent, text)

    def admit_meanwhile(self, check: Coroutine[Any, Any, Any]) -> None:
        """Check the input beside the first model call. Nothing of that call is used before `admitted` returns."""
        self._admission = asyncio.create_task(check)

    async def admitted(self) -> None:
        if self._admission:
            await asyncio.shield(self._admission)
            self._admission = None

    @property
    def has_refused(self) -> bool:
        """Whether the check that runs beside the first model call has failed."""
        check = self._admission
        return bool(check and check.done() and not check.cancelled() and check.exception())

    def close(self) -> None:
        if self._admission and not self._admission.cancel() and not self._admission.cancelled():
            self._admission.exception()  # so that asyncio does not report it as lost

    async def may_hear(self, text: str, *, may_postpone: bool = False) -> bool:
        """Whether a person's text that comes after their message may reach the model."""
        if not await self._all_pass(self._input, text, may_postpone=may_postpone):
            return False
        return self._above is None or await self._above.may_hear(text, may_postpone=may_postpone)

    @property
    def judge_output(self) -> bool:
        return bool(self._output)

    @property
    def holdback(self) -> int | None:
        """How many characters of a growing text must be kept back, or `None` if all of them."""
        lengths = [check.holdback for check in self._output]
        return None if None in lengths else max(filter(None, lengths), default=0)

    async def check_output(self, output: Any) -> None:
        """Raises if one trips."""
        with self._timing(guardrails := [check.guardrail for check in self._output]):
            await check_output(guardrails, self._context, self._agent, output)

    async def may_say(self, text: str, *, traced: bool = True) -> bool:
        return await self._all_pass([check.guardrail for check in self._output], text, traced=traced)

    async def may_ask(self, question: str) -> bool:
        return await self.may_say(question) and (self._above is None or await self._above.may_ask(question))

    @property
    def judge_tool_data(self) -> bool:
        return any(check.tool_data for check in self._output)

    async def may_show_call(self, call: Item) -> bool:
        """The arguments of `ask_user` are the agent's own words to the user, which every guardrail judges."""
        if call["name"] == ASK_USER and not await self.may_ask("\n".join(texts_in(arguments_of(call)))):
            return False
        return await self.may_show(f"{call['name']} {call['arguments']}")

    async def may_show(self, data: str) -> bool:
        """Whether a call's arguments or result may be shown to a person."""
        guardrails = [check.guardrail for check in self._output if check.tool_data]
        if guardrails and not await self._all_pass(guardrails, _as_read(data)):
            return False
        return self._above is None or await self._above.may_show(data)

    async def _all_pass(
        self, guardrails: Sequence[Any], text: str, *, traced: bool = True, may_postpone: bool = False
    ) -> bool:
        with self._timing(guardrails if traced else ()):
            return await all_pass(
                guardrails, self._context, self._agent, text, traced=traced, may_postpone=may_postpone
            )

    def _timing(self, guardrails: Sequence[Any]) -> AbstractContextManager[None]:
        names = ", ".join(guardrail.get_name() for guardrail in guardrails)
        return self._timer(self.agent_name, names) if guardrails else nullcontext()


def _as_read(data: str) -> str:
    """JSON's escapes would hide a match: `\\n` before a number puts a letter there. So it follows with them undone."""

    def undo(escape: re.Match[str]) -> str:
        code = escape[1] or "\\"
        return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)

    return f"{data}\n\n{clean_text(_JSON_ESCAPE.sub(undo, data))}" if "\\" in data else data


def _extend(present: list[T], more: Iterable[T]) -> list[T]:
    """Extend a list by what it lacks, and return that."""
    start = len(present)
    for item in more:
        if item not in present:
            present.append(item)
    return present[start:]
