"""`sinan run` and `sinan chat`."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from dataclasses import replace
from pathlib import Path

from sinan_core.cli.check import load
from sinan_core.cli.display import Display
from sinan_core.cli.terminal import DIM, RED, YELLOW, say
from sinan_core.client import ApiError, Client, ClientError, Run, Stream
from sinan_core.errors import SinanError
from sinan_core.settings import Settings

_EXIT_STATUS = {"completed": 0, "requires_action": 3}


def run(agent: str, message: str, url: str | None, config: Path, session: str | None, region: str | None) -> int:
    display = Display(sys.stdout)
    with _client(url, config, region) as client:
        try:
            stream = client.stream(agent, message, session_id=session)
        except ApiError as error:
            if error.status == 404:
                _choose(client, agent)
            raise
        return _EXIT_STATUS.get(_turn(client, stream, display).status, 1)


def chat(agent: str | None, url: str | None, config: Path, session: str | None, region: str | None) -> None:
    out = sys.stdout
    if sys.stdin.isatty():
        with suppress(ImportError):
            import readline  # noqa: F401 (line editing and recall for input())
    with _client(url, config, region) as client:
        agent = _choose(client, agent)
        say(
            f"Talking to {agent}. Ctrl-C cancels a turn, /new starts a new session, /quit leaves.", DIM, file=sys.stderr
        )
        if session and (unfinished := client.current_run(session)):
            _turn(client, client.events(unfinished.run_id), Display(out))
        while True:
            with redirect_stdout(out):
                message = _read()
            if message == "/quit":
                return
            if message == "/new":
                session = None
            elif message:
                session = _chat_turn(client, agent, message, session, Display(out))


def _read() -> str:
    try:
        return input("> " if sys.stdin.isatty() else "").lstrip("\ufeff").strip()
    except EOFError:
        return "/quit"
    except UnicodeDecodeError as error:
        raise SinanError(f"the input is not {error.encoding} text") from error


def _chat_turn(client: Client, agent: str, message: str, session: str | None, display: Display) -> str | None:
    """One turn, which no failure or interruption lets end the chat. Returns the session to go on with."""
    stream = None
    try:
        _turn(client, stream := client.stream(agent, message, session_id=session), display)
    except ClientError as error:
        display.note(str(error), RED)
    except KeyboardInterrupt:
        pass
    return (stream and stream.session_id) or session


def _turn(client: Client, stream: Stream, display: Display) -> Run:
    """Show a run to its end, asking for approvals on the way. Ctrl-C cancels it."""
    try:
        while True:
            with stream:
                for event in stream:
                    display.event(event)
                run = stream.result()
            decisions = [decision for approval in run.approvals if (decision := display.ask(approval))]
            if not decisions:
                break
            try:
                stream = client.approve_streamed(run.run_id, decisions)
            except ApiError as error:
                if error.status != 403:
                    raise
                approvers = sorted({name for approval in run.approvals for name in approval.approvers})
                display.note(f"this decision is for {', '.join(approvers)} to make", YELLOW)
                break
    except KeyboardInterrupt:
        if stream.run_id:
            display.ending(client.cancel(stream.run_id))
        raise
    display.ending(run)
    return run


def _choose(client: Client, agent: str | None) -> str:
    names = [each.name for each in client.agents()]
    if agent is None and names:
        return names[0]
    if agent is None or agent not in names:
        raise SinanError(f"there is no agent {agent or 'to talk to'}. Valid: {', '.join(names) or 'none'}")
    return agent


@contextmanager
def _client(url: str | None, config: Path, region: str | None) -> Iterator[Client]:
    if url:
        with Client(url, token=os.environ.get("SINAN_TOKEN") or None, region=region) as client:
            yield client
        return
    from sinan_core.local.stack import Stack

    os.environ.setdefault("POWERTOOLS_LOG_LEVEL", "WARNING")
    try:
        settings = replace(Settings.from_env(), config_dir=config)
    except ValueError as error:
        raise SinanError(str(error)) from error
    with redirect_stdout(_Aside()), Stack(load(config), settings) as stack, Client(stack.url) as client:
        yield client


class _Aside(io.StringIO):
    """Sends what the stack and its tools print to standard error, and drops metrics."""

    def write(self, text: str) -> int:
        if not text.startswith('{"_aws"'):
            say(text, DIM, file=sys.stderr, end="")
        return len(text)
