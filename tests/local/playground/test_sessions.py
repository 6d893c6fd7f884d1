"""The list of sessions, and the transcript."""

import re
import threading

import pytest
from playwright.sync_api import expect

from sinan_core.testing import Reply, Usage, call
from tests.support.kit import until

pytestmark = pytest.mark.slow


def test_a_new_tab_lists_sessions_by_title_and_date_and_keeps_its_list_when_one_is_picked(tab):
    tab.sinan.model.rule = lambda request: "Noted."
    for number in range(22):
        tab.sinan.run("desk", f"Topic {number:02}")
    new = tab.another()
    expect(new.sessions).to_have_count(20)
    expect(new.sessions.first).to_have_text(re.compile(r"Topic 21desk\d+ \w+, \d+:\d\d"))

    new.button("Show more").click()
    expect(new.sessions.nth(20)).to_be_focused()
    new.sessions.last.click()
    expect(new.title).to_have_text("Topic 00")
    new.ask("And more")
    expect(new.sessions.first).to_contain_text("Topic 00")
    expect(new.sessions.first).to_have_attribute("aria-current", "page")
    expect(new.sessions).to_have_count(22)


def test_a_session_is_renamed_searched_for_archived_and_deleted(tab):
    tab.sinan.model.rule = lambda request: "Noted."
    tab.sinan.run("desk", "About teapots")
    tab.ask("About pans")
    tab.button("Rename").click()
    tab.dialog.get_by_label("Title").fill("Café <b>pans</b>")
    tab.page.keyboard.press("Enter")
    expect(tab.title).to_have_text("Café <b>pans</b>")

    tab.page.get_by_role("searchbox").fill("cafe")
    expect(tab.sessions.locator(".title")).to_have_text(["Café <b>pans</b>"])
    tab.page.get_by_role("searchbox").fill("")
    tab.button("Archive").click()
    expect(tab.title).to_have_text("New session")
    expect(tab.sessions.locator(".title")).to_have_text(["About teapots"])

    tab.page.get_by_label("Archived").check()
    tab.sessions.filter(has_text="pans").click()
    tab.button("Delete").click()
    tab.button("Delete", tab.dialog).click()
    expect(tab.page.get_by_role("navigation")).to_contain_text("There are none.")
    assert [each.title for each in tab.sinan.sessions()] == ["About teapots"]
    assert list(tab.sinan.sessions(archived=True)) == []


def test_a_long_transcript_shows_before_any_run_is_read_and_pages_back(tab):
    tab.sinan.model.rule = lambda request: f"**Answer** to {request.user_text}"
    for number in range(24):
        tab.sinan.run("desk", f"Q{number}", session_id="long")
    with tab.delaying("**/v1/runs/**") as held:
        tab.open("session=long")
        expect(tab.answers).to_have_text([f"Answer to Q{number}" for number in range(4, 24)])
        expect(tab.last).to_be_in_viewport()
        assert len(held) < 15  # only those near the screen
    expect(tab.last).to_contain_text("tokens")

    tab.button("Show earlier turns").click()
    expect(tab.asked).to_have_text([f"Q{number}" for number in range(24)])
    expect(tab.turns.nth(4)).to_be_in_viewport()
    expect(tab.button("Show earlier turns")).to_have_count(0)
    tab.ask("Q24")
    expect(tab.turns).to_have_count(25)


def test_an_idle_page_seldom_asks_the_api_and_still_learns_what_others_do(make_tab):
    tab = make_tab(desk={})
    tab.sinan.model.rule = lambda request: "Hello."
    tab.sinan.run("desk", "Hi", session_id="s")
    tab.page.clock.install()
    expect(tab.open("session=s").last).to_contain_text("tokens")
    tab.page.clock.fast_forward(600_000)
    checks = []
    tab.page.on("request", lambda request: request.url.endswith("/state") and checks.append(request))

    def let_time_pass():
        with tab.page.expect_response("**/_playground/status"):  # which costs no call to AWS
            tab.page.clock.fast_forward(2500)

    started = tab.page.evaluate("Date.now()")
    for _ in range(10):
        let_time_pass()
    assert len(checks) <= 2 + (tab.page.evaluate("Date.now()") - started) // 30_000
    tab.sinan.run("desk", "Again", session_id="s")
    until(lambda: let_time_pass() or tab.turns.count() == 2, seconds=60)


def test_turns_made_elsewhere_or_with_the_same_text_each_have_their_own_timeline(tab):
    tab.sinan.model.script(call("lookup", order="7"), Reply("First.", usage=Usage(100, 1)))
    first = tab.sinan.run("desk", "Same", session_id="s")
    tab.open("session=s")
    expect(tab.answers).to_have_text(["First."])
    tab.ask("Same", Reply("Second.", usage=Usage(200, 2)))
    for _ in tab.live_and_reloaded():
        expect(tab.turns.locator(".timeline summary")).to_contain_text(["116 tokens", "202 tokens"])
        expect(tab.turns.first.locator(".tool")).to_contain_text('lookup{"order":"7"}Done')
    tab.turns.first.locator(".timeline summary").click()
    expect(tab.turns.first.locator(".step-model td:last-child")).to_have_text(["10 in · 5 out", "100 in · 1 out"])
    expect(tab.turns.first.locator(".timeline")).to_contain_text(first.run_id)


def test_a_reload_during_the_first_run_keeps_the_agent(make_tab):
    tab = make_tab(desk={"instructions": "desk"}, sales={"instructions": "sales"}).open()
    gate = threading.Event()
    tab.page.get_by_label("Agent").select_option("sales")
    tab.say("Hi", Reply("Hello there.", gate=gate))
    tab.page.reload()
    expect(tab.answers).to_have_text(["Hello"])
    expect(tab.page.locator("#speaker")).to_have_text("Talking to sales")
    gate.set()
    expect(tab.button("Regenerate")).to_be_visible()
    tab.say("More", "Yes.")
    expect(tab.answers).to_have_text(["Hello there.", "Yes."])
    assert [request.instructions for request in tab.sinan.model.requests] == ["sales", "sales"]


def test_after_a_handoff_the_speaker_is_named_and_streams_under_the_first_agents_guardrails(make_tab):
    tab = make_tab(desk={"handoffs": ["billing"], "guardrails": ["no_cards"]}, billing={"internal": True}).open()
    gate = threading.Event()
    tab.say("Invoice?", Reply("One moment.", [call("transfer_to_billing")]), Reply("It is paid.", gate=gate))
    for _ in tab.live_and_reloaded():
        expect(tab.last.locator(".speaker, .text")).to_have_text(["desk", "One moment.", "Handed off to billing", "It"])
        expect(tab.page.locator("#speaker")).to_have_text("Talking to billing")
    gate.set()
    expect(tab.button("Regenerate")).to_be_visible()

    tab.page.reload()
    expect(tab.page.locator("#speaker")).to_have_text("Talking to billing")
    tab.ask("Thanks", "You are welcome.")
    expect(tab.page.locator(".speaker")).to_have_text(["desk", "Handed off to billing", "billing"])
    tab.ask("My card is 4111")
    expect(tab.last).to_contain_text("A guardrail blocked the message")
