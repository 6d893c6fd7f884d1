"""API keys. The table holds a hash of each; the key itself is shown once and never stored."""

import hashlib
import hmac
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime

from sinan_core import aws
from sinan_core.errors import SinanError

PREFIX = "sinan_"
_KEY = re.compile(rf"{PREFIX}(?P<id>[0-9a-f]{{16}})_[0-9a-f]{{64}}")
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,63}")
_FORMAT = "1"
# One partition lets a revocation by name read every key consistently, which an index could not.
_PARTITION = {"S": "key#api"}


@dataclass(frozen=True)
class ApiKey:
    """What is known of a key once it has been handed out."""

    id: str
    name: str
    created: str


class ApiKeys:
    """The keys in one table. Keys with the same name are the same caller, which is how a key is rotated."""

    def __init__(self, table: str, endpoint: str | None = None) -> None:
        self._table = table
        self._dynamodb = aws.client("dynamodb", endpoint)

    def create(self, name: str) -> str:
        """Make a key for the caller `key:NAME` and return it."""
        if not _NAME.fullmatch(name):
            raise SinanError(
                f"{name!r} cannot name a key. Use up to 64 ASCII letters, digits and . _ @ -, a letter or digit first."
            )
        key_id = secrets.token_hex(8)
        key = f"{PREFIX}{key_id}_{secrets.token_hex(32)}"
        row = {
            "pk": _PARTITION,
            "sk": {"S": key_id},
            "format": {"N": _FORMAT},
            "name": {"S": name},
            "sha256": {"S": _digest(key)},
            "created": {"S": datetime.now(UTC).isoformat(timespec="seconds")},
        }
        self._dynamodb.put_item(TableName=self._table, Item=row)
        return key

    def all(self) -> list[ApiKey]:
        """Every key, by name and then age."""
        pages = self._dynamodb.get_paginator("query").paginate(
            TableName=self._table,
            KeyConditionExpression="pk = :pk",
            ExpressionAttributeValues={":pk": _PARTITION},
            ConsistentRead=True,
        )
        keys = [ApiKey(row["sk"]["S"], row["name"]["S"], row["created"]["S"]) for row in pages.search("Items")]
        return sorted(keys, key=lambda key: (key.name, key.created))

    def revoke(self, name_or_id: str) -> list[ApiKey]:
        """Delete the key with this id, or all keys with this name, and return them."""
        keys = [key for key in self.all() if name_or_id in (key.id, key.name)]
        for key in keys:
            self._dynamodb.delete_item(TableName=self._table, Key={"pk": _PARTITION, "sk": {"S": key.id}})
        return keys

    def caller(self, key: str) -> str | None:
        """The caller that a live key stands for."""
        match = _KEY.fullmatch(key)
        if not match:
            return None
        row = self._dynamodb.get_item(
            TableName=self._table, Key={"pk": _PARTITION, "sk": {"S": match["id"]}}, ConsistentRead=True
        ).get("Item")
        if not row or row["format"]["N"] != _FORMAT or not hmac.compare_digest(row["sha256"]["S"], _digest(key)):
            return None
        return f"key:{row['name']['S']}"


def _digest(key: str) -> str:
    # A key is 256 random bits, so salting or stretching would add nothing.
    return hashlib.sha256(key.encode()).hexdigest()
