"""Instructions, models and their settings, and what a model call can end in."""

import openai
from agents import (
    Agent,
    MaxTurnsExceeded,
    Model,
    ModelRefusalError,
    ModelResponse,
    ModelRetrySettings,
    ModelSettings,
    OpenAIChatCompletionsModel,
    OpenAIResponsesModel,
    retry_policies,
)
from agents import Usage as SdkUsage
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText
from openai.types.shared import Reasoning

from sinan_core.local.model.replies import HttpError, Reply, Usage, call
from tests.parity.case import Case, feature, responses_feature
from tests.parity.differences import NO_CLIENT_RETRIES, REQUESTS_BILLED
from tests.parity.parts import LOOK_UP, Customer, look_up

TWO_TURNS = ["Hello", "And then?"]
LEFT_TO_THE_POLICY = {"x-should-retry": "false"}
"""Without this, the openai client would retry before the SDK had asked the agent's policy."""


@feature
def static_instructions(app):
    return Case(Agent("desk", instructions="Be brief.", model="gpt-4o-mini"), ["Hi.", "Bye."], TWO_TURNS)


@feature
def dynamic_instructions(app):
    async def instructions(context, agent):
        app.saw("instructions", agent.name, context.usage.requests)
        return f"You serve {context.context.name}."

    agent = Agent("desk", instructions=instructions, tools=[look_up(app)])
    return Case(agent, [LOOK_UP, "Shipped."], context=Customer("Ada"))


@responses_feature
def stored_prompt(app):
    return Case(Agent("desk", prompt={"id": "pmpt_1", "version": "2", "variables": {"tone": "dry"}}), ["Hi."])


@responses_feature
def dynamic_prompt(app):
    def prompt(data):
        app.saw("prompt", data.agent.name)
        return {"id": "pmpt_1", "variables": {"name": data.context.context.name}}

    return Case(Agent("desk", prompt=prompt, model="gpt-4o-mini"), ["Hi."], context=Customer("Ada"))


@feature
def model_settings(app):
    settings = ModelSettings(
        temperature=0.2,
        top_p=0.9,
        max_tokens=100,
        parallel_tool_calls=False,
        truncation="auto",
        metadata={"team": "desk"},
        extra_args={"service_tier": "flex"},
        extra_body={"seed": 7},
        extra_query={"region": "eu"},
        extra_headers={"x-app": "desk"},
    )
    return Case(Agent("desk", model="gpt-4o-mini", model_settings=settings, tools=[look_up(app)]), ["Hi."])


@feature
def store_turned_on(app):
    return Case(Agent("desk", model_settings=ModelSettings(store=True)), ["Hi."])


@responses_feature
def responses_model_object(app):
    agent = Agent("desk", model=OpenAIResponsesModel("gpt-4o", app.client), tools=[look_up(app)])
    return Case(agent, [LOOK_UP, "Shipped."])


@responses_feature
def handoff_to_a_chat_completions_model_object(app):
    billing = Agent("billing", model=OpenAIChatCompletionsModel("llama", app.client), tools=[look_up(app)])
    return Case(Agent("desk", handoffs=[billing]), [call("transfer_to_billing"), LOOK_UP, "Paid."])


@responses_feature
def hand_written_model(app):
    class Canned(Model):
        async def get_response(self, system_instructions, input, model_settings, tools, *args, **kwargs):
            app.saw("model", system_instructions, list(input), model_settings, [tool.name for tool in tools])
            if len(input) == 1:
                arguments = LOOK_UP.arguments_json
                item = ResponseFunctionToolCall(type="function_call", call_id="c1", name="look_up", arguments=arguments)
            else:
                text = ResponseOutputText(type="output_text", text="Shipped.", annotations=[])
                item = ResponseOutputMessage(
                    type="message", id="m1", role="assistant", status="completed", content=[text]
                )
            return ModelResponse([item], SdkUsage(requests=1, input_tokens=3, output_tokens=4, total_tokens=7), None)

        def stream_response(self, *args, **kwargs):
            raise NotImplementedError

    return Case(Agent("desk", instructions="Be brief.", model=Canned(), tools=[look_up(app)]), [])


@feature
def reasoning_across_steps_and_turns(app):
    settings = ModelSettings(reasoning=Reasoning(effort="low"), verbosity="low")
    usage = Usage(input=40, output=20, cached=30, reasoning=12)
    script = [Reply(calls=[LOOK_UP], reasoning=["Look."], usage=usage), Reply("Shipped.", reasoning=["Say."]), "Bye."]
    return Case(Agent("desk", model="gpt-5", model_settings=settings, tools=[look_up(app)]), script, TWO_TURNS)


@feature
def refusal(app):
    return Case(Agent("desk"), [Reply(refusal="I cannot.")], fails=ModelRefusalError)


@feature
def max_turns(app):
    return Case(Agent("desk", tools=[look_up(app)]), [LOOK_UP, LOOK_UP], max_turns=2, fails=MaxTurnsExceeded)


@responses_feature
def default_max_turns(app):
    return Case(Agent("desk", tools=[look_up(app)]), [LOOK_UP] * 10, fails=MaxTurnsExceeded)


@feature
def retry_policy(app):
    def policy(context):
        app.saw("policy", context.attempt, context.normalized.status_code)
        return True

    retry = ModelRetrySettings(max_retries=2, backoff={"initial_delay": 0, "jitter": False}, policy=policy)
    return Case(
        Agent("desk", model_settings=ModelSettings(retry=retry)),
        [HttpError(500, headers=LEFT_TO_THE_POLICY), "Hi."],
        differs=[REQUESTS_BILLED.so(lambda sdk: sdk.turns[0].usage.update(requests=1))],
    )


@feature
def retries_run_out(app):
    retry = ModelRetrySettings(1, {"initial_delay": 0, "jitter": False}, retry_policies.http_status([429]))
    agent = Agent("desk", model_settings=ModelSettings(retry=retry))
    return Case(agent, [HttpError(429, headers=LEFT_TO_THE_POLICY)] * 2, fails=openai.RateLimitError)


@feature
def retries_of_the_client(app):
    def one_attempt(sdk):
        del sdk.requests[1:]

    busy = HttpError(503, headers={"retry-after-ms": "1"})
    differs = [NO_CLIENT_RETRIES.so(one_attempt)]
    return Case(Agent("desk"), [busy] * 3, fails=openai.InternalServerError, differs=differs)


@feature
def refused_key(app):
    return Case(Agent("desk"), [HttpError(401)], fails=openai.AuthenticationError)
