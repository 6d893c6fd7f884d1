"""The stock clients against a real `sinan dev`."""

import shutil
import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from sinan_core.client import Client
from tests.front_ends.conftest import HERE, Desk
from tests.support import files
from tests.support.cloudformation import ROOT
from tests.support.kit import until
from tests.support.processes import running, user_environment, wait_for_port

pytestmark = pytest.mark.slow

AI_SDK = ["ai6", "ai7"]
CLIENTS = [*AI_SDK, "ag-ui", "python", "openai"]
every_client = pytest.mark.parametrize("client", CLIENTS)
one_for_each_protocol = pytest.mark.parametrize("client", ["ai7", "ag-ui", "python"])
keeps_chats = pytest.mark.parametrize("client", ["ai7", "ag-ui"])


def check(seen, text, tools):
    assert (seen["error"], seen["text"], sorted(seen["tools"])) == (None, f"One moment.|{text}", sorted(tools))
    assert seen["reasoning"] == ["I need a tool."]
    assert seen.get("shown") == seen.get("loaded")


@every_client
def test_a_tool_turn(desk, client):
    check(desk.drive(client, text="charge"), "Done: charged 5", ["charge"])
    assert desk.effects() == ["charged 5"]


@every_client
def test_an_approval(desk, client):
    check(seen := desk.drive(client, text="refund"), "Done: refunded A1", ["refund"])
    assert (desk.effects(), seen["requests"]) == (["refunded A1"], 2)


@one_for_each_protocol
def test_a_rejection(desk, client):
    told = '{"error": "This call was rejected and has not been run.", "reason": "Because"}'
    check(desk.drive(client, text="refund", approve=False), f"Done: {told}", ["refund"])
    assert desk.effects() == []


@every_client
def test_a_client_tool(desk, client):
    check(seen := desk.drive(client, text="locate"), 'Done: {"city":"Lisbon"}', ["locate"])
    assert (seen["clientCalls"], seen["requests"]) == (1, 2)


@every_client
def test_an_image(desk, client):
    seen = desk.drive(client, text="look", image=f"data:image/png;base64,{files.inline()['data']}")
    assert (seen["error"], seen["text"], seen.get("shown")) == (None, "A cat.", seen.get("loaded"))


@one_for_each_protocol
def test_every_kind_of_pause_at_once(desk, client):
    seen = desk.drive(client, text="all")
    assert seen["text"] == 'One moment.|Done: charged 5 and refunded A1 and {"city":"Lisbon"} and Tue'
    assert (seen["error"], seen["clientCalls"], desk.effects()) == (None, 2, ["charged 5", "refunded A1"])


@every_client
def test_a_provider_that_breaks_off_leaves_the_right_text_once(desk, client):
    check(seen := desk.drive(client, text="break"), "Done: charged 5", ["charge"])
    assert (desk.effects(), seen["rejoins"] > 0) == (["charged 5"], client == "ai6")


def test_ai_6_without_the_code_to_rejoin_shows_an_error_after_a_restart(desk):
    assert "The model started again" in desk.drive("ai6", text="break", rejoins=False)["error"]


@pytest.mark.parametrize("client", [*AI_SDK, "ag-ui"])
def test_edit_and_regenerate(desk, client):
    expected = [["count a", "a #1", "count b", "a b #3"], ["count c", "c #1"], ["count d", "d #1"]]
    assert desk.drive(client, "editAndRegenerate") == [[each, each] for each in expected]


@keeps_chats
def test_a_reloaded_page_can_decide(desk, client):
    assert desk.drive(client, "reloadWhilePaused") == ["refund", "One moment.|Done: refunded A1"]


@keeps_chats
def test_an_end_user_is_shown_that_somebody_else_must_approve(desk, client):
    assert desk.drive(client, "waitForAnApprover") == [1, ["refund"], "One moment.|Done: refunded A1"]


def test_ag_ui_takes_a_decision_together_with_a_new_message(desk):
    assert desk.drive("ag-ui", "typeWhilePaused") == ["One moment.", "Done: refunded A1", "a b #1"]


