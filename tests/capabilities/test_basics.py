import contextvars
import re
import threading
from types import SimpleNamespace

import pytest
from agents import RunContextWrapper

from sinan_core.capabilities import Capability, InstructionBuilder, ToolTracer, TurnBudget, set_turn_budget


def named(name):
    return SimpleNamespace(name=name)


def test_a_clone_has_its_own_state_and_shares_callbacks_and_clients():
    class Counter(Capability):
        def __init__(self, sink):
            self.sink, self.callback = sink, self.count
            self.state = {"lock": threading.Lock(), "totals": SimpleNamespace(calls=[])}

        def count(self):
            self.state["totals"].calls.append(1)
            self.sink("counted")

    lines = []
    prototype = Counter(lines.append)
    clone = prototype.clone()
    clone.callback()
    assert (lines, clone.state["totals"].calls, prototype.state["totals"].calls) == (["counted"], [1], [])
    assert clone.state["lock"] is prototype.state["lock"]


def test_the_tracer_writes_one_safe_line_for_each_event():
    lines = []
    tracer = ToolTracer(sink=lines.append, truncate_args=5, truncate_result=0).clone()
    tracer.on_agent_start(None, named("a"))
    tracer.on_tool_start(None, named("t"), '{"city": "Oslo"}')
    tracer.on_tool_end(None, named("t"), "晴\n[agent end] a\x1b[2J")
    tracer.on_handoff(None, named("a"), named("b"))
    tracer.on_agent_end(None, named("b"), "done")
    assert lines == [
        "[agent start] a",
        '[tool start] t args={"cit...',
        r"[tool end] t result=晴\n[agent end] a\x1b[2J",
        "[handoff] a -> b",
        "[agent end] b",
    ]


def test_the_tracer_prints_by_default_and_can_add_the_time(capsys):
    ToolTracer(include_timestamps=True).on_agent_start(None, named("a"))
    assert re.fullmatch(r"\d\d:\d\d:\d\d\.\d{3} \[agent start\] a\n", capsys.readouterr().out)


class Analyst(InstructionBuilder):
    def persona(self):
        return self.format_persona("analyst", self._ctx_attr("voice"))

    def steps(self):
        return self.format_steps(["Load.", "Sum."])

    def rules(self):
        return self.format_rules([])

    def extra_sections(self):
        return [("Notes:", "None yet."), ("Empty:", "")]


@pytest.mark.parametrize(
    ("context", "persona"),
    [(None, "You are an analyst."), ({"voice": "Dry."}, "Dry."), (SimpleNamespace(voice="Warm."), "Warm.")],
)
def test_sections_with_text_are_joined_in_order(context, persona):
    text = Analyst.callable()(RunContextWrapper(context), SimpleNamespace(knowledge_text="Facts."))
    assert text == f"{persona}\n\nFacts.\n\nSteps:\n1. Load.\n2. Sum.\n\nNotes:\nNone yet."


def test_the_budget_section_does_not_change_during_a_run():
    def prompts():
        context, budget = RunContextWrapper({}), TurnBudget(default_turns=7)
        set_turn_budget(context, budget)
        before = InstructionBuilder(context, None).build()
        budget.on_llm_start(context, None, None, [])
        return {before, InstructionBuilder(context, None).build()}

    assert contextvars.copy_context().run(prompts) == {"Turn budget: plan to finish within 7 turns."}
