"""A run with a handoff's callback, tools that enable and disable each other, and two approvers."""

from collections import Counter

from agents import Agent, RunContextWrapper, function_tool, handoff

import sinan_core as sinan
from sinan_core.testing import call
from tests.support.kit import EFFECTS, effect, events_in, outline

PYTHON = "from tests.support import checkout\n\ncheckout.register()\n"
"""What the catalog's folder runs to get these agents."""


def register():
    def has(what, ctx):
        return (what, ctx.context["order"]) in EFFECTS

    def tool(name, is_enabled=True, **policy):
        async def act(ctx: RunContextWrapper):
            effect(name, ctx.context["order"])
            return f"did {name}"

        return sinan.register_tool(**policy)(function_tool(act, name_override=name, is_enabled=is_enabled))

    tools = [
        tool("pay", lambda ctx, agent: not has("pay", ctx)),
        tool("ship", lambda ctx, agent: has("pay", ctx) and not has("ship", ctx), needs_approval=True, approvers=["a"]),
        tool("wire", needs_approval=True, approvers=["b"]),
    ]
    to_cashier = handoff(
        Agent("cashier", model="m", tools=tools),
        on_handoff=lambda ctx: effect("transfer_to_cashier", ctx.context["order"]),
        is_enabled=lambda ctx, agent: not has("pay", ctx),
    )
    sinan.register_agent(Agent("front", model="m", handoffs=[to_cashier]))


def rule(request):
    steps = {0: [call("transfer_to_cashier")], 1: [call("pay")], 2: [call("ship"), call("wire")]}
    return [made for made in steps.get(len(request.tool_results), ()) if made.name in request.tool_names] or "Closed."


def check(http, run_id, order, effects):
    """What must hold however the run got to its end."""
    view = http.get(f"/v1/runs/{run_id}").json()
    assert (view["status"], view["agent"], view["response"]) == ("completed", "cashier", "Closed.")
    counts = Counter(name for name, subject in effects if subject == order)
    unknown = {outcome["tool"] for outcome in view.get("unknown_outcomes", ())}
    made = ["transfer_to_cashier", "pay", *["ship"] * counts["pay"], "wire"]
    assert all(counts[name] == 1 or (counts[name] == 0 and name in unknown) for name in made), counts
    history = outline(http.get(f"/v1/sessions/{view['session_id']}").json()["items"])
    assert [line.removeprefix("call: ") for line in history if line.startswith("call")] == made
    assert {f"result: did {name}" for name in made[1:] if name not in unknown} <= set(history)
    names = Counter(name for _, name, _ in events_in(http.get(f"/v1/runs/{run_id}/events")))
    assert (names["agent_updated"], names["tool_output"], names["answer"]) == (2, len(made) - 1, 1)
