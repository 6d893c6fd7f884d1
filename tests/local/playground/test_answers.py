"""What an answer is drawn as."""

import re
import threading

import pytest
from playwright.sync_api import expect

from sinan_core.testing import HttpError, Reply, call
from tests.support.raw_model import message, response

pytestmark = pytest.mark.slow

MARKUP = '<img src="x" onerror="document.title=1"><script>document.title=1</script><b>bold</b>'
SLOW_GUARDRAIL = """
@guardrail("input", input_guardrail)
async def slow(ctx, agent, text):
    await asyncio.sleep(0.1)
    return verdict(False)
"""


def test_markdown_is_drawn_while_it_streams(tab):
    gate = threading.Event()
    chunks = [
        "# Plan\n\n1. **Boil**\n2. Pour\n\n```py\nif a < b:\n",
        "    go()\n```\n\n| Tea | Min |\n|-|-:|\n| Green | 2 |",
    ]
    tab.say("How?", Reply(chunks, gate=gate))
    expect(tab.answers.get_by_role("heading")).to_have_text("Plan")
    expect(tab.answers.locator("ol li strong")).to_have_text("Boil")
    expect(tab.answers.locator("pre code")).to_have_text("if a < b:")
    gate.set()
    expect(tab.answers.get_by_role("cell")).to_have_text(["Green", "2"])
    assert tab.answers.locator("pre code").inner_text() == "if a < b:\n    go()"


def test_hostile_text_stays_text_and_loads_nothing(tab):
    answer = [
        MARKUP,
        "[a](javascript:alert(1)) [b](JaVa&#115;cript:alert(1)) [c](data:image/png;base64,AA) [d](/v1/sessions)",
        "[e](//example.com) <vscode://open> [web](https://example.com/) <mailto:ada@example.com>",
        f"![secret]({tab.sinan.url}/healthz?leak) [![nested](https://example.com/a.png)](javascript:alert(1))",
        "*" * 3000 + "deep" + "*" * 3000,
    ]
    requested = []
    tab.page.on("request", lambda request: requested.append(request.url))
    tab.ask(MARKUP, Reply(calls=[call("lookup", order=MARKUP)], reasoning=[MARKUP]), Reply(["\n\n".join(answer)]))
    for _ in tab.live_and_reloaded():
        expect(tab.last.locator(".user, .thought, .text p:first-child")).to_have_text([MARKUP] * 3)
        expect(tab.answers.get_by_role("link")).to_have_text(
            ["web", "mailto:ada@example.com", "Image: secret", "Image: nested"]
        )
        expect(tab.answers.locator("p").last).to_have_text("deep")
        expect(tab.page.locator("#view, nav, header").locator("img, script, b")).to_have_count(0)
    assert (tab.page.title(), [url for url in requested if "leak" in url]) == ("Sinan playground", [])


def test_sources_and_structured_answers_are_shown(make_tab, raw_model):
    cited = [
        {"type": "url_citation", "url": "https://tea.example/green", "title": "Green tea"},
        {"type": "file_citation", "file_id": "f", "filename": "teas.pdf"},
    ]
    raw_model.responses += [
        response(message({"type": "output_text", "text": '{"title": "*Tea*", "priority": 1}', "annotations": cited}))
    ]
    tab = make_tab({"openai_base_url": raw_model.url}, desk={"output": "Ticket"}).open()
    tab.ask("Which tea?")
    sources = tab.page.get_by_role("list", name="Sources")
    for _ in tab.live_and_reloaded():
        expect(sources.get_by_role("listitem")).to_have_text(["Green tea · tea.example", "teas.pdf"])
        expect(sources.get_by_role("link")).to_have_attribute("href", "https://tea.example/green")
        expect(tab.last.locator(".timeline")).to_contain_text("tokens")
        expect(tab.answers).to_have_text(['{ "title": "*Tea*", "priority": 1 }'])


def test_a_provider_that_fails_mid_stream_leaves_no_half_answer_and_can_be_tried_again(make_tab):
    tab = make_tab(desk={"model_retry": {"max_retries": 1, "backoff": {"initial_delay": 0.01}}}).open()
    gate = threading.Event()
    tab.say("Dose?", Reply("Take two unless", gate=gate, cut=True, after=2), "Take one.")
    expect(tab.answers).to_have_text(["Take two"])
    gate.set()
    expect(tab.button("Regenerate")).to_be_visible()
    expect(tab.answers).to_have_text(["Take one."])

    tab.ask("Sure?", *[Reply("No, take three", cut=True, after=2)] * 2)
    for _ in tab.live_and_reloaded():
        expect(tab.last.locator(".timeline")).to_contain_text("tokens")
        expect(tab.last.locator(".failure strong")).to_have_text("The model's provider failed")
        expect(tab.last).not_to_contain_text(re.compile("take|provider_error"))
    tab.sinan.model.script("Yes.")
    tab.button("Regenerate").click()
    expect(tab.page.locator(".user, .text, .failure")).to_have_text(["Dose?", "Take one.", "Sure?", "Yes."])


def test_the_timeline_has_wall_time_with_guardrails_retries_and_waits(make_tab):
    retry = {"max_retries": 2, "backoff": {"initial_delay": 0.01}}
    tab = make_tab(
        python=SLOW_GUARDRAIL, desk={"tools": ["refund"], "guardrails": ["slow"], "model_retry": retry}
    ).open()
    tab.say("Refund it", HttpError(500), HttpError(500), call("refund", order="1"), "Done.")
    expect(tab.button("Approve")).to_be_visible()
    tab.sinan.clock.skip(3 * 3600)
    tab.button("Approve").click()
    expect(tab.last.locator(".timeline summary")).to_contain_text("3.0 h")
    tab.last.locator(".timeline summary").click()
    expect(tab.last.locator(".kind")).to_have_text(["Guardrail", "Retry", "Retry", "Model", "Wait", "Tool", "Model"])
    bar, track = (tab.last.locator(f".step-wait {part}").bounding_box() for part in (".bar", ".track"))
    assert bar["width"] > 0.95 * track["width"]
