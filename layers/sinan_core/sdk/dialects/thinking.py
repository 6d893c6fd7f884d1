"""Reasoning that a host leaves between tags at the start of the answer."""

from __future__ import annotations

_TAG_OF_FAMILY = {"gemini": "thought", "gemma": "thought", "gpt-oss": "reasoning"}


def tags_of(model: str) -> tuple[str, ...]:
    """Other tags may be the user's own way to lay out an answer."""
    return ("think", *(tag for family, tag in _TAG_OF_FAMILY.items() if family in model.lower()))


class Splitter:
    """Divides one message into its thought and its answer, however the text is cut into pieces."""

    def __init__(self, tags: tuple[str, ...]) -> None:
        self._openings = [f"<{tag}>" for tag in tags]
        self._closing = ""
        self._held = ""
        self._has_thought = False
        self._is_answering = not tags

    @property
    def is_thinking(self) -> bool:
        return bool(self._closing)

    def split(self, piece: str, *, last: bool = False) -> tuple[str, str]:
        """The thought and the answer in this piece. What may be the start of a tag waits for the next."""
        if self._is_answering:
            return "", piece
        text, self._held, thought = self._held + piece, "", ""
        if not self._has_thought:
            start = text.lstrip()
            if opening := next((each for each in self._openings if start.startswith(each)), None):
                text, self._closing, self._has_thought = start[len(opening) :], f"</{opening[1:]}", True
            elif not last and len(text) < 100 and any(each.startswith(start) for each in self._openings):
                self._held = text
                return "", ""
        if self._closing:
            thought, closing, text = text.partition(self._closing)
            if not closing:
                cut = thought.rfind("<")
                if not last and cut >= 0 and self._closing.startswith(thought[cut:]):
                    thought, self._held = thought[:cut], thought[cut:]
                return thought, ""
            self._closing = ""
        answer = text.lstrip() if self._has_thought else text
        self._is_answering = bool(answer)
        return thought, answer
