"""The sources that a Chat Completions reply cites, as annotations of the Responses API."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from sinan_core.items import Item


def annotations_in(chunk: Item, message: Item) -> Iterator[Item]:
    """OpenAI and OpenRouter annotate the message, Azure gives it a context, and Perplexity and xAI list beside it."""
    context = message.get("context")
    lists = (
        message.get("annotations"),
        context.get("citations") if isinstance(context, dict) else None,
        chunk.get("search_results") or chunk.get("citations"),
    )
    for sources in lists:
        if isinstance(sources, list):
            yield from filter(None, map(_annotation, sources))


def _annotation(source: Any) -> Item | None:
    source = source.get("url_citation") or source if isinstance(source, dict) else {"url": source}
    if not isinstance(source, dict):
        return None
    url, title, path = (
        value if isinstance(value := source.get(key), str) else "" for key in ("url", "title", "filepath")
    )
    if url:
        span = {key: value if type(value := source.get(key)) is int else 0 for key in ("start_index", "end_index")}
        return {"type": "url_citation", "url": url, "title": title, **span}
    return {"type": "file_citation", "file_id": "", "filename": path or title, "index": 0} if path or title else None
