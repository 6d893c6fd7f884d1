"""A run with parallel tools, a sub-agent and an approval, and what must be true of it afterwards."""

from collections import Counter

from sinan_core.testing import Reply, call
from tests.support.kit import assert_usage, events_in, outline, text_from

AGENTS = {
    "desk": {"tools": ["lookup", "charge", "expert"]},
    # Without retries, a sub-agent whose model fails reports that to its parent as a tool error.
    "expert": {"tools": ["refund"], "model_retry": {"backoff": {"initial_delay": 0}}},
}


def rule(request):
    order, step = request.user_text, len(request.tool_results)
    if "refund" in request.tool_names:
        return "refunded" if step else call("refund", order=order)
    if step == 0:
        return Reply(["One ", "moment. "], calls=[call("lookup", order=order), call("charge", order=order)])
    return call("expert", input=order) if step == 2 else Reply(["All ", "done."])


def check(http, run_id, order, effects):
    """What must hold however the run got to its end."""
    view = http.get(f"/v1/runs/{run_id}").json()
    assert (view["status"], view["response"]) == ("completed", "All done.")
    assert_usage(view["usage"], 5, cut_off=view["usage"]["requests"] - 5)  # a call that a fault met may be billed too
    counts = Counter(name for name, subject in effects if subject == order)
    unknown = {outcome["tool"] for outcome in view.get("unknown_outcomes", ())}
    assert counts["lookup"] >= 1
    assert all(counts[tool] == 1 or (counts[tool] == 0 and tool in unknown) for tool in ("charge", "refund")), counts
    history = outline(http.get(f"/v1/sessions/{view['session_id']}").json()["items"])
    turn = history[history.index(f"user: {order}") :][:9]
    said = [f"user: {order}", "assistant: One moment. ", "call: lookup", "call: charge", "call: expert"]
    assert [line for line in turn if not line.startswith("result")] == [*said, "assistant: All done."]
    assert (history.count(f"user: {order}"), len(history) % 9) == (1, 0)
    assert ("unknown" in turn[5]) == ("charge" in unknown)
    events = events_in(http.get(f"/v1/runs/{run_id}/events"))
    names = Counter(name for _, name, _ in events)
    expected = {"run": 1, "agent_updated": 1, "tool_call": 3, "tool_output": 3, "answer": 1, "error": 0}
    assert {name: names[name] for name in expected} == expected
    last = {"decisions": view["decisions"], **events[-1][2]}  # an event of format 1 has none
    assert (text_from(events), last) == ("One moment. All done.", view)
    return view
