"""Whatever a client, a model or a tool sends, the run ends with a clear result, can be read, and its session goes on.

`TEST_SEEDS=200 pytest tests/runtime/test_bad_input.py` tries more.
"""

import json
import os
import random
from urllib.parse import quote

import pytest
from agents import ToolOutputFileContent, ToolOutputImage, ToolOutputText

import sinan_core as sinan
from sinan_core.testing import ModelRequest, Reply, call
from tests.support import odd_values as odd
from tests.support.kit import events_in, outline, stream, text_from
from tests.support.raw_model import USAGE, message, response

RUNS = "/v1/agents/desk/runs"
ROUNDS = 20


@pytest.fixture(params=range(int(os.environ.get("TEST_SEEDS", 1))))
def rng(request):
    return random.Random(request.param)


@pytest.fixture
def stack(make_sinan, catalog_of, raw_model, rng):
    @sinan.register_tool
    async def anything():
        return what_a_tool_does(rng)

    @sinan.register_tool(needs_approval=True)
    async def pay(amount: float, note: str = ""):
        return amount, note

    tools = ["anything", "pay", "lookup", "whoami", "expert"]
    others = {"expert": {"guardrails": ["no_secrets"]}, "typed": {"output": "Ticket"}, "plain": {}}
    return make_sinan(
        catalog_of(desk={"tools": tools, "handoffs": ["expert"]}, **others), openai_base_url=raw_model.url
    )


def strictly(text):
    """Read JSON as a browser would."""
    value = json.loads(text, parse_constant=pytest.fail)
    json.dumps(value, ensure_ascii=False).encode()
    return value


def read(stack, *path):
    answer = stack.http.get("/".join(["/v1", *(quote(part, safe="") for part in path)]))
    assert answer.status_code == 200, answer.text
    if path[-1] == "events":
        return [strictly(json.dumps(data)) for _, _, data in events_in(answer)]
    return strictly(answer.content.decode())


def post(stack, rng, path, body, **headers):
    """Send it plain or streamed. Returns the run, or `None` after a refusal, which must give its reason."""
    if isinstance(body, dict) and rng.random() < 0.5:
        body = {"stream": True, **body}
    answer = stack.http.post(path, content=json.dumps(body), headers=headers)
    if not answer.is_success:
        assert (answer.status_code < 500, bool(strictly(answer.text)["error"]["message"])) == (True, True)
        return None
    return events_in(answer)[-1][2] if "event-stream" in answer.headers["content-type"] else strictly(answer.text)


def see_through(stack, raw_model, rng, run):
    """Decide what the run asks, and check all that must be true of it then."""
    while (run := stack.wait(run["run_id"]).to_dict())["status"] == "requires_action":
        read(stack, "runs", run["run_id"])
        reason = rng.choice([None, odd.text(rng)])
        decisions = [{"id": each["id"], "approve": rng.random() < 0.5, "reason": reason} for each in run["approvals"]]
        post(stack, rng, f"/v1/runs/{run['run_id']}/approvals", {"decisions": decisions})
    assert run["success"] or (run["error"] and run["error_kind"] != "unknown"), run
    assert read(stack, "runs", run["run_id"], "events")[-1] == read(stack, "runs", run["run_id"])
    for path in (["runs", run["run_id"], "steps"], ["sessions"], ["sessions", run["session_id"], "turns"]):
        read(stack, *path)
    raw_model.responses.clear()
    assert stack.run("plain", "next", session_id=run["session_id"]).response == "fine"
    assert ModelRequest("responses", strictly(json.dumps(raw_model.bodies[-1]))).pairing_error() is None
    read(stack, "sessions", run["session_id"])


def function_call(name, arguments="{}", call_id="call_1"):
    return {"type": "function_call", "id": "fc_1", "call_id": call_id, "name": name, "arguments": arguments}


@pytest.mark.slow
def test_whatever_a_client_sends(stack, raw_model, rng):
    accepted = 0
    for _ in range(3 * ROUNDS):
        body = {
            "message": odd.text(rng),
            "session_id": rng.choice(["s", odd.text(rng)]),
            "context": {"a": odd.data(rng)},
        }
        raw_model.responses[:] = [response(function_call("whoami"))]
        key = {"Idempotency-Key": rng.choice(["k", "é", "k" * 500, "a b"]).encode()} if rng.random() < 0.2 else {}
        if run := post(stack, rng, RUNS, odd.spoiled(rng, {**body, "background": False}, 0.04), **key):
            see_through(stack, raw_model, rng, run)
            accepted += 1
    assert accepted >= 3


