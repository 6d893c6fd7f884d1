"""Markdown as a tree of JSON. The page builds its nodes from that, so it never parses HTML."""

from collections.abc import Iterable, Iterator

from markdown_it import MarkdownIt
from markdown_it.token import Token
from typing_extensions import TypedDict

MAX_CHARS = 100_000
"""A longer text is shown as it was written."""
_MAX_DEPTH = 40
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["table", "strikethrough"])


class Element(TypedDict):
    tag: str
    attrs: dict[str, str | int | float]
    children: list["Element | str"]


def parse(text: str) -> list[Element | str]:
    if len(text) > MAX_CHARS:
        return [Element(tag="p", attrs={}, children=[text])]
    blocks: list[Element | str] = []
    open_lists = [blocks]
    for token in _flattened(_PARSER.parse(text)):
        if token.nesting < 0:
            open_lists.pop()
        elif token.nesting == 0:
            open_lists[-1].append(_leaf(token))
        elif token.hidden or len(open_lists) > _MAX_DEPTH:  # its content goes to its parent
            open_lists.append(open_lists[-1])
        else:
            element = Element(tag=token.tag, attrs=token.attrs, children=[])
            open_lists[-1].append(element)
            open_lists.append(element["children"])
    return blocks


def _flattened(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from (token.children or ()) if token.type == "inline" else (token,)


def _leaf(token: Token) -> Element | str:
    match token.type:
        case "softbreak" | "hardbreak":
            return "\n"
        case "fence" | "code_block":
            language = token.info.strip().partition(" ")[0]
            return Element(tag="pre", attrs={"language": language}, children=[token.content.removesuffix("\n")])
        case "code_inline" | "image" | "hr":
            return Element(tag=token.tag, attrs=token.attrs, children=[token.content])
    return token.content
