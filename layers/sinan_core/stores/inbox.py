"""Lists of the approvals that are open, so that an approver need not know a run's id.

A row only points to a run, whose record is the truth. It is written before the run pauses, so that none is missing, and
may be left over after a crash. It holds no arguments, and expires with its approval.
"""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter

from sinan_core.plain_json import dumps
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import LAST, Rows, decoding, digest
from sinan_core.stores.tables.table import Row, Write
from sinan_core.types.runs import Approval
from sinan_core.types.users import Identity

EVERYTHING = "all"
"""The list that every approval is in."""


@dataclass(frozen=True)
class Listed:
    """Enough of an approval to tell who may decide on it."""

    position: str
    """Its place in each list, where older runs come first."""
    run_pk: str
    entry_agent: str
    requester: Identity
    approval: Approval


class Inbox:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def add(self, record: RunRecord, approval: Approval, lists: Collection[str]) -> None:
        """Put an approval in these lists, beside the one of everything."""
        pks = [_pk(name) for name in (EVERYTHING, *lists)]
        content = {
            "run": record.pk,
            "entry": record.agent,
            "owner": record.owner,
            "identity": record.identity.to_stored(),
            "approval": replace(approval, arguments=None).to_dict(),
        }
        fields = {"data": dumps(content), "expires": math.ceil(approval.expires_at or 0)}
        position = position_of(record, approval)
        first = Write("put", pks[0], position, {**fields, "lists": dumps(pks)})
        self._rows.write(first, *(Write("put", pk, position, fields) for pk in pks[1:]))

    def remove(self, position: str) -> None:
        if row := self._rows.get(_pk(EVERYTHING), position):
            self._rows.write(*(Write("delete", pk, position) for pk in json.loads(row["lists"])))

    def after(self, lists: Iterable[str], position: str) -> Iterator[Listed]:
        """What any of these lists holds after a position, in order and once each."""
        scans = [self._rows.scan(_pk(name), f"{position}!", LAST) for name in lists]
        for _, same in groupby(heapq.merge(*scans, key=itemgetter("sk")), itemgetter("sk")):
            if not self._rows.expired(row := next(same)):
                yield _listed(row)


def position_of(record: RunRecord, approval: Approval) -> str:
    return f"{record.created:013d}{digest(record.pk, approval.id)}"


def _pk(name: str) -> str:
    return f"inbox#{digest(name)}"


def _listed(row: Row) -> Listed:
    with decoding("approval"):
        data = json.loads(row["data"])
        requester = Identity.from_stored(data["owner"], data["identity"])
        return Listed(row["sk"], data["run"], data["entry"], requester, Approval.parse(data["approval"]))
