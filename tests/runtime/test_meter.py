"""Counting what model calls cost, and the caps on it."""

import pytest

import sinan_core as sinan
from sinan_core.testing import call
from tests.support.kit import usage_of


@pytest.mark.parametrize(
    "top",
    [
        {"limits": {"tokens_per_caller_per_day": 40}},
        {"limits": {"dollars_per_caller_per_day": 0.00005}, "prices": {"m": {"input": 1, "output": 2}}},
    ],
)
def test_a_daily_budget_stops_the_next_model_call_of_that_caller(make_sinan, catalog_of, top):
    stack = make_sinan(catalog_of(top=top, desk={"tools": ["lookup"]}))
    stack.model.rule = lambda request: "done" if request.tool_results else call("lookup", order="1")

    runs = [client.run("desk", "hi") for client in (stack, stack, stack, stack.as_caller("eve"))]

    over = "budget_exceeded"
    assert [(run.error_kind, run.usage["requests"]) for run in runs] == [(None, 2), (over, 1), (over, 0), (None, 2)]


async def test_a_runs_budget_counts_its_sub_agents(catalog_of, model):
    model.script(call("expert", input="go"), call("lookup", order="1"))
    catalog = catalog_of(desk={"tools": ["expert"], "tokens_per_run": 30}, expert={"tools": ["lookup"]})

    run = await sinan.chat("hi", "desk", catalog=catalog)

    assert (run["error_kind"], run["usage"]) == ("budget_exceeded", usage_of(2))
