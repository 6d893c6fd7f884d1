"""Calling a function tool in two halves: validating its arguments, and then running it with them."""

from __future__ import annotations

import copy
import functools
import inspect
import logging
import typing
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NoReturn

from agents import (
    AgentsException,
    FunctionTool,
    RunConfig,
    ToolErrorFormatterArgs,
    UserError,
    default_tool_error_function,
    function_tool,
)
from agents.function_schema import FuncSchema, function_schema
from agents.tool import _validate_function_tool_output, invoke_function_tool
from agents.tool_context import ToolContext
from pydantic import TypeAdapter

from sinan_core.errors import SinanError
from sinan_core.plain_json import as_text
from sinan_core.sdk.arguments import Arguments, validate_by_schema, validate_by_type
from sinan_core.sdk.failures import log_fields
from sinan_core.sdk.function_tools import python_function, with_invoker
from sinan_core.sdk.tool_errors import message_for_model
from sinan_core.user_code import TOOL_THREADS, Exited, call_on_loop, call_user_code

log = logging.getLogger("sinan")


@dataclass
class Outcome:
    """What came of a call, of which the SDK passes on only a value."""

    value: Any = None
    is_unknown: bool = False
    """It was cut off after it began."""
    is_explained: bool = False
    """The value is what the tool's own function for failures has made of one."""
    error: str | None = None
    """What a remote server has said went wrong."""
    was_returned: bool = False
    """That error came as a result, and not as an exception."""


_calling: ContextVar[tuple[Callee, Arguments, Outcome]] = ContextVar("sinan_calling")


def current_outcome() -> Outcome | None:
    """That of the call which is running, for code inside it to add to."""
    calling = _calling.get(None)
    return calling[2] if calling else None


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

    async def run(self, context: ToolContext[Any], arguments: Arguments) -> Outcome:
        """Its value is the tool's result, or the text for its failure. Its own timeout and failure function apply."""
        outcome = Outcome()
        token = _calling.set((self, arguments, outcome))
        try:
            text = arguments.text if self._function is None else "{}"
            value = await invoke_function_tool(function_tool=self._runner, context=context, arguments=text)
            is_explained = self._has_own_failure_function and not outcome.was_returned
            outcome.value = error_json(outcome.error) if outcome.error and not is_explained else value
        except Exited as error:
            outcome.value = describe_failure(self._tool.name, error, self.module)
        except Exception as error:
            self._end_run(error)
        finally:
            _calling.reset(token)
        return outcome

    async def explain(self, context: ToolContext[Any], error: Exception) -> str | None:
        """What the tool's own failure function says of an error. Raises it if that is `None`; `None` if it has none."""
        if not self._has_own_failure_function:
            return None
        if self._tool._failure_error_function is None:
            self._end_run(error)
        return as_text(await call_on_loop(self._tool._failure_error_function, context, error))

    def rebuilt(self, text: str, *others: Any) -> Any:
        """The object that a recorded result was made of, by the function's return type or else by these others."""
        with suppress(Exception):
            others = (typing.get_type_hints(self._function)["return"], *others)
        kinds: list[Any] = [*filter(None, others), dict | list]
        for kind in kinds:
            with suppress(Exception):
                return text if kind is str else TypeAdapter(kind).validate_json(text)
        return text

    @functools.cached_property
    def _runner(self) -> FunctionTool:
        invoker = _contained(self._tool.on_invoke_tool) if self._function is None else _invoker_of_callees()
        runner = with_invoker(self._tool, invoker)
        runner.timeout_error_function = self._timed_out
        return runner

    @property
    def _has_own_failure_function(self) -> bool:
        tool = self._tool
        return not (
            tool._use_default_failure_error_function or tool._failure_error_function is default_tool_error_function
        )

    def _end_run(self, error: Exception) -> NoReturn:
        """For a tool whose failure function is `None`. What it raised must not pass for a fault of the run's model."""
        if isinstance(error, AgentsException | SinanError):
            raise error
        raise UserError(f"Error running tool {self._tool.name}: {error}") from error

    async def _timed_out(self, context: Any, error: Exception) -> str:
        outcome, own = _calling.get()[2], self._tool.timeout_error_function
        outcome.is_unknown, outcome.is_explained = True, own is not None
        return as_text(await call_on_loop(own, context, error)) if own else error_json(str(error))

    async def call_function(self, context: ToolContext[Any], arguments: Arguments) -> Any:
        schema = _signature(self._function)[0]
        args, kwargs = schema.to_call_args(arguments.parsed)
        call = functools.partial(self._function, *([context] if schema.takes_context else []), *args, **kwargs)
        output = await call_user_code(call, threads=TOOL_THREADS)
        if inspect.isasyncgen(output):
            output = await call_on_loop(_collected, output)
        elif inspect.isgenerator(output):  # its body has yet to run
            output = await call_user_code(list, output, threads=TOOL_THREADS)
        adapter = self._tool._output_type_adapter
        return _validate_function_tool_output(tool_name=self._tool.name, output=output, output_type_adapter=adapter)


@functools.cache
def _invoker_of_callees() -> Any:
    """The SDK's invoker, with its handling of failures, for a tool that takes no arguments and calls the callee."""

    async def call(context: ToolContext[Any]) -> Any:
        callee, arguments, _ = _calling.get()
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


async def _collected(items: AsyncIterator[Any]) -> list[Any]:
    return [item async for item in items]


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
