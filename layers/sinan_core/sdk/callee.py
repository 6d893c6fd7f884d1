"""Calling a function tool in two halves: validating its arguments, and then running it with them."""

from __future__ import annotations

import copy
import functools
import inspect
import logging
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any

from agents import FunctionTool, RunConfig, ToolErrorFormatterArgs, function_tool
from agents.function_schema import FuncSchema, function_schema
from agents.tool import _validate_function_tool_output, invoke_function_tool
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from sinan_core.plain_json import as_text
from sinan_core.sdk.arguments import Arguments, validate_by_schema, validate_by_type
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.function_tools import python_function, with_invoker
from sinan_core.sdk.tool_errors import message_for_model
from sinan_core.user_code import TOOL_THREADS, Exited, call_on_loop, call_user_code

log = logging.getLogger("sinan")

_calling: ContextVar[tuple[Callee, Arguments]] = ContextVar("sinan_calling")


class Callee:
    """The inside of a tool. The SDK validates and runs in one go, which leaves no moment to judge the arguments."""

    def __init__(self, tool: FunctionTool) -> None:
        self._tool = tool
        function = python_function(tool)
        is_instance = function is not None and not (inspect.isroutine(function) or inspect.isclass(function))
        self._function: Any = function.__call__ if is_instance else function
        self.module: str = getattr(self._function, "__module__", None) or ""
        self.takes_a_thread = self._function is not None and not inspect.iscoroutinefunction(self._function)

    def prepare(self) -> None:
        """Build now what the first call would."""
        if self._function is not None:
            _signature(self._function)
        _ = self._runner

    def validate(self, text: str) -> Arguments:
        """Raises `BadArguments`, or whatever one of the user's validators does."""
        if self._function is None:
            return validate_by_schema(self._tool.params_json_schema, text)
        return validate_by_type(_signature(self._function)[1], text)

    async def run(self, context: ToolContext[Any], arguments: Arguments) -> Any:
        """The tool's result, or the text for its failure. Its own timeout and failure function apply."""
        token = _calling.set((self, arguments))
        try:
            text = arguments.text if self._function is None else "{}"
            return await invoke_function_tool(function_tool=self._runner, context=context, arguments=text)
        except Exited as error:
            return describe_failure(self._tool.name, error, self.module)
        finally:
            _calling.reset(token)

    @functools.cached_property
    def _runner(self) -> FunctionTool:
        if self._function is not None:
            return with_invoker(self._tool, _invoker_of_callees())
        return with_invoker(self._tool, _contained(self._tool.on_invoke_tool))

    async def call_function(self, context: ToolContext[Any], arguments: Arguments) -> Any:
        schema = _signature(self._function)[0]
        args, kwargs = schema.to_call_args(arguments.parsed)
        call = functools.partial(self._function, *([context] if schema.takes_context else []), *args, **kwargs)
        output = await call_user_code(call, threads=TOOL_THREADS)
        adapter = self._tool._output_type_adapter
        return _validate_function_tool_output(tool_name=self._tool.name, output=output, output_type_adapter=adapter)


@functools.cache
def _invoker_of_callees() -> Any:
    """The SDK's invoker, with its handling of failures, for a tool that takes no arguments and calls the callee."""

    async def call(context: ToolContext[Any]) -> Any:
        callee, arguments = _calling.get()
        return await callee.call_function(context, arguments)

    return function_tool(call, use_docstring_info=False).on_invoke_tool


def format_tool_error(args: ToolErrorFormatterArgs[Any]) -> str:
    """For `RunConfig.tool_error_formatter`."""
    if args.error is None:
        return error_json(args.default_message)
    calling = _calling.get(None)
    return describe_failure(args.tool_name, args.error, calling[0].module if calling else "")


def describe_failure(tool: str, error: BaseException, module: str) -> str:
    log.warning("A tool raised", extra={"tool": tool, **log_fields(error)})
    return error_json(message_for_model(error, module))


def error_json(message: str) -> str:
    return as_text({"error": message})


def context_without_agent(context: Any, tool: FunctionTool, call_id: str, arguments: str) -> ToolContext[Any]:
    config = RunConfig(tracing_disabled=True, tool_error_formatter=format_tool_error)
    return ToolContext(context, tool_name=tool.name, tool_call_id=call_id, tool_arguments=arguments, run_config=config)


def context_with(context: ToolContext[Any], arguments: Arguments) -> ToolContext[Any]:
    """The call's context, with the validated arguments in place of the model's text."""
    validated = copy.copy(context)
    validated.tool_arguments = arguments.text
    if context.tool_call:
        validated.tool_call = context.tool_call.model_copy(update={"arguments": validated.tool_arguments})
    return validated


def _contained(invoker: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
    """The SDK reads the invoker's annotations, and runs it in a task of its own if it has a timeout."""

    @functools.wraps(invoker, updated=())
    async def invoke(context: Any, arguments: str) -> Any:
        return await call_on_loop(invoker, context, arguments)

    return invoke


@functools.lru_cache(1024)
def _signature(function: Callable[..., Any]) -> tuple[FuncSchema, TypeAdapter[Any]]:
    schema = function_schema(function, name_override="tool", use_docstring_info=False, strict_json_schema=False)
    return schema, TypeAdapter(schema.params_pydantic_model)
