"""A second message for a session that is busy."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from sinan_core import AgentSession, chat
from sinan_core.testing import Reply
from tests.support.chatting import messages, post, recite, refusal, say
from tests.support.kit import stream, text_from, until


def keep_busy(stack):
    """A run that has said `par`, and says the rest once the event is set."""
    stack.model.rule = recite
    stack.model.script(Reply(["par", "t"], gate=(gate := threading.Event())))
    run = stack.submit("desk", "a", session_id="s")
    next(event for event in stack.events(run.run_id) if event.name == "text_delta")
    return run.run_id, gate


def test_a_queued_message_is_answered_in_its_turn_and_a_rejected_one_leaves_nothing(desk):
    _, gate = keep_busy(desk)
    for body in ({}, {"background": True, "on_busy": "reject"}):
        assert refusal(post(desk, "no", **body)) == (409, "session_busy")

    with ThreadPoolExecutor() as pool:
        events = pool.submit(stream, desk, "b", on_busy="queue")
        until(lambda: messages(desk) == ["a", "b"])
        gate.set()

    assert text_from(events.result()) == "a+b"


@pytest.mark.parametrize("door", ["waiting", "background", "job"])
def test_an_interrupting_message_stops_all_before_it_and_a_repeat_stops_nothing(desk, door):
    keep_busy(desk)
    if door == "job":

        def send():
            desk.send(
                {
                    "agent": "desk",
                    "message": "b",
                    "session_id": "s",
                    "run_id": "k",
                    "caller": "local",
                    "on_busy": "interrupt",
                }
            )
            return "k"
    else:

        def send():
            return say(desk, "b", key="k", on_busy="interrupt", background=door == "background")["run_id"]

    assert desk.wait(send()).response == "a+b"
    paused = say(desk, "refund 1")
    desk.wait(send())

    turns = [(turn.status, turn.response) for turn in desk.turns("s")]
    assert turns == [("cancelled", "par"), ("completed", "a+b"), (paused["status"], None)]


def test_a_message_that_is_refused_interrupts_nothing(desk):
    run_id, gate = keep_busy(desk)

    assert refusal(post(desk, "b", agent="nobody", on_busy="interrupt")) == (404, "agent_not_found")
    assert refusal(post(desk, "b", replace="nothing", on_busy="interrupt")) == (404, "turn_not_found")

    gate.set()
    assert desk.wait(run_id).response == "part"


def test_the_running_turn_can_itself_be_replaced(desk):
    run_id, _ = keep_busy(desk)

    assert (say(desk, "b", replace=run_id, on_busy="interrupt")["response"], messages(desk)) == ("b", ["b"])


@pytest.mark.parametrize(("on_busy", "first"), [("queue", "completed"), ("interrupt", "cancelled")])
async def test_the_library_waits_or_interrupts(model, catalog_of, on_busy, first):
    catalog, session, gate = catalog_of(desk={}), AgentSession("s"), threading.Event()
    model.rule = recite
    model.script(Reply("one", gate=gate))
    one = asyncio.create_task(chat("a", "desk", session, catalog=catalog))
    await asyncio.to_thread(model.wait_for_requests, 1)
    if on_busy == "queue":
        asyncio.get_running_loop().call_later(0.05, gate.set)

    two = await chat("b", "desk", session, on_busy=on_busy, catalog=catalog)

    assert ((await one)["status"], two["response"]) == (first, "a+b")
