"""One turn through each door. A door's processes start when it is first used."""

import json
from collections.abc import Callable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.contestants import SINAN, Api, Worker, events, new_id, seed
from benchmarks.drivers.protocol import Message
from benchmarks.processes import Process, Spent, free_port
from benchmarks.rig import DRIVERS, Rig
from benchmarks.script import history
from benchmarks.wide.features import Turn
from sinan_core.local.resources import Resources

DOORS = {
    "library": "Library",
    "http": "HTTP",
    "sse": "SSE",
    "sqs": "SQS",
    "mcp": "MCP",
    "openai": "OpenAI route",
    "cli": "CLI",
}

Result = tuple[Spent, Any]
"""What the turn took, and its answer."""


class Doors(ExitStack):
    def __init__(self, rig: Rig, catalog: Path) -> None:
        super().__init__()
        self.rig, self.catalog = rig, catalog
        self.resources = self.enter_context(rig.deployment())
        self._sessions: dict[tuple[str, int], str] = {}

    @cached_property
    def api(self) -> Api:
        return self.enter_context(self.rig.api(SINAN, self.resources, self.catalog))

    @cached_property
    def worker(self) -> Worker:
        return self.enter_context(self.rig.worker(SINAN, self.resources, self.catalog))

    @cached_property
    def program(self) -> Process:
        return self.enter_context(
            self.rig.on_layers("library", self.resources, self.catalog, DRIVERS / "run_library.py")
        )

    @cached_property
    def dev(self) -> tuple[str, Resources]:
        """`sinan dev`, which has a table and a queue of its own."""
        port, env = free_port(), {"OPENAI_BASE_URL": self.rig.model_url, "OPENAI_API_KEY": "scripted"}
        options = ["--config", str(self.catalog), "--port", str(port), "--aws-endpoint", self.rig.aws_url]
        self.enter_context(self.rig.tool("dev", "sinan_core.cli", "dev", *options, env=env)).wait_for_port(port)
        return f"http://127.0.0.1:{port}", Resources(self.rig.aws_url)

    def process(self, door: str) -> Process:
        """The long-lived process behind any door but the CLI."""
        return self.program if door == "library" else self.worker.process if door == "sqs" else self.api.process

    def command(self, *arguments: str) -> Result:
        with self.rig.on_layers("cli", self.resources, self.catalog, "-m", "sinan_core.cli", *arguments) as process:
            output, spent = process.finish()
        return spent, output

    def session(self, items: int, resources: Resources | None = None) -> str:
        """A new session, or the one stored session of this length."""
        resources = resources or self.resources
        if items and (resources.table, items) not in self._sessions:
            self._sessions[resources.table, items] = seed(resources, history(items), items_per_turn=20)
        return self._sessions.get((resources.table, items)) or new_id()

    def library(self, agent: str, turn: Turn) -> Result:
        job = {"agent": agent, "message": turn.message, "session_id": self.session(turn.history)}
        return measured(self.program, lambda: _response(self.program.send(job)))

    def http(self, agent: str, turn: Turn, *, stream: bool = False) -> Result:
        body = {"message": turn.message, "session_id": self.session(turn.history)}

        def post(path: str, body: Message) -> Any:
            reply = self.api.request("POST", path, {**body, "stream": stream})
            return events(reply)[-1][1] if stream else json.loads(reply)

        def converse() -> Any:
            run = post(f"/v1/agents/{agent}/runs", body)
            if decisions := [{"id": approval["id"], "approve": True} for approval in run.get("approvals", ())]:
                run = post(f"/v1/runs/{run['run_id']}/approvals", {"decisions": decisions})
            while answers := [{"id": question["id"], "value": "A teapot"} for question in run.get("questions", ())]:
                run = post(f"/v1/runs/{run['run_id']}/answers", {"answers": answers})
            return _response(run)

        return measured(self.api.process, converse)

    def sse(self, agent: str, turn: Turn) -> Result:
        return self.http(agent, turn, stream=True)

    def sqs(self, agent: str, turn: Turn) -> Result:
        job = {"agent": agent, "message": turn.message, "session_id": self.session(turn.history), "run_id": new_id()}
        spent = self.worker.run([job])
        return spent, _response(json.loads(self.api.request("GET", f"/v1/runs/{job['run_id']}")))

    def mcp(self, agent: str, turn: Turn) -> Result:
        """List the tools and call one. The answer is the number listed and the tool's text."""

        def ask(method: str, **params: Any) -> Any:
            message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
            return json.loads(self.api.request("POST", f"/mcp/{agent}", message))["result"]

        def converse() -> tuple[int, str]:
            listed, called = ask("tools/list"), ask("tools/call", name=turn.plan.tool, arguments=turn.plan.arguments)
            return len(listed["tools"]), "" if called.get("isError") else called["content"][0]["text"]

        return measured(self.api.process, converse)

    def openai(self, agent: str, turn: Turn) -> Result:
        body = {"model": agent, "messages": [*history(turn.history), {"role": "user", "content": turn.message}]}
        spent, reply = measured(self.api.process, lambda: self.api.request("POST", "/v1/chat/completions", body))
        return spent, json.loads(reply)["choices"][0]["message"]["content"]

    def cli(self, agent: str, turn: Turn) -> Result:
        """The command's own CPU time, with its start. The server's is under SSE."""
        url, resources = self.dev
        return self.command(
            "run", agent, turn.message, "--url", url, "--session", self.session(turn.history, resources)
        )


def measured(process: Process, work: Callable[[], Any]) -> Result:
    results = []
    return process.measure(lambda: results.append(work())), results[0]


def _response(run: Message) -> Any:
    return run["response"] if run.get("success") else f"The run did not succeed: {run}"
