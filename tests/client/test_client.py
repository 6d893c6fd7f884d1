"""Both Python clients, directly and through a proxy that loses things."""

import random
import threading

import pytest
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from sinan_core.client import ApiError, ClientError, Decision, Unreachable
from sinan_core.testing import Reply, call
from tests.support.kit import NEARLY_UP, SHORT_INVOCATIONS


def test_sessions_are_continued_listed_archived_and_deleted(client, sinan):
    sinan.model.rule = lambda request: " ".join(request.user_texts)
    session = "订单 #1?a=b&c+%2F"
    client.run("greeter", "one", session_id=session)
    job = client.submit("greeter", "two", session_id=session, context={"plan": "pro"})
    assert client.wait(job.run_id).response == "one two"
    assert [item["role"] for item in client.history(session)] == ["user", "assistant"] * 2
    client.archive_session(session)
    assert (list(client.sessions()), [each.session_id for each in client.sessions(archived=True)]) == ([], [session])
    client.delete_session(session)
    with pytest.raises(ApiError) as raised:
        client.history(session)
    assert (raised.value.status, raised.value.code) == (404, "session_not_found")


def test_listings_follow_their_cursor(client, sinan, proxy):
    pages = iter(
        [
            b'{"sessions": [{"session_id": "a", "agent": null, "updated_at": 2, "new": 1}], "next": "x y"}',
            b'{"sessions": [{"session_id": "b", "agent": null, "updated_at": 1}]}',
        ]
    )
    proxy.alter = lambda *_: (200, next(pages), True)
    assert [each.session_id for each in client.sessions()] == ["a", "b"]
    assert proxy.seen[1].path == "/live/v1/sessions?archived=false&cursor=x%20y"


def test_a_lost_answer_or_a_gateway_error_never_repeats_a_tool(client, sinan, proxy, ledger):
    sinan.model.script(call("charge", amount=5), "Charged.")
    fates = iter([None, 502, 429])
    proxy.alter = lambda request, status, body: (next(fates, status), body, True)
    assert (client.run("clerk", "Charge me").response, ledger(), len(proxy.seen)) == ("Charged.", ["charge 5"], 4)


def test_giving_up_leaves_the_key_with_which_to_try_again(connect, sinan, proxy, ledger):
    sinan.model.script(call("charge", amount=5), "Charged.")
    proxy.alter = lambda *_: (None, b"", False)
    with pytest.raises(Unreachable) as raised:
        connect(proxy.url, retries=1).run("clerk", "Charge me")
    again = sinan.run("clerk", "Charge me", idempotency_key=raised.value.idempotency_key)
    assert (again.response, ledger(), len(proxy.seen)) == ("Charged.", ["charge 5"], 2)


@pytest.mark.parametrize("seed", range(3))
def test_a_stream_that_is_cut_anywhere_has_no_gap_or_repeat(connect, sinan, proxy, ledger, seed):
    chance = random.Random(seed)
    sinan.model.script(Reply("Un moment, café.", calls=[call("charge", amount=5)]), "It is charged.")
    proxy.alter = lambda request, status, body: (
        (status, body[: chance.randrange(len(body))], chance.random() < 0.3)
        if len(proxy.seen) < 8 and body.startswith(b"id:")
        else (status, body, True)
    )
    with connect(proxy.url, retries=10).stream("clerk", "Charge me") as stream:
        events = list(stream)
    assert len(proxy.seen) > 1
    assert events == list(sinan.events(stream.run_id))
    assert (stream.text, stream.result().response) == ("Un moment, café.It is charged.", "It is charged.")
    assert ledger() == ["charge 5"]


def test_a_stream_that_keeps_breaking_ends_in_an_error(client, sinan, proxy):
    sinan.model.script("Hello.")
    proxy.alter = lambda request, status, body: (status, body[:5], False)
    with pytest.raises(Unreachable, match="keeps breaking off"):
        client.stream("greeter", "Hi").result()
    assert len(sinan.model.requests) == 1


def test_hand_overs_are_followed_to_the_end(connect, make_sinan, ledger):
    sinan = make_sinan(**SHORT_INVOCATIONS)
    sinan.model.rule = lambda request: (
        "Done." if request.tool_results else sinan.clock.skip(NEARLY_UP) or call("charge", amount=5)
    )
    client = connect(sinan.url)
    stream = client.stream("clerk", "Charge me")
    names = [event.name for event in stream]
    assert client.run("clerk", "And again").response == "Done."
    assert names == ["run", "agent_updated", "tool_call", "tool_output", "text_delta", "message_output", "answer"]
    assert (stream.text, ledger()) == ("Done.", ["charge 5"] * 2)


