"""Resumable tools whose bodies do several things at once."""

import json
import random

import pytest


@pytest.mark.parametrize("seed", range(3))
async def test_tasks_side_by_side_each_get_their_own_results_in_any_order(program, effects, seed):
    job = program("""
        import random

        async def slowly(*what):
            await asyncio.sleep(random.random() / 100)
            effect(*what)
            return what

        async def branch(name):
            first = await run.step(f"first {name}", slowly, name, "first")
            await run.sleep(20 + 20 * name, name=f"nap {name}")
            answer = await run.ask(f"{name}?")
            return [first, answer, await run.step(f"last {name}", slowly, name, answer)]

        return await asyncio.gather(*map(branch, range(4)))
    """)
    rng, run = random.Random(seed), await job.start()
    assert len(effects) == len(run["waits"]) == 4

    while run["status"] != "completed":
        if run.get("questions") and not (run.get("waits") and rng.random() < 0.5):
            job.run["questions"] = [rng.choice(run["questions"])]
            run = await job.resume(f"is {job.run['questions'][0]['prompt']}")
        else:
            run = await job.skip()

    assert json.loads(run["response"]) == [[[n, "first"], f"is {n}?", [n, f"is {n}?"]] for n in range(4)]
    assert (len(effects), len(set(effects)), run.get("unknown_outcomes")) == (8, 8, None)


async def test_a_body_that_acts_on_whichever_step_ends_first_takes_the_same_path_again(program, effects):
    job = program("""
        async def find(order, seconds):
            await asyncio.sleep(seconds)
            return order

        orders = {"a": 0.04, "b": 0.02, "c": 0}
        finding = [asyncio.create_task(run.step(f"find {order}", find, order, orders[order])) for order in orders]
        for found in asyncio.as_completed(finding):
            await run.step("refund", effect, await found)
            await run.sleep(3600)
    """)
    run = await job.start()
    while run["status"] == "waiting":
        run = await job.skip()

    assert (run["status"], sorted(effects)) == ("completed", [("a",), ("b",), ("c",)])


async def test_the_loser_of_a_race_stays_the_loser(program, effects):
    job = program("""
        waits = {asyncio.create_task(run.wait_for(name)): name for name in ("declined", "paid")}
        [first], [other] = await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        other.cancel()
        await asyncio.sleep(0.01)
        await run.step(waits[first], effect, waits[first])
        return await run.ask("Anything else?")
    """)
    await job.start()

    assert "waits" not in await job.resume(paid=True)
    assert ((await job.resume("no", declined=True))["response"], effects) == ("no", [("paid",)])


async def test_a_wait_lets_another_task_reach_its_step(program, effects):
    job = program("""
        async def invoice():
            await asyncio.to_thread(time.sleep, 0.02)
            await run.step("invoice", effect, "invoice")

        await asyncio.gather(run.wait_for("paid"), invoice())
    """)

    assert ((await job.start())["status"], effects) == ("waiting", [("invoice",)])
    assert ((await job.resume(paid=True))["status"], effects) == ("completed", [("invoice",)])


async def test_a_task_that_never_rests_does_not_keep_the_run_from_pausing(program, monkeypatch):
    monkeypatch.setattr("sinan_core.runtime.loop.resumable.parking.GRACE_SECONDS", 0.01)

    run = await program("await asyncio.gather(run.wait_for('paid'), asyncio.Event().wait())").start()

    assert run["status"] == "waiting"


async def test_a_step_that_the_body_cancels_ends_the_call(program, effects):
    job = program("""
        try:
            async with asyncio.timeout(0.01):
                await run.step("card", asyncio.sleep, 60)
        except TimeoutError:
            await run.step("voucher", effect, "voucher")
    """)

    run = await job.start()

    assert ("was cancelled" in run["response"], effects) == (True, [])
    assert [each["step"] for each in run["unknown_outcomes"]] == ["card"]


async def test_a_name_is_free_once_its_task_has_ended(program, effects):
    job = program("""
        async def poll(order):
            await run.step(f"poll {order}", effect, order)

        for _ in range(2):
            await asyncio.gather(poll("a"), poll("b"))
            await run.sleep(60)
    """)
    await job.start()
    await job.skip()

    assert ((await job.skip())["status"], sorted(effects)) == ("completed", [("a",), ("a",), ("b",), ("b",)])


async def test_a_deploy_that_drops_a_step_does_not_hold_up_the_replay(program):
    job = program("await run.step('old', int)\nawait run.step('kept', lambda: 'first')\nawait run.ask('Sure?')")
    await job.start()
    job.catalog = program("return [await run.step('kept', lambda: 'second'), await run.ask('Sure?')]").catalog

    assert json.loads((await job.resume("yes"))["response"]) == ["first", "yes"]
