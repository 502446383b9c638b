"""Wires the Watchdog together. One instance leads; the others stand by."""

import asyncio
import contextlib
import time
from typing import NoReturn

import msgspec
import nats.errors
from nats.aio.msg import Msg

from superagent_events.event import Draft
from superagent_events.ticket import Ticket
from superagent_events.work import Intervened
from superagent_runtime.bus import HEARTBEAT_SECONDS, HEARTBEAT_SUBJECT, Heartbeat
from superagent_runtime.database import lead
from superagent_runtime.runtime import Runtime
from superagent_runtime.tasks import Crew, forever
from superagent_watchdog.hearing import TICK_SECONDS, Hearing, Stopwatch

LOST_RESTARTS_MAX = 20


async def run(runtime: Runtime) -> None:
    await runtime.ready()
    await forever(
        "watchdog", lambda: lead(runtime.servers.postgres_url, "watchdog", lambda _: _watch(runtime))
    )


async def _watch(runtime: Runtime) -> NoReturn:
    hearing, running = Hearing(), Stopwatch()

    async def on_beat(message: Msg) -> None:
        with contextlib.suppress(msgspec.MsgspecError):
            hearing.hear(msgspec.json.decode(message.data, type=Heartbeat))

    subscription = await runtime.bus.subscribe(HEARTBEAT_SUBJECT, cb=on_beat)
    try:
        async with Crew[str]() as crew:
            while True:
                started = time.monotonic()
                await asyncio.sleep(TICK_SECONDS)
                if not runtime.bus.is_connected:
                    continue
                await runtime.bus.flush()
                hearing.tick(time.monotonic() - started)
                patience = max(runtime.config.watchdog.lost_seconds, 1.5 * HEARTBEAT_SECONDS)
                named = {each for beat in hearing.alive(patience) for each in beat.assignments.items()}
                tickets = [each for each in runtime.live.world.tickets.values() if each.state == "running"]
                ages = running.note([(each.id, each.assignment) for each in tickets], hearing.clock)
                for ticket in tickets:
                    key = ticket.id, ticket.assignment
                    if key not in named and ages[key] >= patience and ticket.id not in crew.running:
                        crew.start(ticket.id, runtime.send(_lost(runtime, ticket)))
    finally:
        with contextlib.suppress(nats.errors.Error):
            await subscription.unsubscribe()


def _lost(runtime: Runtime, ticket: Ticket) -> Draft:
    facts = Intervened(
        assignment=ticket.assignment,
        action="restart" if ticket.restarts < LOST_RESTARTS_MAX else "ask",
        pattern="lost",
    )
    finding = runtime.prompts.render(f"watchdog-findings.{ticket.origin.trigger.language}/lost")
    name = f"watchdog:{ticket.id}:{ticket.assignment}:end"
    return Draft(id=name, facts=facts, text={"finding": finding}, ticket=ticket.id)
