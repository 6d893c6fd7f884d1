"""Cancelling runs and deleting sessions."""

import threading

import pytest

from sinan_core.client import ApiError, Decision
from sinan_core.testing import Reply, call
from tests.support.kit import events_in, outline, stored_text

REFUND = call("refund", order="1")


def test_cancelling_queued_running_and_paused_runs_leaves_valid_history(desk, effects):
    desk.model.script([call("charge", order="1"), REFUND], Reply(["a", "b"], gate=threading.Event()), "hello")
    paused = desk.run("desk", "paused", session_id="s")
    queued, running = (desk.submit("desk", text, session_id="s") for text in ("queued", "running"))

    assert [desk.cancel(run.run_id).status for run in (queued, paused)] == ["cancelled"] * 2
    desk.model.wait_for_requests(2)
    assert desk.cancel(running.run_id).error_kind == "cancelled"
    assert desk.run("desk", "next", session_id="s").response == "hello"
    history = outline(desk.history("s"))
    assert history[:4] + history[5:] == [
        "user: paused",
        "call: charge",
        "call: refund",
        "result: charged 1",
        "user: next",
        "assistant: hello",
    ]
    assert ("not run" in history[4], effects) == (True, [("charge", "1")])
    with pytest.raises(ApiError, match="409"):
        desk.approve(paused.run_id, [Decision(paused.approvals[0].id, True)])
    assert [events_in(desk.http.get(f"/v1/runs/{run.run_id}/events"))[-1][1] for run in (queued, paused, running)] == [
        "error"
    ] * 3


def test_deleting_a_session_cancels_its_runs(desk):
    desk.model.script(REFUND)
    runs = [desk.run("desk", "private", session_id="s"), desk.submit("desk", "private", session_id="s")]

    desk.delete_session("s")

    assert ("private" in stored_text(desk.stack), desk.http.get(f"/v1/runs/{runs[0].run_id}").status_code) == (
        False,
        404,
    )
