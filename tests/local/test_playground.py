import os
import shutil
import threading

import pytest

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

    def say(message, *replies):
        sinan.model.script(*replies)
        expect(page.get_by_role("button", name="Send")).to_be_visible()
        page.get_by_label("Message").fill(message)
        page.get_by_label("Message").press("Enter")

    # Text streams in as text, and a reload rejoins the run.
    gate = threading.Event()
    say(MARKUP, Reply(calls=[call("whoami")], reasoning=[MARKUP]), Reply([MARKUP, " The end."], gate=gate))
    expect(last.locator(".text")).to_have_text(MARKUP)
    page.reload()
    expect(last.locator(".text")).to_have_text(MARKUP)
    gate.set()
    expect(last.locator(".user, .thought, .text")).to_have_text([MARKUP, MARKUP, f"{MARKUP} The end."])
    expect(last.locator(".tool.done code")).to_have_text("whoami")
    expect(last.locator(".step .tokens")).to_have_text(["10 in · 5 out", "", "10 in · 5 out"])

    # One call is approved and one rejected.
    refunds = [call("refund", order_id=MARKUP), call("refund", order_id="A2")]
    say("Refund both", refunds, "One was refunded.")
    page.get_by_label("Reason for rejecting").last.fill("Too late")
    page.get_by_role("button", name="Approve").first.click()
    page.get_by_role("button", name="Reject").click()
    expect(last.locator(".text")).to_have_text("One was refunded.")
    approved, rejected = sinan.model.requests[-1].tool_results
    assert ("refunded" in approved.output, "Too late" in rejected.output) == (True, True)
    expect(last.locator(".tool")).to_have_count(2)

    # A paused run and a running one are cancelled, and a failure is shown.
    say("Refund another", call("refund", order_id="A3"))
    expect(page.get_by_role("button", name="Approve")).to_be_visible()
    page.get_by_role("button", name="Cancel run").click()
    expect(last.locator(".note")).to_have_text("The run was cancelled.")
    say("Invoice?", call("transfer_to_billing"), Reply("Let me see", stall=True))
    expect(last.locator(".handoff, .text")).to_have_text(["Handed off to billing", "Let"])
    page.get_by_role("button", name="Cancel run").click()
    expect(last.locator(".note")).to_have_text("The run was cancelled.")
    say("Again", HttpError(401))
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
