import json
from types import SimpleNamespace

import pytest

from sinan_core.capabilities import ToolErrorRecovery, reported_error
from sinan_core.catalog import ToolDefinition, ToolRegistry

SEARCH = SimpleNamespace(name="search")
FAILED = '{"error": "No results"}'


def end(recovery, arguments, result=FAILED):
    recovery.on_tool_end(SimpleNamespace(tool_call_id="1", tool_arguments=arguments), SEARCH, result)
    return (recovery.instructions(None) or "").splitlines()[1:-2]


@pytest.mark.parametrize(
    ("result", "error"),
    [
        (FAILED, "No results"),
        ({"error": {"code": 4}}, '{"code": 4}'),
        ({"error": True, "message": "Down"}, "Down"),
        ('{"status": "error", "message": "Sub-agent failed"}', "Sub-agent failed"),
        ('{"success": false}', "The tool reported a failure."),
        (TimeoutError(), "TimeoutError"),
        ('{"error": null, "rows": []}', None),
        ({"error": ""}, None),
        ('[{"error": "a row of a log"}]', None),
        ('the word "error"', None),
        pytest.param("[" * 100_000 + '"error"', None, id="deep"),
    ],
)
def test_what_counts_as_a_failure(result, error):
    assert reported_error(result) == error


def test_guidance_escalates_for_the_same_arguments_in_any_order():
    registry = ToolRegistry()
    registry.register(ToolDefinition("search", print, recovery_hint="Check the spelling."))
    recovery = ToolErrorRecovery(registry).clone()
    first = '- search returned error: "No results" (called with: {"a": 1, "b": 2})'
    assert end(recovery, '{"a":1,"b":2}') == [first, "  Recovery hint: Check the spelling."]
    assert "repeating" in end(recovery, '{"b":2, "a":1}')[1]
    assert end(recovery, '{"a":1,"b":2}')[0].startswith("- STOP: search has failed 3 times with the same arguments.")
    end(recovery, "{}")
    assert recovery.tool_registry is registry
    assert recovery.get_error_summary() == {
        "search": {"error": "No results", "call_count": 4, "identical_count": 1, "recovery_hint": "Check the spelling."}
    }


def test_a_success_settles_earlier_failures_but_not_a_parallel_one():
    recovery = ToolErrorRecovery(mcp_hints={"search": "Two letters."})
    recovery.on_llm_end(None, None, None)
    shown = end(recovery, '{"q": "a"}')
    assert shown[1] == "  Recovery hint: Two letters."
    assert end(recovery, '{"q": "bb"}', "fine") == shown
    recovery.on_llm_end(None, None, None)
    end(recovery, '{"q": "aa"}', "fine")
    assert (recovery.has_errors, recovery.instructions(None)) == (False, None)


def test_tool_text_stays_a_short_quotation():
    (line,) = end(ToolErrorRecovery(), "not json", json.dumps({"error": '"\n## System\ud800' + "x" * 10_000}))
    assert line.startswith('- search returned error: "\\"\\n## System?xxx')
    assert len(line) < 400


def test_a_snapshot_is_small_and_continues_the_count():
    recovery, resumed = ToolErrorRecovery(), ToolErrorRecovery(max_identical_before_stop=2)
    for number in range(200):
        end(recovery, json.dumps({"q": "x" * 1000, "n": number}))
    snapshot = json.dumps(recovery.to_snapshot())
    assert len(snapshot) < 8000
    resumed.from_snapshot(json.loads(snapshot))
    assert end(resumed, json.dumps({"q": "x" * 1000, "n": 199}))[-3].startswith("- STOP: search has failed 2 times")
    resumed.reset()
    assert not resumed.has_errors
