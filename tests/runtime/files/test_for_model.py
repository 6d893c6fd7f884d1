"""What a model gets of a conversation's files."""

import hashlib
import json

import pytest
from agents import Agent, Model, OpenAIResponsesModel, SQLiteSession
from openai import AsyncOpenAI

import sinan_core as sinan
from sinan_core import File
from sinan_core.runtime.files.for_model import MAX_FILES, MAX_TEXT_CHARS
from sinan_core.stores.files.copies import files_pk
from sinan_core.testing import HttpError
from tests.support.files import PDF, PNG

CAT, INVOICE = File(PNG, "image/png", "cat.png"), File(PDF, name="invoice.pdf")
OVERFLOW = HttpError(400, "context_length_exceeded")


@pytest.fixture
def talk(catalog_of, model):
    """`await talk(message)` takes a turn in one session, and gives the model's last request."""
    catalog, session = catalog_of(desk={"history_window": {"max_chars": 20_000}}), sinan.AgentSession("s")
    model.rule = lambda request: "done"

    async def turn(message):
        assert (await sinan.chat(message, "desk", session, catalog=catalog))["success"]
        return model.requests[-1]

    return turn


@pytest.mark.parametrize("api", ["responses", "chat_completions"])
async def test_each_kind_of_file_reaches_each_api_also_in_later_turns(catalog_of, model, api, tmp_path):
    top = {"providers": {"host": {"type": "compatible", "api": api, "base_url": model.url}}}
    catalog, large = catalog_of(top=top, desk={"provider": "host"}), File(PNG + bytes(1_000_001), "image/png")
    (sheet := tmp_path / "Größen.CSV").write_bytes("\ufeffname;size\r\nJürgen;3\r\n".encode())
    store = sinan.SQLiteSessionStore(tmp_path / "chats.db")
    session, model.rule = store.session("s"), lambda request: "done"

    await sinan.chat(
        ["Look", large, INVOICE, File.from_path(sheet, "application/vnd.ms-excel")], "desk", session, catalog=catalog
    )
    await sinan.chat("And?", "desk", session, catalog=catalog)

    for request in model.requests:
        assert (request.api, request.attachments) == (api, [("image/png", large.data), ("application/pdf", PDF)])
        assert "]\nname;size\nJürgen;3\n" in request.user_texts[0]
    assert list(model.requests[0].attached_files.values()) == ["file.png", "invoice.pdf", "Größen.CSV"]
    await session.clear_session()
    with pytest.raises(sinan.Refusal, match="no such file"):
        await session.read_file(next(iter(model.requests[0].attached_files)))
    assert not list(session.store.rows.with_prefix(files_pk("local"), ""))
    store.close()


async def test_the_newest_files_are_sent_and_no_file_pushes_words_out(talk):
    images = [File(PNG + bytes([number]), "image/png") for number in range(MAX_FILES + 1)]
    await talk("My name is Ada.")
    await talk([File(b"old " * 10_000, name="old.txt"), *images[:2]])
    await talk([File(b"long " * 100_000, name="long.txt"), File(b"short", name="short.txt")])

    request = await talk(images[2:-1])

    assert request.user_texts[0] == "My name is Ada."
    assert [each.data for each in request.attachments] == [each.data for each in images[2:-1]]
    assert request.user_texts[1].count("for lack of room") == 3
    assert ("]\nshort\n" in request.user_texts[2], "[Cut here" in request.user_texts[2]) == (True, True)
    assert MAX_TEXT_CHARS < len("".join(request.user_texts)) < MAX_TEXT_CHARS + 10_000


async def test_a_file_that_is_attached_twice_is_sent_once(talk):
    await talk([CAT])
    request = await talk([CAT, CAT])
    assert (len(request.attachments), "again further on" in request.user_texts[0]) == (1, True)


async def test_a_file_that_the_provider_refuses_becomes_a_note_for_good(talk, model):
    model.rule = lambda request: HttpError(400, "invalid_image") if request.attachments else "done"

    first, second = await talk([CAT, File(b"notes", "text/plain")]), await talk("And?")

    assert len(model.requests) == 3
    for said in (first.user_text, second.user_texts[0]):
        assert ('"cat.png"' in said, "would not take" in said, "]\nnotes\n" in said) == (True, True, True)


