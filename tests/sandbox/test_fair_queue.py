import asyncio

from envhost_sandbox.fair_queue import FairQueue


async def test_owners_take_turns_and_one_who_leaves_gives_up_the_place():
    turns, order = FairQueue(1, 100), []

    async def work(name):
        async with turns.take(name[0]):
            order.append(name)

    async with turns.take("first"):
        tasks = {name: asyncio.create_task(work(name)) for name in ("a1", "a2", "a3", "b1", "b2", "c1")}
        await asyncio.sleep(0)
        tasks["c1"].cancel()
    await asyncio.wait(tasks.values())
    assert order == ["a1", "b1", "a2", "b2", "a3"]
    assert (turns.running.total(), turns.waiting.total()) == (0, 0)
