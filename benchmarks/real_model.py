"""Check Sinan against a real model behind a local server: `python -m benchmarks.real_model URL CONTEXT_TOKENS`.

It is written for a tiny model, so it judges how each turn ends and not what the model says.
"""

import asyncio
import json
import logging
import sys
import tempfile
from collections import Counter
from pathlib import Path

from sinan_core import AgentSession, chat, chat_streamed, load_catalog, resume

TOOLS = '''
from sinan_core import register_tool

@register_tool
async def get_weather(city: str):
    """Get the weather in a city."""
    return "sunny"
'''
COUNTRIES = ["France", "Italy", "Spain", "Japan", "Egypt", "Peru"]
PREAMBLE = (
    "I am planning a long journey with my family next summer, and we are writing a list of the places that we would "
    "like to see. My daughter enjoys museums, my son prefers the seaside, and my wife wants good food. "
    "We have not booked anything yet, because we first want to learn a little about each country."
)


def catalog_for(folder, url, api, tools="tools: {}"):
    brief = {"instructions": "Answer in one short sentence.", "model_settings": {"temperature": 0}}
    caller = {"tools": ["get_weather"], "model_settings": {"temperature": 0, "tool_choice": "required"}}
    providers = {"default": {"type": "compatible", "api": api, "base_url": url}}
    (folder / "agents.yaml").write_text(
        json.dumps({"agents": {"brief": brief, "caller": caller}, "providers": providers})
    )
    (folder / "tools.py").write_text(TOOLS)
    (folder / "tools.yaml").write_text(tools)
    return load_catalog(folder)


async def streams(catalog):
    endings = Counter()
    for number in range(100):
        events = [each async for each in chat_streamed(f"What is {number} plus 1?", "brief", catalog=catalog)]
        text, run = (
            "".join(each["data"]["delta"] for each in events if each["event"] == "text_delta"),
            events[-1]["data"],
        )
        endings[run.get("error_kind") or ("completed" if text == run["response"] else "other text was streamed")] += 1
    return dict(endings)


def session_with_calls():
    """A tiny model calls a tool only after it has seen that done."""
    history = []
    for city in ("Rome", "Oslo"):
        history += [
            {"role": "user", "content": f"What is the weather in {city}?"},
            {"type": "function_call", "call_id": city, "name": "get_weather", "arguments": json.dumps({"city": city})},
            {"type": "function_call_output", "call_id": city, "output": "sunny"},
            {"role": "assistant", "content": f"It is sunny in {city}."},
        ]
    return AgentSession("s", history)


async def detached_call(catalog):
    """The turn that reports the outcome opens with a call that no model made, which the server must accept."""
    session = session_with_calls()
    [run_id] = (await chat("What is the weather in Paris?", "caller", session, catalog=catalog))["detached"]
    [approval] = (await resume(run_id, [], session, catalog=catalog))["approvals"]
    decision = {"id": approval["id"], "approve": True, "arguments": {"city": "Lyon"}}
    run = await resume(run_id, [decision], session, catalog=catalog)
    return {key: run.get(key) for key in ("status", "error", "tools_called", "response")}


async def tool_call(catalog):
    events = chat_streamed("What is the weather in Paris?", "caller", session_with_calls(), catalog=catalog)
    run = [each async for each in events][-1]["data"]
    return {key: run.get(key) for key in ("status", "error", "tools_called", "response")}


async def long_conversation(catalog, context_tokens):
    """Goes on until the words of the conversation alone, each at least a token, would fill the context three times."""
    messages = [f"{PREAMBLE} What is the capital of {country}?" for country in COUNTRIES]
    first = [{"role": "user", "content": messages[-1]}, {"role": "assistant", "content": "The capital is Lima."}]
    session, endings, words, least_input = AgentSession("s", first), Counter(), 0, None
    while words < 3 * context_tokens and endings.total() < 100:
        message = messages[endings.total() % len(messages)]
        run = await chat(message, "brief", session, catalog=catalog)
        endings[run.get("error_kind") or "completed"] += 1
        words += len(f"{message} {run['response']}".split()) if run["success"] else 0
        if words > context_tokens:
            least_input = min(filter(None, (least_input, run["usage"]["input_tokens"])))
    return {**endings, "words": words, "fewest input tokens once it was full": least_input}


async def main(url, context_tokens):
    for api in ("responses", "chat_completions"):
        with tempfile.TemporaryDirectory() as folder:
            catalog = catalog_for(Path(folder), url, api)
            print(api, "tool call:", await tool_call(catalog), flush=True)
            detaching = catalog_for(
                Path(folder), url, api, "tools: {get_weather: {needs_approval: true, detached: true}}"
            )
            print(api, "detached call:", await detached_call(detaching), flush=True)
            print(api, "streams:", await streams(catalog), flush=True)
            print(api, "long conversation:", await long_conversation(catalog, context_tokens), flush=True)


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
