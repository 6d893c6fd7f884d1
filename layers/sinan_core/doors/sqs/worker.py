"""The worker function's handler."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable
from typing import Any

from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSEvent

from sinan_core.doors.sqs.batch import Batch
from sinan_core.doors.sqs.message import Job, Message, Wake
from sinan_core.hosting.service import Service
from sinan_core.hosting.startup import after_restore, prime, starting_up
from sinan_core.runtime.deadline import Deadline
from sinan_core.runtime.runs.sweep import sweep
from sinan_core.user_code import contain_exits


class Worker:
    """The Lambda handler. It keeps one event loop, and so its connections, from one invocation to the next."""

    def __init__(self, service: Service, new_loop: Callable[[], Any] = asyncio.new_event_loop) -> None:
        self.service = service
        self._runner = asyncio.Runner(loop_factory=new_loop)
        self.close = self._runner.close
        self.run = self._runner.run
        contain_exits(self._runner.get_loop())

    def __call__(self, event: dict[str, Any], context: Any) -> dict[str, Any]:
        clock = self.service.clock
        deadline = Deadline.at(clock.now() + context.get_remaining_time_in_millis() / 1000, clock)
        if event.get("sweep"):
            self.run(sweep(self.service.runtime, deadline))
            return {"batchItemFailures": []}
        batch = Batch(self.service, [Message(record) for record in SQSEvent(event).records], deadline)
        return {"batchItemFailures": [{"itemIdentifier": id_} for id_ in self.run(batch.process())]}


def make_handler() -> Worker:
    import uvloop  # Lambda has it; Windows, where the local stack also runs, has not

    with starting_up():
        worker = Worker(Service.from_env(), uvloop.new_event_loop)
        worker.run(prime(worker.service, Job, Wake, plain=False))
    if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
        from snapshot_restore_py import register_after_restore

        register_after_restore(lambda: worker.run(after_restore(worker.service)))
    return worker
