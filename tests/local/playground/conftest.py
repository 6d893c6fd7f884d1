from contextlib import contextmanager

import pytest

from sinan_core.local.playground import Playground
from tests.support.browser import browser, chromium, page  # noqa: F401


class Tab:
    """The playground in one tab, as its user finds things: by role and name."""

    def __init__(self, page, sinan):  # noqa: F811
        self.page, self.sinan = page, sinan
        self.message = page.get_by_role("textbox", name="Message", exact=True)
        self.title = page.get_by_role("heading", level=1)
        self.sessions = page.get_by_role("navigation").get_by_role("link")
        self.dialog = page.get_by_role("dialog")
        self.problems = page.locator("#problems")
        self.turns = page.get_by_role("article")
        self.last = self.turns.last
        self.asked, self.answers = page.locator(".user"), page.locator(".text")

    def open(self, address=""):
        self.page.goto(f"{self.sinan.url}/#{address}")
        if not address.startswith(("session=", "inbox=")):
            self.page.locator("#agent option").first.wait_for(state="attached")
        return self

    def another(self, address=""):
        return Tab(self.page.context.new_page(), self.sinan).open(address)

    def button(self, name, within=None):
        return (within or self.page).get_by_role("button", name=name, exact=True)

    def say(self, text, *replies):
        """Returns once the server has taken the message."""
        self.sinan.model.script(*replies)
        self.message.fill(text)
        self.message.press("Enter")
        self.page.locator("#message:placeholder-shown").wait_for()

    def ask(self, text, *replies):
        """Returns once the turn has ended."""
        number = self.turns.count()
        self.say(text, *replies)
        self.button("Fork from here", self.turns.nth(number)).wait_for()

    def sign_in(self, caller, claims=""):
        self.page.get_by_role("button", name="Signed in as").click()
        self.dialog.get_by_label("Caller").fill(caller)
        self.dialog.get_by_label("Claims").fill(claims)
        self.button("Sign in").click()

    def come_back(self):
        """As when the user returns from another window."""
        self.page.evaluate("dispatchEvent(new Event('focus'))")

    @contextmanager
    def delaying(self, pattern):
        """Requests for these addresses wait until the block ends. It gives the list of them."""
        held, is_over = [], False
        self.page.route(pattern, lambda route: route.continue_() if is_over else held.append(route))
        yield held
        is_over = True
        for route in held:
            route.continue_()

    def live_and_reloaded(self):
        yield
        self.page.reload()
        yield

    @property
    def session_id(self):
        return self.page.evaluate("new URLSearchParams(location.hash.slice(1)).get('session')")


@pytest.fixture
def status():
    return {"version": 0, "error": None, "demo": False}


@pytest.fixture
def front(status):
    return lambda api: Playground(api, lambda: status)


@pytest.fixture
def make_tab(make_sinan, catalog_of, front, page):  # noqa: F811
    """`make_tab(desk={...})` serves those agents, and gives a tab that is not open yet."""

    def make(options=None, **catalog):
        return Tab(page, make_sinan(catalog_of(**catalog), front=front, **options or {}))

    yield make
    for each in page.context.pages:  # or their requests would hold the stack up
        each.close()


@pytest.fixture
def tab(make_tab):
    desk = {"tools": ["lookup", "charge", "refund", "hang", "whoami"], "guardrails": ["no_cards"]}
    return make_tab(desk=desk).open()
