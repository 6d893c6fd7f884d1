import json
import os
import shutil
import threading

import pytest

from sinan_core import current_run, register_tool
from sinan_core.local.playground import Playground
from sinan_core.testing import HttpError, Reply, call

MARKUP = '<img src="x" onerror="document.title=1"><b>bold</b> &amp;'
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture
def page():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser:
        yield browser.new_page()


def say(sinan, page, message, *replies):
    sinan.model.script(*replies)
    page.get_by_role("button", name="Send").wait_for()
    page.get_by_label("Message").fill(message)
    page.get_by_label("Message").press("Enter")


@pytest.mark.slow
def test_a_conversation_in_the_browser(make_sinan, config, page):
    from playwright.sync_api import expect

    expect.set_options(timeout=20_000)
    status = {"version": 0, "error": None, "demo": False}
    sinan = make_sinan(config, front=lambda api: Playground(api, lambda: status))
    faults, last = [], page.locator(".turn").last
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: faults.append(message.text))
    assert "default-src 'none'" in page.goto(sinan.url).headers["content-security-policy"]
    expect(page.get_by_label("Agent")).to_have_value("desk")

    # Text streams in as text, and a reload rejoins the run.
    gate = threading.Event()
    say(sinan, page, MARKUP, Reply(calls=[call("whoami")], reasoning=[MARKUP]), Reply([MARKUP, " The end."], gate=gate))
    expect(last.locator(".text")).to_have_text(MARKUP)
    page.reload()
    expect(last.locator(".text")).to_have_text(MARKUP)
    gate.set()
    expect(last.locator(".user, .thought, .text")).to_have_text([MARKUP, MARKUP, f"{MARKUP} The end."])
    expect(last.locator(".tool.done code")).to_have_text("whoami")
    expect(last.locator(".step .tokens")).to_have_text(["10 in · 5 out", "", "10 in · 5 out"])

    # One call is approved and one rejected.
    refunds = [call("refund", order_id=MARKUP), call("refund", order_id="A2")]
    say(sinan, page, "Refund both", refunds, "One was refunded.")
    page.get_by_label("Reason for rejecting").last.fill("Too late")
    page.get_by_role("button", name="Approve").first.click()
    page.get_by_role("button", name="Reject").click()
    expect(last.locator(".text")).to_have_text("One was refunded.")
    approved, rejected = sinan.model.requests[-1].tool_results
    assert ("refunded" in approved.output, "Too late" in rejected.output) == (True, True)
    expect(last.locator(".tool")).to_have_count(2)

    # A paused run and a running one are cancelled, and a failure is shown.
    say(sinan, page, "Refund another", call("refund", order_id="A3"))
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    page.get_by_role("button", name="Cancel run").click()
    expect(last.locator(".note")).to_have_text("The run was cancelled.")
    say(sinan, page, "Invoice?", call("transfer_to_billing"), Reply("Let me see", stall=True))
    expect(last.locator(".handoff, .text")).to_have_text(["Handed off to billing", "Let"])
    page.get_by_role("button", name="Cancel run").click()
    expect(last.locator(".note")).to_have_text("The run was cancelled.")
    say(sinan, page, "Again", HttpError(401))
    expect(last.locator(".failure strong")).to_have_text("provider_auth")

    # The session can be left and opened again, and a broken catalog is shown.
    page.get_by_role("button", name="New session").click()
    expect(page.locator(".turn")).to_have_count(0)
    status["error"] = MARKUP
    page.get_by_role("navigation").get_by_role("link").click()
    expect(page.locator(".text")).to_have_text([f"{MARKUP} The end.", "One was refunded."])
    expect(page.locator(".timeline")).to_have_count(2)
    expect(page.get_by_role("alert").locator("pre")).to_have_text(MARKUP)
    assert (page.locator("#turns img, b").count(), faults) == (0, [])


@pytest.mark.slow
def test_questions_waits_and_detached_calls_in_the_browser(make_sinan, catalog_of, page):
    from playwright.sync_api import expect

    @register_tool(resumable=True)
    async def book():
        run = current_run()
        answers = [await run.ask(MARKUP, {"enum": ["tea", MARKUP]}), await run.ask("How many?", {"type": "integer"})]
        await run.sleep(3600)
        return answers

    async def pay():
        return "paid"

    register_tool(name="confirm", needs_approval=True, approvers=["requester"])(pay)
    register_tool(name="pay_later", needs_approval=True, detached=True)(pay)
    catalog = catalog_of(desk={"tools": ["book", "confirm", "pay_later"]}, top={"identity": {"operators": ["key:ops"]}})
    sinan = make_sinan(catalog, front=lambda api: Playground(api, lambda: {"version": 0, "error": None, "demo": False}))
    ada, operator = sinan.as_user("ada"), sinan.as_caller("key:ops")
    expect.set_options(timeout=20_000)
    faults, last = [], page.locator(".turn").last
    page.on("pageerror", lambda error: faults.append(error))
    page.goto(f"{sinan.url}/#caller=jwt:ada")
    expect(page.get_by_label("Agent")).to_have_value("desk")

    # An answer that does not fit is asked for again, and a sleep ends by itself, also after a reload.
    say(sinan, page, "Book", call("book"), "Booked.")
    expect(last.locator(".question .text")).to_have_text(MARKUP)
    page.get_by_role("button", name=MARKUP).click()
    for answer in ("1.5", "2"):
        page.get_by_label("Your answer").fill(answer)
        page.get_by_role("button", name="Answer").click()
        expect(last.locator(".failure")).to_contain_text("is not of type 'integer'")
    expect(last.locator(".note")).to_contain_text("Sleeping until")
    page.reload()
    expect(last.locator(".note")).to_contain_text("Sleeping until")
    ada.skip(ada.current_run(next(ada.sessions()).session_id).run_id)
    expect(last.locator(".text")).to_have_text("Booked.")
    assert json.loads(sinan.model.requests[-1].tool_results[0].output) == [MARKUP, 2]
    expect(last.locator(".tool.done")).to_have_text("book")
    expect(last.locator(".failure")).to_have_count(0)

    # The user decides only what is theirs, and goes on talking beside a detached call.
    say(sinan, page, "Pay", call("confirm"), call("pay_later"), "It is pending.")
    page.get_by_role("button", name="Approve").click()
    expect(last.locator(".note")).to_contain_text("pay_later waits for a decision by operators")
    expect(page.locator(".tool.pending")).to_have_count(1)
    expect(page.get_by_role("button", name="Approve")).to_have_count(0)
    say(sinan, page, "Hi", "Hello.", "It is paid.")
    expect(last.locator(".text")).to_have_text("Hello.")
    page.reload()
    expect(last.locator(".note")).to_contain_text("pay_later waits")
    operator.approve(next(operator.approvals()).run_id)
    for _ in ("as it arrives", "from history"):
        expect(page.locator(".text")).to_have_text(["Booked.", "It is pending.", "Hello.", "It is paid."])
        expect(page.locator(".user")).to_have_text(["Book", "Pay", "Hi"])
        page.reload()
    assert (page.locator("#turns img, b").count(), faults) == (0, [])
