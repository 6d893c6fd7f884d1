"""Crashes, lost replies and stalls at any storage, queue or model call of a run."""

from __future__ import annotations

import asyncio
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, suppress
from typing import TYPE_CHECKING, Any, Literal
from unittest.mock import patch

import httpx2
from openai import DefaultAsyncHttpx2Client

from sinan_core.client import ApiError, Run
from sinan_core.errors import StorageUnavailable
from sinan_core.hosting.service import Service
from sinan_core.stores.tables.table import Table

if TYPE_CHECKING:
    from sinan_core.testing.harness import Sinan

FaultKind = Literal["crash_before", "crash_after", "lost_reply", "stall"]
FAULT_KINDS: tuple[FaultKind, ...] = ("crash_before", "crash_after", "lost_reply", "stall")
_PATIENCE_SECONDS = 20


class Faults:
    """Takes one turn through a stack that was started with `poll=False`, with one fault on the way.

    `at` counts the turn's storage, queue and model calls from 0. After `crash_before` or `crash_after` that call,
    the process gets nothing more done. With `lost_reply` the call succeeds but reports an error. With `stall` the
    process freezes there, loses its lease, and wakes `wake_after` calls later, or else when the run has ended.
    """

    def __init__(self, sinan: Sinan, kind: FaultKind | None = None, at: int = 0, wake_after: int | None = None) -> None:
        if kind is not None and kind not in FAULT_KINDS:
            raise ValueError(f"The kinds of fault are {', '.join(FAULT_KINDS)}.")
        self._sinan, self._kind, self._at, self._wake_after = sinan, kind, at, wake_after
        self.calls: list[str] = []
        """What was called, in order."""
        self.fired = False
        """False after a run that made fewer calls than `at`, which is where a sweep ends."""
        self._victim: object = None
        self._replaced = False
        self._awake = threading.Event()
        self._lock = threading.Lock()
        self._taken: list[dict[str, Any]] = []

    def run(self, agent: str, message: str, *, door: Literal["http", "sqs"] = "sqs", **fields: Any) -> Run:
        """Send the turn, approve what it asks, retry as a client and SQS would, and return the ended run."""
        sinan, key = self._sinan, uuid.uuid4().hex
        with ExitStack() as cleanup:
            sinan.stack.on_service.append(self._wrap)
            cleanup.callback(self._restart)
            cleanup.callback(sinan.stack.on_service.remove, self._wrap)
            self._threads = cleanup.enter_context(ThreadPoolExecutor())
            cleanup.callback(self._awake.set)
            self._restart()
            if door == "sqs":
                sinan.send({"agent": agent, "message": message, "run_id": key, "caller": sinan.caller, **fields})
                return self._see_through(key)
            path, body = f"/v1/agents/{agent}/runs", {"message": message, **fields}
            run = self._post(path, body, key) or self._post(path, {**body, "background": True}, key)
            return self._see_through(run["run_id"])

    def _see_through(self, run_id: str) -> Run:
        give_up = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < give_up:
            while self._deliver():
                pass
            run = self._look_at(run_id)
            if run and run.status == "requires_action":
                self._approve(run)
            elif run and run.stopped:
                self._awake.set()
                self._threads.shutdown()
                self._skip_a_lease()
                with self._uncounted():
                    self._sinan.stack.poller.sweep()
                return self._look_at(run_id) or run
            else:
                self._skip_a_lease()
                self._invoke(self._sinan.stack.poller.sweep)
        raise TimeoutError(f"Run {run_id} did not end. Its calls were: {self.calls}")

    def _approve(self, run: Run) -> None:
        """Approve what one caller may. The rest follows when the run pauses again."""
        deciders = {approval.id: (approval.approvers or [self._sinan.caller])[0] for approval in run.approvals}
        first = next(iter(deciders.values()))
        decisions = [{"id": id_, "approve": True} for id_, decider in deciders.items() if decider == first]
        self._post(f"/v1/runs/{run.run_id}/approvals", {"decisions": decisions}, caller=first)

    def _look_at(self, run_id: str) -> Run | None:
        with self._uncounted(), suppress(ApiError):
            return self._sinan.get(run_id)
        return None

    def _uncounted(self) -> AbstractContextManager[Any]:
        return patch.object(self, "_count", lambda process, name: None)

    def _post(self, path: str, body: dict[str, Any], key: str = "-", caller: str | None = None) -> Any:
        http = self._sinan.as_caller(caller).http if caller else self._sinan.http
        response = self._invoke(lambda: http.post(path, json=body, headers={"Idempotency-Key": key}))
        if response is not None and 400 <= response.status_code < 500:
            raise ValueError(response.text)
        return response.json() if response is not None and response.is_success else None

    def _deliver(self) -> bool:
        stack = self._sinan.stack
        sqs, queue = stack.resources.client("sqs"), stack.resources.queue_url
        for record in self._taken:
            sqs.change_message_visibility(QueueUrl=queue, ReceiptHandle=record["receiptHandle"], VisibilityTimeout=0)
        records = self._taken = stack.poller.receive()
        if records and (answer := self._invoke(lambda: stack.poller.workers.invoke({"Records": records}))):
            self._taken = stack.poller.acknowledge(records, answer)
            if self._taken:
                self._skip_a_lease()
        return bool(records)

    def _invoke(self, invocation: Callable[[], Any]) -> Any:
        """Its answer, or `None` if its process crashed or froze; new processes then take over, a lease later."""
        future: Future[Any] = self._threads.submit(invocation)
        while not (self._victim and self._kind == "stall" and not self._replaced):
            with suppress(TimeoutError):
                future.exception(0.005)
                break
        if self._victim is None or self._replaced:
            return future.result()
        self._replaced = True
        self._skip_a_lease()
        self._restart()
        return None

    def _skip_a_lease(self) -> None:
        self._sinan.clock.skip(self._sinan.stack.settings.lease_seconds)

    def _restart(self) -> None:
        self._sinan.stack.deploy(self._sinan.stack.catalog)

    def _count(self, process: object, name: str) -> FaultKind | None:
        """The fault that this call meets."""
        with self._lock:
            if process is self._victim:
                return "stall" if self._kind == "stall" else "crash_before"
            self.calls.append(name)
            if self._wake_after is not None and len(self.calls) > self._at + self._wake_after and self._replaced:
                self._awake.set()
            if self.fired or self._kind is None or len(self.calls) <= self._at:
                return None
            self.fired, self._victim = True, None if self._kind == "lost_reply" else process
            return self._kind

    def before_call(self, process: object, name: str) -> FaultKind | None:
        fault = self._count(process, name)
        if fault == "stall":
            self._awake.wait(_PATIENCE_SECONDS)
        if fault == "crash_before":
            raise StorageUnavailable("The process has crashed.")
        return fault

    def after_call(self, fault: FaultKind | None) -> None:
        if fault in ("crash_after", "lost_reply"):
            raise StorageUnavailable("The reply was lost.", transient=fault == "lost_reply")

    def _wrap(self, service: Service) -> None:
        rows, providers = service.runtime.store.rows, service.runtime.providers
        rows.table = _FaultyTable(self, service, rows.table)
        call_aws = service.call_aws

        async def faulty_call(name: str, operation: str, **request: Any) -> Any:
            fault = await asyncio.to_thread(self.before_call, service, f"{name} {operation}")
            answer = await call_aws(name, operation, **request)
            self.after_call(fault)
            return answer

        async def before_model(request: httpx2.Request) -> None:
            request.extensions["fault"] = await asyncio.to_thread(self.before_call, service, "model")

        async def after_model(response: httpx2.Response) -> None:
            try:
                self.after_call(response.request.extensions["fault"])
            except StorageUnavailable as error:
                raise httpx2.ReadError(str(error)) from None

        # Faults meet a model call at its connection, so that all above it is as in production.
        hooks: Any = {"request": [before_model], "response": [after_model]}
        providers.new_http_client = lambda: DefaultAsyncHttpx2Client(event_hooks=hooks)
        service.call_aws = faulty_call  # type: ignore[assignment,method-assign]


class _FaultyTable:
    blocking = True

    def __init__(self, faults: Faults, process: object, table: Table) -> None:
        self._faults, self._process, self._table = faults, process, table

    def __getattr__(self, operation: str) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            fault = self._faults.before_call(self._process, f"table {operation}")
            answer = getattr(self._table, operation)(*args, **kwargs)
            answer = iter(list(answer)) if isinstance(answer, Iterator) else answer
            self._faults.after_call(fault)
            return answer

        return call
