"""History as the model gets it: no turn can blank a session, or have it refused for good."""

import pytest
from agents import ToolOutputImage

import sinan_core as sinan
from sinan_core.testing import HttpError, call

BULK = {
    "an image": ToolOutputImage(image_url="data:image/png;base64," + "A" * 300_000),
    "a long result": "x" * 900_000,
}


@pytest.mark.parametrize("bulk", BULK.values(), ids=BULK)
async def test_bulk_shrinks_before_the_conversations_words_go(catalog_of, model, bulk):
    @sinan.register_tool
    async def look(note: str):
        return bulk

    desk = {"tools": ["look"], "history_window": {"max_chars": 20_000}, "max_tool_result_chars": 100_000}
    catalog, session = catalog_of(desk=desk), sinan.AgentSession("s")
    model.script("Hello", call("look", note="n" * 30_000), "A cat", "Ada")

    for message in ("My name is Ada", "Look", "Who am I?"):
        await sinan.chat(message, "desk", session, catalog=catalog)

    last = model.requests[-1]
    assert (last.user_texts, len(last.all_tool_results)) == (["My name is Ada", "Look", "Who am I?"], 1)
    assert len(str(last.items)) < 20_000


async def test_a_message_longer_than_the_window_is_cut_and_not_forgotten(catalog_of, model):
    catalog, session = catalog_of(desk={"history_window": {"max_chars": 20_000}}), sinan.AgentSession("s")
    model.rule = lambda request: "ok"

    for message in ("My name is Ada", "Read this: " + "x" * 50_000, "Who am I?"):
        await sinan.chat(message, "desk", session, catalog=catalog)

    assert [text[:14] for text in model.requests[-1].user_texts] == ["My name is Ada", "Read this: xxx", "Who am I?"]


REFUSED = {"an image": ToolOutputImage(image_url="https://example.com/gone.png"), "a text": "a gone word"}


@pytest.mark.parametrize("result", REFUSED.values(), ids=REFUSED)
async def test_a_result_that_the_provider_comes_to_refuse_is_left_out(catalog_of, model, result):
    @sinan.register_tool
    async def look():
        return result

    catalog, session = catalog_of(desk={"tools": ["look"]}), sinan.AgentSession("s")
    model.script(call("look"), "A cat")
    model.rule = lambda request: HttpError(400) if "gone" in str(request.items) else "+".join(request.user_texts)

    answers = [(await sinan.chat(text, "desk", session, catalog=catalog))["response"] for text in "ab"]
    asked = len(model.requests)
    answers.append((await sinan.chat("c", "desk", session, catalog=catalog))["response"])

    assert (answers, len(model.requests) - asked) == (["A cat", "a+b", "a+b+c"], 1)
    assert "gone" in str(await session.get_items())
