"""Signed requests with retries. Every request of the API is safe to repeat once it has an idempotency key."""

import copy
import json
import random
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import quote, urlencode

import httpx2

from sinan_core.client.errors import ApiError, ClientError, Unreachable
from sinan_core.client.signing import Token, is_local, signer

_RETRIED = {408, 429, 500, 502, 503, 504}


@dataclass(frozen=True)
class Call:
    """One request. `path` is a tuple of segments, so that an id cannot reach another route."""

    method: str
    path: tuple[str, ...]
    body: Mapping[str, Any] | None = None
    query: Mapping[str, str] = field(default_factory=dict)
    headers: Mapping[str, str] = field(default_factory=dict)


class Connection:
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
        try:
            base = httpx2.URL(url.strip())
        except httpx2.InvalidURL as error:
            raise ClientError(f"{url!r} is not a URL: {error}") from error
        if base.scheme not in ("http", "https") or not base.host or base.query or base.fragment:
            raise ClientError(f"{url!r} is not a base URL such as https://ID.execute-api.REGION.amazonaws.com/STAGE.")
        self.url = str(base).rstrip("/")
        self.retries = retries
        self.http = httpx2.Client(
            auth=signer(base, token, region, credentials),
            headers=headers,
            timeout=httpx2.Timeout(timeout, connect=10),
            trust_env=not is_local(base),
        )
        self.headers: Mapping[str, str] = {}
        self.is_shared = False

    def with_headers(self, headers: Mapping[str, str]) -> Self:
        """One that sends these too, through the same pool. Closing it leaves the pool open."""
        other = copy.copy(self)
        other.headers, other.is_shared = {**self.headers, **headers}, True
        return other

    def close(self) -> None:
        if not self.is_shared:
            self.http.close()

    def json(self, call: Call) -> Any:
        return json_of(self.send(call))

    def send(self, call: Call, *, stream: bool = False) -> httpx2.Response:
        """The first successful response. With `stream` its body is unread, and the caller closes it."""
        attempt, key = 0, call.headers.get("Idempotency-Key")
        while True:
            last, asked = attempt >= self.retries, ""
            try:
                response = self.http.send(self._request(call), stream=stream)
                if response.is_success:
                    return response
                response.read()
                if last or response.status_code not in _RETRIED:
                    raise _refusal(response, key)
                asked = response.headers.get("retry-after", "")
            except httpx2.TransportError as error:
                if last:
                    raise Unreachable(f"No answer from {self.url}: {error}", key) from error
            time.sleep(min(int(asked), 30) if asked.isdecimal() else backoff(attempt))
            attempt += 1

    def _request(self, call: Call) -> httpx2.Request:
        if {"", ".", ".."} & set(call.path):
            raise ClientError("A name or id cannot be empty, '.' or '..'.")
        url = "/".join([self.url, *(quote(segment, safe="", errors="replace") for segment in call.path)])
        if call.query:
            url += "?" + urlencode(call.query, quote_via=quote)  # SigV4 needs %20, not +
        headers = {**self.headers, **call.headers}
        if call.body is None:
            return self.http.build_request(call.method, url, headers=headers)
        headers = {"Content-Type": "application/json", **headers}
        # A lone surrogate, as from undecodable terminal input, goes as its JSON escape for the API to judge.
        content = json.dumps(call.body, ensure_ascii=False).encode(errors="backslashreplace")
        return self.http.build_request(call.method, url, content=content, headers=headers)


def json_of(response: httpx2.Response) -> Any:
    try:
        return json.loads(response.read())
    except ValueError:
        raise ApiError(response.status_code, "not_json", f"{response.url} did not answer with JSON") from None


def backoff(attempt: int) -> float:
    return min(0.2 * 2.0 ** min(attempt, 6), 8) * random.uniform(0.5, 1)


def _refusal(response: httpx2.Response, key: str | None) -> ApiError:
    try:
        body = response.json()
        error = body.get("error") or body  # the gateway's own refusals are {"message": ...}
        message = error.get("message") or error["Message"]
        return ApiError(response.status_code, error.get("code", "gateway"), message, error.get("request_id"), key)
    except (ValueError, KeyError, AttributeError):
        return ApiError(response.status_code, "gateway", response.reason_phrase, None, key)
