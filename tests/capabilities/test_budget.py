import asyncio
import json

import pytest
from agents import RunContextWrapper

from sinan_core.capabilities import TurnBudget, get_turn_budget, set_turn_budget
from sinan_core.capabilities.turn_budget import active_budget


def spend(budget, turns):
    for _ in range(turns):
        budget.on_llm_start(None, None, None, [])
    return budget.instructions(None).removeprefix("## Turn Budget\n")


def test_the_budget_warns_extends_and_stops_at_the_ceiling():
    budget = TurnBudget(default_turns=4, reminder_at=1, absolute_max=6)
    assert spend(budget, 2) == "2 of 4 turns remaining."
    assert (
        spend(budget, 1) == "1 of 4 turns remaining. Wrap up, or call request_extension if the task needs more turns."
    )
    assert budget.request_extension("more") == (True, "Extension approved: the budget is now 6 turns, 3 remaining.")
    assert budget.request_extension("again")[0] is False
    assert spend(budget, 9).endswith("Give your final answer now; no extension is available.")
    assert budget.extension_reasons == ["more"]


def test_extensions_are_counted():
    budget = TurnBudget(max_extensions=2, extension_size=1)
    assert [budget.request_extension("")[0] for _ in range(3)] == [True, True, False]


async def test_the_tool_extends_only_its_own_clone():
    prototype = TurnBudget()
    mine, other = prototype.clone(), prototype.clone()
    (tool,) = mine.tools()
    await tool.on_invoke_tool(None, '{"reason": "papers"}')
    assert [budget.extension_reasons for budget in (mine, other, prototype)] == [["papers"], [], []]


@pytest.mark.parametrize("arguments", ["", "[]", "{}", '{"reason": 1}'])
async def test_bad_arguments_grant_nothing(arguments):
    budget = TurnBudget()
    answer = await budget.tools()[0].on_invoke_tool(None, arguments)
    assert (json.loads(answer), budget.extensions_used) == ({"error": "reason is required and must be text"}, 0)


def test_a_snapshot_carries_the_run_over_and_reset_forgets_it():
    budget, resumed = TurnBudget(), TurnBudget()
    budget.request_extension("why")
    spend(budget, 3)
    resumed.from_snapshot(json.loads(json.dumps(budget.to_snapshot())))
    assert vars(resumed) == vars(budget)
    resumed.reset()
    assert repr(resumed) == repr(TurnBudget())


async def test_runs_that_share_a_context_do_not_share_a_budget():
    context = {}

    async def run(budget):
        set_turn_budget(context, budget)
        await asyncio.sleep(0)
        return get_turn_budget(RunContextWrapper(context)), get_turn_budget({})

    async def sub_agent(budget):
        set_turn_budget(context, TurnBudget())
        active_budget.set(budget)
        return get_turn_budget(context)

    a, b = TurnBudget(), TurnBudget()
    assert await asyncio.gather(run(a), run(b), sub_agent(a)) == [(a, None), (b, None), a]
    assert (context, get_turn_budget(context)) == ({}, None)


def test_an_impossible_budget_is_refused():
    with pytest.raises(ValueError, match="default_turns must be a whole number of at least 1"):
        TurnBudget(default_turns=0)
