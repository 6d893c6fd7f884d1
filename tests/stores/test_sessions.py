import asyncio
import base64
import random

import pytest
from agents import Agent, RunConfig, Runner, Session, SessionSettings, SQLiteSession
from agents.testing import ScriptedModel, assistant_message

from sinan_core import AgentSession, DynamoDBSession, Refusal, SessionBusy, SQLiteSessionStore, StorageUnavailable
from sinan_core.local.emulator import AwsError


@pytest.fixture
def dynamodb(resources):
    client = resources.client("dynamodb")
    return lambda name="s", **options: DynamoDBSession(name, resources.table, client=client, **options)


@pytest.fixture(params=["memory", "sqlite", "dynamodb"])
def session(request, tmp_path):
    if request.param == "sqlite":
        return SQLiteSessionStore(tmp_path / "new" / "chats.db").session("s")
    return AgentSession("s") if request.param == "memory" else request.getfixturevalue("dynamodb")()


def said(text):
    return {"role": "user", "content": text}


def noise(size, seed=0):
    return base64.b85encode(random.Random(seed).randbytes(size * 4 // 5)).decode()


@pytest.mark.parametrize("seed", range(3))
async def test_agrees_with_the_sdks_session(session, seed):
    rng, reference = random.Random(seed), SQLiteSession("s")
    texts = ["", "a\nb", "司南 🧭", "\u2028", '"\\', "x" * 900]
    for step in range(50):
        items = [{**said(rng.choice(texts)), "n": step + 0.5, "none": None} for _ in range(rng.randrange(4))]
        method, args = rng.choices(
            [
                ("add_items", [items]),
                ("get_items", [rng.choice([None, 0, 1, 3, 99, -1])]),
                ("pop_item", []),
                ("clear_session", []),
            ],
            [6, 4, 4, 1],
        )[0]
        assert await getattr(session, method)(*args) == await getattr(reference, method)(*args), (step, method)
    assert await session.get_items() == await reference.get_items()
    reference.close()


@pytest.mark.slow
async def test_large_items_read_back_whole_and_in_order(session):
    items = [said(noise(size, seed)) for seed, size in enumerate([450_000, *[250_000] * 6, 10_500_000])]
    for item in items:
        await session.add_items([item])

    assert await session.get_items() == items
    assert await session.pop_item() == items[-1]
    assert await session.get_items(1) == items[-2:-1]


async def test_past_the_limit_nothing_is_added():
    session = AgentSession("s")
    with pytest.raises(Refusal, match="32,000,000"):
        await session.add_items([said("a"), said("x" * 32_000_000)])
    assert await session.get_items() == []


async def test_works_with_a_plain_runner(session):
    model = ScriptedModel([[assistant_message("Hello")], [assistant_message("Ada")]])
    for message in ("I am Ada", "Who am I?"):
        await Runner.run(Agent("a", model=model), message, session=session, run_config=RunConfig(tracing_disabled=True))

    assert isinstance(session, Session)
    assert [item["role"] for item in await session.get_items()] == ["user", "assistant"] * 2
    assert model.calls[1].input[0]["content"] == "I am Ada"
    session.session_settings = SessionSettings(limit=1)
    assert len(await session.get_items()) == 1


@pytest.mark.parametrize("failing", range(3))
async def test_an_add_that_fails_midway_leaves_nothing(dynamodb, emulator, failing):
    session, writes = dynamodb(), []
    await session.add_items([said("first")])

    def fail(call, proceed):
        writes.extend([call] if call.operation in ("PutItem", "TransactWriteItems") else [])
        if len(writes) > failing:
            raise AwsError("AccessDeniedException")
        return proceed()

    with emulator.intercept(fail), pytest.raises(StorageUnavailable):
        await session.add_items([said("second"), said(noise(700_000))])
    assert await session.get_items() == [said("first")]


async def test_concurrent_adds_all_land_unbroken(dynamodb):
    await asyncio.gather(*(dynamodb().add_items([said(f"{n}a"), said(f"{n}b")]) for n in range(8)))

    texts = [item["content"] for item in await dynamodb().get_items()]
    assert sorted(zip(texts[::2], texts[1::2], strict=True)) == [(f"{n}a", f"{n}b") for n in range(8)]


async def test_a_turn_keeps_others_out(dynamodb):
    first, second = dynamodb(), dynamodb()
    async with first.turn():
        await first.add_items([said("mine")])
        with pytest.raises(SessionBusy):
            await second.add_items([said("theirs")])
        with pytest.raises(SessionBusy):
            await second.turn().__aenter__()
    await second.add_items([said("later")])

    assert await first.get_items() == [said("mine"), said("later")]


async def test_no_id_can_pose_as_another_callers(dynamodb):
    await dynamodb("b#c", caller="a").add_items([said("private")])

    assert await dynamodb("c", caller="a#b").get_items() == []


async def test_half_a_character_is_read_back_as_a_replacement(session):
    await session.add_items([said("a\ud800")])

    assert await session.get_items() == [said("a\ufffd")]


def test_turns_go_when_their_retention_ends(make_sinan):
    stack = make_sinan(retention_days=1)
    stack.model.rule = lambda request: "+".join(request.user_texts)
    answers = []
    for text in "abc":
        answers.append(stack.run("billing", text, session_id="s").response)
        stack.clock.skip(50_000)

    assert (answers, stack.history("s")[0]) == (["a", "a+b", "b+c"], said("c"))


async def test_memory_session_stores_the_answer_and_not_its_envelope():
    session = AgentSession("s", initial_history=[said('{"response": 1}')])
    await session.add_items([{"role": "assistant", "content": 'Sure:\n```json\n{"response": {"a": 1}}\n```'}])
    await session.add_items([{"role": "assistant", "content": '{"response": "\\ud800"}'}])

    assert [item["content"] for item in await session.get_items()] == ['{"response": 1}', '{"a": 1}', "\ufffd"]


def test_sqlite_store_keeps_every_message_and_limits_to_the_newest(tmp_path):
    store = SQLiteSessionStore(tmp_path / "chats.db")
    for number in range(250):
        store.add_message("s", "user", str(number))
    store.close()
    store = SQLiteSessionStore(tmp_path / "chats.db")

    assert store.get_conversation_history("s") == [said(str(number)) for number in range(250)]
    assert store.get_conversation_history("s", limit=2) == [said("248"), said("249")]
    assert store.archive_session("s")
    assert (store.list_sessions(), store.list_sessions(archived=True)[0]["session_id"]) == ([], "s")
    assert len(store.get_conversation_history("s")) == 250
    assert (store.clear_session("s"), store.clear_session("s")) == (True, False)
    assert store.get_conversation_history("s") == []
