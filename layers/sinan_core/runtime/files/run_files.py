"""The files of one run: what its guardrails and tools read, what its tools return, and what stays afterwards."""

from __future__ import annotations

import hashlib
import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from sinan_core.errors import Refusal, StorageUnavailable, ToolError
from sinan_core.items import Item, is_reference, references_in, text_part
from sinan_core.run_info import RunInfo
from sinan_core.runtime.files import kinds
from sinan_core.runtime.files.attaching import file_parts_of
from sinan_core.runtime.journal.contents import Contents
from sinan_core.runtime.journal.entries import Result
from sinan_core.runtime.journal.places import ROOT, ConversationPlace
from sinan_core.runtime.request import RunRequest
from sinan_core.sdk.failures import log_fields
from sinan_core.stores.head import Head
from sinan_core.stores.record import RunRecord
from sinan_core.stores.rows import digest
from sinan_core.stores.store import Store
from sinan_core.stores.turn_rows import TurnItems
from sinan_core.types.files import File, FileInfo

log = logging.getLogger("sinan")


@dataclass(frozen=True)
class RunFiles:
    """`listed` and `read` block, and are what `current_run()` gives a tool."""

    store: Store
    record: RunRecord
    request: RunRequest
    journal: Contents
    cut_head: Head | None = None
    """For an edit, the session's head without the turns that it replaces."""
    lasting: Sequence[Item] = ()
    """What the model is still told of those turns."""

    def info(self, place: str = "") -> RunInfo:
        return replace(self.request.info(self.record, place), stored_files=self)

    def listed(self) -> list[FileInfo]:
        """The session also holds files that are not the conversation's, such as those of a message that waits."""
        copies, origin = self.store.files.in_session(self.record.session), self.request.origin
        held = {copy.info.file_id for copy in copies}
        earlier = self._earlier_references() if held else []
        # The turn that has detached this call may still be open, and so not in the history.
        of_origin = [copy.info for copy in copies if origin and copy.is_held_by(origin["run_id"])]
        parts = [*earlier, *(file.as_part() for file in of_origin if not file.tool), *self._references]
        return list({each["file_id"]: FileInfo.parse(each) for each in parts if each["file_id"] in held}.values())

    def read(self, file_id: str) -> File:
        """No guardrail has seen the files of the messages that wait in line."""
        waiting = {*self._head().queue} - {self.record.run_id}
        if not (file := self.store.files.whole(self.record.session, file_id, but=waiting)):
            raise ToolError("This conversation has no file with that id.")
        return file

    async def readable_in(self, references: Iterable[Mapping[str, Any]]) -> list[str]:
        """What a guardrail can judge of these files: their names, and then the content of each that is text."""
        files = {part["file_id"]: FileInfo.parse(part) for part in references}.values()
        texts = ["\n".join(map(kinds.own_words_in, files))] if files else []
        for file in files:
            if kinds.may_be_text(file.media_type):
                whole = await self.store.call(self.store.files.whole, self.record.session, file.file_id)
                texts += [text] if whole and (text := kinds.text_in(whole)) else []
        return texts

    async def let_through(self, references: Sequence[Item], passed: bool) -> bool:
        """Whether the files that a call has returned may be shown. If not, they go now.

        An attempt that crashed may have removed them without recording its verdict, which then stands.
        """
        if not (file_ids := {part["file_id"] for part in references}):
            return passed
        in_session = await self.store.call(self.store.files.in_session, self.record.session)
        copies = [copy for copy in in_session if copy.info.file_id in file_ids]
        if passed and file_ids == {copy.info.file_id for copy in copies}:
            return True
        await self.store.call(self.store.files.remove, copies)
        return False

    async def give(self, files: Sequence[File], tool: str, call_key: str) -> list[Item]:
        """Store what a tool has returned. Never raises: the tool has run, so its result must be recorded."""
        return [await self._give(file, tool, call_key) for file in files]

    async def keep(self, only: Iterable[FileInfo] | None = None) -> None:
        """Call this before the attempt's last write, which is what makes the references last.

        A run that ends gives the `only` files that its turn has.
        """
        if references := self._references:
            file_ids = {part["file_id"] for part in references} if only is None else {file.file_id for file in only}
            session, run_id, ends = self.record.session, self.record.run_id, only is not None
            await self.store.call(self.store.files.keep_for_run, session, run_id, file_ids, renew=ends)

    async def prune(self, wanted: Iterable[FileInfo]) -> None:
        """Call this after the run's last write: a process that has lost the run must not remove anything."""
        try:
            if self._references:
                file_ids = {file.file_id for file in wanted}
                await self.store.call(self.store.files.prune, self.record.session, self.record.run_id, file_ids)
        except (StorageUnavailable, Refusal) as error:  # what is left goes with the session
            log.error("A run's surplus files could not be removed", extra=log_fields(error))

    def _head(self) -> Head:
        """A read that fails here fails a tool, whose call is not made again, and not the attempt."""
        return self.store.rows.patiently(lambda: self.store.line.head(self.record.session))

    def _earlier_references(self) -> list[Item]:
        head = self.cut_head or self._head()
        turns = (TurnItems.from_row(self.store.rows, row) for row in self.store.history.between(head, 1, head.turns))
        return references_in(chain((item for turn in turns for item in turn.items), self.lasting))

    @property
    def _references(self) -> list[Mapping[str, Any]]:
        return [*file_parts_of(self.request), *_returned(self.journal.all(Result))]

    async def _give(self, file: File, tool: str, call_key: str) -> Item:
        media_type, name = kinds.described(file.media_type, file.name)
        not_given = f"The tool has run, but the user does not get its file {name!r}"
        if not 0 < len(file.data) <= kinds.MAX_FILE_BYTES:
            return text_part(f"{not_given}: a file must have 1 to {kinds.MAX_FILE_BYTES:,} bytes.")

        def add() -> FileInfo:
            file_id = f"file_{digest(call_key, media_type, name, hashlib.sha256(file.data).hexdigest())}"
            info = FileInfo(file_id, media_type, name, len(file.data), tool)
            self.store.files.add(self._head(), self.record.run_id, info, file.data)
            return info

        try:
            return dict((await self.store.call(add)).as_part())
        except (StorageUnavailable, Refusal) as error:
            log.error("A tool's file could not be stored", extra={"tool": tool, **log_fields(error)})
            return text_part(f"{not_given}, because it could not be stored.")


def returned_in(result: Result) -> list[Item]:
    """The references to the files that a call has returned."""
    return [] if isinstance(result.output, str) else [part for part in result.output if is_reference(part)]


def shown_files(journal: Contents, conversation: ConversationPlace = ROOT) -> list[FileInfo]:
    """What the conversation's tools have returned, as far as its output guardrails have passed it."""
    results = (journal.get(call.result) for call in journal.calls(conversation))
    return [FileInfo.parse(part) for part in _returned(result for result in results if result and result.shown)]


def _returned(results: Iterable[Result]) -> list[Item]:
    return [part for result in results for part in returned_in(result)]
