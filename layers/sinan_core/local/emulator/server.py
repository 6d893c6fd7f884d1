"""The emulator's HTTP server."""

import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from sinan_core.local.emulator.calls import Answer, AwsCall, AwsError
from sinan_core.local.emulator.limits import enforce
from sinan_core.local.loopback import Exchange, LoopbackServer

if TYPE_CHECKING:
    from sinan_core.local.emulator.backend import Backend

Interceptor = Callable[[AwsCall, Callable[[], Answer]], Answer]

_CREDENTIAL = re.compile(r"Credential=([^/]*)/[^/]*/[^/]*/([^/]*)/")
_VISIBILITY_TICK = 0.02

# moto's state belongs to the process, and its conditional writes are not thread-safe.
_turn = threading.Condition()


@cache
def _backend() -> "Backend":
    from sinan_core.local.emulator.backend import Backend  # Importing moto takes most of a second.

    return Backend()


class Emulator(LoopbackServer):
    """AWS on loopback. Calls take effect one at a time, and are listed in `calls` unless `record` is off."""

    def __init__(self, port: int = 0, *, record: bool = True) -> None:
        super().__init__(port)
        self.calls: list[AwsCall] = []
        self._record = record
        _backend()
        self._interceptors: list[Interceptor] = []

    @contextmanager
    def intercept(self, interceptor: Interceptor) -> Iterator[None]:
        """Pass each call to `interceptor(call, proceed)`, which returns `proceed()` or raises `AwsError`.

        Raising after `proceed()` makes a write that took effect and reported a failure. An interceptor may block
        without holding up other calls.
        """
        self._interceptors.append(interceptor)
        try:
            yield
        finally:
            self._interceptors.remove(interceptor)

    def handle(self, exchange: Exchange) -> None:
        try:
            call, proceed = self._read(exchange)
            if self._record:
                self.calls.append(call)
            for interceptor in self._interceptors.copy():
                proceed = partial(interceptor, call, proceed)
            answer = proceed()
        except AwsError as error:
            answer = error.answer
        except ConnectionError:
            raise
        except Exception as error:
            answer = AwsError("InternalFailure", f"The emulator failed: {error!r}", 500).answer
        exchange.answer(answer.status, answer.body, {"content-type": "application/x-amz-json-1.0", **answer.headers})

    def serves_pages(self, exchange: Exchange) -> bool:
        return _is_for_s3(exchange)

    def _read(self, exchange: Exchange) -> tuple[AwsCall, Callable[[], Answer]]:
        """The call, and what carries it out."""
        if _is_for_s3(exchange):
            from sinan_core.local.emulator.s3 import S3Request

            credential = _CREDENTIAL.search(exchange.headers.get("authorization", ""))
            request = S3Request(exchange, credential[1] if credential else "")
            return request.call, partial(_in_turn, request.apply)
        call = _read_call(exchange)
        return call, partial(self._apply, call, exchange)

    def _apply(self, call: AwsCall, exchange: Exchange) -> Answer:
        enforce(call)
        with _turn:
            if call.action == "sqs:ReceiveMessage":
                _await_message(call, exchange)
                call = replace(call, params={**call.params, "WaitTimeSeconds": 0})
            elif call.service == "sqs":
                _turn.notify_all()
            return _backend().apply(call, exchange.headers["x-amz-target"], self.url)


def _is_for_s3(exchange: Exchange) -> bool:
    """A form and a presigned address name no service."""
    credential = _CREDENTIAL.search(exchange.headers.get("authorization", ""))
    return credential[2] == "s3" if credential else "x-amz-target" not in exchange.headers and exchange.path != "/"


def _in_turn(apply: Callable[[], Answer]) -> Answer:
    with _turn:
        _turn.notify_all()  # a bucket may notify a queue
        return apply()


def _await_message(call: AwsCall, exchange: Exchange) -> None:
    """Long polling, done here because moto would wait while holding the lock."""
    deadline = time.monotonic() + call.params.get("WaitTimeSeconds", 0)
    while not exchange.client_left():
        if _backend().may_deliver(call) or time.monotonic() >= deadline:
            return
        _turn.wait(_VISIBILITY_TICK)
    raise ConnectionAbortedError


def _read_call(exchange: Exchange) -> AwsCall:
    credential = _CREDENTIAL.search(exchange.headers.get("authorization", ""))
    target = exchange.headers.get("x-amz-target")
    if credential is None or target is None:
        raise AwsError("UnknownOperationException", "The emulator takes signed calls in AWS's JSON protocol")
    try:
        params = json.loads(exchange.body)
    except ValueError as error:
        raise AwsError("SerializationException", str(error)) from error
    return AwsCall(credential[2], target.rpartition(".")[2], params, exchange.path.strip("/"), credential[1])
