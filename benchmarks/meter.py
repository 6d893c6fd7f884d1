"""A proxy in front of the AWS emulator that records each call with the capacity that AWS would bill for it."""

import http.client
import json
import re
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from benchmarks.capacity import INDEXES, TABLE_KEY, Item, index_units, read_units, write_units
from sinan_core.local.emulator.limits import item_bytes
from sinan_core.local.loopback import Exchange, LoopbackServer

Headers = dict[str, str]


@dataclass
class Call:
    """One round trip. `started` and `ended` are on the machine's monotonic clock."""

    service: str
    operation: str
    started: float
    ended: float = 0
    read_units: float = 0
    write_units: int = 0
    index_units: int = 0
    bytes_read: int = 0
    bytes_written: int = 0
    index_partitions: list[tuple[str, int]] = field(default_factory=list)


def sequential(calls: Iterable[Call]) -> int:
    """The longest chain of calls of which each began after the one before had been answered."""
    length, free = 0, 0.0
    for call in sorted(calls, key=lambda call: call.ended):
        if call.started >= free:
            length, free = length + 1, call.ended
    return length


class Meter(LoopbackServer):
    """`latency` holds back each answer, so that calls made together are seen to overlap."""

    def __init__(self, emulator_url: str, latency: float = 0.01) -> None:
        super().__init__()
        self._emulator = urlsplit(emulator_url).netloc
        self._latency = latency
        self._calls: list[Call] = []
        self._lock = threading.Lock()

    def handle(self, exchange: Exchange) -> None:
        status, headers, body = self._relay(exchange.path, dict(exchange.headers), exchange.body)
        exchange.answer(status, body, headers)

    def take(self) -> list[Call]:
        """The calls since this was last asked."""
        with self._lock:
            calls, self._calls = self._calls, []
        return calls

    def _relay(self, path: str, headers: Headers, request: bytes) -> tuple[int, Headers, bytes]:
        service = re.findall(r"/([\w-]+)/aws4_request", headers["Authorization"])[0]
        call = Call(service, headers["X-Amz-Target"].rpartition(".")[2], time.monotonic())
        with self._lock:
            parameters = json.loads(request)
            rows = _written_rows(call.operation, parameters) if service == "dynamodb" else []
            before = [self._row(headers, row) for row in rows]
            reply = self._send(path, headers, request)
            for row, old in zip(rows, before, strict=True):
                _bill_write(call, old, self._row(headers, row))
            if service == "dynamodb" and not rows:
                self._bill_read(call, headers, parameters)
            self._calls.append(call)
        time.sleep(self._latency)
        call.ended = time.monotonic()
        return reply

    def _bill_read(self, call: Call, headers: Headers, parameters: dict[str, Any]) -> None:
        """Reads are billed for whole items, before any filter or projection, so ask again without those."""
        if call.operation == "GetItem":
            items = [self._row(headers, {name: parameters[name] for name in ("TableName", "Key")})]
        elif call.operation == "Query":
            items = self._ask(headers, "Query", _unfiltered(parameters)).get("Items", [])
        else:
            raise NotImplementedError(f"The meter has no billing rule for {call.operation}")
        call.bytes_read = sum(map(item_bytes, items))
        call.read_units = read_units(items, consistent=parameters.get("ConsistentRead", False))

    def _row(self, headers: Headers, row: dict[str, Any]) -> Item:
        return dict(self._ask(headers, "GetItem", row).get("Item", {}))

    def _ask(self, headers: Headers, operation: str, parameters: dict[str, Any]) -> Any:
        headers = {**headers, "X-Amz-Target": f"DynamoDB_20120810.{operation}"}
        return json.loads(self._send("/", headers, json.dumps(parameters).encode())[2])

    def _send(self, path: str, headers: Headers, body: bytes) -> tuple[int, Headers, bytes]:
        connection = http.client.HTTPConnection(self._emulator)
        try:
            connection.request("POST", path, body, {**headers, "Content-Length": str(len(body))})
            response = connection.getresponse()
            return response.status, {name.lower(): value for name, value in response.getheaders()}, response.read()
        finally:
            connection.close()


def _written_rows(operation: str, parameters: dict[str, Any]) -> list[dict[str, Any]]:
    """The table and key of each item that a request is billed a write for, condition checks included."""
    match operation:
        case "PutItem" | "UpdateItem" | "DeleteItem":
            actions = [parameters]
        case "TransactWriteItems":
            actions = [action for entry in parameters["TransactItems"] for action in entry.values()]
        case "BatchWriteItem":
            tables = parameters["RequestItems"].items()
            actions = [{"TableName": name, **each} for name, batch in tables for row in batch for each in row.values()]
        case _:
            return []
    return [
        {"TableName": action["TableName"], "Key": action.get("Key") or {key: action["Item"][key] for key in TABLE_KEY}}
        for action in actions
    ]


def _bill_write(call: Call, before: Item, after: Item) -> None:
    call.bytes_written += item_bytes(after)
    call.write_units += write_units(before, after, transactional=call.operation == "TransactWriteItems")
    for index in INDEXES:
        if units := index_units(index, before, after):
            call.index_units += units
            call.index_partitions.append(({**before, **after}[index.key[0]]["S"], units))


def _unfiltered(query: dict[str, Any]) -> dict[str, Any]:
    used = set(re.findall(r"[#:]\w+", query["KeyConditionExpression"]))
    plain = {name: value for name, value in query.items() if name not in ("FilterExpression", "ProjectionExpression")}
    for group in ("ExpressionAttributeNames", "ExpressionAttributeValues"):
        if kept := {name: value for name, value in plain.pop(group, {}).items() if name in used}:
            plain[group] = kept
    return plain
