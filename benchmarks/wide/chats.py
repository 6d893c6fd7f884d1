"""What a chat window does: other protocols, edits, forks and files. Each function returns CPU seconds."""

import base64
import json
import random
from functools import cache, partial
from typing import Any

from benchmarks.contestants import events, new_id, seed
from benchmarks.script import QUESTION, Plan, history
from benchmarks.wide.doors import Doors, measured
from benchmarks.wide.surveys import Survey, expect

_RUNS, _AI_SDK = "/v1/agents/plain/runs", "/v1/agents/plain/ai-sdk"


def _timed(doors: Doors, method: str, path: str, body: object = None) -> tuple[float, str]:
    spent, reply = measured(doors.api.process, lambda: doors.api.request(method, path, body))
    return spent.cpu, reply


def _ui_messages(earlier: int) -> dict[str, Any]:
    said = [*history(earlier), {"role": "user", "content": QUESTION}]
    messages = [
        {"id": new_id(), "role": each["role"], "parts": [{"type": "text", "text": each["content"]}]} for each in said
    ]
    return {"id": new_id(), "messages": messages}


def _stream(protocol: str, doors: Doors, door: str, size: int) -> float:
    thread = {"threadId": new_id(), "runId": "1", "messages": [{"id": "1", "role": "user", "content": QUESTION}]}
    path, body, kind = {
        "ai-sdk": (_AI_SDK, _ui_messages(0), "text-delta"),
        "ag-ui": ("/v1/agents/plain/ag-ui", thread, "TEXT_MESSAGE_CONTENT"),
        "responses": ("/v1/responses", {"model": "plain", "input": QUESTION, "stream": True}, "output_text.delta"),
    }[protocol]
    doors.rig.script(plan := Plan(tokens=size))
    cpu, stream = _timed(doors, "POST", path, body)
    expect("The text", "".join(data["delta"] for _, data in events(stream) if data["type"].endswith(kind)), plan.answer)
    return cpu


def _resend(doors: Doors, door: str, size: int) -> float:
    doors.rig.script(Plan())
    cpu, stream = _timed(doors, "POST", _AI_SDK, _ui_messages(size))
    expect("The finish reason", events(stream)[-1][1].get("finishReason"), "stop")
    return cpu


@cache
def _chat_of(doors: Doors, turns: int) -> str:
    session_id = new_id()
    doors.rig.script(Plan())
    for _ in range(turns):
        doors.api.request("POST", _RUNS, {"message": QUESTION, "session_id": session_id})
    return session_id


def _load(doors: Doors, door: str, size: int) -> float:
    cpu, reply = _timed(doors, "GET", f"{_AI_SDK}/{_chat_of(doors, size)}?limit=100")
    expect("Messages loaded", len(json.loads(reply)["messages"]), 2 * size)
    return cpu


def _fork(doors: Doors, door: str, size: int) -> float:
    cpu, reply = _timed(doors, "POST", f"/v1/sessions/{seed(doors.resources, history(4 * size))}/fork")
    copied = json.loads(doors.api.request("GET", f"/v1/sessions/{json.loads(reply)['session_id']}"))
    expect("Items copied", len(copied["items"]), 4 * size)
    return cpu


def _edit(doors: Doors, door: str, size: int) -> float:
    doors.rig.script(Plan())
    fork = json.loads(doors.api.request("POST", f"/v1/sessions/{_chat_of(doors, size)}/fork"))["session_id"]
    [first] = json.loads(doors.api.request("GET", f"/v1/sessions/{fork}/turns?limit=1"))["turns"]
    cpu, _ = _timed(doors, "POST", _RUNS, {"message": QUESTION, "session_id": fork, "replace": first["run_id"]})
    expect("Turns left", len(json.loads(doors.api.request("GET", f"/v1/sessions/{fork}/turns"))["turns"]), 1)
    return cpu


def _attach(doors: Doors, door: str, size: int) -> float:
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + random.randbytes(size * 1000)).decode()
    message = [{"type": "text", "text": QUESTION}, {"type": "file", "media_type": "image/png", "data": data}]
    doors.rig.script(Plan())
    cpu, _ = _timed(doors, "POST", _RUNS, {"message": message})
    expect("The image was sent", all(request.size > len(data) for request in doors.rig.script()), True)
    return cpu


CHAT_SURVEYS = {
    "ai_sdk": Survey("Tokens, to the AI SDK", 1000, ("sse",), partial(_stream, "ai-sdk")),
    "ag_ui": Survey("Tokens, to AG-UI", 1000, ("sse",), partial(_stream, "ag-ui")),
    "responses": Survey("Tokens, to a Responses client", 1000, ("sse",), partial(_stream, "responses")),
    "resent": Survey("Messages that `useChat` sends again", 200, ("sse",), _resend),
    "load": Survey("Turns loaded as UI messages", 10, ("http",), _load),
    "edit": Survey("Turns that an edit replaces", 10, ("http",), _edit),
    "fork": Survey("Turns forked", 20, ("http",), _fork),
    "image": Survey("Kilobytes of an inline image", 300, ("http",), _attach),
}
