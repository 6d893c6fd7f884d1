"""Keeping the SDK's `Runner` from starting any run in this process, for a while."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner


@contextmanager
def refusing_runs(refuse: Callable[[], NoReturn]) -> Iterator[None]:
    class Refusing(AgentRunner):
        def run(self, *args: Any, **options: Any) -> NoReturn:
            refuse()

        run_sync = run_streamed = run

    before = get_default_agent_runner()
    set_default_agent_runner(Refusing())
    try:
        yield
    finally:
        set_default_agent_runner(before)
