"""Working through one batch: its sessions side by side, and each one's messages in order."""

from __future__ import annotations

import asyncio
import json
import logging
from collections import defaultdict

from sinan_core.doors.remote import send_signal
from sinan_core.doors.sqs.message import Message, Signal
from sinan_core.doors.sqs.receipts import Receipts
from sinan_core.errors import Refusal
from sinan_core.hosting.service import Service
from sinan_core.runtime.deadline import Deadline
from sinan_core.runtime.runs import admission
from sinan_core.runtime.runs.reading import find
from sinan_core.sdk.failures import log_fields
from sinan_core.stores.head import SessionKey

_LET_GO_AFTER_RECEIVES = 50
"""Well short of the redrive policy's count. From here on the sweep looks after a job that is in the table."""
_TRIES_FOR_AN_EARLY_SIGNAL = 10
"""A signal may overtake the job that starts its run."""
_MAX_VISIBILITY_SECONDS = 40_000
_MAX_MESSAGE_BYTES = 1_048_576

log = logging.getLogger("sinan")


class Batch:
    """The messages of one invocation."""

    def __init__(self, service: Service, messages: list[Message], deadline: Deadline) -> None:
        self._service = service
        self._messages = messages
        self._deadline = deadline
        self._receipts = Receipts(service, messages)

    async def process(self) -> list[str]:
        """The ids of the messages to hand back."""
        receipts = asyncio.create_task(self._receipts.look_after())
        sessions: dict[SessionKey, list[Message]] = defaultdict(list)
        poisoned = []
        for message in self._messages:
            try:
                sessions[message.read(self._service.catalog.identity)].append(message)
            except Refusal as refusal:
                poisoned.append(self._dead_letter(message, refusal))
        await asyncio.gather(*poisoned, *(self._in_order(key, messages) for key, messages in sessions.items()))
        return [message.record.message_id for message in await receipts]

    async def _in_order(self, session: SessionKey, messages: list[Message]) -> None:
        runtime = self._service.runtime
        retry_in: float | None = None
        for number, message in enumerate(messages):
            if retry_in is None and self._deadline.near:
                retry_in = 0
            try:
                if message.signal:
                    await self._signal(session.owner, message.signal)
                elif retry_in is None and message.job:
                    retry_in = await admission.work(runtime, message.job, self._deadline, message.on_busy)
                elif retry_in is None:
                    retry_in = await runtime.drain(session, self._deadline, is_new=message.receives == 1)
                elif message.job:
                    await admission.accept(runtime, message.job, self._deadline, message.on_busy)
            except Exception as error:
                code = error.code if isinstance(error, Refusal) else None
                full = code == "session_full"
                is_early = code == "run_not_found" and message.receives < _TRIES_FOR_AN_EARLY_SIGNAL
                if isinstance(error, Refusal) and not (full or is_early or code == "too_many_runs"):
                    await self._dead_letter(message, error)
                    continue
                log.error("A job could not be taken up", extra=log_fields(error))
                longest = _MAX_VISIBILITY_SECONDS if full else 10 * self._service.settings.lease_seconds
                delay = min(self._service.settings.retry_seconds * 2 ** min(message.receives - 1, 20), longest)
                for later in messages[number:]:  # none may overtake a job that has no place in the table yet
                    self._receipts.finish(later, delay)
                return
            message.may_repeat = message.receives < _LET_GO_AFTER_RECEIVES
            self._receipts.finish(message, retry_in if message.may_repeat and not message.signal else None)

    async def _signal(self, owner: str, signal: Signal) -> None:
        runtime = self._service.runtime
        try:
            await send_signal(runtime, await find(runtime.store, owner, signal.run_id), signal.signal, signal.value)
        except Refusal as refusal:
            if refusal.code != "already_answered":
                raise
            log.warning("A second signal of the same name was dropped", extra={"run_id": signal.run_id})

    async def _dead_letter(self, message: Message, refusal: Refusal) -> None:
        record, reason = message.record, json.dumps(f"{refusal.code}: {refusal}")[1:-1]
        log.error("A message can never work", extra={"message_id": record.message_id, "reason": refusal.code})
        fits = len(record.body.encode()) + len(reason) + 100 <= _MAX_MESSAGE_BYTES
        attributes = {"reason": {"DataType": "String", "StringValue": reason}} if fits else {}
        try:
            await self._service.send(
                self._service.settings.dlq_url, record.body, message.group or "none", MessageAttributes=attributes
            )
        except Exception as error:
            log.error("The dead-letter queue did not take a message", extra=log_fields(error))
            self._receipts.finish(message, self._service.settings.lease_seconds)
        else:
            message.may_repeat = False
            self._receipts.finish(message)
