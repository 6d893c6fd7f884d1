"""The worker: jobs from the queue, and the sweep.

A message only starts things. Once its job is in the table, the table holds the job's place in its session, and
the message stands for "work on this session until nothing is left".
"""

from __future__ import annotations

import asyncio
import json
import logging
import math
import os
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSEvent, SQSRecord
from pydantic import Field

from sinan_core.doors.messages import Id, NewTurn, Strict, parse
from sinan_core.errors import log_fields
from sinan_core.hosting.service import Service, make_room_for_tools
from sinan_core.hosting.startup import after_restore, prime, starting_up
from sinan_core.refusals import Refusal
from sinan_core.runtime.runs.request import Deadline, RunRequest
from sinan_core.stores.head import SessionKey

DEFAULT_CALLER = "queue"
_LET_GO_AFTER_RECEIVES = 50
"""Well short of the redrive policy's count. From here on the sweep looks after a job that is in the table."""
_MAX_VISIBILITY_SECONDS = 40_000
_MAX_MESSAGE_BYTES = 1_048_576

log = logging.getLogger("sinan")


class Job(NewTurn):
    agent: str
    run_id: Id | None = None
    caller: str = Field(DEFAULT_CALLER, min_length=1, max_length=2048)


class _Wake(Strict):
    wake: str
    caller: str


@dataclass
class _Message:
    record: SQSRecord
    job: RunRequest | None = None
    retry_in: float | None = None
    """Set to hand the message back."""
    stored: bool = True
    dead: bool = False

    @property
    def receives(self) -> int:
        return int(self._attributes.get("ApproximateReceiveCount", 1))

    @property
    def group(self) -> str | None:
        return self._attributes.get("MessageGroupId")

    @property
    def _attributes(self) -> dict[str, str]:
        return self.record.get("attributes") or {}


class Worker:
    """The Lambda handler. It keeps one event loop, and so its connections, from one invocation to the next."""

    def __init__(self, service: Service, new_loop: Callable[[], Any] = asyncio.new_event_loop) -> None:
        self.service = service
        self._runner = asyncio.Runner(loop_factory=new_loop)
        self.close = self._runner.close
        self.run = self._runner.run
        self.run(make_room_for_tools())

    def __call__(self, event: dict[str, Any], context: Any) -> dict[str, Any]:
        deadline = Deadline.at(time.time() + context.get_remaining_time_in_millis() / 1000)
        if event.get("sweep"):
            self.run(self.service.runtime.sweep(deadline))
            return {"batchItemFailures": []}
        batch = _Batch(self.service, [_Message(record) for record in SQSEvent(event).records], deadline)
        return {"batchItemFailures": [{"itemIdentifier": id_} for id_ in self.run(batch.process())]}


def make_handler() -> Worker:
    import uvloop  # Lambda has it; Windows, where the local stack also runs, has not

    with starting_up():
        worker = Worker(Service.from_env(), uvloop.new_event_loop)
        worker.run(prime(worker.service, Job, _Wake, plain=False))
    if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
        from snapshot_restore_py import register_after_restore

        register_after_restore(lambda: worker.run(after_restore(worker.service)))
    return worker


