"""Streaming under an output guardrail."""

import random
import re
import threading

import httpx2
import pytest
from agents import output_guardrail

import sinan_core as sinan
from sinan_core.testing import Reply, call
from tests.support.kit import all_that_is_shown, stream, text_from, verdict

CARD = re.compile(r"\b(?:\d[ -]?){15}\d\b")
WORDS = "The quick brown fox jumps over the lazy dog, and then over it again for luck."


@pytest.fixture
def judged(catalog_of):
    """Registers the guardrail `cards`, and lists the texts that it is given."""
    texts = []

    @sinan.register_guardrail(holdback=32)
    @output_guardrail
    async def cards(ctx, agent, text):
        texts.append(text)
        return verdict(bool(CARD.search(text)))

    return texts


async def deltas_and_run(catalog):
    events = [event async for event in sinan.chat_streamed("hi", "desk", catalog=catalog)]
    return [event["data"]["delta"] for event in events if event["event"] == "text_delta"], events[-1]["data"]


def test_text_that_has_passed_is_sent_while_the_model_writes_even_after_a_handoff(make_sinan, catalog_of, judged):
    stack, rest = make_sinan(catalog_of(desk={"guardrails": ["cards"], "handoffs": ["b"]}, b={})), threading.Event()
    stack.model.script(call("transfer_to_b"), Reply([WORDS, " The end."], gate=rest))

    with stack.http.stream("POST", "/v1/agents/desk/runs", json={"message": "hi", "stream": True}) as response:
        deltas = (event.json()["delta"] for event in httpx2.EventSource(response) if event.event == "text_delta")
        early = next(deltas)
        rest.set()
        assert (early, early + "".join(deltas)) == (WORDS[:-32], f"{WORDS} The end.")


async def test_no_part_of_a_match_is_ever_sent_however_the_text_is_cut_up(catalog_of, model, judged):
    catalog, rng = catalog_of(desk={"guardrails": ["cards"]}), random.Random(0)
    for _ in range(60):
        card = rng.choice(["", " ", "-"]).join(rng.choices("0123456789", k=rng.choice([15, 16, 16, 17])))
        text = f"{WORDS[: rng.randrange(80)]} {card} {WORDS[: rng.randrange(80)]}"
        cuts = sorted(rng.sample(range(1, len(text)), rng.randrange(min(len(text) - 1, 40))))
        model.script(Reply([text[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]))

        deltas, run = await deltas_and_run(catalog)

        if match := CARD.search(text):
            assert (run["error_kind"], text[: match.start()].startswith("".join(deltas))) == (
                "output_guardrail_tripwire",
                True,
            )
        else:
            assert (run["response"], "".join(deltas)) == (text, text)


def test_a_blocked_answer_takes_back_what_was_sent_and_stays_out_of_history(make_sinan, catalog_of, judged):
    stack = make_sinan(catalog_of(desk={"guardrails": ["cards"]}))
    stack.model.script(f"{WORDS} Card 4111 1111 1111 1111.")

    events = stream(stack)

    assert ([name for _, name, _ in events][-3:], text_from(events)) == (["text_delta", "restart", "error"], "")
    assert ("4111 1" in all_that_is_shown(stack, events[-1][2]["run_id"]), stack.history("s")) == (False, [])


@pytest.mark.parametrize("guardrails", [["no_secrets"], ["cards", "no_secrets"]])
async def test_one_guardrail_without_a_holdback_holds_everything(catalog_of, model, judged, guardrails):
    model.script(WORDS)

    assert (await deltas_and_run(catalog_of(desk={"guardrails": guardrails})))[0] == [WORDS]


async def test_the_work_of_judging_grows_with_the_text_and_not_with_its_square(catalog_of, model, judged):
    model.script(text := "word " * 2000)

    deltas, _ = await deltas_and_run(catalog_of(desk={"guardrails": ["cards"]}))

    assert ("".join(deltas), len(deltas) > 100, sum(map(len, judged)) < 40 * len(text)) == (text, True, True)
