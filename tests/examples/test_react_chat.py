"""examples/react-chat, built and served by Vite, in Chromium, in front of a real stack."""

import re
import threading
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from benchmarks.processes import free_port
from sinan_core.testing import HttpError, Reply, call, demo
from tests.support.browser import browser, chromium, page  # noqa: F401
from tests.support.cloudformation import ROOT
from tests.support.kit import SHORT_INVOCATIONS, TOOLS, UP, results, until
from tests.support.processes import running, sh, user_environment

pytestmark = pytest.mark.slow

APP = ROOT / "examples" / "react-chat"
BESIDE_OTHER_TESTS = "--bypass-lock"
"""Vite allows one build and one server per project. Tests that run at once have their own folders and ports."""
SUPPORT = {
    "tools": ["lookup", "charge", "refund", "rate", "ask_user"],
    "guardrails": ["polite"],
    "model_retry": {"max_retries": 1, "backoff": {"initial_delay": 0.01}},
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    assert (APP / "node_modules").is_dir(), "These tests need the example's packages. `make test-slow` installs them."
    folder = tmp_path_factory.mktemp("dist")
    sh("npm", "run", "build", "--", "--outDir", folder, BESIDE_OTHER_TESTS, cwd=APP)
    return folder


class Window:
    def __init__(self, tab, stack):
        self.page, self.stack, self.model = tab, stack, stack.model
        self.questions, self.answers = tab.locator(".user .text"), tab.locator(".assistant .text")
        self.alert = tab.get_by_role("alert")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def go_to(self, session):
        self.page.goto(f"{self.page.url.partition('?')[0]}?chat={session}")

    def say(self, text):
        self.page.get_by_label("Message").fill(text)
        self.button("Send").click()

    def ends_with(self, *answers):
        """Both as it stands and as it is stored."""
        for _ in range(2):
            expect(self.answers).to_have_text(list(answers))
            expect(self.button("Regenerate")).to_be_visible()
            expect(self.answers).to_have_text(list(answers))
            expect(self.alert).to_have_count(0)
            self.page.reload()


@pytest.fixture
def open_chat(built, make_sinan, catalog_of, page, tmp_path):  # noqa: F811
    with ExitStack() as cleanup:

        def open_it(catalog=None, command=("preview", "--outDir", built), **options):
            tools = TOOLS + "  rate: {needs_approval: true, approvers: ['key:boss']}\n"
            stack = make_sinan(catalog or catalog_of(support=SUPPORT, tools=tools), **options)
            port = free_port()
            vite = [APP / "node_modules/.bin/vite", *command, "--host=127.0.0.1", f"--port={port}", "--strictPort"]
            vite.append(BESIDE_OTHER_TESTS)
            environment = user_environment() | {"SINAN_URL": stack.url}
            cleanup.enter_context(running(vite, log := tmp_path / "vite", cwd=APP, env=environment))
            until(lambda: "Local" in log.read_text(), seconds=60)  # it also opens the port for a moment to try it
            page.goto(f"http://127.0.0.1:{port}/")
            return Window(page, stack)

        yield open_it


@pytest.fixture
def chat(open_chat):
    return open_chat()


def test_the_openers_work_with_the_example_catalog_and_the_demo_model(open_chat):
    chat = open_chat(ROOT / "config")
    chat.model.rule = demo
    chat.button("Where is order A1001?").click()
    expect(chat.answers).to_contain_text(["Stoneware teapot"])
    chat.page.get_by_role("link", name="New chat").click()
    chat.button("What is my local time?").click()
    expect(chat.answers).to_contain_text(["UTC"])
    chat.page.get_by_role("link", name="New chat").click()
    chat.button("Refund order A1002").click()
    expect(chat.button("Approve")).to_be_visible()
    chat.page.reload()
    chat.button("Approve").click()
    expect(chat.answers).to_contain_text(["Refunded: 66"])


def test_text_streams_after_a_tool_call_and_goes_on_after_a_reload(open_chat, effects):
    chat = open_chat(command=["dev"])  # where React runs each effect twice
    rest = threading.Event()
    chat.model.script(call("charge", order="1"), Reply(["It is <b>", "paid</b>."], gate=rest))
    chat.say("Pay")
    for _ in range(2):
        expect(chat.answers).to_have_text(["It is <b>"])
        expect(chat.page.locator(".tool")).to_contain_text(["charge Done"])
        expect(chat.button("Stop")).to_be_enabled()
        chat.page.reload()
    expect(chat.answers).to_have_text(["It is <b>"])
    rest.set()
    chat.ends_with("It is <b>paid</b>.")
    expect(chat.questions).to_have_text(["Pay"])
    assert effects == [("charge", "1")]


def test_approvals_questions_and_the_browsers_tool_in_one_step(chat, effects):
    refunds = [call("refund", order="1"), call("refund", order="2")]
    questions = [call("ask_user", question="Which day?", options=["Mon", "Tue"]), call("ask_user", question="Name?")]
    chat.model.script([*refunds, *questions, call("get_local_time")], "All done.")
    chat.say("Everything")
    chat.button("Approve").first.click()
    expect(chat.page.locator(".tool").first).to_contain_text("refund Done")
    chat.button("Tue").click()
    chat.button("Reject").click()
    chat.page.get_by_label("Name?").fill("Ada")
    chat.button("Answer").click()
    chat.ends_with("All done.")
    refunded, _, day, name, time = results(chat.model.requests[-1])
    assert (effects, refunded, day, name) == ([("refund", "1")], "refunded 1", "Tue", "Ada")
    assert '"zone":"UTC"' in time
    expect(chat.page.locator(".tool").nth(1)).to_contain_text("refund Rejected")
    expect(chat.page.locator(".answered")).to_have_text(["Which day? Tue", "Name? Ada"])


def test_a_page_that_is_loaded_makes_the_call_that_the_run_waits_for(chat):
    chat.model.script(call("get_local_time"), "It is late.")
    chat.stack.run("support", "When is it?", session_id="s", tools=[{"name": "get_local_time"}])
    chat.go_to("s")
    chat.ends_with("It is late.")


def test_somebody_elses_approval_is_waited_for_and_does_not_hold_up_ones_own(chat):
    chat.model.script([call("rate", stars=1), call("refund", order="1")], "Both done.")
    chat.say("Go")
    chat.button("Approve").click()
    expect(chat.page.locator(".tool")).to_contain_text(["rate Waiting", "refund Done"])
    expect(chat.page.get_by_text("Waiting for our staff to approve rate")).to_be_visible()
    boss = chat.stack.as_caller("key:boss")
    boss.approve(next(boss.approvals()).run_id)
    chat.button("Check again").click()
    chat.ends_with("Both done.")


def test_an_image_is_sent_once_and_is_shown_after_a_reload(chat):
    chat.model.rule = lambda request: f"I see {[len(each.data) for each in request.attachments]}"
    picture = chat.page.screenshot()
    seen, picker = f"I see [{len(picture)}]", chat.page.locator("input[type=file]")
    picker.set_input_files({"name": "big.png", "mimeType": "image/png", "buffer": bytes(4_000_001)})
    expect(chat.alert).to_have_text("An image may have 4 MB.")
    picker.set_input_files({"name": "page.png", "mimeType": "image/png", "buffer": picture})
    expect(chat.button("Remove")).to_be_visible()
    chat.say("Look")
    expect(chat.answers).to_have_text([seen])
    with chat.page.expect_request("**/ai-sdk") as second:
        chat.say("Again")
    assert "base64" not in second.value.post_data
    chat.ends_with(seen, seen)
    chat.page.wait_for_function("document.querySelector('.user img')?.naturalWidth > 0")


def test_stop_ends_the_run_and_regenerate_replaces_it(chat):
    chat.model.script(Reply("So far and no further", stall=True, after=2), "The whole answer.")
    chat.say("Tell me")
    expect(chat.answers).to_have_text(["So far"])
    chat.button("Stop").click()
    chat.ends_with("So far")
    expect(chat.page.get_by_text("Stopped")).to_be_visible()
    chat.button("Regenerate").click()
    chat.ends_with("The whole answer.")
    assert chat.model.requests[-1].user_texts == ["Tell me"]


def test_stop_withdraws_a_question_and_an_approval(chat, effects):
    chat.model.script([call("refund", order="1"), call("ask_user", question="Why?")], "Hello.")
    chat.say("Refund it")
    expect(chat.button("Approve")).to_be_visible()
    chat.button("Stop").click()
    expect(chat.page.get_by_text("Stopped")).to_be_visible()
    expect(chat.page.locator(".prompt")).to_have_count(0)
    chat.say("Hi")
    chat.ends_with("Hello.")
    assert effects == []


def breaking(chat, *later):
    """The page has shown the start of an answer, after a charge, when the provider drops the connection."""
    shown = threading.Event()
    chat.model.script(call("charge", order="1"), Reply("Wrong words here", after=2, gate=shown, cut=True), *later)
    chat.say("Pay")
    expect(chat.answers).to_have_text(["Wrong words"])
    shown.set()


def test_a_provider_that_fails_mid_stream_is_retried_and_the_right_text_is_shown_once(chat, effects):
    breaking(chat, "It is paid.")
    chat.ends_with("It is paid.")
    assert effects == [("charge", "1")]


@pytest.mark.parametrize("reloads", [False, True])
def test_a_provider_that_keeps_failing_gives_an_error_and_retry_works(chat, effects, reloads):
    breaking(chat, HttpError(500), "It is paid.")
    expect(chat.alert).to_contain_text("provider")
    if reloads:
        chat.page.reload()
        expect(chat.alert).to_contain_text("provider")
    expect(chat.answers).to_have_count(0)
    chat.button("Retry").click()
    chat.ends_with("It is paid.")
    expect(chat.questions).to_have_text(["Pay"])
    assert (effects, "charged 1" in str(chat.model.requests[-1].items)) == ([("charge", "1")], True)


def test_an_answer_that_outlasts_its_request_is_rejoined(open_chat):
    chat = open_chat(**SHORT_INVOCATIONS)
    chat.model.script(Reply("Wrong words here", after=2, stall=True), "From the worker.")
    chat.say("Take your time")
    expect(chat.answers).to_have_text(["Wrong words"])
    chat.stack.clock.skip(UP)
    chat.ends_with("From the worker.")


def test_a_lost_connection_gives_an_error_and_retry_repeats_nothing(chat, effects):
    chat.model.script(call("refund", order="1"), "Refunded.")
    chat.page.route("**/ai-sdk", lambda route: route.abort(), times=1)
    chat.say("Refund it")
    expect(chat.alert).to_contain_text("could not be reached")
    chat.button("Retry").click()
    expect(chat.button("Approve")).to_be_visible()
    chat.page.route("**/ai-sdk", lambda route: (route.fetch(), route.abort()), times=1)
    chat.button("Approve").click()
    chat.button("Retry").click()
    chat.ends_with("Refunded.")
    assert effects == [("refund", "1")]


def test_a_blocked_message_says_so_and_offers_no_retry(chat):
    chat.model.script("Hello.")
    chat.say("something rude")
    expect(chat.alert).to_have_text(re.compile("guardrail|blocked", re.I))
    expect(chat.button("Retry")).to_have_count(0)
    chat.say("Sorry")
    chat.ends_with("Hello.")


def test_a_long_conversation_loads_its_earlier_turns_and_fits_a_phone(chat):
    chat.model.rule = lambda request: f"{request.user_text}{'x' * 200}"
    for number in range(21):
        chat.stack.run("support", str(number), session_id="long")
    chat.page.set_viewport_size({"width": 360, "height": 640})
    chat.go_to("long")
    expect(chat.questions).to_have_count(20)
    expect(chat.button("Regenerate")).to_be_in_viewport()
    chat.button("Show earlier messages").click()
    expect(chat.questions).to_have_text([str(number) for number in range(21)])
    assert chat.page.locator("main").evaluate("main => main.scrollWidth") <= 360
