"""One call of a function tool, the same whether an agent or an MCP client makes it: `screen`, then `invoke`."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterable
from typing import Any, NamedTuple

from agents import (
    Agent,
    FunctionTool,
    ItemHelpers,
    ModelBehaviorError,
    RunConfig,
    ToolErrorFormatterArgs,
    ToolInputGuardrail,
    ToolInputGuardrailData,
    ToolInputGuardrailTripwireTriggered,
    ToolOutputFileContent,
    ToolOutputGuardrailData,
    ToolOutputGuardrailTripwireTriggered,
    ToolOutputImage,
    ToolOutputText,
)
from agents.function_schema import function_schema
from agents.tool import invoke_function_tool
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall
from pydantic import ValidationError
from pydantic_core import to_json

from sinan_core.capabilities import reported_error
from sinan_core.errors import log_fields, message_for_model
from sinan_core.runtime.guardrails import call_user_code
from sinan_core.runtime.loop.window import shortened

MAX_RESULT_CHARS = 16_000_000

log = logging.getLogger("sinan")


class ToolResult(NamedTuple):
    output: str | list[dict[str, Any]]
    """Text, or the provider's content parts when the tool returned images or files."""
    failed: bool

    @classmethod
    def of(cls, value: Any) -> ToolResult:
        parts = value if isinstance(value, list | tuple) else [value]
        if parts and all(map(_is_content, parts)):
            call = ResponseFunctionToolCall(type="function_call", call_id="", name="", arguments="")
            if isinstance(content := ItemHelpers.tool_call_output_item(call, value)["output"], list):
                return cls([dict(part) for part in content], False)
        text = shortened(as_text(value), MAX_RESULT_CHARS)
        return cls(text, reported_error(text) is not None)

    @classmethod
    def error(cls, message: str) -> ToolResult:
        return cls(_error_json(message), True)

    @property
    def text(self) -> str:
        if isinstance(self.output, str):
            return self.output
        return "\n".join(part.get("text") or f"[{part['type'].removeprefix('input_')}]" for part in self.output)


def as_text(value: Any) -> str:
    """A result as the model should read it: JSON, never a Python repr, and always encodable."""
    if not isinstance(value, str):
        value = value.to_dict() if callable(getattr(value, "to_dict", None)) else value
        try:
            return to_json(value, fallback=str).decode()
        except ValueError:  # broken text or bytes inside: the tool has run, so its result must still be recorded
            value = json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value) if value.isascii() else str(value.encode("utf-8", "replace").decode())


def tool_context(context: Any, tool: FunctionTool, call_id: str, arguments: str) -> ToolContext[Any]:
    """The context for a call that no agent makes."""
    config = RunConfig(tracing_disabled=True, tool_error_formatter=format_tool_error)
    return ToolContext(context, tool_name=tool.name, tool_call_id=call_id, tool_arguments=arguments, run_config=config)


async def screen(
    tool: FunctionTool, context: ToolContext[Any], guardrails: Iterable[ToolInputGuardrail[Any]] = ()
) -> ToolResult | None:
    """Run the tool's input guardrails and the given ones. A result means that the tool must not run."""
    for guardrail in {id(g): g for g in (*(tool.tool_input_guardrails or ()), *guardrails)}.values():
        data = ToolInputGuardrailData(context, _agent_of(context))
        if blocked := await _blocked(guardrail, data, ToolInputGuardrailTripwireTriggered):
            return blocked
    return None


async def invoke(tool: FunctionTool, context: ToolContext[Any]) -> ToolResult:
    """Validate the arguments, run the tool within its timeout, and apply its output guardrails."""
    value = await invoke_function_tool(function_tool=tool, context=context, arguments=context.tool_arguments)
    if isinstance(value, _BadArguments):
        return ToolResult.error(f"Invalid arguments for {tool.name}: {_argument_problems(tool, context)}")
    for guardrail in tool.tool_output_guardrails or ():
        data = ToolOutputGuardrailData(context, _agent_of(context), value)
        if blocked := await _blocked(guardrail, data, ToolOutputGuardrailTripwireTriggered):
            return blocked
    return ToolResult.of(value)


def describe_problems(error: ValidationError) -> str:
    return "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}".lstrip(": ") for e in error.errors()[:10])


class _BadArguments(str):
    """Marks the SDK's rejection of a call's arguments, which does not say what was wrong with them."""


def format_tool_error(args: ToolErrorFormatterArgs[Any]) -> str | None:
    if args.error is None:
        return _error_json(args.default_message)
    if isinstance(args.error, ModelBehaviorError):
        return _BadArguments(args.default_message)
    log.warning("A tool raised", extra={"tool": args.tool_name, **log_fields(args.error)})
    return _error_json(message_for_model(args.error))


def _argument_problems(tool: FunctionTool, context: ToolContext[Any]) -> str:
    try:
        model = function_schema(tool.__wrapped__, strict_json_schema=False).params_pydantic_model
        model.model_validate_json(context.tool_arguments or "{}")
    except ValidationError as error:
        return describe_problems(error)
    except AttributeError:  # not made from a Python function
        pass
    return "they do not match its schema."


async def _blocked(guardrail: Any, data: Any, tripwire: type[Exception]) -> ToolResult | None:
    try:
        verdict = await call_user_code(guardrail.guardrail_function, data)
        behavior = verdict.behavior
    except Exception as error:
        log.error("A guardrail raised", extra={"guardrail": guardrail.get_name(), **log_fields(error)})
        return ToolResult.error(f"The guardrail {guardrail.get_name()} could not check this call, and so blocked it.")
    if behavior["type"] == "raise_exception":
        raise tripwire(guardrail, verdict)
    return ToolResult(as_text(behavior["message"]), True) if behavior["type"] == "reject_content" else None


def _agent_of(context: ToolContext[Any]) -> Agent[Any]:
    return context.agent if isinstance(context.agent, Agent) else Agent(name="mcp")


def _is_content(value: Any) -> bool:
    if isinstance(value, dict):
        return value.get("type") in ("text", "image", "file") and value.keys() <= _CONTENT_KEYS
    return isinstance(value, ToolOutputText | ToolOutputImage | ToolOutputFileContent)


_CONTENT_KEYS = {"type", "text", "image_url", "detail", "file_id", "file_data", "file_url", "filename"}


def _error_json(message: str) -> str:
    return as_text({"error": message})
