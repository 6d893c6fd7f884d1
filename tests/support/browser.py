"""One Chromium for all tests. Import `chromium`, `browser` and `page` into a test module or a conftest.py."""

import asyncio
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from urllib.parse import urlsplit

import pytest

PATIENCE_MS = 30_000
_OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
_started = pytest.StashKey()


class Chromium:
    """Playwright leaves its event loop marked as running, which would stop every later async test from starting.

    So the mark is there only within `in_use()`.
    """

    def __init__(self, path):
        from playwright.sync_api import expect, sync_playwright

        expect.set_options(timeout=PATIENCE_MS)
        self._cleanup = ExitStack()
        playwright = self._cleanup.enter_context(sync_playwright())
        self._browser = self._cleanup.enter_context(playwright.chromium.launch(executable_path=path, args=_OFFLINE))
        self._loop = asyncio.get_running_loop()
        asyncio._set_running_loop(None)

    @contextmanager
    def in_use(self):
        asyncio._set_running_loop(self._loop)
        try:
            yield self._browser
        finally:
            asyncio._set_running_loop(None)

    def close(self):
        with self.in_use():
            self._cleanup.close()


def in_a_thread(function, *args):
    """For what runs an event loop while the browser is in use, as stopping a stack or deploying to it does.

    For the same reason, a test or a fixture asks for its stack before its page.
    """
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *args).result()


@pytest.fixture
def chromium(pytestconfig):
    """Playwright's `Browser`. It is kept on pytest's config, so that each module that imports this gets the same."""
    if _started not in pytestconfig.stash:
        path = shutil.which("chromium") or shutil.which("chromium-browser")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("There is no chromium on PATH.")
        started = pytestconfig.stash[_started] = Chromium(path)
        pytestconfig.add_cleanup(started.close)
    with pytestconfig.stash[_started].in_use() as running:
        yield running


@pytest.fixture
def browser(chromium):
    """A new profile, whose `new_page()` opens a tab.

    The test fails if a page throws, breaks its Content-Security-Policy or asks for anything beyond loopback.
    """
    faults = []

    def note_message(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def note_request(request):
        address = urlsplit(request.url)
        if address.scheme.startswith("http") and address.hostname not in ("127.0.0.1", "localhost"):
            faults.append(f"A page asked for {request.url}")

    with chromium.new_context(locale="en-GB", timezone_id="UTC", reduced_motion="reduce") as profile:
        profile.set_default_timeout(PATIENCE_MS)
        profile.on("weberror", lambda thrown: faults.append(thrown.error.stack or thrown.error.message))
        profile.on("console", note_message)
        profile.on("request", note_request)
        yield profile
    assert faults == []


@pytest.fixture
def page(browser):
    return browser.new_page()
