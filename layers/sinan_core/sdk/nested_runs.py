"""Counting the model calls of agents that a tool, a guardrail or a hook runs by itself.

Such code calls the SDK's `Runner` with a usage counter of its own, which its run never sees. The only place that all
these calls pass is the SDK's default runner, so that is wrapped. Outside a run of Sinan's the wrapper does nothing.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, Protocol

from agents import Agent, Model, ModelResponse, RunHooks
from agents.run import AgentRunner, get_default_agent_runner, set_default_agent_runner

from sinan_core.sdk.defaults import get_default_model
from sinan_core.sdk.usage import ModelCall, estimate_tokens


class Counter(Protocol):
    """Either method may be called from any thread."""

    def begin(self, call: ModelCall) -> None: ...

    def end(self, call: ModelCall, error: BaseException | None = None) -> None: ...


class CountedElsewhere(RunHooks[Any]):
    """The hooks of a `Runner` call whose models count their own calls."""


_counter: ContextVar[Counter | None] = ContextVar("sinan_counter", default=None)


def current_counter() -> Counter | None:
    return _counter.get()


@contextmanager
def counting_nested_runs(counter: Counter) -> Iterator[None]:
    if not isinstance(runner := get_default_agent_runner(), _CountingRunner):
        set_default_agent_runner(_CountingRunner(runner))
    token = _counter.set(counter)
    try:
        yield
    finally:
        _counter.reset(token)


def name_of(model: str | Model | None) -> str:
    """The name that prices go by."""
    if not isinstance(model, Model):
        return model or get_default_model()
    name = getattr(model, "model", None)
    return name if isinstance(name, str) else type(model).__name__


class _CountingRunner(AgentRunner):
    def __init__(self, inner: AgentRunner) -> None:
        self._inner = inner

    async def run(self, *args: Any, **options: Any) -> Any:
        with _counted(options):
            return await self._inner.run(*args, **options)

    def run_sync(self, *args: Any, **options: Any) -> Any:
        with _counted(options):
            return self._inner.run_sync(*args, **options)

    def run_streamed(self, *args: Any, **options: Any) -> Any:
        with _counted(options):
            return self._inner.run_streamed(*args, **options)


@contextmanager
def _counted(options: dict[str, Any]) -> Iterator[None]:
    """Put counting hooks into a `Runner` call's options."""
    counter, own = _counter.get(), options.get("hooks")
    if counter is None or isinstance(own, CountedElsewhere):
        yield
        return
    hooks = _CountingHooks(counter, own or RunHooks(), getattr(options.get("run_config"), "model", None))
    options["hooks"] = hooks
    try:
        yield
    except BaseException as error:
        if hooks.call:
            counter.end(hooks.call, error)
        raise


class _CountingHooks(RunHooks[Any]):
    def __init__(self, counter: Counter, own: Any, model_override: str | Model | None) -> None:
        self._counter, self._own, self._model_override = counter, own, model_override
        self.call: ModelCall | None = None
        for name in dir(own):
            if name.startswith("on_") and name not in vars(_CountingHooks):
                setattr(self, name, getattr(own, name))

    async def on_llm_start(self, context: Any, agent: Agent[Any], system_prompt: str | None, input_items: Any) -> None:
        await self._own.on_llm_start(context, agent, system_prompt, input_items)
        model = name_of(self._model_override or agent.model)
        self.call = ModelCall(model, partial(estimate_tokens, system_prompt, input_items))
        self._counter.begin(self.call)

    async def on_llm_end(self, context: Any, agent: Agent[Any], response: ModelResponse) -> None:
        if call := self.call:
            self.call = None
            call.note_response(response.usage, response.output)
            self._counter.end(call)
        await self._own.on_llm_end(context, agent, response)
