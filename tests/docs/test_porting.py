"""A program written for sinan-agentic-core works, or fails with the fix."""

import asyncio
import json
import sqlite3
from contextlib import closing
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest
from agents import Agent, GuardrailFunctionOutput, RunContextWrapper, Runner, function_tool, input_guardrail
from agents.models import _openai_shared
from agents.tracing.processors import default_exporter

import sinan_core as sinan
from sinan_core.testing import call


def agents_file(keys, folder="."):
    path = Path(folder, "agents.yaml")
    path.parent.mkdir(exist_ok=True)
    path.write_text(f"agents:\n  baker:\n    description: Bakes\n    {keys}\n")
    return path


@pytest.fixture
def baker(model):
    @sinan.register_tool(name="loaves", description="Count loaves", recovery_hint="Try rye")
    @function_tool
    async def count(ctx, kind: str) -> str:
        if kind != "rye":
            return sinan.tool_error("Not baked here", kind=kind)
        return sinan.tool_response({"baked": date(2026, 3, 1), "shop": sinan.unwrap_context(ctx)})

    def register(**fields):
        return sinan.register_agent(agent_def=sinan.AgentDefinition("baker", "Bakes", "Bake.", ["loaves"], **fields))

    register()
    return register


async def execute(**options):
    return await sinan.BaseAgentRunner().execute("baker", "Soho", sinan.AgentSession("s"), input_text="Hi", **options)


class Prompt(sinan.InstructionBuilder):
    def persona(self):
        return self.format_persona("baker", persona_override=self._ctx_attr("persona"))

    def rules(self):
        return self.format_rules(rule_list=["No nuts."])

    def hours(self):
        return f"\nOpen until {self.ctx.closing}.\n"


PERSONA, RULES, HOURS = "You are a baker.", "Rules:\n- No nuts.", "Open until 5."


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        (lambda self: ["rules", "hours", "persona"], [RULES, HOURS, PERSONA]),
        (lambda self: [name for name in Prompt.sections(self) if name != "rules"] + ["hours"], [PERSONA, HOURS]),
        (lambda self: [self.rules(), self.steps(), self.persona(), "build"], [RULES, PERSONA, "build"]),
        (lambda self: [self.hours(), *reversed(Prompt.sections(self))], [HOURS, RULES, PERSONA]),
    ],
    ids=["names", "edited names", "texts", "both"],
)
async def test_a_builder_lists_its_sections_by_name_or_as_text(model, sections, expected):
    builder = type("Ordered", (Prompt,), {"sections": sections})
    sinan.register_agent(sinan.AgentDefinition("baker", "Bakes", builder.callable()))
    model.script("Hello")
    await sinan.chat("Hi", "baker", context=SimpleNamespace(closing=5))
    assert model.requests[0].instructions == "\n\n".join(expected)


def test_a_misspelled_section_is_not_taken_for_text():
    builder = type("Ordered", (Prompt,), {"sections": lambda self: ["persona", "rulez"]})
    with pytest.raises(ValueError, match="names 'rulez'; define it"):
        builder.callable()()


def test_a_builder_reads_an_attribute_that_is_none_as_none():
    class Closing(sinan.InstructionBuilder):
        def steps(self):
            return self.format_steps(step_list=[f"Close at {self._ctx_attr('closing', 5) or 'will'}."])

    contexts = [RunContextWrapper(SimpleNamespace(closing=None)), SimpleNamespace(), None, {"closing": None}]
    assert [Closing(each, None).build().split()[-1] for each in contexts] == ["will.", "5.", "5.", "5."]


def test_an_agent_takes_its_fields_in_the_original_order():
    fields = {
        "name": "baker",
        "description": "Bakes",
        "instructions": "Bake.",
        "tools": ["loaves"],
        "guardrails": ["polite"],
        "handoffs": ["miller"],
        "hosted_tools": [object()],
        "output_dataclass": dict,
        "model_settings_fn": print,
        "capabilities": [sinan.ToolTracer()],
        "model": "small",
        "invalid_output_recovery": False,
        "model_retry": sinan.ModelRetryConfig(),
        "model_timeout": 3,
        "tool_output_trim": sinan.ToolOutputTrimConfig(),
    }
    assert sinan.AgentDefinition(*fields.values()) == sinan.AgentDefinition(**fields)
    with pytest.raises(TypeError, match="positional"):
        sinan.AgentDefinition(*fields.values(), False)


