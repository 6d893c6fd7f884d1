"""Secrets from Secrets Manager, cached so that a rotation needs no deploy and an outage stops no run."""

from __future__ import annotations

from typing import NamedTuple

from botocore.exceptions import BotoCoreError, ClientError, HTTPClientError
from botocore.exceptions import ConnectionError as ConnectionFailed

from sinan_core import aws
from sinan_core.clock import Clock
from sinan_core.errors import RunError, RunErrorKind

CACHE_SECONDS = 300
_RECHECK_SECONDS = 15
_RETRY_DELAYS = (0.2, 1)
_PASSING = {"ThrottlingException", "TooManyRequestsException", "RequestLimitExceeded", "InternalServiceError"}


class _Cached(NamedTuple):
    text: str
    until: float


class SecretsCache:
    """While the service is throttled or down, the last value that it gave is used."""

    def __init__(self, endpoint: str | None, clock: Clock) -> None:
        self._endpoint = endpoint
        self._clock = clock
        self._cached: dict[str, _Cached] = {}

    def get(self, secret_id: str) -> str:
        """May block. Raises a `RunError` whose kind says whether trying again later can help."""
        cached = self._cached.get(secret_id)
        if cached and not self._clock.has_passed(cached.until):
            return cached.text
        delays = [] if cached else list(_RETRY_DELAYS)
        while True:
            try:
                answer = aws.client("secretsmanager", self._endpoint).get_secret_value(SecretId=secret_id)
                return self._keep(secret_id, answer["SecretString"].strip(), CACHE_SECONDS)
            except (BotoCoreError, ClientError, KeyError) as error:
                if not _is_passing(error):
                    message = "A key could not be read from Secrets Manager."
                    raise RunError(RunErrorKind.PROVIDER_AUTH, message) from error
                if cached:
                    return self._keep(secret_id, cached.text, _RECHECK_SECONDS)
                if not delays:
                    raise RunError(RunErrorKind.PROVIDER_ERROR, "Secrets Manager is not answering.") from error
            self._clock.pause_before_retry(delays.pop(0))

    def clear(self) -> None:
        self._cached.clear()

    def _keep(self, secret_id: str, text: str, seconds: float) -> str:
        self._cached[secret_id] = _Cached(text, self._clock.now() + seconds)
        return text


def _is_passing(error: Exception) -> bool:
    if isinstance(error, ClientError):
        status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
        return bool(status == 429 or status >= 500 or error.response["Error"]["Code"] in _PASSING)
    return isinstance(error, ConnectionFailed | HTTPClientError)
