"""The page shows no false state, whatever happens to the server, a request or another tab."""

import threading
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from sinan_core.local.stack import Stack
from sinan_core.settings import Settings
from sinan_core.testing import Reply, call
from tests.support import kit
from tests.support.browser import in_a_thread

pytestmark = pytest.mark.slow

UNAVAILABLE = {"status": 503, "json": {"error": {"code": "storage_unavailable", "message": "The table is down."}}}


def test_after_a_restart_dead_sessions_leave_the_page(tab, front, emulator, request):
    tab.ask("Hi", "Hello.")
    old = tab.sinan.stack
    in_a_thread(old.stop, 0)
    expect(tab.problems).to_contain_text("What is shown may be out of date.")

    settings = Settings(openai_base_url=tab.sinan.model.url, openai_api_key="scripted")
    name, port = f"new-{tab.session_id[-8:]}", urlsplit(old.url).port
    new = Stack(old.catalog, settings, aws=emulator, name=name, port=port, front=front).start()
    request.addfinalizer(new.resources.drop)
    request.addfinalizer(lambda: in_a_thread(new.stop, 0))
    expect(tab.title).to_have_text("No such session")
    expect(tab.page.locator("nav a, article, .problem")).to_have_count(0)
    expect(tab.message).to_be_hidden()


def test_a_broken_catalog_is_shown_and_a_new_one_is_taken_up(tab, status, catalog_of):
    status["error"] = "agents.yaml: <b>broken</b>"
    expect(tab.problems.get_by_role("alert")).to_contain_text("agents.yaml: <b>broken</b>")
    in_a_thread(tab.sinan.deploy, catalog_of(sales={}))
    status.update(error=None, version=1)
    expect(tab.page.get_by_label("Agent")).to_have_value("sales")
    expect(tab.problems).to_be_empty()


def test_failed_requests_are_shown_and_nothing_looks_saved(tab, effects):
    tab.page.route("**/runs", lambda route: route.fulfill(**UNAVAILABLE), times=1)
    tab.message.fill("Refund it")
    tab.message.press("Enter")
    expect(tab.problems).to_contain_text("Sending failed.The table is down.")
    expect(tab.message).to_have_value("Refund it")
    expect(tab.turns).to_have_count(0)

    tab.say("Refund it", call("refund", order="1"), "Refunded.")
    tab.page.route("**/approvals", lambda route: route.abort(), times=1)
    tab.button("Approve").click()
    expect(tab.last.get_by_role("alert")).to_contain_text("may not have been saved")
    expect(tab.page.locator("body")).not_to_contain_text("was approved")
    assert effects == []
    with tab.delaying("**/runs/*/approvals"):
        tab.button("Approve").click()
        expect(tab.last.get_by_role("form")).to_have_attribute("aria-busy", "true")
        expect(tab.page.locator("body")).not_to_contain_text("was approved")

    tab.page.route("**/feedback", lambda route: route.fulfill(**UNAVAILABLE))
    tab.button("Good answer").click()
    expect(tab.problems).to_contain_text("Good answer failed.")
    expect(tab.button("Good answer")).to_have_attribute("aria-pressed", "false")

    tab.page.route("**/turns?*", lambda route: route.fulfill(**UNAVAILABLE))
    tab.page.reload()
    expect(tab.problems).to_have_text("The session could not be loaded.The table is down.")
    tab.page.unroute_all()
    tab.come_back()
    expect(tab.answers).to_have_text(["Refunded."])
    expect(tab.problems).to_be_empty()


def test_a_message_whose_answer_was_lost_runs_once_when_it_is_sent_again(tab, effects):
    def lose_the_answer(route):
        route.fetch()
        route.abort()

    tab.page.route("**/runs", lose_the_answer, times=1)
    tab.sinan.model.script(call("charge", order="1"), "Charged.")
    tab.message.fill("Charge it")
    tab.message.press("Enter")
    expect(tab.problems).to_contain_text("may not have been saved")
    tab.message.press("Enter")
    expect(tab.answers).to_have_text(["Charged."])
    assert (effects, len(list(tab.sinan.sessions()))) == ([("charge", "1")], 1)


def test_a_stream_that_is_dropped_or_handed_over_goes_on_with_each_word_once(make_tab):
    tab = make_tab(kit.SHORT_INVOCATIONS, desk={"tools": ["lookup"]}).open()
    first, second = threading.Event(), threading.Event()
    tab.say("Go", Reply("Let me see.", [call("lookup", order="1")], gate=first), Reply("It has shipped.", gate=second))
    expect(tab.answers).to_have_text(["Let"])
    tab.page.route("**/events", lambda route: route.abort())
    tab.page.evaluate("stop()")  # as the browser's own Stop button does, this cuts off every request
    expect(tab.last).to_contain_text("This turn could not be brought up to date.")
    tab.page.unroute_all()
    tab.come_back()
    tab.sinan.clock.skip(kit.NEARLY_UP)
    first.set()
    expect(tab.answers).to_have_text(["Let me see.", "It"])
    tab.sinan.clock.skip(31)  # a follower is handed over after 30 seconds
    second.set()
    expect(tab.button("Regenerate")).to_be_visible()
    expect(tab.last.locator(".text, .state, .note")).to_have_text(["Let me see.", "Done", "It has shipped."])


def test_a_late_answer_shows_nothing_of_one_caller_to_the_next(tab):
    tab.ask("Private words", "Noted.")
    tab.message.fill("A private draft")
    with tab.delaying("**/v1/sessions**"):
        with tab.page.expect_request("**/turns?*"):
            tab.come_back()
        tab.sign_in("key:other")
        expect(tab.page.locator("#caller")).to_have_text("key:other")
        expect(tab.page.locator("body")).not_to_contain_text("Private")
        expect(tab.message).to_have_value("")
    expect(tab.page.get_by_role("navigation")).to_contain_text("There are none.")
    expect(tab.page.locator("body")).not_to_contain_text("Private")


def test_a_second_tab_follows_the_first_through_a_turn_an_approval_and_a_deletion(tab, effects):
    tab.ask("Hi", "Hello.")
    second = tab.another(f"session={tab.session_id}")
    expect(second.answers).to_have_text(["Hello."])
    tab.say("Refund it", call("refund", order="1"), "Refunded.")
    expect(tab.button("Approve")).to_be_visible()
    second.button("Approve").click()
    for each in (tab, second):
        expect(each.answers).to_have_text(["Hello.", "Refunded."])
        expect(each.button("Approve")).to_have_count(0)
    assert effects == [("refund", "1")]

    second.button("Delete").click()
    second.button("Delete", second.dialog).click()
    expect(tab.title).to_have_text("No such session")
