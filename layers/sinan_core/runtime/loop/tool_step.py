"""A tool as the SDK's loop sees it: replayed from the journal, or else screened, approved, run and recorded."""

from __future__ import annotations

import inspect
import json
import time
from collections.abc import Awaitable, Callable
from typing import Any

from agents import FunctionTool, tool_namespace
from agents.tool_context import ToolContext

from sinan_core.catalog import AgentDefinition
from sinan_core.runtime.builder import AgentTool
from sinan_core.runtime.identity import acting_as
from sinan_core.runtime.loop.model_step import parsed_arguments
from sinan_core.runtime.loop.scope import Frame, Paused, catalog_changed
from sinan_core.runtime.loop.window import shortened
from sinan_core.runtime.runs.run_view import UNKNOWN_OUTCOME
from sinan_core.runtime.tool_calls import ToolResult, invoke, screen
from sinan_core.stores.rows import digest

RunSubAgent = Callable[[AgentTool, ToolContext[Any], str], Awaitable[ToolResult]]


class ToolStep:
    def __init__(self, frame: Frame, definition: AgentDefinition, tool: FunctionTool, sub_agent: RunSubAgent) -> None:
        self._frame = frame
        self._definition = definition
        self._tool = tool
        self._sub_agent = sub_agent

    def stand_in(self) -> FunctionTool:
        """What the SDK is given: the tool's outside, with this step behind it."""
        tool = self._tool
        stand_in = FunctionTool(
            tool.name,
            tool.description,
            tool.params_json_schema,
            self._answer,
            strict_json_schema=False,  # already done; the constructor would copy and convert the schema again
            is_enabled=tool.is_enabled,
            defer_loading=tool.defer_loading,
            allowed_callers=tool.allowed_callers,
        )
        stand_in.strict_json_schema = tool.strict_json_schema
        if namespace := tool.qualified_name.rpartition(".")[0] if tool.qualified_name != tool.name else None:
            return tool_namespace(name=namespace, description=namespace, tools=[stand_in])[0]
        return stand_in

    async def _answer(self, context: ToolContext[Any], arguments: str) -> str:
        frame = self._frame
        place, _ = frame.calls[context.tool_call_id]
        try:
            if f"result:{place}" not in frame.run.journal.entries:
                with acting_as(frame.run.info(place)):
                    await self._carry_out(context, place)
        except Exception as error:
            frame.defer(error)
            return ""
        result = ToolResult(frame.run.journal.entries[f"result:{place}"]["output"], False)
        if not isinstance(result.output, str):
            frame.content[context.tool_call_id] = result.output
        return result.text

    async def _carry_out(self, context: ToolContext[Any], place: str) -> None:
        frame, run, tool = self._frame, self._frame.run, self._tool
        listed = run.builder.catalog.tools.get_tool(tool.name)
        repeatable = isinstance(tool, AgentTool) or bool(listed and listed.idempotent)
        begun = run.journal.entries.get(f"call:{place}")
        if begun and not (repeatable and begun["repeatable"]):
            self._record(context, place, ToolResult(UNKNOWN_OUTCOME, True), unknown=True)
            return
        run.before_step()
        if not begun:
            refusal = await screen(tool, context, frame.tool_guardrails)
            if refusal := refusal or await self._approval(context, place, listed.approvers if listed else ()):
                self._record(context, place, refusal)
                return
            await frame.steering.notify("on_tool_start", context, tool, context.tool_arguments)
            run.before_step()
            call = {"id": context.tool_call_id, "tool": tool.name, "key": run.info(place).idempotency_key}
            when = {"agent": self._definition.name, "started": time.time(), "repeatable": repeatable}
            run.journal.record(f"call:{place}", call | when)
        await run.journal.save()  # a process that has lost the run stops here
        result = await (self._sub_agent(tool, context, place) if isinstance(tool, AgentTool) else self._invoke(context))
        self._record(context, place, result)
        await frame.steering.notify("on_tool_end", context, tool, result.text)
        frame.steering.save()
        await run.journal.save()

    async def _invoke(self, context: ToolContext[Any]) -> ToolResult:
        self._frame.run.tools_running += 1
        try:
            return await invoke(self._tool, context)
        finally:
            self._frame.run.tools_running -= 1

    async def _approval(self, context: ToolContext[Any], place: str, approvers: Any) -> ToolResult | None:
        """Nothing if the call may go ahead, a result if it was rejected; raises `Paused` while it is undecided."""
        run, tool = self._frame.run, self._tool
        ask = run.journal.entries.get(f"ask:{place}")
        if ask is None:
            arguments = parsed_arguments(context.tool_arguments)
            needed: Any = tool.needs_approval
            if callable(needed) and isinstance(arguments, dict):
                needed = needed(context, arguments, context.tool_call_id)
            if not (await needed if inspect.isawaitable(needed) else needed):
                return None
            ask = {
                "id": f"approval_{digest(run.info(place).idempotency_key, tool.name, context.tool_arguments)}",
                "tool": tool.name,
                "arguments": arguments,
                "approvers": list(approvers),
                "schema": digest(tool.params_json_schema),
            }
            run.journal.record(f"ask:{place}", ask)
        if not (decision := run.record.decisions.get(ask["id"])):
            raise Paused
        if not decision["approve"]:
            rejection = {"error": "This call was rejected and has not been run.", "reason": decision.get("reason")}
            return ToolResult(json.dumps(rejection, ensure_ascii=False), True)
        if ask["schema"] != digest(tool.params_json_schema):
            raise catalog_changed(f"{tool.name} no longer takes the arguments that were approved")
        return None

    def _record(self, context: ToolContext[Any], place: str, result: ToolResult, **more: Any) -> None:
        run = self._frame.run
        run.journal.record(f"result:{place}", {**result._asdict(), "ended": time.time(), **more})
        run.progressed = True
        output = shortened(result.text, self._definition.max_tool_result_chars)
        self._frame.emit("tool_output", {"id": context.tool_call_id, "tool": self._tool.name, "output": output})