def test_an_agent_keeps_its_own_copy_of_a_list():
    tools = ["loaves"]
    reader = sinan.AgentDefinition("reader", tools=tools)
    tools.append("burn")
    assert reader.tools == ["loaves"]


async def test_a_guardrail_takes_its_function_before_its_category(baker):
    @input_guardrail
    def closed(ctx, agent, text):
        return GuardrailFunctionOutput(None, tripwire_triggered=True)

    sinan.get_guardrail_registry().register(guardrail_def=sinan.GuardrailDefinition("shut", "", closed, "input"))
    baker(guardrails=["shut"])
    assert (await sinan.chat("Hi", "baker"))["guardrail"]["name"] == "shut"


def overriding(base, name):
    return type("Mine", (base,), {name: lambda self, *args: None})


@pytest.mark.parametrize(
    ("program", "fix"),
    [
        (lambda: sinan.AgentDefinition("a", "", "", "gpt-4o"), "tools of agent 'a' must be a list"),
        (lambda: sinan.AgentDefinition("a", requires_schema_injection=True), "remove it"),
        (lambda: sinan.AgentDefinition("a", output_dataclass="ChatResponse"), "the class itself"),
        (lambda: sinan.GuardrailDefinition("g", "", "input", print), "function first"),
        (lambda: sinan.AgentCatalog({}, {}), "use load_agent_catalog"),
        (lambda: overriding(sinan.Capability, "on_fallback_start"), "Override on_llm_start"),
        (lambda: overriding(sinan.TurnBudget, "on_fallback_end"), "Override on_llm_end"),
        (lambda: overriding(sinan.ToolErrorRecovery, "record_tool_result"), "Override on_tool_end"),
        (lambda: sinan.get_tool_registry().get_tool_functions(["miller"]), "Register it first"),
        (lambda: sinan.get_capability_registry().get("timer"), "Available: error_recovery"),
    ],
)
def test_a_form_that_cannot_work_fails_with_the_fix(program, fix):
    with pytest.raises((TypeError, KeyError), match=fix):
        program()


async def test_a_runner_refuses_to_ignore_its_own_create_agent():
    with pytest.raises(TypeError, match=r"pass it to chat\(agent="):
        await overriding(sinan.BaseAgentRunner, "create_agent")().execute("baker", None, None)


@pytest.mark.parametrize("key", ["turn_budget", "as_tool_turn_budget", "model_retry", "tool_output_trim"])
def test_an_optional_block_must_be_clearly_on_or_off(key):
    assert getattr(sinan.load_agent_catalog(agents_file(f"{key}: {{}}")).get("baker"), key) is not None
    assert getattr(sinan.load_agent_catalog(agents_file(f"{key}: null")).get("baker"), key) is None
    path = agents_file(f"{key}:")
    for load in (lambda: sinan.load_agent_catalog(path), lambda: sinan.load_catalog(".")):
        with pytest.raises(sinan.CatalogError, match=rf"yaml:4: agents.baker.{key}: write {{}} to turn this on"):
            load()


def test_an_entry_hands_its_keys_to_the_program():
    path = agents_file("effort: high\n    tool_rules: {loaves: {most: 2}}")
    entry = sinan.load_agent_catalog(path).get("baker")
    assert (entry.effort, entry.tool_rules) == ("high", {"loaves": {"most": 2}})
    assert isinstance(entry.build_error_recovery(), sinan.ToolErrorRecovery)
    with pytest.raises(sinan.CatalogError, match="tool_rules: nothing applies these"):
        sinan.load_catalog(".")


async def test_effort_reaches_the_model(model):
    agents_file("effort: high\n    model_settings: {reasoning: {summary: auto}}")
    model.script("Hello")
    await sinan.chat("Hi", "baker", catalog=sinan.load_catalog("."))
    assert model.requests[0].body["reasoning"] == {"effort": "high", "summary": "auto"}
    agents_file("effort: high\n    model_settings: {reasoning: {effort: low}}")
    with pytest.raises(sinan.CatalogError, match="keep one of them"):
        sinan.load_catalog(".")


