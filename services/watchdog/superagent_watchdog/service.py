"""Wires the Watchdog together. One instance leads; the others stand by."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from typing import NoReturn

import msgspec
import nats.errors
from nats.aio.msg import Msg

from superagent_runtime.bus import HEARTBEAT_SUBJECT, Heartbeat
from superagent_runtime.database import Lease, lead
from superagent_runtime.model import Model
from superagent_runtime.runtime import Runtime
from superagent_runtime.tasks import Crew, forever, together
from superagent_watchdog import projection
from superagent_watchdog.alarms import Alarms
from superagent_watchdog.hearing import TICK_SECONDS, Hearing
from superagent_watchdog.patrol import Patrol
from superagent_watchdog.trails import Trails


async def run(runtime: Runtime) -> None:
    async with contextlib.aclosing(Model(runtime.secrets)) as model:

        async def leading(_: Lease) -> None:
            trails = await projection.load(runtime.snapshots)
            await together(projection.project(runtime, trails), _watch(runtime, model, trails))

        await runtime.ready()
        await forever("watchdog", lambda: lead(runtime.servers.postgres_url, "watchdog", leading))


async def _watch(runtime: Runtime, model: Model, trails: Trails) -> NoReturn:
    async with _listening(runtime) as hearing, Crew[str]() as verdicts, Crew[str]() as alerts:
        patrol, alarms = Patrol(runtime, model, trails, verdicts), Alarms(runtime, trails, alerts)
        while True:
            await asyncio.sleep(TICK_SECONDS)
            patrol.look(hearing)
            alarms.look(hearing)


@contextlib.asynccontextmanager
async def _listening(runtime: Runtime) -> AsyncIterator[Hearing]:
    hearing = Hearing(runtime.instance)

    async def on_beat(message: Msg) -> None:
        with contextlib.suppress(msgspec.MsgspecError):
            beat = msgspec.json.decode(message.data, type=Heartbeat)
            hearing.hear(beat, time.monotonic(), runtime.config.watchdog.lost_seconds)

    subscription = await runtime.bus.subscribe(HEARTBEAT_SUBJECT, cb=on_beat)
    try:
        yield hearing
    finally:
        with contextlib.suppress(nats.errors.Error):
            await subscription.unsubscribe()
