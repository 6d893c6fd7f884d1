"""Edits and forks, stopped at every call that they make."""

import itertools
import random

import pytest

from sinan_core.testing import AwsError, call
from sinan_core.testing.faults import FAULT_KINDS, Faults
from tests.support.chatting import messages, recite, say
from tests.support.kit import stored_text

pytestmark = pytest.mark.slow


def locate_then_recite(request):
    return call("locate") if request.user_text == "edited" and not request.tool_results else recite(request)


@pytest.mark.parametrize(("kind", "door"), list(zip(FAULT_KINDS, itertools.cycle(("http", "sqs")))))
def test_an_edit_of_a_turn_that_charged_with_a_call_in_the_client(make_sinan, catalog_of, effects, kind, door):
    desk = {"tools": ["charge"], "model_retry": {"backoff": {"initial_delay": 0}}}
    stack, rng = make_sinan(catalog_of(desk=desk), poll=False), random.Random(1)
    stack.model.rule = locate_then_recite
    for at in itertools.count():
        session = f"s{at}"
        old = say(stack, f"charge {at}", session_id=session)["run_id"]
        faults = Faults(stack, kind, at, wake_after=rng.choice([None, *range(1, 12)]))

        fields = {"session_id": session, "replace": old, "tools": [{"name": "locate"}]}
        run = faults.run("desk", "edited", door=door, answer=lambda _: "Rome", **fields)

        assert (run.response, messages(stack, session)) == (f"edited+<charged {at}>+<Rome>", ["edited"])
        assert [item.get("output") for item in stack.history(session)].count(f"charged {at}") == 1
        if not faults.fired:
            break
    assert (at >= 15, len(effects), stack.model.problems, stack.dead_letters()) == (True, at + 1, [], [])


def test_a_fork_that_is_cut_off_is_whole_or_empty_and_can_be_deleted(make_sinan, catalog_of):
    stack = make_sinan(catalog_of(desk={"tools": ["charge", "dump"]}), poll=False)
    stack.model.script(call("dump", size=200_000), "private")
    stack.model.rule = recite
    *_, last = (say(stack, text) for text in ("private", "b", "charge 1"))
    for at in itertools.count():
        calls = itertools.count()

        def cut_off(made, proceed, at=at, calls=calls):
            if next(calls) >= at:
                raise AwsError("AccessDeniedException")
            return proceed()

        with stack.emulator.intercept(cut_off):
            response = stack.http.post("/v1/sessions/s/fork", json={"before": last["run_id"]})
        stack.clock.skip(stack.stack.settings.lease_seconds)
        for fork in [each.session_id for each in stack.sessions() if each.session_id != "s"]:
            is_whole = messages(stack, fork) == ["private", "b"] and "charged 1" in str(stack.history(fork))
            assert is_whole or (stack.history(fork), response.status_code) == ([], 503)
            stack.delete_session(fork)
        if response.is_success:
            break
    stack.delete_session("s")
    left = stored_text(stack.stack)
    assert (at >= 8, "private" in left, len(left) < 20_000) == (True, False, True)
