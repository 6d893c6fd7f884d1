"""The API's operations as methods."""

import copy
import json
import math
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self, TypedDict, Unpack

from sinan_core.client.connection import Call, Connection
from sinan_core.client.signing import Token
from sinan_core.client.stream import Stream
from sinan_core.types.runs import ApprovalRequest, Decision, Run
from sinan_core.types.sessions import Agent, Session, Turn


class RunOptions(TypedDict, total=False):
    """Options of a new run. Give your own `idempotency_key` to make a call safe to repeat from another process."""

    session_id: str | None
    context: Mapping[str, Any] | None
    idempotency_key: str | None


class Client:
    """Talks to one stack.

    Args:
        url: The base URL, with the stage if it is deployed.
        token: An API key or JWT, or a function that returns a current one. Without it, requests are signed with SigV4.
        region: The region to sign for, when the URL does not name it.
        credentials: botocore credentials, in place of the default chain.
        headers: Sent with every request.
        retries: How often a request that got no answer, a 429 or a 5xx is repeated.
        timeout: Seconds of silence after which a connection counts as dropped.
    """

    def __init__(
        self,
        url: str,
        *,
        token: Token | None = None,
        region: str | None = None,
        credentials: Any = None,
        headers: Mapping[str, str] | None = None,
        retries: int = 5,
        timeout: float = 310,
    ) -> None:
        self.connection = Connection(
            url, token=token, region=region, credentials=credentials, headers=headers, retries=retries, timeout=timeout
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def for_user(self, user_id: str, tenant: str | None = None, roles: Iterable[str] = ()) -> Self:
        """A client with which a delegate acts for an end user. It is cheap: it uses this one's connections."""
        client = copy.copy(self)
        client.connection = self.connection.with_headers(
            {"X-Sinan-User": json.dumps(named_user(user_id, tenant, roles))}
        )
        return client

    def run(self, agent: str, message: str, **options: Unpack[RunOptions]) -> Run:
        """Run one turn until it ends or pauses."""
        return self._finish(_start(agent, message, options))

    def stream(self, agent: str, message: str, **options: Unpack[RunOptions]) -> Stream:
        """Start one turn and follow its events."""
        return Stream(self.connection, _start(agent, message, options, stream=True))

    def submit(self, agent: str, message: str, **options: Unpack[RunOptions]) -> Run:
        """Queue one turn as a job."""
        return Run.parse(self.connection.json(_start(agent, message, options, background=True)))

    def get(self, run_id: str) -> Run:
        return Run.parse(self.connection.json(Call("GET", ("v1", "runs", run_id))))

    def wait(self, run_id: str, timeout: float = math.inf) -> Run:
        """Poll until the run ends or pauses. Raises TimeoutError after `timeout` seconds; the run goes on."""
        deadline, pause = time.monotonic() + timeout, 0.05
        while not (run := self.get(run_id)).stopped:
            left = deadline - time.monotonic()
            if left <= 0:
                raise TimeoutError(f"Run {run_id} is still {run.status} after {timeout:g} s.")
            time.sleep(min(pause, left))
            pause = min(pause * 1.5, 2)
        return run

    def events(self, run_id: str, after: str = "") -> Stream:
        """Follow a run from its start, or from after the event with this id."""
        call = Call("GET", ("v1", "runs", run_id, "events"), headers={"Last-Event-ID": after} if after else {})
        return Stream(self.connection, call, run_id, after)

    def approvals(self) -> Iterator[ApprovalRequest]:
        """The calls that the caller may decide on, in any run, fetched a page at a time."""
        return map(ApprovalRequest.parse, self._pages(("v1", "approvals"), "approvals"))

    def approve(self, run_id: str, decisions: Iterable[Decision]) -> Run:
        """Decide a paused run's tool calls, and continue it until it ends or pauses again."""
        return self._finish(_decide(run_id, decisions))

    def approve_streamed(self, run_id: str, decisions: Iterable[Decision]) -> Stream:
        """Decide a paused run's tool calls, and follow what happens next."""
        return Stream(self.connection, _decide(run_id, decisions, stream=True), run_id)

    def answer(self, run_id: str, answers: Mapping[str, Any]) -> Run:
        """Answer a paused run's questions, each by its id, and continue it until it ends or pauses again."""
        return self._finish(_answer(run_id, answers))

    def answer_streamed(self, run_id: str, answers: Mapping[str, Any]) -> Stream:
        """Answer a paused run's questions, and follow what happens next."""
        return Stream(self.connection, _answer(run_id, answers, stream=True), run_id)

    def signal(self, run_id: str, name: str, value: Any = True) -> Run:
        """Give a run a signal, and return at once. A worker carries it on."""
        return Run.parse(self.connection.json(Call("POST", ("v1", "runs", run_id, "signals", name), {"value": value})))

    def cancel(self, run_id: str) -> Run:
        """Stop a run. One that has already ended stays as it is."""
        return self._finish(Call("POST", ("v1", "runs", run_id, "cancel")))

    def agents(self) -> list[Agent]:
        return [Agent.parse(each) for each in self._pages(("v1", "agents"), "agents")]

    def sessions(self, *, archived: bool = False) -> Iterator[Session]:
        """The caller's sessions, fetched a page at a time."""
        return map(Session.parse, self._pages(("v1", "sessions"), "sessions", archived=str(archived).lower()))

    def history(self, session_id: str) -> list[dict[str, Any]]:
        """Every item of a session, oldest first."""
        return list(self._pages(("v1", "sessions", session_id), "items"))

    def turns(self, session_id: str, *, newest_first: bool = False) -> Iterator[Turn]:
        """A session's turns, open ones included, fetched a page at a time."""
        path, order = ("v1", "sessions", session_id, "turns"), "newest" if newest_first else "oldest"
        return map(Turn.parse, self._pages(path, "turns", order=order))

    def current_run(self, session_id: str) -> Run | None:
        """The run that holds the session, if one is going or paused."""
        run_id = self.connection.json(Call("GET", ("v1", "sessions", session_id))).get("run_id")
        return self.get(run_id) if run_id else None

    def archive_session(self, session_id: str) -> None:
        self.connection.send(Call("POST", ("v1", "sessions", session_id, "archive")))

    def delete_session(self, session_id: str) -> None:
        self.connection.send(Call("DELETE", ("v1", "sessions", session_id)))

    def _finish(self, call: Call) -> Run:
        run = Run.parse(self.connection.json(call))
        return run if run.stopped else self.wait(run.run_id)

    def _pages(self, path: tuple[str, ...], name: str, **query: str) -> Iterator[dict[str, Any]]:
        while True:
            page = self.connection.json(Call("GET", path, query=query))
            yield from page[name]
            if not page.get("next"):
                return
            query = {**query, "cursor": page["next"]}


def named_user(user_id: str, tenant: str | None, roles: Iterable[str]) -> dict[str, Any]:
    """As a delegate names a user, in a header or a job."""
    return {"id": user_id, "tenant": tenant, "roles": [roles] if isinstance(roles, str) else list(roles)}


def _start(agent: str, message: str, options: RunOptions, **mode: bool) -> Call:
    given = {name: value for name, value in options.items() if value is not None}
    key = given.pop("idempotency_key", None) or uuid.uuid4().hex
    body = {"message": message, **given, **mode}
    return Call("POST", ("v1", "agents", agent, "runs"), body, headers={"Idempotency-Key": str(key)})


def _decide(run_id: str, decisions: Iterable[Decision], **mode: bool) -> Call:
    body = {"decisions": [decision.to_dict() for decision in decisions], **mode}
    return Call("POST", ("v1", "runs", run_id, "approvals"), body)


def _answer(run_id: str, answers: Mapping[str, Any], **mode: bool) -> Call:
    body = {"answers": [{"id": question_id, "value": value} for question_id, value in answers.items()], **mode}
    return Call("POST", ("v1", "runs", run_id, "answers"), body)
