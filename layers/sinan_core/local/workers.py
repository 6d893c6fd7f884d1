"""What Lambda does with the worker function: one environment for each invocation at a time, reused when warm."""

import threading
import uuid
from collections.abc import Callable
from typing import Any, Protocol

from sinan_core.clock import REAL_CLOCK, Clock
from sinan_core.local.resources import ACCOUNT, REGION

Event = dict[str, Any]


class Handler(Protocol):
    def __call__(self, event: Event, context: Any, /) -> Any: ...

    def close(self) -> None: ...


class LambdaContext:
    function_name = "sinan-local-worker"
    function_version = "$LATEST"
    invoked_function_arn = f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{function_name}"
    memory_limit_in_mb = 1024

    def __init__(self, timeout: float, clock: Clock = REAL_CLOCK) -> None:
        self._clock = clock
        self.aws_request_id = str(uuid.uuid4())
        self._deadline = self._clock.now() + timeout

    def get_remaining_time_in_millis(self) -> int:
        return max(0, int((self._deadline - self._clock.now()) * 1000))


class WorkerPool:
    """`errors` lists what invocations raised."""

    def __init__(self, timeout: float, clock: Clock = REAL_CLOCK) -> None:
        self._clock = clock
        self.timeout = timeout
        self.errors: list[Exception] = []
        self._lock = threading.Lock()
        self._make: Callable[[], Handler] | None = None
        self._warm: list[Handler] = []

    def deploy(self, make: Callable[[], Handler] | None) -> None:
        """Use `make` for later invocations. Those that are running finish on the handler that they have."""
        with self._lock:
            self._make, outdated, self._warm = make, self._warm, []
        for handler in outdated:
            handler.close()

    def invoke(self, event: Event) -> Any:
        """A thread cannot be killed at its deadline, so an invocation that overruns fails when it returns."""
        with self._lock:
            make, handler = self._make, self._warm.pop() if self._warm else None
        if make is None:
            raise RuntimeError("No worker is deployed.")
        try:
            handler = handler or make()
            context = LambdaContext(self.timeout, self._clock)
            answer = handler(event, context)
            if not context.get_remaining_time_in_millis():
                raise TimeoutError(f"The worker ran past its timeout of {self.timeout:g} s.")
            return answer
        except Exception as error:
            self.errors.append(error)
            raise
        finally:
            if handler is not None:
                self._release(handler, make)

    def _release(self, handler: Handler, make: Callable[[], Handler]) -> None:
        with self._lock:
            if make is self._make:
                self._warm.append(handler)
                return
        handler.close()
