import asyncio

import pytest

from superagent_runtime.bus import open_bus


@pytest.mark.parametrize("turns", range(4))
async def test_a_cancellation_that_meets_the_answer_is_not_lost(nats_server, turns):
    """A loop of requests would outlive it, and whoever waits for that loop's end would hang."""
    async with open_bus(nats_server.url) as bus:
        cancelled = []

        def cancel(turns):
            if turns:
                asyncio.get_running_loop().call_soon(cancel, turns - 1)
            else:
                cancelled.append(asking.cancel())

        async def answer(message):
            await message.respond(b"")

        async def overhear(_):
            cancel(turns)

        async def ask_and_go_on():
            await bus.request("question", timeout=60)
            await asyncio.sleep(5)

        await bus.subscribe("question", cb=answer)
        await bus.subscribe("_INBOX.>", cb=overhear)
        asking = asyncio.create_task(ask_and_go_on())
        await asyncio.wait([asking])

    assert (cancelled, asking.cancelled()) == ([True], True)
