"""How much of a conversation is put in front of the model. Storage is never cut."""

from __future__ import annotations

from collections.abc import Sequence

from sinan_core.stores.history import Item, Turn


def shortened(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}\n[Cut here: only the first {limit:,} of {len(text):,} characters are shown.]"


def capped(item: Item, limit: int) -> Item:
    """The item, with no more than `limit` characters if it is a tool's text result."""
    return {**item, "output": shortened(item["output"], limit)} if _oversized(item, limit) else item


def weight(turn: Turn, limit: int) -> int:
    """A turn's size once its tool results are capped."""
    return turn.chars if turn.chars <= limit else sum(_capped_turn(turn, limit)[1])


def window(turns: Sequence[Turn], max_chars: int, max_items: int | None, limit: int) -> tuple[list[Item], int]:
    """The newest items that fit and start at a user message, oldest first, and their size."""
    items: list[Item] = []
    sizes: list[int] = []
    for turn in reversed(turns):
        more_items, more_sizes = (turn.items, turn.sizes) if turn.chars <= limit else _capped_turn(turn, limit)
        items += more_items
        sizes += more_sizes
    start = max(len(items) - max_items, 0) if max_items is not None else 0
    chars = sum(sizes[start:])
    # A whole history may open with anything; one that was cut, here or by expiry, must not open inside an exchange.
    whole = start == 0 and chars <= max_chars and (not items or "role" in items[0])
    while not whole and start < len(items) and (chars > max_chars or items[start].get("role") != "user"):
        chars -= sizes[start]
        start += 1
    return items[start:], chars


def _oversized(item: Item, limit: int) -> bool:
    return (
        item.get("type") == "function_call_output" and isinstance(item["output"], str) and len(item["output"]) > limit
    )


def _capped_turn(turn: Turn, limit: int) -> tuple[list[Item], list[int]]:
    sizes = [limit if _oversized(item, limit) else size for item, size in zip(turn.items, turn.sizes, strict=True)]
    return [capped(item, limit) for item in turn.items], sizes
