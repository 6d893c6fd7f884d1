"""Hands calls to moto, and corrects it where it is slower than it need be or differs from AWS.

This is the one module that reaches into moto's models. Nothing here is thread-safe: the server holds a lock.
"""

import hashlib
import json
import time
from collections import OrderedDict, defaultdict
from collections.abc import Hashable, Iterator
from contextlib import ExitStack, contextmanager
from importlib import import_module
from typing import Any

from moto.core.model_instances import reset_model_data
from moto.core.models import DEFAULT_ACCOUNT_ID
from moto.core.request import Request
from moto.dynamodb.models import dynamodb_backends
from moto.dynamodb.models.dynamo_type import DynamoType
from moto.sqs.models import sqs_backends

from sinan_core.local.emulator.calls import Answer, AwsCall, AwsError

REGION = "us-east-1"
_HANDLERS = {
    "dynamodb": "DynamoHandler",
    "sqs": "SQSResponse",
    "events": "EventsHandler",
    "secretsmanager": "SecretsManagerResponse",
}


class _Recent:
    """What was noted within the last `seconds`."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: OrderedDict[Hashable, tuple[float, Any]] = OrderedDict()

    def get(self, key: Hashable) -> Any:
        while self._entries and next(iter(self._entries.values()))[0] < time.monotonic():
            self._entries.popitem(last=False)
        return self._entries.get(key, (0, None))[1]

    def note(self, key: Hashable, value: Any) -> None:
        self._entries[key] = (time.monotonic() + self._seconds, value)


class Backend:
    """Every caller shares one account and region, whatever it signed with."""

    def __init__(self) -> None:
        self._transactions = _Recent(600)
        self._sent = _Recent(300)

    def apply(self, call: AwsCall, target: str, url: str) -> Answer:
        if call.service not in _HANDLERS:
            raise AwsError("UnknownOperationException", f"The emulator serves only s3, {', '.join(_HANDLERS)}")
        match call.action:
            case "dynamodb:TransactWriteItems":
                return self._transact(call, target, url)
            case "dynamodb:Query":
                with _only_matching_rows(call.params):
                    return _dispatch(call, target, url)
            case "sqs:SendMessage" | "sqs:SendMessageBatch":
                with self._deduplicating(_queue(call)):
                    return _dispatch(call, target, url)
            case "sqs:ReceiveMessage" if queue := _queue(call):
                # moto releases timed-out messages one by one as it delivers, which reorders a FIFO group.
                queue.pending_messages.difference_update(queue.messages)
        return _dispatch(call, target, url)

    def may_deliver(self, call: AwsCall) -> bool:
        """False only if this ReceiveMessage would surely come back empty."""
        queue = _queue(call)
        if queue is None:
            return True
        busy = {message.group_id for message in queue.pending_messages if queue.fifo_queue and not message.visible}
        return any(message.group_id not in busy for message in queue.messages)

    def _transact(self, call: AwsCall, target: str, url: str) -> Answer:
        """A transaction repeated with its ClientRequestToken succeeds without being applied again."""
        token = call.params.get("ClientRequestToken")
        digest = hashlib.sha256(json.dumps(call.params, sort_keys=True).encode()).digest()
        if earlier := self._transactions.get(token):
            if earlier != digest:
                raise AwsError("IdempotentParameterMismatchException", "The token was used with other parameters")
            return Answer(200, b"{}", {})
        keys = defaultdict(list)
        for item in call.params["TransactItems"]:
            for write in item.values():
                keys[write["TableName"]].append(write.get("Key") or write.get("Item") or {})
        with ExitStack() as stack:
            for table, touched in keys.items():
                stack.enter_context(_only_touched_rows(table, touched))
            answer = _dispatch(call, target, url)
        if token and answer.status == 200:
            self._transactions.note(token, digest)
        return answer

    @contextmanager
    def _deduplicating(self, queue: Any) -> Iterator[None]:
        """SQS remembers a deduplication id for five minutes; moto only while its message is in the queue."""
        if queue is None or not queue.fifo_queue:
            yield
            return
        before = len(queue._messages)
        yield
        by_group = queue.deduplication_scope == "messageGroup"
        for message in queue._messages[before:]:
            key = (queue.name, queue.created_timestamp, by_group and message.group_id, message.deduplication_id)
            if self._sent.get(key):
                queue._messages.remove(message)
            else:
                self._sent.note(key, True)


def _dispatch(call: AwsCall, target: str, url: str) -> Answer:
    handler = getattr(import_module(f"moto.{call.service}.responses"), _HANDLERS[call.service])
    version = "1.0" if call.service in ("dynamodb", "sqs") else "1.1"
    sent = {"X-Amz-Target": target, "Content-Type": f"application/x-amz-json-{version}"}
    request = Request.from_primitives("POST", f"{url}/", sent, json.dumps(call.params).encode())
    try:
        status, headers, body = handler.dispatch(request)
    finally:
        reset_model_data()  # moto otherwise keeps every row and copy that it ever made.
    kept = {name.lower(): str(value) for name, value in headers.items() if name.lower().startswith("x-amz")}
    return Answer(int(status), body.encode() if isinstance(body, str) else body, kept)


def _queue(call: AwsCall) -> Any:
    name = call.params.get("QueueUrl", "").rpartition("/")[2]
    return sqs_backends[DEFAULT_ACCOUNT_ID][REGION].queues.get(name)


def _tables() -> dict[str, Any]:
    return dynamodb_backends[DEFAULT_ACCOUNT_ID][REGION].tables


@contextmanager
def _only_touched_rows(name: str, keys: list[dict[str, Any]]) -> Iterator[None]:
    """Show a transaction only the rows that it names: moto copies the whole table for each of its actions."""
    table = _tables().get(name)
    if table is None or not all(table.hash_key_attr in key and table.range_key_attr in key for key in keys):
        yield
        return
    rows, table.items = table.items, defaultdict(dict)
    for key in keys:
        pk, sk = DynamoType(key[table.hash_key_attr]), DynamoType(key[table.range_key_attr])
        if sk in rows.get(pk, ()):
            table.items[pk][sk] = rows[pk].pop(sk)
    try:
        yield
    finally:
        table = _tables()[name]  # A rollback puts a copy in the table's place.
        for pk, partition in table.items.items():
            rows[pk].update(partition)
        table.items = rows


@contextmanager
def _only_matching_rows(query: dict[str, Any]) -> Iterator[None]:
    """Show a query only rows whose partition key is among its values: moto sorts the whole table for each one."""
    table = _tables().get(query.get("TableName", ""))
    values = [DynamoType(value) for value in query.get("ExpressionAttributeValues", {}).values() if "S" in value]
    if table is None or table.range_key_attr is None or "KeyConditionExpression" not in query:
        yield
        return
    rows = table.items
    index = next((index for index in table.all_indexes() if index.name == query.get("IndexName")), table)
    attribute = next(key["AttributeName"] for key in index.schema if key["KeyType"] == "HASH")
    if {"AttributeName": attribute, "AttributeType": "S"} not in table.attr:
        pass
    elif index is table:
        table.items = {pk: rows[pk] for pk in values if pk in rows}
    else:
        table.items = defaultdict(dict)
        for pk, partition in rows.items():
            for sk, row in partition.items():
                if attribute in row.attrs and row.attrs[attribute] in values:
                    table.items[pk][sk] = row
    try:
        yield
    finally:
        table.items = rows
