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
    begun: list[tuple[Begun, Result | None]] = journal.steps(call)
    pending = []
    for inner in journal.calls(call.sub_agent, sub_agents=True):
        each, result = journal.get(inner.begun), journal.get(inner.result)
        begun += [(each, result), *journal.steps(inner)] if each else []
        if result and result.detached and (response := journal.get(inner.made_in.response)):
            pending.append(calls_in(response.output)[inner.number]["name"])
    risky = [(each.step or each.tool, result) for each, result in begun if not each.repeatable]
    found = {
        "steps_that_took_effect": [name for name, result in risky if result and not result.failed],
        "steps_with_unknown_outcome": [name for name, result in risky if not result or result.unknown],
        "calls_that_an_approver_changed": [each.tool for each, _ in begun if each.edited],
        "calls_still_pending": pending,
    }
    report: dict[str, Any] = {key: list(dict.fromkeys(names)) for key, names in found.items() if names}
    return report and {**report, "note": _DO_NOT_REPEAT}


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
