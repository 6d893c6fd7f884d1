"""`sinan run` and `sinan chat`."""

import io
import os
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from sinan_core.cli.chat import Chat
from sinan_core.cli.check import load
from sinan_core.cli.follower import Follower
from sinan_core.cli.sign_in import SignIn, signed_in
from sinan_core.cli.terminal import DIM, note, say
from sinan_core.client import ApiError, Client
from sinan_core.errors import SinanError
from sinan_core.settings import Settings
from sinan_core.types.runs import PAUSED

_LEFT_WAITING = 3


def run(
    agent: str,
    message: str,
    attach: list[Path],
    url: str | None,
    config: Path,
    session: str | None,
    **who: Unpack[SignIn],
) -> int:
    out = sys.stdout
    with _stack(url, config) as address, signed_in(address, who) as client:
        files = [client.upload(path) for path in attach]
        try:
            stream = client.stream(agent, [message, *files] if files else message, session_id=session)
        except ApiError as error:
            if error.status == 404:
                _choose(client, agent)
            raise
        result = Follower(client, out).follow(stream)
    if url and (result.status in PAUSED or result.detached):
        note(f"sinan chat --session {shlex.quote(result.session_id)} picks up what is still open")
    if result.status in PAUSED:
        return _LEFT_WAITING
    return 0 if result.success else 1


def chat(agent: str | None, url: str | None, config: Path, session: str | None, **who: Unpack[SignIn]) -> int:
    out = sys.stdout
    with _stack(url, config) as address, signed_in(address, who) as client:
        has_open_runs = Chat(client, _choose(client, agent), session, out).hold()
    return _LEFT_WAITING if has_open_runs else 0


def _choose(client: Client, agent: str | None) -> str:
    names = [each.name for each in client.agents()]
    if agent is None and names:
        return names[0]
    if agent is None or agent not in names:
        raise SinanError(f"there is no agent {agent or 'to talk to'}. Valid: {', '.join(names) or 'none'}")
    return agent


@contextmanager
def _stack(url: str | None, config: Path) -> Iterator[str]:
    """The URL to talk to."""
    if url:
        yield url
        return
    from sinan_core.local.stack import Stack

    os.environ.setdefault("POWERTOOLS_LOG_LEVEL", "WARNING")
    try:
        settings = replace(Settings.from_env(), config_dir=config)
    except ValueError as error:
        raise SinanError(str(error)) from error
    with redirect_stdout(_Aside()), Stack(load(config), settings) as stack:
        if sys.stdin.isatty():  # a run may come to wait for somebody else, who needs to know where it is
            say(f"A throwaway stack is at {stack.url} until this command ends.", DIM, file=sys.stderr)
        yield stack.url


class _Aside(io.StringIO):
    """Sends what the stack and its tools print to standard error, and drops metrics."""

    def write(self, text: str) -> int:
        if not text.startswith('{"_aws"'):
            say(text, DIM, file=sys.stderr, end="")
        return len(text)