def test_whatever_a_producer_queues(stack, raw_model, rng):
    for number in range(ROUNDS):
        job = {"agent": "desk", "message": odd.text(rng), "session_id": odd.text(rng), "context": {"a": odd.data(rng)}}
        body = json.dumps({**job, "run_id": f"r{number}", "caller": "local"})
        stack.send(body[:1_000_000], group="one")
        stack.send({"agent": "desk", "message": "last", "run_id": f"last{number}", "caller": "local"}, group="one")
        assert stack.wait(f"last{number}").success
        if not stack.dead_letters():
            see_through(stack, raw_model, rng, {"run_id": f"r{number}"})


def what_a_model_says(rng):
    def item():
        text = odd.text(rng)
        arguments = rng.choice([text, json.dumps({"amount": rng.choice(odd.NUMBERS), "note": text, "input": text})])
        name = rng.choice(["pay", "pay", "lookup", "expert", "transfer_to_expert", text])
        return rng.choice(
            [
                message(text, odd.text(rng)),
                message(json.dumps({"response": {"title": text, "priority": rng.choice([1, *odd.NUMBERS])}})),
                message({"type": "refusal", "refusal": text}),
                {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": text}]},
                {"type": rng.choice(["web_search_call", "made_up"]), "id": "x", "action": odd.data(rng)},
                *[function_call(name, arguments, rng.choice(["call_1", odd.text(rng)]))] * 3,
            ]
        )

    items = [item() for _ in range(rng.randrange(4))]
    return response(output=odd.spoiled(rng, items, rng.choice([0, 0.1])), usage=odd.spoiled(rng, USAGE))


@pytest.mark.slow
def test_whatever_a_model_says(stack, raw_model, rng):
    for number in range(2 * ROUNDS):
        raw_model.responses[:] = [what_a_model_says(rng) for _ in range(3)]
        path = f"/v1/agents/{rng.choice(['desk', 'desk', 'desk', 'typed'])}/runs"
        see_through(stack, raw_model, rng, post(stack, rng, path, {"message": "hi", "session_id": f"s{number // 3}"}))


def what_a_tool_does(rng):
    text = odd.text(rng)
    parts = [
        ToolOutputText.model_construct(text=text),
        ToolOutputImage.model_construct(image_url=text),
        ToolOutputFileContent.model_construct(file_data=text, filename=odd.text(rng)),
        odd.spoiled(rng, {"type": rng.choice(["text", "image", "file"]), "text": text, "image_url": text}, 0.3),
    ]
    if rng.random() < 0.15:
        raise rng.choice([ValueError, KeyError, OSError, sinan.ToolError])(rng.choice([text, odd.python_object(rng)]))
    return rng.choice([odd.data(rng), odd.python_object(rng), rng.choice(parts), rng.choices(parts, k=3)])


def test_whatever_a_tool_returns_or_raises(stack, raw_model, rng):
    for number in range(ROUNDS):
        raw_model.responses[:] = [response(*(function_call("anything", call_id=f"c{each}") for each in range(4)))]
        run = post(stack, rng, RUNS, {"message": "hi", "session_id": f"s{number // 3}"})
        assert (run["response"], run["tools_called"]) == ("fine", ["anything"] * 4), run
        see_through(stack, raw_model, rng, run)


def test_half_an_emoji_is_cleaned_and_two_halves_are_joined(desk):
    desk.model.script(Reply(["a\ud83d", "\ude00b\ud83d"], calls=[call("charge", order="\udc00")]), "c\ud83d", "next")

    events = stream(desk)

    assert (text_from(events), events[-1][2]["response"]) == ("a😀b\ufffdc\ufffd", "c\ufffd")
    assert outline(desk.history("s"))[3:] == ["result: charged \ufffd", "assistant: c\ufffd"]
    assert desk.run("desk", "again", session_id="s").response == "next"
