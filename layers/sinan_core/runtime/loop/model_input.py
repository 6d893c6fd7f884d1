"""The input of a conversation's model calls: its history, and what has happened in this turn."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from sinan_core.catalog import AgentDefinition
from sinan_core.items import Item, ToolOutput, references_in, without_references
from sinan_core.plain_json import dumps
from sinan_core.runtime.files.for_model import ModelFiles, Room, Sent
from sinan_core.runtime.loop.repairs import Repair, differs, repaired, with_media_refused
from sinan_core.runtime.loop.window import capped, window
from sinan_core.stores.head import Repairs
from sinan_core.stores.turn_rows import TurnItems

_LEAST_HISTORY_CHARS = 200


class ModelInput:
    """History joins the input here rather than in the SDK's loop, which would copy it at every step.

    When the provider refuses a request, `shrink` or `simplify` change what is sent for the rest of the turn.
    """

    def __init__(
        self, turns: Sequence[TurnItems] = (), repairs: Repairs | None = None, files: ModelFiles | None = None
    ) -> None:
        self._files = files
        self._room = Room()
        self._sent = Sent()
        self._turns = [_with_repair(turn, repairs) for turn in turns] if repairs and any(repairs) else list(turns)
        self._attachments: dict[str, tuple[str, ToolOutput]] = {}
        self._window_chars: int | None = None
        self._history: list[Item] = []
        self._history_chars = 0
        self._this_turn: list[Item] = []
        self._repair = Repair.NONE
        self.media_refused = False
        """Whether the images and PDFs of this turn's message are left out, because the provider would not take them."""

    @property
    def repair(self) -> Repair:
        return self._repair

    def attach(self, call_id: str, in_loop: str, content: ToolOutput) -> None:
        """Send this as the call's result in place of the text that the SDK's loop has, unless a filter changes that."""
        self._attachments[call_id] = in_loop, content

    def compose(self, this_turn: Sequence[Item], agent: AgentDefinition) -> list[Item]:
        self._history, self._history_chars = self._window(agent)
        self._this_turn = [capped(self._with_attachment(item), agent.max_tool_result_chars) for item in this_turn]
        if self.media_refused:
            self._this_turn = with_media_refused(self._this_turn)
        return repaired(self._history, self._repair) + repaired(self._this_turn, min(self._repair, Repair.PLAIN))

    async def with_files(self, items: list[Item]) -> list[Item]:
        """What `compose` gave, with each stored file's content or a note in place of its reference."""
        if self._files is None:
            return [without_references(item, remark="") for item in items] if references_in(items) else items
        items, self._sent = await self._files.put_in(items, self._room)
        return items

    def release_files(self) -> None:
        if self._files:
            self._files.release()

    def take_history(self, agent: AgentDefinition) -> list[Item]:
        """Give up the history: to the SDK's loop if a handoff must see it there, or for good."""
        history, self._turns = self._window(agent)[0], []
        return history

    @contextmanager
    def undone_on_failure(self) -> Iterator[None]:
        """What was tried on a model that never answered is no reason to send the next one less."""
        before = self._window_chars, self._repair, self._room, self.media_refused
        try:
            yield
        except Exception:
            self._window_chars, self._repair, self._room, self.media_refused = before
            raise

    def shrink(self) -> bool:
        """After an overflow, send less. False if nothing is left to drop.

        Earlier files go before any words do. If this turn's files are too much even alone, the words come back.
        """
        sent, room = self._sent, self._room
        if sent.earlier_turns:
            self._room = room._replace(earlier_turns=False)
        elif sent.text_chars > self._history_chars:
            self._room = room._replace(earlier_turns=False, text_chars=sent.text_chars // 2)
        elif self._history_chars:
            self._halve_history()
        elif sent.media_bytes:
            self._room, self._window_chars = Room(earlier_turns=False, media_bytes=0), None
        else:
            return False
        return True

    def _halve_history(self) -> None:
        """Or drop it, once it hardly matters."""
        half = self._history_chars // 2
        self._window_chars = half if half > max(_LEAST_HISTORY_CHARS, len(dumps(self._this_turn)) // 16) else 0

    def simplify(self) -> bool:
        """After any other refusal. False if there is no simpler form to try.

        The message's own images and PDFs are suspected first, since the provider has taken the earlier ones.
        """
        if self._sent.media_bytes and with_media_refused(self._this_turn) != self._this_turn:
            self.media_refused = True
        elif self._repair < Repair.PLAIN and differs(self._history + self._this_turn, Repair.PLAIN):
            self._repair = Repair.PLAIN
        elif self._repair < Repair.BARE and differs(self._history, Repair.BARE):
            self._repair = Repair.BARE
        else:
            return False
        return True

    def _window(self, agent: AgentDefinition) -> tuple[list[Item], int]:
        limits = agent.history_window
        chars = limits.max_chars if self._window_chars is None else self._window_chars
        return window(self._turns, chars, limits.max_items, agent.max_tool_result_chars)

    def _with_attachment(self, item: Item) -> Item:
        if item.get("type") == "function_call_output" and item["call_id"] in self._attachments:
            in_loop, content = self._attachments[item["call_id"]]
            if item["output"] == in_loop:
                return {**item, "output": content}
        return item


def _with_repair(turn: TurnItems, repairs: Repairs) -> TurnItems:
    """A turn as it is sent once an earlier run has found that the provider refuses it. Number 0 is not a stored one."""
    if not 0 < turn.number <= max(repairs):
        return turn
    return TurnItems.of(repaired(turn.items, Repair.BARE if turn.number <= repairs.bare else Repair.PLAIN), turn.number)
