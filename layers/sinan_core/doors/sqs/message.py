"""One message of a batch: what it asks for, and what has become of it."""

from __future__ import annotations

from dataclasses import dataclass

from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from pydantic import Field

from sinan_core.doors.messages import Id, NewTurn, Strict, parse
from sinan_core.runtime.request import RunRequest
from sinan_core.stores.head import SessionKey

DEFAULT_CALLER = "queue"


class Job(NewTurn):
    agent: str
    run_id: Id | None = None
    caller: str = Field(DEFAULT_CALLER, min_length=1, max_length=2048)


class Wake(Strict):
    """Sent by Sinan itself, to have a worker look at a session."""

    wake: str
    caller: str


@dataclass(eq=False)
class Message:
    record: SQSRecord
    job: RunRequest | None = None
    finished: bool = False
    """Whether this invocation has done all that it will about it."""
    retry_at: float | None = None
    """When the message is to come again, if it is."""
    may_repeat: bool = True
    """False once it is on the dead-letter queue, or so often received that SQS would soon put it there."""

    def read(self) -> SessionKey:
        """Parse the body, and return the session that it is about. Raises a `Refusal` if it can never work."""
        body = self.record.body.removeprefix("\ufeff")
        if body.startswith('{"wake":'):
            wake = parse(Wake, body)
            return SessionKey(wake.caller, wake.wake)
        job = parse(Job, body)
        run_id = job.run_id or self.record.message_id
        self.job = RunRequest(job.agent, job.message, job.caller, job.session_id, run_id, job.context)
        return SessionKey(job.caller, self.job.session_for(run_id))

    @property
    def receives(self) -> int:
        return int(self._attributes.get("ApproximateReceiveCount", 1))

    @property
    def group(self) -> str | None:
        return self._attributes.get("MessageGroupId")

    @property
    def _attributes(self) -> dict[str, str]:
        return self.record.get("attributes") or {}
