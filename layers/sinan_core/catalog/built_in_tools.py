"""The tools that an agent can list without their being registered."""

from __future__ import annotations

from typing import Any

from sinan_core.catalog.tool_definition import ToolDefinition
from sinan_core.run_info import current_run

ASK_USER = "ask_user"


async def ask_user(question: str, options: list[str] | None = None) -> Any:
    """Ask the user one question, and wait for the answer. Use it when you cannot go on without knowing.

    Args:
        question: The question, as the user will read it.
        options: The answers to choose from, if no other will do.
    """
    choices = {"enum": list(dict.fromkeys(options))} if options else {}
    return await current_run().ask(question, {"type": "string", **choices})


BUILT_IN_TOOLS = {ASK_USER: ToolDefinition(ASK_USER, ask_user, idempotent=True, resumable=True, visible=True)}
