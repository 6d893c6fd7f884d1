"""Lists of the approvals that are open, so that an approver need not know a run's id.

A row only points to a run, whose record is the truth. It is written before the run pauses, so that none is missing, and
may be left over after a crash. It holds no arguments, and expires with its approval.
"""

from __future__ import annotations

import heapq
import json
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter

from sinan_core.plain_json import dumps
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import LAST, Rows, decoding, digest
from sinan_core.stores.tables.table import Row, Write
from sinan_core.types.runs import Approval
from sinan_core.types.users import Identity, is_a_name

EVERYTHING = "all"
"""The list that every approval is in."""

_WRITES_IN_A_TRANSACTION = 100


@dataclass(frozen=True)
class Listed:
    """Enough of an approval to tell who may decide on it."""

    position: str
    """Its place in each list, where older runs come first."""
    run_pk: str
    entry_agent: str
    requester: Identity
    approval: Approval

    @classmethod
    def of(cls, record: RunRecord, approval: Approval) -> Listed:
        position = f"{record.created:013d}{digest(record.pk, approval.id)}"
        return cls(position, record.pk, record.agent, record.identity, replace(approval, arguments=None))

    @property
    def lists(self) -> set[str]:
        """Who may decide can change with the catalog, so these go by whose run it is, and not by role."""
        tenant = [] if self.requester.tenant is None else [tenant_list(self.requester.tenant)]
        named = [name_list(name) for name in self.approval.approvers if is_a_name(name)]
        return {EVERYTHING, owner_list(self.requester.owner), *tenant, *named}


class Inbox:
    def __init__(self, rows: Rows) -> None:
        self._rows = rows

    def add(self, approvals: Iterable[Listed]) -> None:
        self._write(Write("put", _pk(name), each.position, _fields(each)) for each in approvals for name in each.lists)

    def remove(self, approvals: Iterable[Listed]) -> None:
        self._write(Write("delete", _pk(name), each.position) for each in approvals for name in each.lists)

    def after(self, lists: Iterable[str], position: str) -> Iterator[Listed]:
        """What any of these lists holds after a position, in order and once each."""
        scans = [self._rows.scan(_pk(name), f"{position}!", LAST) for name in lists]
        for _, same in groupby(heapq.merge(*scans, key=itemgetter("sk")), itemgetter("sk")):
            if not self._rows.expired(row := next(same)):
                yield _listed(row)

    def _write(self, writes: Iterator[Write]) -> None:
        while some := list(islice(writes, _WRITES_IN_A_TRANSACTION)):
            self._rows.write(*some)


def owner_list(owner: str) -> str:
    return f"owner:{owner}"


def tenant_list(tenant: str) -> str:
    return f"tenant:{tenant}"


def name_list(approver: str) -> str:
    return f"name:{approver}"


def _pk(name: str) -> str:
    return f"inbox#{digest(name)}"


def _fields(listed: Listed) -> Row:
    content = {
        "run": listed.run_pk,
        "entry": listed.entry_agent,
        "owner": listed.requester.owner,
        "identity": listed.requester.to_stored(),
        "approval": listed.approval.to_dict(),
    }
    return {"data": dumps(content), "expires": math.ceil(listed.approval.expires_at or 0)}


def _listed(row: Row) -> Listed:
    with decoding("approval"):
        data = json.loads(row["data"])
        requester = Identity.from_stored(data["owner"], data["identity"])
        return Listed(row["sk"], data["run"], data["entry"], requester, Approval.parse(data["approval"]))
