"""Running a feature on the SDK's Runner and on Sinan, each as its own documentation tells a user to."""

from contextlib import AsyncExitStack, ExitStack, closing

from agents import RunConfig, RunContextWrapper, Runner, SQLiteSession

from sinan_core import AgentSession, ApprovalRequired, BaseAgentRunner, classify_run_error, register_agent
from sinan_core.catalog import isolated_registries
from tests.parity.case import App, Outcome, Turn


async def run(feature, runner, provider, client):
    """The case as it was built for this runner, and what came of it."""
    async with AsyncExitStack() as stack:
        app = App(client, stack.enter_context(ExitStack()))
        case = feature.build(app)
        for server in case.agent.mcp_servers:
            await stack.enter_async_context(server)
        provider.begin(case.script)
        turns = await runner(case)
    return case, Outcome(turns, app.log, provider.bodies())


async def on_sdk(case):
    config = {key: value for difference in case.differs for key, value in difference.run_config.items()}
    agent, turns = case.agent, []
    with closing(SQLiteSession("parity")) as session:
        options = {"session": session, "run_config": RunConfig(**config)}
        if case.max_turns:
            options["max_turns"] = case.max_turns
        for message in case.turns:
            turn, context = Turn(), RunContextWrapper(case.context)
            try:
                result = await Runner.run(agent, message, context=context, **options)
                while result.interruptions:
                    turn.pauses.append([waiting.name for waiting in result.interruptions])
                    result = await Runner.run(agent, _decided(result, case), **options)
            except Exception as error:
                turn.failure = failure(error)
            else:
                agent, context = result.last_agent, result.context_wrapper
                _note_answer(turn, result.final_output, agent.name)
            turn.usage = _counts(context.usage, getattr)
            turns.append(turn)
    return turns


async def on_sinan(case):
    with isolated_registries():
        register_agent(case.agent)
        runner, session = BaseAgentRunner(), AgentSession("parity")
        return [await _turn_on_sinan(case, runner, session, message) for message in case.turns]


def failure(error):
    return f"{classify_run_error(error).value}: {type(error).__name__}"


async def _turn_on_sinan(case, runner, session, message):
    turn, events = Turn(), []
    work = runner.execute(
        case.agent.name, case.context, session, input_text=message, max_turns=case.max_turns, on_event=events.append
    )
    while work:
        try:
            output, work = await work, None
        except ApprovalRequired as pause:
            approvals = pause.run["approvals"]
            turn.pauses.append([waiting["tool"] for waiting in approvals])
            decisions = [{"id": each["id"], "approve": case.approve, "reason": case.reason} for each in approvals]
            work = runner.resume(pause.run["run_id"], decisions, case.context, session, on_event=events.append)
        except Exception as error:
            turn.failure, work = failure(error), None
        else:
            _note_answer(turn, output, events[-1]["data"]["agent"])
    turn.usage = _counts(runner.last_usage, dict.get) if runner.last_usage else {}
    return turn


def _decided(result, case):
    state = result.to_state()
    for waiting in result.interruptions:
        if case.approve:
            state.approve(waiting)
        else:
            state.reject(waiting, rejection_message=case.reason)
    return state


def _note_answer(turn, output, agent_name):
    turn.output, turn.output_type, turn.last_agent = output, type(output).__name__, agent_name


def _counts(usage, read):
    counts = {name: read(usage, name) for name in ("requests", "input_tokens", "output_tokens", "total_tokens")}
    counts["cached_tokens"] = read(read(usage, "input_tokens_details"), "cached_tokens")
    counts["reasoning_tokens"] = read(read(usage, "output_tokens_details"), "reasoning_tokens")
    return counts
