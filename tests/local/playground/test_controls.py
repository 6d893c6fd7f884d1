"""Sending, stopping, editing and rating."""

import threading

import pytest
from playwright.sync_api import expect

from sinan_core.testing import Reply, call
from tests.support.kit import until

pytestmark = pytest.mark.slow


def test_a_double_click_on_send_makes_one_run_and_does_not_stop_it(tab):
    gate = threading.Event()
    tab.sinan.model.script(Reply("Only once.", gate=gate))
    tab.message.fill("Hi")
    place = tab.button("Send").bounding_box()
    middle = place["x"] + place["width"] / 2, place["y"] + place["height"] / 2
    tab.page.mouse.dblclick(*middle)
    expect(tab.answers).to_have_text(["Only"])
    tab.page.mouse.click(*middle)  # a slow second click
    gate.set()
    expect(tab.button("Regenerate")).to_be_visible()
    [session] = tab.sinan.sessions()
    assert [(turn.status, turn.response) for turn in tab.sinan.turns(session.session_id)] == [
        ("completed", "Only once.")
    ]


def test_blocked_and_stopped_turns_are_shown_as_such_and_the_browser_keeps_nothing(tab):
    tab.ask("My card is 4111 1111")
    expect(tab.page.locator("body")).not_to_contain_text("4111")
    tab.say("Tell a story", Reply("Once upon a time", stall=True, after=2))
    expect(tab.answers).to_have_text(["Once upon"])
    tab.button("Stop").click()
    for _ in tab.live_and_reloaded():
        expect(tab.turns.first).to_contain_text("A guardrail blocked the message")
        expect(tab.last.locator(".note")).to_have_text("Stopped.")
        expect(tab.last.locator(".timeline")).to_contain_text("tokens")
        expect(tab.asked).to_have_text(["This message was not kept.", "Tell a story"])
        expect(tab.answers).to_have_text(["Once upon"])
        expect(tab.sessions.locator(".title")).to_have_text(["Tell a story"])
    kept = "async () => [localStorage.length, sessionStorage.length, document.cookie, await indexedDB.databases()]"
    assert tab.page.evaluate(kept) == [0, 0, "", []]
    assert (tab.page.url, tab.page.title()) == (f"{tab.sinan.url}/#session={tab.session_id}", "Sinan playground")


def test_stopping_during_a_tool_call_says_that_its_outcome_is_unknown(tab, effects):
    tab.say("Go", call("hang"))
    expect(tab.last.locator(".state")).to_have_text("Running")
    until(lambda: effects)
    tab.button("Stop").click()
    for _ in tab.live_and_reloaded():
        expect(tab.last.locator(".state")).to_have_text("Outcome unknown")
        expect(tab.last).to_contain_text("hang was cut off. It may have taken effect.")
    tab.last.locator(".timeline summary").click()
    expect(tab.last.locator(".step-tool")).to_contain_text("outcome unknown")


def test_a_queued_message_is_answered_after_the_open_turn(tab):
    tab.say("Refund it", call("refund", order="1"), "Refunded.", "Goodbye.")
    expect(tab.button("Approve")).to_be_visible()
    tab.say("Bye")
    expect(tab.last).to_contain_text("Queued behind the open turn.")
    tab.button("Approve").click()
    expect(tab.page.locator(".user, .text")).to_have_text(["Refund it", "Refunded.", "Bye", "Goodbye."])


def test_a_second_message_is_queued_and_taken_back_or_interrupts(tab):
    tab.sinan.model.rule = lambda request: Reply(f"On {request.user_text}", stall="Slow" in request.user_text)
    tab.say("Slow")
    expect(tab.answers).to_have_text(["On"])
    tab.message.fill("Never mind")
    tab.button("Queue").click()
    expect(tab.last).to_contain_text("Queued behind the open turn.")
    tab.button("Cancel", tab.last).click()
    expect(tab.turns.filter(has_text="Stopped.")).to_have_count(1)

    tab.message.fill("Urgent")
    tab.button("Interrupt").click()
    expect(tab.answers).to_have_text(["On", "On Urgent"])
    expect(tab.turns.filter(has_text="Slow")).to_contain_text("Stopped.")
    assert [request.user_text for request in tab.sinan.model.requests] == ["Slow", "Urgent"]


def test_an_answer_is_regenerated_and_an_earlier_message_is_edited(tab):
    tab.ask("One", "First.")
    tab.ask("Two", "Second.")
    tab.sinan.model.script("Second again.")
    tab.button("Regenerate").click()
    expect(tab.answers).to_have_text(["First.", "Second again."])
    expect(tab.button("Regenerate")).to_be_visible()

    tab.message.fill("A draft")
    tab.button("Edit message").first.click()
    expect(tab.message).to_have_value("One")
    tab.sinan.model.script("Primero.")
    tab.message.fill("Uno")
    tab.message.press("Enter")
    expect(tab.message).to_have_value("A draft")
    for _ in tab.live_and_reloaded():
        expect(tab.page.locator(".user, .text")).to_have_text(["Uno", "Primero."])
    assert [request.user_texts for request in tab.sinan.model.requests[2:]] == [["One", "Two"], ["Uno"]]


def test_a_fork_goes_on_from_a_turn_and_outlasts_its_original(tab):
    tab.ask("One", call("lookup", order="1"), "First.")
    tab.ask("Two", "Second.")
    original = tab.session_id
    tab.button("Fork from here").first.click()
    expect(tab.sessions).to_have_count(2)
    expect(tab.page.locator(".user, .tool code, .text")).to_have_text(["One", "lookup", "First."])
    tab.ask("Three", "Third.")
    assert [turn.message for turn in tab.sinan.turns(original)] == ["One", "Two"]

    tab.sinan.http.delete(f"/v1/sessions/{original}")
    with tab.page.expect_response(lambda response: "/events" in response.url and not response.ok):
        tab.page.reload()
    expect(tab.last.locator(".timeline")).to_contain_text("tokens")
    expect(tab.page.locator(".user, .text, .outcome > *")).to_have_text(["One", "First.", "Three", "Third."])


def test_an_answer_is_copied_and_feedback_is_saved_commented_on_and_taken_back(tab):
    tab.ask("Hi", "Hello.")
    tab.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    tab.button("Copy the answer").click()
    expect(tab.page.get_by_role("status")).to_contain_text("Copied.")
    assert tab.page.evaluate("navigator.clipboard.readText()") == "Hello."
    tab.button("Bad answer").click()
    tab.button("Comment on the answer").click()
    tab.dialog.get_by_role("textbox").fill("Too short")
    tab.button("Save").click()
    expect(tab.dialog).to_have_count(0)
    [turn] = tab.sinan.turns(tab.session_id)
    assert (turn.feedback.score, turn.feedback.comment) == (-1, "Too short")

    tab.page.reload()
    expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "true")
    tab.button("Bad answer").click()
    expect(tab.button("Bad answer")).to_have_attribute("aria-pressed", "false")
    assert tab.sinan.get(turn.run_id).feedback is None
