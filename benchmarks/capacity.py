"""DynamoDB's billing rules, applied to items in its wire format."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

from sinan_core.local.emulator.limits import item_bytes

Item = dict[str, Any]

TABLE_KEY = ("pk", "sk")


class Index(NamedTuple):
    key: tuple[str, str]
    projected: tuple[str, ...] = ()


INDEXES = (Index(("ipk", "isk"), ("label",)), Index(("opk", "osk")))


def read_units(items: Iterable[Item], *, consistent: bool) -> float:
    """One unit for each 4 KB that a request reads, and half that when it may be stale. A miss costs the minimum."""
    return max(1, math.ceil(sum(map(item_bytes, items)) / 4096)) * (1 if consistent else 0.5)


def write_units(before: Item, after: Item, *, transactional: bool = False) -> int:
    """One unit for each 1 KB of the larger version of the item, doubled in a transaction. `{}` is no item."""
    return max(1, math.ceil(max(item_bytes(before), item_bytes(after)) / 1024)) * (2 if transactional else 1)


def index_units(index: Index, before: Item, after: Item) -> int:
    """What the same write costs in an index: a changed index key is a delete and a put."""
    old, new = _index_entry(index, before), _index_entry(index, after)
    if old == new:
        return 0
    if old and new and any(old[name] != new[name] for name in index.key):
        return write_units(old, {}) + write_units({}, new)
    return write_units(old, new)


def _index_entry(index: Index, item: Item) -> Item:
    indexed = all(name in item for name in index.key)
    return {name: item[name] for name in (*TABLE_KEY, *index.key, *index.projected) if indexed and name in item}
