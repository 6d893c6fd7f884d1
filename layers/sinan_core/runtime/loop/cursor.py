"""How far a conversation has got on this pass, and whether it must stop."""

from __future__ import annotations

from typing import NamedTuple

from sinan_core.items import HOSTED_APPROVAL, Item, calls_in, id_of_call
from sinan_core.runtime.journal.contents import Contents, calls_of
from sinan_core.runtime.journal.entries import Response
from sinan_core.runtime.journal.history import shown_output
from sinan_core.runtime.journal.places import CallPlace, ConversationPlace, ResponsePlace
from sinan_core.runtime.journal.waits import graver


class MadeCall(NamedTuple):
    place: CallPlace
    item: Item
    shown_name: str
    """The tool's name as the caller may see it."""
    is_handoff: bool


class Cursor:
    """Gives each response and call its place as the SDK's loop comes to it."""

    def __init__(self, journal: Contents, conversation: ConversationPlace) -> None:
        self._journal = journal
        self.conversation = conversation
        self._responses = 0
        self._calls: dict[str, MadeCall] = {}
        self._due: set[str] = set()
        self.used_ids: set[str] = set()
        self.hosted_approvals: dict[str, tuple[MadeCall, str]] = {}
        """The provider's requests for approval so far, by id, each with the agent that was answering."""
        self._deferred: Exception | None = None

    @property
    def next(self) -> ResponsePlace:
        return self.conversation.turn(self._responses)

    @property
    def recorded(self) -> Response | None:
        """The next response, if an earlier attempt got it."""
        return self._journal.get(self.next.response)

    @property
    def calls(self) -> dict[str, MadeCall]:
        """The last response's calls, by call id."""
        return self._calls

    def advance(self, response: Response, handoffs: set[str], *, replayed: bool) -> None:
        self._due = {name for name, offered in response.offered.items() if offered and replayed} - handoffs
        names = {id_of_call(item): item.get("name", "") for item in calls_in(shown_output(response))}
        self._calls = {}
        for place, call in calls_of(self.next, response).items():
            made = MadeCall(place, call, names.get(id_of_call(call), ""), call.get("name") in handoffs)
            self._calls.setdefault(id_of_call(call), made)
            if call["type"] == HOSTED_APPROVAL:
                self.hosted_approvals[id_of_call(call)] = made, response.agent
        self.used_ids.update(self._calls)
        self._responses += 1

    def take_up(self, call_id: str) -> MadeCall:
        """Note that the loop has come to a call of the last response."""
        call = self._calls[call_id]
        self._due.discard(call.item["name"])
        return call

    def was_enabled(self, name: str) -> bool | None:
        """What the journal says of a tool or handoff at this point, if anything.

        The loop asks before each model call, and again between a response and its calls.
        """
        if name in self._due:
            return True
        if not (recorded := self.recorded):
            return None
        is_called = any(call.get("name") == name for call in calls_in(recorded.output))
        return recorded.offered.get(name) if is_called else True

    def defer(self, error: Exception) -> None:
        """Raise this after the response's other calls have finished; raising now would have the SDK cancel them."""
        self._deferred = graver(self._deferred, error)

    def raise_deferred(self) -> None:
        if self._deferred:
            raise self._deferred