def test_a_restart_takes_back_the_abandoned_text(connect, sinan):
    sinan.model.script(Reply("Wrong start", cut=True), "Right answer.")
    stream = connect(sinan.url).stream("patient", "Hi")
    assert "restart" in [event.name for event in stream]
    assert stream.text == "Right answer."


def test_approvals_and_replays(client, sinan, ledger):
    sinan.model.script(call("refund", order="A1"), call("refund", order="A2"), "One of two.")
    first = client.stream("clerk", "Refund both").result()
    assert [(each.tool, each.arguments) for each in first.approvals] == [("refund", {"order": "A1"})]
    second = client.approve_streamed(first.run_id, [Decision(first.approvals[0].id, True)]).result()
    assert client.current_run(first.session_id) == second
    last = client.approve(first.run_id, [Decision(second.approvals[0].id, False, "Too late")])
    assert (last.response, ledger(), client.current_run(first.session_id)) == ("One of two.", ["refund A1"], None)
    assert "Too late" in sinan.model.requests[-1].tool_results[-1].output

    replay = client.events(first.run_id)
    assert replay.result() == last
    after_the_end = client.events(first.run_id, after=replay.last_event_id)
    assert (list(after_the_end), after_the_end.result()) == ([], last)


def test_an_approver_gets_the_run_without_its_events(connect, sinan, ledger):
    sinan.model.script(call("wire", amount=9), "Sent.")
    run = sinan.run("clerk", "Wire it")
    approver = connect(sinan.url, headers={"X-Sinan-Caller": "key:owner"})
    stream = approver.approve_streamed(run.run_id, [Decision(run.approvals[0].id, True)])
    assert (list(stream), stream.result().run_id) == ([], run.run_id)
    assert (sinan.wait(run.run_id).response, ledger()) == ("Sent.", ["wire 9"])


def test_a_wait_times_out_and_a_run_is_cancelled(client, sinan):
    sinan.model.script(Reply("Never", gate=threading.Event()))
    job = client.submit("greeter", "Hi")
    with pytest.raises(TimeoutError, match=job.run_id):
        client.wait(job.run_id, timeout=0)
    assert client.cancel(job.run_id).status == "cancelled"


def test_each_request_carries_a_current_token(connect, proxy):
    tokens = iter(["first\r\n", "second"])
    client = connect(proxy.url, token=lambda: next(tokens))
    assert client.agents() == client.agents()
    assert [request.headers["authorization"] for request in proxy.seen] == ["Bearer first", "Bearer second"]


def test_the_signature_covers_the_request_as_it_arrives(connect, sinan, proxy):
    sinan.model.script("Hello.")
    credentials = Credentials("AKID", "secret", "session-token")
    client = connect(proxy.url, region="eu-west-1", credentials=credentials)
    client.run("greeter", "Héllo", session_id="a b+é")
    client.history("a b+é")
    list(client.sessions(search="hé llo+"))
    for request in proxy.seen:
        scope, signed, signature = (part.partition("=")[2] for part in request.headers["authorization"].split(", "))
        headers = {name: request.headers[name] for name in signed.split(";")}
        arrived = AWSRequest(request.command, f"http://{headers['host']}{request.path}", headers, request.body)
        arrived.context["timestamp"] = headers["x-amz-date"]
        signer = SigV4Auth(credentials, "execute-api", "eu-west-1")
        assert signer.signature(signer.string_to_sign(arrived, signer.canonical_request(arrived)), arrived) == signature
        assert (scope.split("/")[2:4], headers["x-amz-security-token"]) == (
            ["eu-west-1", "execute-api"],
            "session-token",
        )
    assert len(proxy.seen) == 3


@pytest.mark.parametrize(
    ("url", "cause"), [("http://sinan.invalid/live", "never sent unencrypted"), ("sinan.invalid", "not a base URL")]
)
def test_a_bad_url_is_refused_before_anything_is_sent(connect, url, cause):
    with pytest.raises(ClientError, match=cause):
        connect(url, token="secret")


def test_an_id_cannot_reach_another_route(client, proxy):
    with pytest.raises(ClientError, match="cannot be empty"):
        client.delete_session("..")
    assert proxy.seen == []
