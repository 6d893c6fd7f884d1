"""A stored conversation, for a front end that has been loaded anew."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass

from sinan_core.doors.http.protocols.attachments import with_address
from sinan_core.doors.http.protocols.chats import Chat, stand_in_id
from sinan_core.doors.http.protocols.following import follow
from sinan_core.doors.http.protocols.parts import Attached, Closed, Ending, Grew, Opened, Part, Passage, StepBegan
from sinan_core.plain_json import as_text
from sinan_core.types.sessions import Turn

_READ_AT_ONCE = 4


@dataclass(frozen=True)
class ToldTurn:
    turn: Turn
    message_id: str
    attachments: list[Attached]
    answer_id: str
    parts: list[Part]
    ending: Ending | None
    """`None` if the run is not the session's, as after a fork. The parts then hold only the answer."""


async def read_history(chat: Chat, limit: int, cursor: int | None = None) -> tuple[list[ToldTurn], int | None]:
    """The newest turns, oldest first, and the cursor of those before them."""
    turns, more = await chat.page(limit, cursor)
    room, taken = asyncio.Semaphore(_READ_AT_ONCE), set[str]()

    async def tell(turn: Turn, message_id: str) -> ToldTurn:
        answer_id = turn.run_id or f"answer-{message_id}"
        async with room:
            sent = [await with_address(chat.exchange, file) for file in turn.files if not file.tool]
            if not (record := await chat.run(turn.run_id)):
                returned = [await with_address(chat.exchange, file) for file in turn.files if file.tool]
                return ToldTurn(turn, message_id, sent, answer_id, [*returned, *_answer_of(turn, answer_id)], None)
            following = await follow(chat.exchange, record)
            ending = await following.so_far()
        return ToldTurn(turn, message_id, sent, answer_id, following.past, ending)

    def own_id(turn: Turn) -> str:
        if turn.message_id is None or turn.message_id in taken:
            return stand_in_id(turn)
        taken.add(turn.message_id)
        return turn.message_id

    return await asyncio.gather(*(tell(turn, own_id(turn)) for turn in reversed(turns))), more


def _answer_of(turn: Turn, answer_id: str) -> list[Part]:
    if turn.response is None:
        return []
    passage, text = Passage("text", f"{answer_id}-answer"), as_text(turn.response)
    return [StepBegan(), Opened(passage), Grew(passage, text), Closed(passage, text, turn.citations)]
