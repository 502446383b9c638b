"""Wires the Watchdog together. One instance leads; the others stand by."""

import contextlib
import time
from typing import NoReturn

from superagent_runtime.bus import Heartbeat, heartbeats
from superagent_runtime.database import Lease, lead
from superagent_runtime.model import Model
from superagent_runtime.runtime import Runtime
from superagent_runtime.tasks import Crew, forever, tick, together
from superagent_watchdog import projection
from superagent_watchdog.alarms import Alarms
from superagent_watchdog.hearing import TICK_SECONDS, Hearing
from superagent_watchdog.patrol import Patrol
from superagent_watchdog.trails import Trails


async def run(runtime: Runtime) -> None:
    """A standby listens too, and so does a leader while Postgres is away, so no count starts again."""
    hearing = Hearing(runtime.instance)

    def hear(beat: Heartbeat) -> None:
        hearing.hear(beat, time.monotonic(), runtime.config.watchdog.lost_seconds)
        if beat.instance == runtime.instance:
            hearing.expect(runtime.live.world)

    async with contextlib.aclosing(Model(runtime.secrets)) as model, heartbeats(runtime.bus, hear):

        async def leading(_: Lease) -> None:
            trails = await projection.load(runtime.snapshots)
            await together(projection.project(runtime, trails), _watch(runtime, model, trails, hearing))

        await runtime.ready()
        await forever("watchdog", lambda: lead(runtime.servers.postgres_url, "watchdog", leading))


async def _watch(runtime: Runtime, model: Model, trails: Trails, hearing: Hearing) -> NoReturn:
    async with Crew[str]() as verdicts, Crew[str]() as alerts:
        patrol, alarms = Patrol(runtime, model, trails, verdicts), Alarms(runtime, trails, alerts)
        while True:
            await tick(TICK_SECONDS)
            patrol.look(hearing)
            alarms.look(hearing)