def test_a_knowledge_folder_is_found_from_the_file():
    path = agents_file("knowledge: [flour]", "shop")
    for folder in ("notes", "shop/notes"):
        Path(folder).mkdir()
        Path(folder, "flour.yaml").write_text(f"content: From {folder}")
    assert sinan.load_agent_catalog(path, "notes").get("baker").knowledge_text == "From shop/notes"


async def test_registered_tools_serve_an_agent_on_the_sdks_runner(model, baker, sdk_connections):
    agent = Agent("baker", tools=sinan.get_tool_registry().get_tool_functions(["loaves"]))
    model.script(call("loaves", kind="rye"), "One")
    async with sdk_connections:
        await Runner.run(agent, "Any rye?", context="Soho")
    assert model.requests[0].tools["loaves"]["description"] == "Count loaves"
    assert json.loads(model.requests[1].items[-1]["output"]) == {"baked": "2026-03-01", "shop": "Soho"}


@pytest.mark.parametrize("on", [True, False])
async def test_error_recovery_can_be_a_flag_and_sees_a_tool_error(model, baker, on):
    model.script(call("loaves", kind="spelt"), "None")
    await execute(error_recovery=on)
    assert ("Try rye" in model.requests[1].steering) == on
    outputs = [json.loads(item["output"]) for item in model.requests[1].items if "output" in item]
    assert outputs == [{"error": "Not baked here", "kind": "spelt"}]


async def test_subclasses_of_the_built_in_capabilities_write_their_own_advice(model, baker):
    class Budget(sinan.TurnBudget):
        def record_turn(self):
            self.turns_used += 2

        def build_instruction_section(self):
            return "Stop." if self.is_exhausted else "Go on."

    class Recovery(sinan.ToolErrorRecovery):
        def build_instruction_section(self):
            return "Apologise."

    model.script(call("loaves", kind="rye"), "One")
    await execute(turn_budget=Budget(default_turns=2), error_recovery=Recovery())
    assert model.requests[1].items[-1]["content"] == "Stop.\n\nApologise."


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_capability_sends_events_to_its_own_runs_callback(model, baker, is_async):
    class Bell(sinan.Capability):
        def on_agent_end(self, ctx, agent, output):
            if self.on_event:
                self.on_event({"event": "bell", "data": output})

    async def rings(listening):
        events = asyncio.Queue()
        output = await execute(on_event=(events.put if is_async else events.put_nowait) if listening else None)
        heard = [events.get_nowait() for _ in range(events.qsize())]
        return [event["data"] == output for event in heard if event["event"] == "bell"]

    baker(capabilities=[Bell()])
    model.script("One", "Two", "Three")
    assert await asyncio.gather(rings(True), rings(True), rings(False)) == [[True], [True], []]


async def test_max_items_is_a_threshold_of_messages_and_drops_none(model, baker):
    session = sinan.AgentSession("s", max_items=2)
    model.script(call("loaves", kind="rye"), "One")
    await sinan.chat("Any rye?", "baker", session)
    assert (session.get_message_count(), session.needs_summarization()) == (2, False)
    await session.add_items([{"role": "user", "content": "Thanks"}])
    assert (len(await session.get_items()), session.needs_summarization()) == (5, True)


async def test_a_subclass_of_the_session_is_asked_for_its_items(model, baker):
    saved = []

    class Remembering(sinan.AgentSession):
        async def get_items(self, limit=None):
            return [{"role": "user", "content": "I am Ada"}, *await super().get_items(limit)]

        async def add_items(self, items):
            saved.extend(item["role"] for item in items)
            await super().add_items(items)

    session = Remembering("s")
    model.script("Hello")
    assert (await sinan.chat("Hi", "baker", session))["success"]
    assert [item["content"] for item in model.requests[0].items] == ["I am Ada", "Hi"]
    assert (saved, session.get_message_count()) == (["user", "assistant"], 2)


