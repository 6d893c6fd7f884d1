"""Telling the model what has taken effect inside a call that did not succeed, so that it does not just call again."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from sinan_core.items import ToolOutput, calls_in
from sinan_core.plain_json import dumps, loads_strictly
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.entries import Begun, Result
from sinan_core.runtime.journal.places import CallPlace

_DO_NOT_REPEAT = "Calling it again would repeat these. Check their effect another way, or tell the user."


def effects_inside(journal: Contents, call: CallPlace) -> dict[str, Any]:
    """The call's own steps, and the tools and steps of its sub-agent. What is safe to repeat is left out."""
    risky = [(each.step or each.tool, result) for each, result in _begun_inside(journal, call) if not each.repeatable]
    steps = _names_once(
        steps_that_took_effect=[name for name, result in risky if result and not result.failed],
        steps_with_unknown_outcome=[name for name, result in risky if not result or result.unknown],
    )
    report = steps | edited_and_pending_calls(journal, call)
    return report and {**report, "note": _DO_NOT_REPEAT}


def edited_and_pending_calls(journal: Contents, call: CallPlace) -> dict[str, Any]:
    """Of the call's sub-agent."""
    pending = []
    for inner in journal.calls(call.sub_agent, sub_agents=True):
        result = journal.get(inner.result)
        if result and result.detached and (response := journal.get(inner.made_in.response)):
            pending.append(calls_in(response.output)[inner.number]["name"])
    edited = [each.tool for each, _ in _begun_inside(journal, call) if each.edited]
    return _names_once(calls_that_an_approver_changed=edited, calls_still_pending=pending)


def cut_short(journal: Contents, call: CallPlace, why: str) -> str:
    """The result of a call that will not come to its end."""
    return dumps({"error": f"This call did not finish. {why}", **effects_inside(journal, call)})


def with_effects(failure: ToolOutput, effects: dict[str, Any]) -> ToolOutput:
    """A result that is a JSON object stays one, for whatever reads its error."""
    if not (effects and isinstance(failure, str)):
        return failure
    with suppress(ValueError):
        if isinstance(report := loads_strictly(failure), dict):
            return dumps(effects | report)
    return f"{failure}\n{dumps(effects)}"


def _begun_inside(journal: Contents, call: CallPlace) -> list[tuple[Begun, Result | None]]:
    begun: list[tuple[Begun, Result | None]] = journal.steps(call)
    for inner in journal.calls(call.sub_agent, sub_agents=True):
        if each := journal.get(inner.begun):
            begun += [(each, journal.get(inner.result)), *journal.steps(inner)]
    return begun


def _names_once(**lists: list[str]) -> dict[str, Any]:
    """Empty lists are left out."""
    return {key: list(dict.fromkeys(names)) for key, names in lists.items() if names}
