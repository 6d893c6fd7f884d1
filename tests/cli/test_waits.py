"""`sinan approvals`, and how `sinan run` and `sinan chat` see a run through its waits."""

import json

import pytest

from sinan_core import current_run, register_tool
from sinan_core.client import Client
from sinan_core.testing import call
from tests.support.kit import effect, results

MANAGER = ["--caller", "jwt:mo", "--claims", '{"org": "acme", "roles": ["manager"]}']
ADA = ["--caller", "jwt:ada", "--claims", '{"org": "acme"}']


@pytest.fixture
def desk(make_sinan, catalog_of):
    async def pay(order: str, amount: int):
        effect(order, amount)
        return f"paid {amount}"

    register_tool(name="pay", needs_approval=True, approvers=["role:manager"])(pay)
    register_tool(name="pay_later", needs_approval=True, approvers=["role:manager"], detached=True)(pay)
    register_tool(name="confirm_later", needs_approval=True, approvers=["requester"], detached=True)(pay)

    @register_tool(resumable=True)
    async def survey(schemas: str):
        return [await current_run().ask("Well?", schema) for schema in json.loads(schemas)]

    @register_tool(resumable=True)
    async def nap(seconds: int):
        await current_run().sleep(seconds)

    @register_tool(resumable=True)
    async def collect():
        return await current_run().wait_for("paid")

    tools = ["pay", "pay_later", "confirm_later", "survey", "nap", "collect", "crash", "lookup"]
    identity = {"tenant": "org", "roles": "roles", "delegates": ["key:web"]}
    return make_sinan(catalog_of(desk={"tools": tools}, top={"identity": identity}))


@pytest.fixture
def on_first_poll(monkeypatch):
    """Makes something happen when the command first looks whether a paused run has moved on."""

    def arrange(action):
        get = Client.get

        def once(client, run_id):
            monkeypatch.setattr(Client, "get", get)
            action(run_id)
            return get(client, run_id)

        monkeypatch.setattr(Client, "get", once)

    return arrange


def interrupt(*_):
    raise KeyboardInterrupt


def payments(desk, *orders):
    """Ada's runs, each of which waits for a manager."""
    desk.model.rule = lambda request: (
        "Done." if request.tool_results else call("pay", order=request.user_text, amount=9)
    )
    return [desk.as_user("ada", "acme").run("desk", order) for order in orders]


def test_the_inbox_shows_whole_calls_as_text_and_decides_them_by_id(command, desk, effects):
    long = "\x1b[2J\u202e\u200b\x9b\n" + "x" * 500
    first, second = payments(desk, long, "A2")
    inbox = ["approvals", "--url", desk.url, *MANAGER]
    status, out, _ = command(*inbox)
    assert (status, "".join(out.splitlines()).isprintable()) == (0, True)
    for shown in [first.approvals[0].id, f"from jwt:ada of acme, in run {first.run_id}", "lapses 2", json.dumps(long)]:
        assert shown in out
    assert command("approvals", "--url", desk.url, *ADA) == (0, "", "Nothing waits for your decision.\n")

    as_delegate = ["--caller", "key:web", "--user", "mo", "--tenant", "acme", "--role", "manager"]
    one, two = json.loads(command("approvals", "--url", desk.url, *as_delegate, "--json")[1])
    assert (one["arguments"]["order"], two["run_id"]) == (long, second.run_id)

    status, _, err = command(*inbox, "--approve", two["id"], "--set", "amount=lots")
    assert (status, "amount" in err, "422" in err) == (1, True, True)
    status, out, _ = command(*inbox, "--approve", two["id"], "--set", "order=1002")
    assert (status, out) == (0, f'approved {two["id"]}: pay {{"order": "1002", "amount": 9}}\n')
    assert command(*inbox, "--reject", one["id"], "--reason", "Too odd")[0] == 0
    ada = desk.as_user("ada", "acme")
    made = [ada.wait(run.run_id).decisions[0] for run in (first, second)]
    assert [(each.approve, each.by, each.reason) for each in made] == [
        (False, "jwt:mo", "Too odd"),
        (True, "jwt:mo", None),
    ]
    assert effects == [("1002", 9)]
    status, _, err = command(*inbox, "--approve", one["id"])
    assert (status, "is not in your inbox" in err) == (1, True)


