"""A conversation in a terminal: its messages, its commands, and the runs that it has left going."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from typing import TextIO

from sinan_core.cli.follower import Follower
from sinan_core.cli.terminal import DIM, RED, YELLOW, decoded, note, say
from sinan_core.client import ApiError, Client, ClientError, FilePart, Run, Stream
from sinan_core.types.runs import ENDED

_HELP = "Ctrl-C cancels a turn, /attach FILE adds a file, /new starts a new session, /quit leaves."
_OPEN_HELP = "Enter shows what has arrived, and /cancel cancels what still waits"


class Chat:
    def __init__(self, client: Client, agent: str, session: str | None, out: TextIO) -> None:
        self._client = client
        self._agent = agent
        self._session = session
        self._out = out
        self._files: list[FilePart] = []
        """Uploaded, for the next message."""
        self._open: dict[str, Follower] = {}
        """The session's runs whose end has not been shown: detached calls, and a turn that was left paused."""

    def hold(self) -> bool:
        """Talk until the user leaves. Returns whether any of the session's runs is still open."""
        if sys.stdin.isatty():
            with suppress(ImportError):
                import readline  # noqa: F401 (line editing and recall for input())
        say(f"Talking to {self._agent}. {_HELP}", DIM, file=sys.stderr)
        if self._session:
            self._resume(self._session)
        while True:
            with _survived():
                self._catch_up()
            message = self._read()
            if message == "/quit":
                return self._leave_session()
            with _survived():
                self._obey(message)

    def _read(self) -> str:
        try:
            with redirect_stdout(self._out):
                return decoded(lambda: input("> " if sys.stdin.isatty() else "")).strip()
        except EOFError:
            return "/quit"

    def _obey(self, message: str) -> None:
        if message == "/new":
            self._leave_session()
        elif message == "/cancel":
            self._cancel()
        elif message.partition(" ")[0] == "/attach":
            self._attach(message.removeprefix("/attach").strip())
        elif message:
            self._catch_up()
            self._send(message)

    def _attach(self, path: str) -> None:
        if not path:
            raise ClientError("name the file, as in /attach invoice.pdf")
        try:
            self._files.append(self._client.upload(os.path.expanduser(path)))
        except OSError as error:
            raise ClientError(f"cannot read {path}: {error.strerror}") from error
        note(f"{path} will go with your next message")

    def _resume(self, session: str) -> None:
        details = self._client.session(session)
        self._watch(details.detached)
        if run_id := details.run_id:
            with _survived():
                self._follow(self._follower(run_id))

    def _send(self, message: str) -> None:
        files, self._files = self._files, []  # a file that is refused must not hold up every later message
        try:
            stream = self._start(message, files)
        except ApiError as error:
            if error.code != "session_busy" or not self._make_room():
                raise ClientError(f"the message was not sent: {error}") from error
            stream = self._start(message, files)
        try:
            self._follow(Follower(self._client, self._out), stream)
        finally:
            self._session = stream.session_id or self._session

    def _start(self, message: str, files: list[FilePart]) -> Stream:
        return self._client.stream(self._agent, [message, *files] if files else message, session_id=self._session)

    def _make_room(self) -> bool:
        """Follow the turns that have the session, such as a detached call's outcome. Returns whether it is free."""
        while self._session and (ahead := self._open_turn(self._session)):
            note("the message will be sent when the turn before it has ended", YELLOW)
            if self._follow(self._follower(ahead)).status not in ENDED:
                return False
        return True

    def _open_turn(self, session: str) -> str | None:
        """The oldest that has not ended."""
        run_id = None
        for turn in self._client.turns(session, newest_first=True):
            if turn.status in ENDED:
                break
            run_id = turn.run_id
        return run_id

    def _follow(self, follower: Follower, stream: Stream | None = None) -> Run:
        try:
            run = follower.follow(stream)
        except KeyboardInterrupt:
            if follower.run_id:
                self._keep_track(follower, self._client.get(follower.run_id))
            raise
        self._keep_track(follower, run)
        return run

    def _catch_up(self) -> None:
        checked: set[str] = set()
        while run_id := next((each for each in self._open if each not in checked), None):
            checked.add(run_id)
            follower = self._open[run_id]
            try:
                self._keep_track(follower, follower.check())
            except ApiError as error:
                if error.status != 404:
                    raise
                del self._open[run_id]
                note(f"run {run_id} has been deleted", YELLOW)

    def _keep_track(self, follower: Follower, run: Run) -> None:
        had_none = not self._open
        if run.status in ENDED:
            self._open.pop(run.run_id, None)
            self._watch(run.detached)
        else:
            self._open[run.run_id] = follower
        if had_none and self._open:
            note(_OPEN_HELP)

    def _watch(self, run_ids: list[str]) -> None:
        self._open |= {run_id: self._follower(run_id) for run_id in run_ids}

    def _follower(self, run_id: str) -> Follower:
        return self._open.get(run_id) or Follower(self._client, self._out, run_id)

    def _cancel(self) -> None:
        """The paused turn if there is one, so that making room for a message does not cost the detached calls."""
        paused = self._session and self._open and self._client.current_run(self._session)
        run_ids = [paused.run_id] if paused else list(self._open)
        if not run_ids:
            note("nothing waits")
        for run_id in run_ids:
            self._client.cancel(run_id)

    def _leave_session(self) -> bool:
        """Returns whether any of its runs is still open."""
        is_open = bool(self._open)
        if is_open:
            note(f"still open in session {self._session}: {', '.join(self._open)}", YELLOW)
        self._session, self._open, self._files = None, {}, []
        return is_open


@contextmanager
def _survived() -> Iterator[None]:
    """No failure or interruption of a turn ends the chat."""
    try:
        yield
    except ClientError as error:
        note(str(error), RED)
    except KeyboardInterrupt:
        pass
