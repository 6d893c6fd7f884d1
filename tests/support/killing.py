"""Jobs, some sent twice, through a `sinan dev` that is killed with SIGKILL at random calls and started again."""

import json
import random
import re
import subprocess
import sys
import threading
import time
import uuid
from collections import Counter
from contextlib import ExitStack, suppress

import httpx2

from benchmarks.processes import free_port
from sinan_core.local.resources import Resources
from sinan_core.local.template import Template
from tests.support import kit, ordeal
from tests.support.cloudformation import ROOT
from tests.support.processes import user_environment, wait_for_port

IN_FLIGHT = 40
PATIENCE_SECONDS = 60


class Ordeal:
    """Learns that a run has paused or ended as a user's system would: from its EventBridge events."""

    def __init__(self, folder, emulator, model, seed):
        self.folder, self.emulator, self.model, self.rng = folder, emulator, model, random.Random(seed)
        self.port, self.process, self.kills = free_port(), None, 0
        self.paused, self.ended, self.lock = {}, set(), threading.Lock()
        self.calls_left = float("inf")

    def run(self, jobs, sessions, calls_between_kills):
        self.model.rule = ordeal.rule
        kit.write_catalog(self.folder / "config", ordeal.AGENTS)
        # A process killed just as it receives a batch has not yet shortened the queue's 15 minutes.
        template = re.sub(r"VisibilityTimeout: \d+", "VisibilityTimeout: 4", (ROOT / "template.yaml").read_text())
        (self.folder / "template.yaml").write_text(template)
        self.resources = Resources(self.emulator.url, template=Template(self.folder / "template.yaml"))
        self.sqs = self.resources.client("sqs")
        plan = [(f"order {number}", f"s{self.rng.randrange(sessions)}") for number in range(jobs)]
        with ExitStack() as cleanup:
            cleanup.callback(self.resources.drop)
            cleanup.callback(self._kill)
            self.http = cleanup.enter_context(httpx2.Client(base_url=f"http://127.0.0.1:{self.port}", timeout=30))
            cleanup.enter_context(self.emulator.intercept(self._watch))
            self._drive(plan, calls_between_kills)
            return self._tally(plan)

    def _drive(self, plan, calls_between_kills):
        sent, progress, give_up = 0, 0, time.monotonic() + PATIENCE_SECONDS
        while len(self.ended) < len(plan) and time.monotonic() < give_up:
            if self._start_if_dead():
                self.calls_left = self.rng.randint(*calls_between_kills)
            while sent < min(len(plan), len(self.ended) + IN_FLIGHT):
                self._send(*plan[sent])
                sent += 1
                if self.rng.random() < 0.25:
                    self._send(*plan[self.rng.randrange(max(sent - IN_FLIGHT, 0), sent)])
            self._approve()
            if len(self.ended) > progress:
                progress, give_up = len(self.ended), time.monotonic() + PATIENCE_SECONDS
            time.sleep(0.02)
        with self.lock:
            self.calls_left = float("inf")
        self._start_if_dead()

    def _start_if_dead(self):
        if self.process and self.process.poll() is None:
            return False
        self.calls_left = float("inf")
        command = [sys.executable, "-m", "sinan_core.cli", "dev", "--config", self.folder / "config"]
        options = ["--port", str(self.port), "--aws-endpoint", self.emulator.url]
        variables = {"OPENAI_BASE_URL": self.model.url, "SINAN_LEASE_SECONDS": "2", "EFFECTS_FILE": self.effects_file}
        with (self.folder / "output").open("a") as log:
            self.process = subprocess.Popen(
                [*command, *options], env=user_environment() | variables, stdout=log, stderr=log
            )
        wait_for_port(self.port, self.process)
        return True

    @property
    def effects_file(self):
        return self.folder / "effects"

    def _kill(self):
        self.process.kill()
        self.process.wait()

    def _watch(self, call, proceed):
        with self.lock:
            self.calls_left -= call.operation in ("PutItem", "UpdateItem", "TransactWriteItems", "PutEvents")
            if dies := self.calls_left == 0:
                self.calls_left, self.kills = float("inf"), self.kills + 1
                self._kill()
        if dies and self.kills % 2:  # every other time, the call dies with the process
            raise ConnectionAbortedError
        for entry in call.params["Entries"] if call.operation == "PutEvents" else ():
            detail = json.loads(entry["Detail"])
            if "approvals" in detail:
                self.paused[detail["run_id"]] = detail["approvals"]
            else:
                self.ended.add(detail["run_id"])
        return proceed()

    def _send(self, order, session):
        job = {"agent": "desk", "message": order, "run_id": order, "session_id": session, "caller": "local"}
        self.sqs.send_message(
            QueueUrl=self.resources.queue_url,
            MessageBody=json.dumps(job),
            MessageGroupId=session,
            MessageDeduplicationId=uuid.uuid4().hex,
        )

    def _approve(self):
        for run_id, approvals in self.paused.copy().items():
            body = {
                "decisions": [{"id": approval["id"], "approve": True} for approval in approvals],
                "background": True,
            }
            with suppress(httpx2.TransportError):
                self.http.post(f"/v1/runs/{run_id}/approvals", json=body).raise_for_status()
                del self.paused[run_id]

    def _tally(self, plan):
        effects = [tuple(json.loads(line)) for line in self.effects_file.read_text().splitlines()]
        views = [ordeal.check(self.http, order, order, effects) for order, _ in plan if order in self.ended]
        misplaced = 0
        for session in {session for _, session in plan}:
            items = self.http.get(f"/v1/sessions/{session}").json().get("items", [])
            said = [item["content"] for item in items if item.get("role") == "user"]
            misplaced += said != [order for order, its in plan if its == session]
        dead = self.sqs.receive_message(QueueUrl=self.resources.dlq_url, MaxNumberOfMessages=10)
        return {
            "jobs": len(plan),
            "kills": self.kills,
            "lost": len(plan) - len(views),
            "repeated effects": sum(count - 1 for (tool, _), count in Counter(effects).items() if tool != "lookup"),
            "out of order": misplaced,
            "dead letters": len(dead.get("Messages", ())),
            "unknown outcomes": sum(len(view.get("unknown_outcomes", ())) for view in views),
        }
