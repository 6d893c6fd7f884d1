"""What a provider is asked to keep."""

import pytest

import sinan_core as sinan
from sinan_core.testing import Reply, call


@pytest.mark.parametrize(
    ("settings", "stored"), [({}, False), ({"store": True}, True), ({"extra_body": {"store": True}}, True)]
)
async def test_the_provider_keeps_no_copy_unless_it_is_asked_to(catalog_of, model, settings, stored):
    catalog = catalog_of(desk={"tools": ["expert"], "model_settings": settings}, expert={})
    model.script(call("expert", input="go"), "inside", "done")

    await sinan.chat("hi", "desk", catalog=catalog)

    assert [request.body.get("store") for request in model.requests] == [stored, False, stored]


async def test_reasoning_carries_over_without_a_copy_at_the_provider(catalog_of, model):
    catalog, session = catalog_of(desk={"model": "gpt-5-mini", "tools": ["lookup"]}), sinan.AgentSession("s")
    model.script(Reply(reasoning=["hm"], calls=[call("lookup", order="1")]), "done", "again")

    for message in "ab":
        await sinan.chat(message, "desk", session, catalog=catalog)

    assert [request.body.get("include") for request in model.requests] == [["reasoning.encrypted_content"]] * 3
    assert all(request.items[1]["encrypted_content"] for request in model.requests[1:])


async def test_reasoning_that_is_only_an_id_is_not_sent_to_a_provider_that_cannot_look_it_up(catalog_of, model):
    answer = {"type": "message", "id": "msg_1", "role": "assistant", "content": [{"type": "output_text", "text": "b"}]}
    history = [{"role": "user", "content": "a"}, {"type": "reasoning", "id": "rs_1", "summary": []}, answer]
    model.script("done")

    await sinan.chat("c", "desk", sinan.AgentSession("s", history), catalog=catalog_of(desk={}))

    assert [(item.get("role"), item.get("id")) for item in model.requests[0].items] == [
        ("user", None),
        ("assistant", None),
        ("user", None),
    ]