class _Batch:
    def __init__(self, service: Service, messages: list[_Message], deadline: Deadline) -> None:
        self._service = service
        self._messages = messages
        self._deadline = deadline

    async def process(self) -> list[str]:
        """The ids of the messages to hand back."""
        done = asyncio.Event()
        heartbeat = asyncio.create_task(self._keep_hidden(done))
        sessions: dict[SessionKey, list[_Message]] = defaultdict(list)
        poisoned = []
        for message in self._messages:
            try:
                sessions[self._read(message)].append(message)
            except Refusal as refusal:
                poisoned.append(self._dead_letter(message, refusal))
        await asyncio.gather(*poisoned, *(self._in_order(key, messages) for key, messages in sessions.items()))
        done.set()
        await heartbeat
        failed = self._handed_back()
        await self._set_visibility({message.record.receipt_handle: message.retry_in or 0 for message in failed})
        return [message.record.message_id for message in failed]

    def _read(self, message: _Message) -> SessionKey:
        body = message.record.body.removeprefix("\ufeff")
        if body.startswith('{"wake":'):
            wake = parse(_Wake, body)
            return SessionKey(wake.caller, wake.wake)
        job = parse(Job, body)
        run_id = job.run_id or message.record.message_id
        message.job = RunRequest(job.agent, job.message, job.caller, job.session_id, run_id, job.context)
        return SessionKey(job.caller, message.job.session_for(run_id))

    async def _in_order(self, session: SessionKey, messages: list[_Message]) -> None:
        runtime = self._service.runtime
        retry_in: float | None = None
        for number, message in enumerate(messages):
            if retry_in is None and self._deadline.near:
                retry_in = 0
            try:
                if retry_in is None and message.job:
                    retry_in = await runtime.work(message.job, self._deadline)
                elif retry_in is None:
                    retry_in = await runtime.drain(session, self._deadline)
                elif message.job:
                    await runtime.enqueue(message.job)
                message.retry_in = retry_in
            except Exception as error:
                full = isinstance(error, Refusal) and error.code == "session_full"
                if isinstance(error, Refusal) and not full:
                    await self._dead_letter(message, error)
                    continue
                log.error("A job could not be taken up", extra=log_fields(error))
                longest = _MAX_VISIBILITY_SECONDS if full else 10 * self._service.settings.lease_seconds
                delay = min(self._service.settings.retry_seconds * 2 ** min(message.receives - 1, 20), longest)
                for later in messages[number:]:  # none may overtake a job that has no place in the table yet
                    later.retry_in, later.stored = delay, False
                return

    def _handed_back(self) -> list[_Message]:
        held_groups: set[str | None] = set()
        for message in self._messages:
            if message.stored and message.receives >= _LET_GO_AFTER_RECEIVES:
                message.retry_in = None
            elif message.retry_in is not None:
                held_groups.add(message.group)
            elif message.group and message.group in held_groups and not message.dead:
                message.retry_in = 0  # FIFO's rule; what is done already is not done again
        return [message for message in self._messages if message.retry_in is not None]

    async def _dead_letter(self, message: _Message, refusal: Refusal) -> None:
        record, reason = message.record, json.dumps(f"{refusal.code}: {refusal}")[1:-1]
        log.error("A message can never work", extra={"message_id": record.message_id, "reason": refusal.code})
        fits = len(record.body.encode()) + len(reason) + 100 <= _MAX_MESSAGE_BYTES
        attributes = {"reason": {"DataType": "String", "StringValue": reason}} if fits else {}
        try:
            await self._service.send(
                self._service.settings.dlq_url, record.body, message.group or "none", MessageAttributes=attributes
            )
            message.dead = True
        except Exception as error:
            log.error("The dead-letter queue did not take a message", extra=log_fields(error))
            message.retry_in, message.stored = self._service.settings.lease_seconds, False

    async def _keep_hidden(self, done: asyncio.Event) -> None:
        """Hide the batch for one lease at a time, so that if this process dies it is back within one."""
        lease = self._service.settings.lease_seconds
        while not done.is_set():
            await self._set_visibility({message.record.receipt_handle: lease for message in self._messages})
            await asyncio.wait([waiting := asyncio.ensure_future(done.wait())], timeout=lease / 3)
            waiting.cancel()

    async def _set_visibility(self, seconds: dict[str, float]) -> None:
        entries = [
            {"Id": str(number), "ReceiptHandle": handle, "VisibilityTimeout": math.ceil(max(delay, 0))}
            for number, (handle, delay) in enumerate(seconds.items())
        ]
        url = self._service.settings.queue_url
        try:
            for start in range(0, len(entries), 10):
                chunk = entries[start : start + 10]
                await self._service.call_aws("sqs", "change_message_visibility_batch", QueueUrl=url, Entries=chunk)
        except Exception as error:  # the session's lease keeps runs apart, and the sweep recovers them
            log.warning("Visibility could not be changed", extra=log_fields(error))
