"""One table's sessions and runs, and the way to use them from an event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, ParamSpec, TypeVar

from sinan_core.settings import Settings
from sinan_core.stores.history import History
from sinan_core.stores.rows import Rows
from sinan_core.stores.runs import Runs
from sinan_core.stores.sessions import Sessions
from sinan_core.stores.tables.table import Table

P = ParamSpec("P")
T = TypeVar("T")

# Not the loop's default pool, which slow synchronous tools can fill: a lease must be renewed on time.
_THREADS = ThreadPoolExecutor(32, "sinan-io")


async def off_loop(function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    return await asyncio.get_running_loop().run_in_executor(_THREADS, partial(function, *args, **kwargs))


class Store:
    def __init__(self, table: Table, lease_seconds: float = 30, retention_days: float = 0) -> None:
        self.rows = Rows(table, retention_days)
        history = History(self.rows)
        self.runs = Runs(self.rows, history, lease_seconds)
        self.sessions = Sessions(self.rows, history, lease_seconds)

    async def call(self, function: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        if self.rows.table.blocking:
            return await off_loop(function, *args, **kwargs)
        return function(*args, **kwargs)


def dynamodb_store(name: str, settings: Settings, client: Any = None) -> Store:
    from sinan_core.stores.tables.dynamodb import DynamoDBTable

    return Store(DynamoDBTable(name, settings.aws_endpoint, client), settings.lease_seconds, settings.retention_days)
