"""A run's record: its request while it is open, and its result once it has stopped."""

from __future__ import annotations

import json
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from sinan_core.stores.head import SessionKey
from sinan_core.stores.rows import Payload, digest, dumps, now_ms
from sinan_core.stores.tables.table import Row, Write

Status = Literal["queued", "in_progress", "requires_action", "completed", "failed", "cancelled", "deleted"]

RECORD = "run"
DUE_LISTINGS = tuple(f"due#{shard}" for shard in range(8))
"""Runs that need looking after are listed here, spread out so that no index partition takes all the writes."""


def run_pk(caller: str, run_id: str) -> str:
    return f"run#{digest(caller, run_id)}"


def step_key(number: int) -> str:
    return f"step#{number:08d}"


@dataclass(frozen=True)
class RunRecord:
    caller: str
    run_id: str
    session_id: str
    agent: str
    status: Status
    fingerprint: str
    """Of the request, to tell a repeat from another request under the same id."""
    local: bool = False
    """Started by a library call, whose live objects no other process has."""
    created: int = field(default_factory=now_ms)
    expires: int | None = None
    attempts: int = 0
    crashes: int = 0
    failures: int = 0
    busy_ms: int = 0
    decisions: dict[str, dict[str, Any]] = field(default_factory=dict)
    approvers: list[str] = field(default_factory=list)
    unannounced: bool = False
    due: int | None = None
    """When the sweep should next look at it."""
    request: Payload | None = None
    result: Payload | None = None
    w: str | None = None

    @classmethod
    def of(cls, row: Row) -> RunRecord:
        return cls(**json.loads(row["state"]), request=row.get("request"), result=row.get("result"), w=row["w"])

    @cached_property
    def pk(self) -> str:
        return run_pk(self.caller, self.run_id)

    @cached_property
    def session(self) -> SessionKey:
        return SessionKey(self.caller, self.session_id)

    @property
    def running(self) -> bool:
        return self.status in ("queued", "in_progress")

    @property
    def ended(self) -> bool:
        return not self.running and self.status != "requires_action"

    def write(self, **expect: Any) -> Write:
        state = {name: getattr(self, name) for name in _STATE}
        row: Row = {"state": dumps(state), "request": self.request, "result": self.result}
        if self.due is not None:
            row["ipk"] = DUE_LISTINGS[int(self.pk[-2:], 16) % len(DUE_LISTINGS)]
            row["isk"] = f"{self.due:013d}{self.pk}"
            row["label"] = dumps([self.caller, self.run_id])
        elif self.ended:
            row["expires"] = self.expires
        return Write("put", self.pk, RECORD, row, expect)


_STATE = tuple(name for name in RunRecord.__dataclass_fields__ if name not in ("request", "result", "w"))