@pytest.mark.slow
def test_a_review_asks_again_after_a_bad_edit_and_skips_what_others_have_decided(command, desk, effects):
    edited, taken, skipped = payments(desk, "A1", "A2", "A3")
    colleague = desk.as_user("kim", "acme", ["manager"])
    typed = ["e amont=1", "y", "e", "amount=few", "y", "e amount=5", "y"]
    typed += [lambda: colleague.approve(taken.run_id), "y", "yse", ""]
    status, out, err = command("approvals", "--url", desk.url, *MANAGER, "--review", typed=typed)
    assert (status, out) == (0, f'approved {edited.approvals[0].id}: pay {{"order": "A1", "amount": 5}}\n')
    for shown in ["amont", "arguments: amount", f"skipped: {taken.approvals[0].id} has been approved by jwt:kim"]:
        assert shown in err
    desk.as_user("ada", "acme").wait(edited.run_id)
    assert sorted(effects) == [("A1", 5), ("A2", 9)]
    assert [each.run_id for each in colleague.approvals()] == [skipped.run_id]


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["--caller", "jwt:ada"], "only a local stack believes --caller"),
        (["--role", "manager"], "--tenant and --role describe the --user"),
        (["--reject", "a", "--set", "b=1"], "--set goes with --approve"),
    ],
)
def test_options_that_would_be_ignored_are_refused(command, sinan_model, words, problem):
    url = sinan_model.url.replace("127.0.0.1", "127.1")  # this test's own server, by a name that is not a local stack's
    status, _, err = command("approvals", "--url", url, *words)
    assert (status, problem in err) == (1, True)


def test_run_asks_each_kind_of_question_until_the_answer_fits(command, desk):
    exchanges = [
        ({"type": "string"}, ["12"], "12"),
        ({"enum": ["red", "green"]}, ["blue", "2"], "green"),
        ({"enum": [2, 1]}, ["1"], 1),
        ({"type": "boolean"}, ["maybe", "n"], False),
        ({"type": "integer", "maximum": 5}, ["NaN", "6", "5"], 5),
        ({"type": "object"}, ["{", '{"a": 1}'], {"a": 1}),
    ]
    schemas, lines, values = zip(*exchanges, strict=True)
    desk.model.script(call("survey", schemas=json.dumps(schemas)), "Thanks.")
    typed = [line for each in lines for line in each]
    status, out, err = command("run", "desk", "Ask", "--url", desk.url, typed=typed)
    assert (status, out, json.loads(results(desk.model.requests[-1])[0])) == (0, "Thanks.\n", list(values))
    assert (err.count("? Well?"), "2. green" in err, "greater than the maximum of 5" in err) == (6, True, True)


def test_unattended_run_follows_a_short_sleep_and_leaves_other_waits(command, desk, on_first_poll):
    desk.model.script(call("nap", seconds=86_400), call("collect"), call("nap", seconds=60), "Rested.")
    for shown in ["sleeping until 2", "waiting for the signal paid"]:
        status, out, err = command("run", "desk", "Go", "--url", desk.url)
        assert (status, out, shown in err) == (3, "", True)
    on_first_poll(desk.skip)
    assert command("run", "desk", "Go", "--url", desk.url)[:2] == (0, "Rested.\n")


