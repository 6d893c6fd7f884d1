"""OpenAI's Python client, driven as the JavaScript ones are."""

import json
from collections import Counter

import httpx2
import openai

from tests.support.kit import until

LOCATE = {
    "type": "function",
    "name": "locate",
    "strict": False,
    "parameters": {"type": "object", "properties": {"precision": {"type": "string"}}},
}


def turn(url, session, text, image=None, approve=True):
    seen, output, previous = Counter(rejoins=0, clientCalls=0), [], openai.omit
    content = [{"type": "input_text", "text": text}, *([{"type": "input_image", "image_url": image}] if image else [])]
    sent = [{"role": "user", "content": content}]
    with openai.OpenAI(base_url=f"{url}/v1", api_key="local") as client:
        while sent:
            response = respond(client, seen, model="desk", input=sent, tools=[LOCATE], previous_response_id=previous)
            output, previous = output + response.output, response.id
            sent = [reply for item in response.output if (reply := reply_to(item, approve, seen))]
    return {
        "text": "|".join(item.content[0].text for item in output if item.type == "message"),
        "reasoning": [item.summary[0].text for item in output if item.type == "reasoning"],
        "tools": [item.name for item in output if item.type in ("mcp_call", "function_call")],
        "error": response.error,
        **seen,
    }


def respond(client, seen, **request):
    seen["requests"] += 1
    while True:
        try:
            with client.responses.stream(**request) as events:
                for event in events:
                    if event.type == "response.created":
                        request = {"response_id": event.response.id}
                    request["starting_after"] = event.sequence_number
                return events.get_final_response()
        except (openai.APIError, httpx2.TransportError) as error:
            if "response_id" not in request or getattr(error, "code", None) not in (None, "run_unfinished"):
                raise
        seen["rejoins"] += 1
        until(lambda: is_up(client), seconds=60)


def is_up(client):
    try:
        return client.with_options(max_retries=0).models.list()
    except openai.APIConnectionError:
        return False


def reply_to(item, approve, seen):
    if item.type == "mcp_approval_request":
        return {
            "type": "mcp_approval_response",
            "approval_request_id": item.id,
            "approve": approve,
            "reason": "Because",
        }
    if item.type != "function_call":
        return None
    seen["clientCalls"] += 1
    asked = json.loads(item.arguments)
    output = asked["schema"]["enum"][-1] if item.name == "sinan_question" else f'{{"{asked["precision"]}":"Lisbon"}}'
    return {"type": "function_call_output", "call_id": item.call_id, "output": output}
