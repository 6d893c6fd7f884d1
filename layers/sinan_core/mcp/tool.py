"""One registered tool as MCP clients see and call it."""

import base64
import copy
import json
import logging
from collections.abc import Sequence
from functools import cached_property
from typing import Any
from urllib.parse import quote

import anyio
from agents import Agent, FunctionTool, ToolInputGuardrail
from agents.function_schema import function_schema
from agents.tool_context import ToolContext
from mcp_types import (
    AudioContent,
    BlobResourceContents,
    CallToolResult,
    ContentBlock,
    EmbeddedResource,
    ImageContent,
    ResourceLink,
    TextContent,
    Tool,
    ToolAnnotations,
)

from sinan_core.catalog import MCPToolConfig
from sinan_core.catalog.resolved import ResolvedTool
from sinan_core.errors import RunErrorKind
from sinan_core.mcp.context import MCPContextFactory
from sinan_core.run_info import current_run
from sinan_core.runtime.files.kinds import described
from sinan_core.runtime.tool_calls import ToolCall
from sinan_core.runtime.tool_results import ToolResult, as_parts
from sinan_core.sdk.arguments import schema_problems
from sinan_core.sdk.callee import context_without_agent
from sinan_core.sdk.failures import classify_run_error, log_fields, safe_message
from sinan_core.sdk.function_tools import python_function
from sinan_core.types.files import File
from sinan_core.user_code import call_user_code

NEEDS_APPROVAL = "needs an approval that MCP cannot wait for"

log = logging.getLogger("sinan")


class ServedTool:
    def __init__(
        self,
        tool: FunctionTool,
        config: MCPToolConfig,
        guardrails: Sequence[ToolInputGuardrail[Any]],
        factory: MCPContextFactory,
    ) -> None:
        self._tool = tool
        self._resolved = ResolvedTool.undescribed(tool)
        self._config = config
        self._guardrails = guardrails
        self._factory = factory

    @cached_property
    def listing(self) -> Tool:
        hints = self._config.annotations.model_dump(exclude_none=True)
        return Tool(
            name=self._tool.name,
            description=self._tool.description,
            input_schema=_input_schema(self._tool),
            annotations=ToolAnnotations.model_validate(hints) if hints else None,
        )

    async def call(self, arguments: dict[str, Any]) -> CallToolResult:
        run = {"run_id": current_run().run_id, "tool": self._tool.name}
        try:
            result = self._invalid(arguments) or await self._in_context(arguments)
        except Exception as error:
            log.error("An MCP call failed", extra=run | log_fields(error))
            known = classify_run_error(error) is not RunErrorKind.UNKNOWN
            result = ToolResult.error(safe_message(error) if known else f"The call {run['run_id']} failed.")
        log.info("An MCP call ended", extra={**run, "failed": result.failed})
        parts = [*as_parts(result.output), *map(_as_part, result.files)]
        return CallToolResult(content=[_content(part) for part in parts], is_error=result.failed)

    def _invalid(self, arguments: dict[str, Any]) -> ToolResult | None:
        """What a provider's strict mode does for an agent: only arguments of the listed shape reach guardrails."""
        # A Python function's patterns are checked by pydantic, in a dialect that `re` cannot always read.
        problems = schema_problems(
            self.listing.input_schema, arguments, ("pattern",) if python_function(self._tool) else ()
        )
        return ToolResult.error(f"Invalid arguments for {self._tool.name}: {problems}") if problems else None

    async def _in_context(self, arguments: dict[str, Any]) -> ToolResult:
        tool, text = self._tool, json.dumps(arguments, ensure_ascii=False)
        value = await call_user_code(self._factory.create_context)
        try:
            return await self._carry_out(context_without_agent(value, tool, current_run().run_id, text))
        finally:
            try:
                with anyio.CancelScope(shield=True):
                    await call_user_code(self._factory.cleanup, value)
            except Exception as error:  # the tool has run: reporting a failure would invite a repeat
                log.error("Cleaning up an MCP context failed", extra=log_fields(error))

    async def _carry_out(self, context: ToolContext[Any]) -> ToolResult:
        tool = self._tool
        if callable(tool.is_enabled) and not await call_user_code(tool.is_enabled, context, Agent(name="mcp")):
            return ToolResult.error(f"{tool.name} is not enabled.")
        call = await ToolCall.validate(self._resolved, context, context.tool_arguments)
        if isinstance(call, ToolResult):
            return call
        if blocked := await call.screen(self._guardrails):
            return blocked
        if await call.needs_approval():
            return ToolResult.error(f"This call of {tool.name} {NEEDS_APPROVAL}. It has not been run.")
        return await call.run()


def _input_schema(tool: FunctionTool) -> dict[str, Any]:
    """The model's schema, except that a parameter with a default stays optional, which strict mode forbids."""
    schema = copy.deepcopy(tool.params_json_schema)
    if tool.strict_json_schema and (function := python_function(tool)):
        lax = function_schema(function, strict_json_schema=False, use_docstring_info=False).params_json_schema
        nested = [(model, lax.get("$defs", {}).get(name, model)) for name, model in schema.get("$defs", {}).items()]
        for strict, original in [(schema, lax), *nested]:
            if "required" in strict:
                strict["required"] = [name for name in strict["required"] if name in original.get("required", ())]
    return {"type": "object", **schema}


def _as_part(file: File) -> dict[str, Any]:
    """An MCP call has no session to store a file in, so its client gets the content."""
    media_type, name = described(file.media_type, file.name)
    url = f"data:{media_type};base64,{base64.b64encode(file.data).decode()}"
    return {"image_url" if media_type.startswith("image/") else "file_data": url, "filename": name}


def _content(part: dict[str, Any]) -> ContentBlock:
    """One of the provider's content parts, as MCP writes it."""
    if "text" in part:
        return TextContent(text=part["text"])
    source = part.get("image_url") or part.get("file_url") or part.get("file_data")
    name = part.get("filename") or "result"
    if source is None:
        return TextContent(text=f"[file {part.get('file_id')} at the model provider]")
    if not (part.get("file_data") or source.startswith("data:")):
        return ResourceLink(uri=source, name=name)
    header, _, data = source.rpartition(",")
    mime_type = header.removeprefix("data:").partition(";")[0] or "application/octet-stream"
    if part.get("image_url"):
        return ImageContent(data=data, mime_type=mime_type)
    if mime_type.startswith("audio/"):
        return AudioContent(data=data, mime_type=mime_type)
    return EmbeddedResource(resource=BlobResourceContents(uri=f"result:{quote(name)}", blob=data, mime_type=mime_type))
