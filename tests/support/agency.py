"""A travel agency with two tenants: tools that wait, a detached refund, and what must be true of them afterwards."""

import json
from collections import Counter

from agents import ToolGuardrailFunctionOutput, tool_input_guardrail

import sinan_core as sinan
from sinan_core.testing import call
from tests.support.kit import effect, outline

THREE_DAYS = 3 * 86_400
PYTHON = "from tests.support import agency\n\nagency.register()\n"
IDENTITY = {"tenant": "org", "roles": "roles", "operators": ["key:ops", "role:admin"], "delegates": ["key:web"]}
TOOLS = ["book", "repay", "repay_later", "book_later", "who", "lookup", "charge", "refund", "ask_user"]


def catalog(catalog_of, python="", limits=None, desk=None, **agents):
    top = {"identity": IDENTITY, "limits": limits or {}}
    return catalog_of(python=PYTHON + python, top=top, desk={"tools": TOOLS, **(desk or {})}, **agents)


async def quote(city):
    effect("quote", city)
    return {"city": city, "price": 80}


def confirm(city, day, receipt):
    effect("confirm", city)
    return f"{city} on {day}, {receipt}"


def by_amount(ctx, arguments, call_id):
    return ["role:director"] if arguments["amount"] > 1000 else ["role:manager"]


def register():
    async def book(city: str):
        run = sinan.current_run()
        offer = await run.step("quote", quote, city)
        day = await run.ask("Which day?", {"enum": ["Mon", "Tue"]})
        await run.sleep(THREE_DAYS)
        receipt = await run.wait_for("paid")
        return await run.step("confirm", confirm, offer["city"], day, receipt)

    async def repay(order: str, amount: float):
        effect("repay", order, amount)
        return f"repaid {amount:g} for {order}"

    async def book_later(city: str):
        return await book(city)

    async def repay_later(order: str, amount: float):
        return await repay(order, amount)

    async def who():
        run = sinan.current_run()
        return {"caller": run.caller, "user": run.user}

    @sinan.register_guardrail
    @tool_input_guardrail
    def no_round_sums(data):
        is_round = json.loads(data.context.tool_arguments).get("amount") == 100
        return (
            ToolGuardrailFunctionOutput.reject_content("No round sums.")
            if is_round
            else ToolGuardrailFunctionOutput.allow()
        )

    sinan.register_tool(resumable=True)(book)
    sinan.register_tool(resumable=True, detached=True)(book_later)
    sinan.register_tool(needs_approval=True, approvers=by_amount)(repay)
    sinan.register_tool(needs_approval=True, approvers=by_amount, detached=True)(repay_later)
    sinan.register_tool(visible=True)(who)


def rule(request):
    """`book Rome` and `repay A1 500` make those calls, whose results are then repeated. So is any other message."""
    if request.tool_results:
        return " / ".join(result.output for result in request.tool_results)
    tool, *words = request.user_text.split()
    if tool not in request.tool_names:
        return request.user_text
    if tool.startswith("repay"):
        return call(tool, order=words[0], amount=float(words[1]))
    return call(tool, **({"city" if tool.startswith("book") else "order": words[0]} if words else {}))


def check_booking(run, city, effects):
    """Each step has taken effect once, unless it was cut off: that is reported, and nothing follows it."""
    counts = Counter(name for name, subject in effects if subject == city)
    assert run.status == "completed"
    if not run.unknown_outcomes:
        assert (run.response, counts) == (f"{city} on Tue, receipt 7", {"quote": 1, "confirm": 1})
        return
    [step] = [outcome["step"] for outcome in run.unknown_outcomes]
    assert json.loads(run.response)["steps_with_unknown_outcome"] == [step]
    assert counts[step] <= 1
    assert counts["quote" if step == "confirm" else "confirm"] == (step == "confirm")


def check_detached_refund(customer, run, order, effects):
    """The edited refund is made once, or reported as unknown, in a turn of its own among the customer's three."""
    [outcome] = map(customer.get, run.detached)
    repaid = [each[2] for each in effects if each[:2] == ("repay", order)]
    assert (run.status, "pending" in run.response, outcome.status) == ("completed", True, "completed")
    assert repaid == [60] or (repaid == [] and outcome.unknown_outcomes)
    assert '"amount":60' in outcome.response
    assert (f"repaid 60 for {order}" in outcome.response) == (not outcome.unknown_outcomes)
    assert [(each.by, each.approve) for each in outcome.decisions] == [("jwt:mia", True)]
    turns = [(turn.message, turn.status) for turn in customer.turns(run.session_id)]
    assert turns[:2] == [(f"repay_later {order} 500", "completed"), ("hello", "completed")]
    assert sorted(turns[2:], key=str) == [("again", "completed"), (None, "completed")]
    assert len(outline(customer.history(run.session_id))) == 12