def test_stop_keeps_what_was_shown(desk):
    assert desk.drive("ai7", "stop") == ["ready", "cancelled", ["stall", "So far "], ["stall", "So far "]]


@pytest.mark.parametrize("stream", [False, True], ids=["generateText", "streamText"])
def test_the_ai_sdks_provider_goes_on_with_the_stored_session(desk, stream):
    texts = ["charge a", "locate b", "count c", "doom d"]
    answers = desk.drive("provider", "turns", texts=texts, stream=stream)
    assert [answer.removeprefix("One moment.") for answer in answers] == [
        "Done: charged 5",
        'Done: {"city":"Lisbon"}',
        "a b c #1",
        "(failed)",
    ]
    assert desk.effects() == ["charged 5", "charged 5"]  # the provider did not retry the turn that failed


def test_the_ai_sdks_provider_fails_rather_than_keep_retracted_text(desk):
    assert desk.drive("provider", "turns", texts=["break"], stream=True) == ["(failed)"]


@pytest.mark.parametrize("stream", [False, True], ids=["generateText", "streamText"])
def test_the_ai_sdks_provider_does_not_retry_a_completion_that_has_run(desk, stream):
    assert desk.drive("provider", "turns", texts=["silent-charge"], stream=stream, api="chat") == ["(failed)"]
    assert desk.effects() == ["charged 5"]


def test_the_ai_sdks_provider_does_not_ask_an_approver_twice(desk):
    assert desk.drive("provider", "turns", texts=["silent-refund"], stream=True, asEndUser=True) == ["(failed)"]
    assert desk.script.asked == {("silent-refund", ""): 1}


def all_hang(desk, meanwhile=lambda: None):
    """Each client's answer stalls after two words, and is then made by a worker."""
    with ThreadPoolExecutor(len(CLIENTS)) as pool:
        turns = [pool.submit(desk.drive, client, text=f"hang {client}") for client in CLIENTS]
        meanwhile()
    for turn in turns:
        check(turn.result(), "Done: charged 5", ["charge"])
    assert desk.effects() == ["charged 5"] * len(CLIENTS)


def test_a_hand_over_to_the_worker_leaves_the_right_text_once(tmp_path):
    template = (ROOT / "template.yaml").read_text().replace(" Timeout: 280", " Timeout: 6")
    # On a slow machine the stall may fall to the worker, which must then hand over in its turn.
    (tmp_path / "template.yaml").write_text(template.replace(" Timeout: 900", " Timeout: 20"))
    config = shutil.copytree(HERE / "catalog", tmp_path / "config")
    with Desk(tmp_path).served(config) as desk:
        all_hang(desk)


def test_a_killed_server_leaves_the_right_text_once(tmp_path, emulator):
    desk = Desk(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    desk.url = f"http://127.0.0.1:{port}"
    options = ["--config", HERE / "catalog", "--port", str(port), "--aws-endpoint", emulator.url]

    with desk.model(), ExitStack() as processes:

        def start(name):
            env = user_environment() | desk.variables | {"SINAN_LEASE_SECONDS": "3"}
            command = [sys.executable, "-m", "sinan_core.cli", "dev", *options]
            process = processes.enter_context(running(command, tmp_path / name, env=env))
            wait_for_port(port, process)
            return process

        def has_stored_the_wrong_words(client):
            runs = [client.current_run(session.session_id) for session in client.sessions()]
            return len(runs) == len(CLIENTS) and all(says_wrong(client, run.run_id) for run in runs)

        def kill_and_start_again():
            with Client(desk.url) as client:
                until(lambda: has_stored_the_wrong_words(client), seconds=60)
            first.kill()
            first.wait()
            start("second")

        first = start("first")
        all_hang(desk, kill_and_start_again)


def says_wrong(client, run_id):
    with client.events(run_id) as events:
        return any(event.data.get("delta") == "Wrong " for event in events)
