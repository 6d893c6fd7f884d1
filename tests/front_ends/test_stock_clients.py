"""The stock clients against a real `sinan dev`."""

import pytest

pytestmark = pytest.mark.slow

AI_SDK = ["ai6", "ai7"]
CLIENTS = [*AI_SDK]
every_client = pytest.mark.parametrize("client", CLIENTS)
ai_sdk = pytest.mark.parametrize("client", AI_SDK)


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


@every_client
def test_a_rejection(desk, client):
    told = '{"error": "This call was rejected and has not been run.", "reason": "Because"}'
    check(desk.drive(client, text="refund", approve=False), f"Done: {told}", ["refund"])
    assert desk.effects() == []


@every_client
def test_a_client_tool(desk, client):
    check(seen := desk.drive(client, text="locate"), 'Done: {"city":"Lisbon"}', ["locate"])
    assert (seen["clientCalls"], seen["requests"]) == (1, 2)


@every_client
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


@ai_sdk
def test_edit_and_regenerate(desk, client):
    expected = [["count a", "a #1", "count b", "a b #3"], ["count c", "c #1"], ["count d", "d #1"]]
    assert desk.drive(client, "editAndRegenerate") == [[each, each] for each in expected]


@ai_sdk
def test_a_reloaded_page_can_decide(desk, client):
    assert desk.drive(client, "reloadWhilePaused") == ["refund", "One moment.|Done: refunded A1"]


@ai_sdk
def test_stop_keeps_what_was_shown(desk, client):
    assert desk.drive(client, "stop") == ["ready", "cancelled", ["stall", "So far "], ["stall", "So far "]]
