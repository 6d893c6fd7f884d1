"""Files on their way to the model, and back from tools."""

import base64

import pytest
from playwright.sync_api import expect

from sinan_core import File, register_tool
from sinan_core.testing import call

pytestmark = pytest.mark.slow

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
WITH_A_FILE = """(node, [kind, name, text]) => {
    const data = new DataTransfer();
    data.items.add(new File([text], name));
    const options = {bubbles: true, cancelable: true, clipboardData: data, dataTransfer: data};
    node.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, options) : new DragEvent(kind, options));
}"""


def pick(tab, name, media_type, content):
    with tab.page.expect_file_chooser() as chooser:
        tab.button("Attach files").click()
    chooser.value.set_files({"name": name, "mimeType": media_type, "buffer": content})


def test_files_are_picked_pasted_and_dropped_and_stay_with_their_message(tab):
    pick(tab, "<b>dot.png", "image/png", PNG)
    tab.message.evaluate(WITH_A_FILE, ["paste", "pasted.log", "from the clipboard"])
    tab.title.evaluate(WITH_A_FILE, ["drop", "dropped.md", "from the desktop"])
    expect(tab.page.locator("#attachments img")).to_have_js_property("naturalWidth", 1)
    tab.ask("Look", "Seen.")
    for _ in tab.live_and_reloaded():
        expect(tab.last.locator(".name")).to_have_text(["<b>dot.png", "pasted.log", "dropped.md"])
        expect(tab.last.locator("img")).to_have_js_property("naturalWidth", 1)

    tab.sinan.model.script("Seen again.", "Seen once more.")
    tab.button("Regenerate").click()
    expect(tab.answers).to_have_text(["Seen again."])
    expect(tab.button("Regenerate")).to_be_visible()
    tab.button("Edit message").click()
    tab.button("Remove pasted.log").click()
    tab.button("Send").click()
    expect(tab.answers).to_have_text(["Seen once more."])
    contents = (base64.b64encode(PNG).decode(), "from the clipboard", "from the desktop")
    seen = [[each in str(request.body) for each in contents] for request in tab.sinan.model.requests]
    assert seen == [[True, True, True], [True, True, True], [True, False, True]]


def test_a_refused_file_says_why_and_the_message_is_not_lost_or_sent_without_it(tab):
    pick(tab, "tool.zip", "application/zip", b"PK")
    expect(tab.page.locator("#attachments")).to_contain_text("A file must be a PNG")
    tab.message.fill("Look")
    tab.message.press("Enter")
    expect(tab.problems).to_contain_text("tool.zip was not uploaded.")
    tab.button("Remove tool.zip").click()

    pick(tab, "page.png", "image/png", b"<html>")
    tab.message.press("Enter")
    expect(tab.problems).to_contain_text("is said to be image/png")
    expect(tab.message).to_have_value("Look")
    assert list(tab.sinan.sessions()) == []


def test_a_file_that_a_tool_returns_is_downloaded_and_never_shown_as_a_page(make_tab):
    page = b"<script>document.title = 1</script>"

    @register_tool
    async def report():
        return File(page, "text/html", "report.html")

    tab = make_tab(desk={"tools": ["report"]}).open()
    tab.ask("Report", call("report"), "Here it is.")
    for _ in tab.live_and_reloaded():
        with tab.page.expect_download() as download:
            tab.page.get_by_role("button", name="Download report.html").click()
        assert (download.value.suggested_filename, download.value.path().read_bytes()) == ("report.html", page)
