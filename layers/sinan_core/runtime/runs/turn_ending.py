"""What a run that ends leaves in its session: its turn, the items for the model, and the changes to the head."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, replace

from sinan_core.errors import RunErrorKind
from sinan_core.items import WITHHELD, Item
from sinan_core.runtime.journal.history import stopped_items, turn_items
from sinan_core.runtime.journal.journal import Journal
from sinan_core.runtime.journal.lasting import harmless_tools
from sinan_core.runtime.journal.places import ROOT
from sinan_core.runtime.loop.repairs import Repair, with_media_refused
from sinan_core.runtime.request import RunRequest
from sinan_core.runtime.runs.cuts import Cut
from sinan_core.runtime.runs.run_view import turn_of
from sinan_core.stores.head import HeadFields
from sinan_core.stores.lease import Lease
from sinan_core.stores.turn_rows import EndedTurn
from sinan_core.types.runs import Run
from sinan_core.types.sessions import Message


@dataclass(frozen=True)
class TurnEnding:
    lease: Lease
    journal: Journal
    request: RunRequest

    def kept_message(self, kind: RunErrorKind | None) -> Message | None:
        """The user's message, if it has passed the input guardrails. `kind` is that of the run's error."""
        first = ROOT.turn(0)
        admitted = first.admitted in self.journal or first.response in self.journal
        blocked = kind is RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE
        return self.request.message if admitted and not (blocked or self.request.origin) else None

    def items(self, kind: RunErrorKind | None, answer: str | None = None) -> tuple[list[Item], str | None]:
        """The items, and for a stopped turn the part of its answer that was shown."""
        message = WITHHELD if kind is RunErrorKind.INPUT_GUARDRAIL_TRIPWIRE else self.request.message
        if self._was_stopped(kind):
            return stopped_items(message, self.journal, self.journal.live_text)
        return turn_items(message, self.journal, completed=kind is None, answer=answer), None

    def takes_place_of(self, run: Run) -> str | None:
        """The run that this one replaces. If it has failed or was blocked, the old turns stay, so nothing is lost."""
        return self.request.replace if run.success or self._was_stopped(run.error_kind) else None

    def ended(self, run: Run, items: list[Item], shown: str | None, cut: Cut | None, now: float) -> EndedTurn:
        turn = turn_of(self.lease.record, run, self.request, self.kept_message(run.error_kind))
        turn = replace(turn, response=shown or turn.response, ended_at=now)
        if any(response.media_refused for _, response in self.journal.responses()):
            items = with_media_refused(items)
        lasting = cut.lasting if cut else []
        have_acted = {item.get("name") for item in lasting}
        return EndedTurn(
            turn, [*lasting, *items], [name for name in harmless_tools(self.journal) if name not in have_acted]
        )

    def head_fields(self, cut: Cut | None) -> HeadFields:
        fields = self._repairs() | self._kept_agent()
        if cut:
            fields |= {"gaps": cut.head.gaps.to_field(), "epoch": secrets.token_hex(8)}
        return fields

    def _was_stopped(self, kind: RunErrorKind | None) -> bool:
        return kind is RunErrorKind.CANCELLED and bool(self.kept_message(kind))

    def _kept_agent(self) -> HeadFields:
        """The turn of a detached call leaves the conversation where it is, if the user has turned to another agent."""
        head = self.lease.head
        has_moved_on = self.request.origin and head.entry not in (None, self.lease.record.agent)
        return {"entry": head.entry, "agent": head.agent} if has_moved_on else {}

    def _repairs(self) -> HeadFields:
        """Have later turns sent in the form that the provider has just taken, without being refused first."""
        repair = max((response.repair for _, response in self.journal.responses()), default=Repair.NONE)
        fields: HeadFields = {}
        if repair >= Repair.PLAIN:
            fields["plain"] = self.lease.head.turns + 1
        if repair >= Repair.BARE:
            fields["bare"] = self.lease.head.turns
        return fields
