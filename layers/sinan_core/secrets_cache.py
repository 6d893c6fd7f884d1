"""Secrets for the user's code and for providers, cached so that a rotation needs no deploy and an outage stops no run.

Every program imports this module, so botocore is imported only when Secrets Manager is asked.
"""

from __future__ import annotations

import asyncio
import os
import re
import threading
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from sinan_core.clock import REAL_CLOCK, Clock
from sinan_core.errors import RunError, RunErrorKind, ToolError

CACHE_SECONDS = 300
_RECHECK_SECONDS = 15
_RETRY_DELAYS = (0.2, 1)
_PASSING = {"ThrottlingException", "TooManyRequestsException", "RequestLimitExceeded", "InternalServiceError"}

# Not a loop's default pool: that ends with its loop, and the user's program can fill it.
_THREADS = ThreadPoolExecutor(32, "sinan-secrets")


class SecretUnavailable(RunError, ToolError):
    """The message never holds a value, so it is logged and shown. `passing` says that trying again later can help."""

    def __init__(self, message: str, *, passing: bool = False) -> None:
        super().__init__(RunErrorKind.UNKNOWN, message)
        self.passing = passing


class _Cached(NamedTuple):
    text: str
    until: float


class SecretsCache:
    """Secrets Manager, for any thread's event loop. While it is throttled or down, its last value is used."""

    def __init__(self, endpoint: str | None, clock: Clock) -> None:
        self._endpoint = endpoint
        self._clock = clock
        self._lock = threading.Lock()
        self._cached: dict[str, _Cached] = {}
        self._fetches: dict[str, Future[str]] = {}

    async def get(self, secret_id: str) -> str:
        """Raises `SecretUnavailable`. Callers that ask at the same time share one fetch."""
        with self._lock:
            cached = self._cached.get(secret_id)
            if cached and not self._clock.has_passed(cached.until):
                return cached.text
            fetch = self._fetches.get(secret_id)
            if fetch is None or fetch.done():
                fetch = Future()
                fetch.set_running_or_notify_cancel()  # so that a caller who gives up cannot cancel it for the others
                _THREADS.submit(self._settle, fetch, secret_id)
                self._fetches[secret_id] = fetch
        return await asyncio.wrap_future(fetch)

    def clear(self) -> None:
        with self._lock:
            self._cached.clear()
            self._fetches.clear()

    def _settle(self, fetch: Future[str], secret_id: str) -> None:
        try:
            fetch.set_result(self._fetch(secret_id))
        except Exception as error:
            fetch.set_exception(error)

    def _fetch(self, secret_id: str) -> str:
        from botocore.exceptions import BotoCoreError, ClientError

        from sinan_core import aws

        cached = self._cached.get(secret_id)
        delays = [] if cached else list(_RETRY_DELAYS)
        while True:
            try:
                answer = aws.client("secretsmanager", self._endpoint).get_secret_value(SecretId=secret_id)
                break
            except (BotoCoreError, ClientError) as error:
                reason, passing = _diagnosis(error)
                if not passing:
                    self._cached.pop(secret_id, None)  # a later outage must not bring back what was withdrawn
                    raise SecretUnavailable(f"Secrets Manager did not give it ({reason}).") from error
                if cached:
                    return self._keep(secret_id, cached.text, _RECHECK_SECONDS)
                if not delays:
                    raise SecretUnavailable("Secrets Manager is not answering.", passing=True) from error
            self._clock.pause_before_retry(delays.pop(0))
        if "SecretString" not in answer:
            raise SecretUnavailable("Secrets Manager holds it as bytes, not as text.")
        return self._keep(secret_id, answer["SecretString"].strip(), CACHE_SECONDS)

    def _keep(self, secret_id: str, text: str, seconds: float) -> str:
        self._cached[secret_id] = _Cached(text, self._clock.now() + seconds)
        return text


def _diagnosis(error: Exception) -> tuple[str, bool]:
    """The failure's name, and whether it is likely to pass."""
    from botocore.exceptions import ClientError, HTTPClientError
    from botocore.exceptions import ConnectionError as ConnectionFailed

    if isinstance(error, ClientError):
        code = error.response["Error"]["Code"]
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return code, bool(status == 429 or status >= 500 or code in _PASSING)
    return type(error).__name__, isinstance(error, ConnectionFailed | HTTPClientError)


@dataclass(eq=False)
class _Project:
    env_files: tuple[Path, ...]
    manager: SecretsCache | None


_served: list[_Project] = []
_ON_LAMBDA = SecretsCache(None, REAL_CLOCK)


async def get_secret(name: str) -> str:
    """The text of a secret. Raises a `SinanError` that says what to set if there is none.

    For `crm-token`, that is the variable `SINAN_SECRET_CRM_TOKEN`, or else the same in the project's `.env`, or else,
    on Lambda or in a local stack, the secret of that name in Secrets Manager.
    """
    variable = f"SINAN_SECRET_{re.sub(r'[^A-Za-z0-9]', '_', name).upper()}"
    if text := os.environ.get(variable, "").strip():
        return text
    project = next(reversed(_served), None) or _this_program()
    if text := await asyncio.wrap_future(_THREADS.submit(_in_files, project.env_files, variable)):
        return text
    failure, advice = f"The secret {name!r} is not available.", f"Set {variable} in the environment or in .env"
    if project.manager is None:
        raise SecretUnavailable(f"{failure} {advice}.")
    try:
        return await project.manager.get(name)
    except SecretUnavailable as error:
        remedy = "" if error.passing else f" {advice}, or store it in Secrets Manager and list its ARN in SecretArns."
        raise SecretUnavailable(f"{failure} {error}{remedy}", passing=error.passing) from error.__cause__


@contextmanager
def project_secrets(config_dir: Path, manager: SecretsCache | None = None) -> Iterator[None]:
    """While this lasts, `get_secret` reads the `.env` beside this catalog, and this Secrets Manager if any."""
    _served.append(project := _Project((config_dir.resolve().parent / ".env", Path(".env")), manager))
    try:
        yield
    finally:
        _served.remove(project)


def forget_secrets() -> None:
    """Drop what `get_secret` has fetched on Lambda."""
    _ON_LAMBDA.clear()


def _this_program() -> _Project:
    """Only Lambda asks the real Secrets Manager, so that no test or local program does."""
    return _Project((Path(".env"),), _ON_LAMBDA if os.environ.get("AWS_LAMBDA_FUNCTION_NAME") else None)


def _in_files(paths: tuple[Path, ...], variable: str) -> str:
    for path in filter(os.path.isfile, paths):
        from sinan_core.env_file import read_env_file

        try:
            if text := read_env_file(path).get(variable, "").strip():
                return text
        except (OSError, UnicodeDecodeError) as error:  # the second would carry the file's contents
            raise SecretUnavailable(f"{path} cannot be read as UTF-8 text ({type(error).__name__}).") from None
    return ""
