"""Types, tools and hooks that many features use."""

from dataclasses import dataclass

from agents import AgentHooks, RunHooks, function_tool
from pydantic import BaseModel

from sinan_core.local.model.replies import call

LOOK_UP = call("look_up", order_id="A1")
REFUND = call("refund", order_id="A1")


class Order(BaseModel):
    order_id: str
    total: float


@dataclass
class Customer:
    name: str
    visits: int = 0


def look_up(app, **options):
    @function_tool(**options)
    async def look_up(order_id: str) -> str:
        """Find an order."""
        app.saw("look_up", order_id)
        return f"{order_id} has shipped."

    return look_up


def refund(app, needs_approval=True):
    @function_tool(needs_approval=needs_approval)
    async def refund(order_id: str) -> str:
        """Refund an order."""
        app.saw("refund", order_id)
        return f"{order_id} is refunded."

    return refund


def returning(value, **options):
    """A `look_up` that gives this value, or raises it."""

    @function_tool(**options)
    async def look_up(order_id: str):
        """Find an order."""
        if isinstance(value, Exception):
            raise value
        return value

    return look_up


class _Watching:
    def __init__(self, app):
        self.saw = app.saw

    async def on_llm_start(self, context, agent, system_prompt, input_items):
        self.saw("llm_start", agent.name, system_prompt, len(input_items))

    async def on_llm_end(self, context, agent, response):
        self.saw("llm_end", agent.name, [item.type for item in response.output])

    async def on_tool_start(self, context, agent, tool):
        self.saw("tool_start", agent.name, tool.name)

    async def on_tool_end(self, context, agent, tool, result):
        self.saw("tool_end", agent.name, tool.name, result)


class WatchAgent(_Watching, AgentHooks):
    async def on_start(self, context, agent):
        self.saw("start", agent.name)

    async def on_end(self, context, agent, output):
        self.saw("end", agent.name, output)

    async def on_handoff(self, context, agent, source):
        self.saw("handoff", source.name, agent.name)


class WatchRun(_Watching, RunHooks):
    async def on_agent_start(self, context, agent):
        self.saw("start", agent.name)

    async def on_agent_end(self, context, agent, output):
        self.saw("end", agent.name, output)
