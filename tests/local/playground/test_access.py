"""By keyboard, by screen reader and on a phone."""

import pytest
from playwright.sync_api import expect

from sinan_core.testing import HttpError, call

pytestmark = pytest.mark.slow


def press(tab, target, step="Shift+Tab"):
    """Move the focus to `target` by keyboard alone, and press Enter."""
    target.wait_for()
    for _ in range(30):
        if target.evaluate("node => node === document.activeElement"):
            return tab.page.keyboard.press("Enter")
        tab.page.keyboard.press(step)
    raise AssertionError("The keyboard does not reach it.")


def test_the_keyboard_never_loses_its_place_and_a_screen_reader_hears_what_happens(tab):
    heard = tab.page.get_by_role("status")
    tab.sinan.model.script(call("refund", order="1"), "Refunded.", HttpError(401))
    expect(tab.message).to_be_focused()
    tab.page.keyboard.type("Refund it\n")
    expect(heard).to_contain_text("desk is waiting for a decision or an answer.")
    press(tab, tab.button("Approve"))
    expect(heard).to_contain_text("desk answered: Refunded.")
    expect(tab.message).to_be_focused()

    press(tab, tab.button("Good answer"))
    expect(tab.button("Good answer")).to_have_attribute("aria-pressed", "true")
    expect(tab.button("Good answer")).to_be_focused()
    press(tab, tab.button("Rename"))
    expect(tab.dialog.get_by_label("Title")).to_be_focused()
    tab.page.keyboard.press("Escape")
    expect(tab.button("Rename")).to_be_focused()

    press(tab, tab.button("Regenerate"), "Tab")
    expect(heard).to_contain_text("The provider refused the key")
    expect(tab.page.locator("body")).not_to_contain_text("provider_auth")
    expect(tab.message).to_be_focused()
    expect(tab.answers).to_have_text(["Refunded."])  # a replacement that fails loses nothing
    press(tab, tab.page.get_by_role("link", name="New session"))
    expect(tab.title).to_have_text("New session")
    expect(tab.message).to_be_focused()
    press(tab, tab.sessions.first)
    expect(tab.turns).to_have_count(2)
    expect(tab.message).to_be_focused()


def test_on_a_phone_nothing_overflows_the_drawer_closes_on_escape_and_every_script_is_legible(tab):
    tab.page.set_viewport_size({"width": 360, "height": 640})
    legible = "👨\u200d👩\u200d👧 🏳️\u200d🌈 می\u200cخواهم"
    wide = f"```\n{'x' * 200}\n```\n\n|{'column|' * 12}\n|{'-|' * 12}\n\n{'y' * 200}"
    tab.ask("z" * 200, wide)
    tab.say("Refund it", call("refund", order=f"{legible} ad\u200dmin \u202e001"))
    expect(tab.page.get_by_role("definition")).to_have_text(rf"{legible} ad\u{{200d}}min \u{{202e}}001")
    expect(tab.button("Approve")).to_be_in_viewport(ratio=1)
    overflow = "nodes => nodes.map(node => node.scrollWidth - node.clientWidth)"
    assert tab.page.locator("body, main, #scroller").evaluate_all(overflow) == [0, 0, 0]

    expect(tab.sessions).to_have_count(0)
    tab.button("Menu").click()
    expect(tab.sessions).to_have_count(1)
    expect(tab.button("Close the menu")).to_be_focused()
    tab.page.keyboard.press("Escape")
    expect(tab.sessions).to_have_count(0)
    expect(tab.button("Menu")).to_be_focused()