def test_chat_goes_on_beside_a_detached_call_and_then_shows_its_outcome(command, desk, effects):
    manager = desk.as_user("mo", "acme", ["manager"])
    calls = [call("pay_later", order="A1", amount=9), call("crash", polite=True)]
    desk.model.script(calls, "It is pending.", "Hello.", "It is paid.")
    typed = ["Pay", "Hi", lambda: manager.approve(next(manager.approvals()).run_id), "", ""]
    status, out, err = command("chat", "--url", desk.url, *ADA, typed=typed)
    assert (status, out, effects) == (0, "It is pending.\nHello.\nIt is paid.\n", [("A1", 9)])
    for shown in ["-> crash\n", "<- crash failed\n", "pay_later is pending", "role:manager to make", "outcome of"]:
        assert err.count(shown) == 1
    assert ("Approve?" in err, "null" in err) == (False, False)


@pytest.mark.slow
def test_chat_picks_up_a_detached_call_that_is_the_users_to_edit(command, desk, effects):
    desk.model.script(call("confirm_later", order="A1", amount=9), "It is pending.", "It is paid.")
    where = ["--url", desk.url, "--session", "s", *ADA]
    status, _, err = command("run", "desk", "Pay", *where)
    assert (status, "sinan chat --session s" in err) == (0, True)
    assert command("chat", *where)[:2] == (3, "")
    assert command("chat", *where, typed=["e amount=4", "y"])[:2] == (0, "It is paid.\n")
    assert effects == [("A1", 4)]


@pytest.mark.slow
def test_at_a_terminal_run_waits_for_somebody_elses_decision(command, desk, on_first_poll):
    desk.model.script(call("pay", order="A1", amount=9), "Paid.")
    on_first_poll(desk.as_user("mo", "acme", ["manager"]).approve)
    status, out, err = command("run", "desk", "Pay", "--url", desk.url, *ADA, terminal=True)
    assert (status, out, "is for role:manager to make, until 2" in err) == (0, "Paid.\n", True)


@pytest.mark.slow
def test_an_interrupt_leaves_a_run_waiting_and_chat_can_cancel_it_or_send_after_it(command, desk, on_first_poll):
    desk.model.script(call("collect"), call("collect"), "Collected.", "Hello.")
    on_first_poll(interrupt)
    assert command("run", "desk", "Go", "--url", desk.url, "--session", "s", terminal=True)[0] == 130
    assert desk.current_run("s").status == "waiting"

    typed = ["/cancel", "Again", "Unsent", lambda: desk.signal(desk.current_run("s").run_id, "paid"), "Hi"]
    status, out, err = command("chat", "--url", desk.url, "--session", "s", typed=typed)
    assert (status, out, "the message was not sent" in err) == (0, "Collected.\nHello.\n", True)
    assert [turn.status for turn in desk.turns("s")] == ["cancelled", "completed", "completed"]


@pytest.mark.slow
def test_chat_cancels_a_detached_call(command, desk, effects):
    desk.model.script(call("pay_later", order="A1", amount=9), "It is pending.")
    desk.model.rule = lambda request: "Hello."
    status, out, err = command("chat", "--url", desk.url, *ADA, typed=["Pay", "/cancel", "Hi"])
    assert (status, out, "cancelled" in err, effects) == (0, "It is pending.\nHello.\n", True, [])


@pytest.mark.slow
def test_a_question_that_is_answered_elsewhere_meanwhile_is_skipped(command, desk):
    desk.model.script(call("survey", schemas='[{"type": "string"}]'), "Thanks.")
    typed = [lambda: desk.reply(desk.as_caller("local").current_run("s").run_id, "first"), "second"]
    status, out, err = command("run", "desk", "Ask", "--url", desk.url, "--session", "s", typed=typed)
    assert (status, out, "already_answered" in err) == (0, "Thanks.\n", True)


@pytest.mark.slow
def test_smoke_accepts_a_run_that_waits_and_a_caller_of_any_name(command, desk):
    desk.model.rule = lambda request: call("collect")
    assert command("smoke", "--url", desk.url, "--config", "absent", "--caller", "key:李")[0] == 0
    assert list(desk.as_caller("key:李").sessions()) == []
