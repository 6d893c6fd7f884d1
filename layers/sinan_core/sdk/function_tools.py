"""Making the SDK's function tools: from the user's functions, and as stand-ins for other tools."""

from __future__ import annotations

import copy
import functools
import inspect
import re
from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, function_tool, tool_namespace
from agents.tool_context import ToolContext

from sinan_core.sdk.schemas import can_be_strict, explain_bad_parameter, explain_strict_failure, give_arrays_items

_STANDS_FOR = "sinan_stands_for"
_CONTEXT_NAMES = frozenset({"ctx", "context", "wrapper", "run_context"})


def python_function(tool: Any) -> Any:
    """The function behind a `@function_tool`; `None` for a tool that was made by hand or comes from a server."""
    return getattr(tool, "__wrapped__", None)


def same_code(first: Any, second: Any) -> bool:
    """Whether two tools or functions run the same code, however each was wrapped, copied or named."""

    def code_of(tool: Any) -> Any:
        if isinstance(tool, FunctionTool):
            tool = python_function(tool) or tool.on_invoke_tool
        return inspect.unwrap(tool)

    return bool(code_of(first) == code_of(second))


def stand_in(
    tool: FunctionTool, answer: Callable[[ToolContext[Any], str], Awaitable[Any]], is_enabled: Any
) -> FunctionTool:
    """A tool that looks the same to the model, with `answer` behind it and no guardrail, approval or timeout."""
    outside = FunctionTool(
        tool.name,
        tool.description,
        tool.params_json_schema,
        answer,
        strict_json_schema=False,  # already done; the constructor would copy and convert the schema again
        is_enabled=is_enabled,
        defer_loading=tool.defer_loading,
        allowed_callers=tool.allowed_callers,
    )
    outside.strict_json_schema = tool.strict_json_schema
    vars(outside)[_STANDS_FOR] = tool
    if namespace := tool._tool_namespace:
        return tool_namespace(name=namespace, description=tool._tool_namespace_description, tools=[outside])[0]
    return outside


def shown_to_model(tool: Any) -> Any:
    """The tool that a stand-in stands for. That has its output schema, which the SDK would hold a stand-in to."""
    return vars(tool).get(_STANDS_FOR, tool)


async def not_called(context: ToolContext[Any], arguments: str) -> str:
    raise NotImplementedError("This tool only describes a call that is carried out in another way.")


def fit_for_providers(tool: FunctionTool) -> FunctionTool:
    """The tool, or a copy that is not strict if its parameters cannot be. They are validated on this side anyway."""
    if can_be_strict(tool.params_json_schema):
        return tool
    lenient = copy.copy(tool)
    lenient.strict_json_schema, lenient.params_json_schema = False, copy.deepcopy(tool.params_json_schema)
    give_arrays_items(lenient.params_json_schema)
    return lenient


def is_valid_tool_name(name: str) -> bool:
    """Whether every provider takes it."""
    return bool(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name))


def as_function_tool(function: Any, name: str) -> FunctionTool:
    """A new tool for a function or a `@function_tool`, in which an unannotated `ctx` is the run's context."""
    if not isinstance(function, FunctionTool):
        return _from_function(_annotate_context(function) or function, name)
    annotated = _annotate_context(python_function(function))
    if annotated is None:
        return copy.copy(function)
    parameter = next(iter(inspect.signature(annotated).parameters))
    if function.output_json_schema is not None:
        raise TypeError(f"a tool with an output type must annotate its context: write `{parameter}: RunContextWrapper`")
    rebuilt = function_tool(annotated, strict_mode=function.strict_json_schema, use_docstring_info=False)
    tool = with_invoker(function, rebuilt.on_invoke_tool)
    schema = tool.params_json_schema = copy.deepcopy(function.params_json_schema)
    schema["properties"].pop(parameter, None)
    schema["required"] = [key for key in schema.get("required", ()) if key != parameter]
    return tool


def with_invoker(original: FunctionTool, invoker: Any) -> FunctionTool:
    tool = copy.copy(original)
    tool.on_invoke_tool = invoker
    return copy.copy(tool)  # Copying binds the new invoker to this tool, and so to the user's failure function.


def _from_function(function: Any, name: str) -> FunctionTool:
    try:
        return function_tool(function, name_override=name)
    except Exception as error:
        if explain_strict_failure(error):
            return function_tool(function, name_override=name, strict_mode=False)
        if explanation := explain_bad_parameter(function):
            raise TypeError(explanation) from error
        raise


def _annotate_context(function: Any) -> Callable[..., Any] | None:
    """A stand-in whose first parameter is annotated as the context, if the function needs one."""
    if not inspect.isroutine(function):
        return None
    first = next(iter(inspect.signature(function).parameters.values()), None)
    if first is None or first.name.lstrip("_") not in _CONTEXT_NAMES:
        return None
    if first.annotation is not first.empty and not (first.name == "ctx" and first.annotation in (Any, "Any")):
        return None

    def call(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    async def call_async(*args: Any, **kwargs: Any) -> Any:
        return await function(*args, **kwargs)

    annotated = functools.wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)
    annotated.__annotations__ = {**function.__annotations__, first.name: ToolContext}
    return annotated