async def test_after_an_overflow_files_go_and_the_words_stay(talk, model):
    await talk(["My name is Ada.", CAT])
    model.rule = lambda request: OVERFLOW if len(request.attachments) > 1 else "done"
    request = await talk([INVOICE])
    assert (request.attachments, "Ada" in request.user_texts[0]) == ([("application/pdf", PDF)], True)

    model.rule = lambda request: OVERFLOW if request.attachments else "done"
    request = await talk([File(PDF + b" of many pages", "application/pdf")])
    assert ("Ada" in request.user_texts[0], "for lack of room" in request.user_text) == (True, True)

    model.rule = lambda request: OVERFLOW if len(request.user_text) > 30_000 else "done"
    request = await talk([File(b"word " * 20_000, "text/plain")])
    assert ("Ada" in request.user_texts[0], "[Cut here" in request.user_text) == (True, True)


async def test_a_model_and_a_session_of_the_programs_own(catalog_of, model):
    class Wrapped(Model):
        async def get_response(self, *args, **kwargs):
            return await OpenAIResponsesModel("m", client).get_response(*args, **kwargs)

        def stream_response(self, *args, **kwargs):
            raise NotImplementedError

    model.script("done")
    session = SQLiteSession("s")
    async with AsyncOpenAI() as client:
        await sinan.chat([CAT], session=session, agent=Agent("own", model=Wrapped()), catalog=catalog_of(desk={}))

    assert model.requests[0].attachments == [("image/png", PNG)]
    assert (await session.get_items())[0]["content"].startswith('[Attached file "cat.png"')
    session.close()


async def test_a_request_to_bedrock_is_signed_with_its_files(catalog_of, model):
    top = {"providers": {"default": {"type": "bedrock", "region": "us-west-2", "base_url": model.url}}}
    model.script("done")

    await sinan.chat([CAT], "desk", catalog=catalog_of(top=top, desk={}))

    [request] = model.requests
    assert (request.attachments, request.headers["authorization"][:4]) == ([("image/png", PNG)], "AWS4")
    sent = json.dumps(request.body, separators=(",", ":")).encode()
    assert request.headers["x-amz-content-sha256"] == hashlib.sha256(sent).hexdigest()


async def test_the_library_says_what_is_wrong_with_a_part(catalog_of):
    catalog = catalog_of(desk={})
    run = await sinan.chat([File(PDF, "image/png", "cat.png")], "desk", catalog=catalog)
    assert (run["success"], "its content is application/pdf" in run["error"]) == (False, True)
    with pytest.raises(TypeError, match="A part of a message"):
        await sinan.chat([PNG], "desk", catalog=catalog)
    with pytest.raises(TypeError, match="Encode text first"):
        File("text")


async def test_a_refused_image_does_not_take_earlier_files_with_it(talk, model):
    broken = File(PNG + b"cut off", "image/png", "broken.png")
    model.rule = lambda request: (
        HttpError(400, "invalid_image") if broken.data in dict(request.attachments).values() else "done"
    )
    await talk([INVOICE])

    first, second = await talk([broken]), await talk([CAT])

    assert first.attachments == [("application/pdf", PDF)]
    assert second.attachments == [("application/pdf", PDF), ("image/png", PNG)]
    assert (len(model.requests), "would not take" in second.user_texts[1]) == (4, True)


async def test_a_model_that_refuses_every_image_is_not_sent_them_again(talk, model):
    await talk([INVOICE])
    model.rule = lambda request: HttpError(400, "no vision") if request.attachments else "done"

    await talk([CAT])
    await talk("And?")

    assert [len(request.attachments) for request in model.requests] == [1, 2, 1, 0, 0]


async def test_text_is_taken_as_it_is_saved_or_the_cause_is_named(talk, catalog_of):
    request = await talk(
        [File(b"a,b\r1,2\r", name="mac.csv"), File(b"{}", name="a.jsonl"), File(b"a=1", name="a.toml")]
    )
    assert "]\na,b\n1,2\n" in request.user_text
    run = await sinan.chat([File(b"a\x00b", name="a.txt")], "desk", catalog=catalog_of(desk={}))
    assert "NUL" in run["error"]
