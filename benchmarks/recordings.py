"""Replay recorded provider replies to Sinan and to the bare SDK: `python -m benchmarks.recordings FILE`.

A line of the file is `{name, steps: [{provider, api, stream, model, tools, status, body}]}`.
"""

import asyncio
import json
import logging
import re
import sys
import warnings
from collections import Counter
from contextlib import suppress
from pathlib import Path

from agents import (
    Agent,
    FunctionTool,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    RunConfig,
    Runner,
    SQLiteSession,
    ToolSearchTool,
    tool_namespace,
)
from openai import AsyncOpenAI

from sinan_core import AgentSession, chat, chat_streamed
from sinan_core.local.model import ModelServer

STOCK = "That is all."


class Replay(ModelServer):
    """Sends the steps as they were recorded, and after them a stock answer to any history that is well paired."""

    def __init__(self):
        super().__init__(lambda request: STOCK)
        self.steps = []

    def handle(self, exchange):
        if not self.steps:
            super().handle(exchange)
            return
        step = self.steps.pop(0)
        kind = "text/event-stream" if step["stream"] and step["status"] == 200 else "application/json"
        exchange.answer(step["status"], step["body"].encode(), {"content-type": kind})


def agents_for(steps, client):
    """An agent for each API that the steps use, with a tool for each call that they make."""

    async def answer(context, arguments):
        return "ok"

    tools = []
    for name, namespace in sorted({made for step in steps for made in calls_in(step)}):
        tool = FunctionTool(name, "", {"type": "object"}, answer, strict_json_schema=False)
        if namespace == name:
            tool.defer_loading = True
        elif namespace:
            [tool] = tool_namespace(name=namespace, description=namespace, tools=[tool])
        tools.append(tool)
    if any(tool.defer_loading for tool in tools):
        tools.append(ToolSearchTool())
    kinds = {"responses": OpenAIResponsesModel, "chat_completions": OpenAIChatCompletionsModel}
    models = {step["api"]: kinds[step["api"]](step["model"] or "model", client) for step in steps}
    return {api: Agent("replay", model=model, tools=tools) for api, model in models.items()}


def calls_in(step):
    found = set()

    def note(value):
        if "arguments" in value and value.get("name") and value.get("type") in (None, "function_call"):
            found.add((value["name"], value.get("namespace") or ""))
        return value

    for text in re.findall(r"^data: (.*)", step["body"], re.MULTILINE) or [step["body"]]:
        with suppress(ValueError):
            json.loads(text, object_hook=note)
    return found


def on_sinan():
    session = AgentSession("replay")

    async def turn(agent, stream):
        if stream:
            run = [event async for event in chat_streamed("Go on.", session=session, agent=agent)][-1]["data"]
        else:
            run = await chat("Go on.", session=session, agent=agent)
        if not run["success"]:
            raise RuntimeError(f"{run['error_kind']}: {run['error'][:90]}")
        return run

    return turn


def on_sdk():
    options = {"session": SQLiteSession("replay"), "run_config": RunConfig(tracing_disabled=True)}

    async def turn(agent, stream):
        if not stream:
            return {"response": (await Runner.run(agent, "Go on.", **options)).final_output}
        result = Runner.run_streamed(agent, "Go on.", **options)
        async for _ in result.stream_events():
            pass
        return {"response": result.final_output}

    return turn


async def play(server, client, steps, turn):
    """The runs that use up the steps and then a follow-up, or the error that stopped them."""
    server.steps, runs, agents = list(steps), [], agents_for(steps, client)
    try:
        while server.steps:
            runs.append(await turn(agents[server.steps[0]["api"]], server.steps[0]["stream"]))
        if (await turn(agents[steps[-1]["api"]], False))["response"] != STOCK:
            return "the follow-up got another answer"
    except Exception as error:
        return f"{type(error).__name__}: {str(error)[:120]}"
    return runs


async def main(path):
    counts = Counter()
    with Replay() as server:
        async with AsyncOpenAI(base_url=server.url, api_key="none", max_retries=0) as client:
            for recording in map(json.loads, Path(path).read_text().splitlines()):
                steps = recording["steps"]
                ours, theirs = [await play(server, client, steps, on()) for on in (on_sinan, on_sdk)]
                works, sdk_works = isinstance(ours, list), isinstance(theirs, list)
                counts[
                    f"Sinan {'completes' if works else 'fails'}, the SDK {'completes' if sdk_works else 'fails'}"
                ] += 1
                for key in ("reasoning", "citations") if works else ():
                    counts[f"with {key} on Sinan"] += any(key in run for run in ours)
                if not (works and sdk_works):
                    print(
                        recording["name"],
                        *(f"\n  {each}" if isinstance(each, str) else "\n  ok" for each in (ours, theirs)),
                    )
                elif [run["response"] for run in ours] != [run["response"] for run in theirs]:
                    print(
                        recording["name"],
                        "answers differ:",
                        *(repr(each[-1]["response"])[:60] for each in (ours, theirs)),
                    )
    print(json.dumps(counts, indent=2))


if __name__ == "__main__":
    logging.disable(logging.ERROR)
    warnings.simplefilter("ignore")
    asyncio.run(main(sys.argv[1]))
