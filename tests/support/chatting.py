"""Short ways to hold a conversation over HTTP, with a model that shows what it was sent."""

import threading

from sinan_core.testing import Reply, call


def recite(request):
    """`charge 1` makes that call. Any answer lists the user's messages, and then the results that the model knows."""
    tool, _, order = request.user_text.partition(" ")
    if tool in request.tool_names and not request.tool_results:
        return call(tool, order=order) if order else call(tool)
    said = [text for text in request.user_texts if not text.startswith("[")]
    return "+".join([*said, *(f"<{result.output}>" for result in request.all_tool_results)])


def post(stack, message, agent="desk", key=None, **body):
    headers = {"Idempotency-Key": key} if key else {}
    return stack.http.post(
        f"/v1/agents/{agent}/runs", json={"message": message, "session_id": "s", **body}, headers=headers
    )


def say(stack, message, **body):
    """The run, as JSON."""
    return post(stack, message, **body).raise_for_status().json()


def fork(stack, session="s", **body):
    return stack.http.post(f"/v1/sessions/{session}/fork", json=body).raise_for_status().json()["session_id"]


def keep_busy(stack, **body):
    """A run that has said `par`, and says the rest once the event is set."""
    stack.model.rule = recite
    stack.model.script(Reply(["par", "t"], gate=(gate := threading.Event())))
    run_id = say(stack, "a", background=True, **body)["run_id"]
    next(event for event in stack.events(run_id) if event.name == "text_delta")
    return run_id, gate


def refusal(response):
    return response.status_code, response.json()["error"]["code"]


def messages(stack, session="s"):
    return [turn.message for turn in stack.turns(session)]