def test_a_database_with_conversations_that_are_not_read_says_so():
    with closing(sqlite3.connect("old.db")) as old:
        old.executescript(
            "CREATE TABLE sessions AS SELECT 's' AS id, 0 AS is_archived;"
            "CREATE TABLE messages AS SELECT 's' AS session_id, 'user' AS role, 'Hi' AS content;"
        )
        with pytest.warns(UserWarning, match="with add_message"):
            sinan.SQLiteSessionStore("old.db").close()
        old.execute("DROP TABLE messages")
    sinan.SQLiteSessionStore("old.db").close()


async def test_an_orchestrator_without_stages_serves_as_a_base_class(model, baker):
    class Shop(sinan.AgentOrchestrator):
        async def run_workflow(self, user_query, context_data):
            session = self.setup_session(initial_history=[{"role": "user", "content": user_query}])
            return await self.run_agent("baker", session, self.setup_context(**context_data))

    model.script("Hello")
    assert (await Shop().run_workflow("Hi", {"schema": "loaves(kind)"}))["output"] == "Hello"
    assert model.requests[0].user_texts == ["Hi"]
    with pytest.raises(ValueError, match="List at least one stage"):
        await sinan.AgentOrchestrator().run_workflow("Hi", {})


def test_a_context_has_the_original_fields_and_keeps_its_data_apart():
    seed = [{"id": 1}]
    context = sinan.AgentContext("db", "loaves(kind)", {"loaves": ["kind"]}, seed, {"shop": "Soho"}, {"best": "rye"})
    assert (context.schema, context.filters) == ("loaves(kind)", {"shop": "Soho"})
    context.add_query_result({"error": "Timed out"})
    context.add_query_result({"data": [{"id": 2}]})
    context.add_discovered_item("best", "spelt")
    assert context.get_discovered_items("best") == "spelt"
    rows = context.query_results
    context.clear_results()
    assert (seed, rows, context.has_data) == ([{"id": 1}], [{"id": 1}, {"id": 2}], False)


def test_a_chat_response_has_the_original_default_session():
    assert sinan.ChatResponse(True).to_dict()["session_id"] == "default"


@pytest.fixture
def sdk_defaults(monkeypatch):
    """Puts back what `configure_llm_provider` sets for the whole process, and lists the keys given to tracing."""
    keys = []
    for name in ("_default_openai_client", "_use_responses_by_default"):
        monkeypatch.setattr(_openai_shared, name, getattr(_openai_shared, name))
    monkeypatch.setattr(default_exporter(), "set_api_key", keys.append)
    return keys


async def test_azure_serves_every_run_once_it_is_configured(model, baker, sdk_defaults):
    config = sinan.AzureOpenAIProviderConfig(
        api_key="blue", azure_endpoint=model.url, api_version="v7", azure_deployment="oven", disable_tracing=False
    )
    model.script("One", "Two")
    async with sinan.configure_llm_provider(config):
        assert (await sinan.chat("Hi", "baker"))["response"] == "One"
        assert (await Runner.run(Agent("baker"), "Hi")).final_output == "Two"
    asked = {(request.path, request.headers["api-key"]) for request in model.requests}
    assert asked == {("/v1/openai/deployments/oven/chat/completions?api-version=v7", "blue")}
    assert sdk_defaults == []


async def test_the_key_of_another_host_is_not_given_to_tracing(model, baker, sdk_defaults):
    model.script("One")
    async with sinan.configure_llm_provider(sinan.OpenAIProviderConfig(api_key="green", base_url=model.url)):
        await sinan.chat("Hi", "baker")
    assert (model.requests[0].headers["authorization"], sdk_defaults) == ("Bearer green", [])


def test_a_mistake_in_a_provider_does_not_show_its_key():
    with pytest.raises(ValueError, match="azure_endpoint") as raised:
        sinan.AzureOpenAIProviderConfig(api_key="blue")
    assert "blue" not in str(raised.value)


async def test_the_model_hooks_stand_in_for_the_fallback_hooks(model, baker):
    asked = []

    class Watch(sinan.Capability):
        def on_llm_start(self, ctx, agent, system_prompt, input_items):
            asked.append(agent.name)

    baker(capabilities=[Watch()])
    model.script(call("loaves", kind="rye"), "Rescued")
    assert await execute(max_turns=1, fallback_on_overflow=True) == "Rescued"
    assert asked == ["baker", "baker"]
