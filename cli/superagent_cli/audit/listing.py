"""`log`: lists, follows or exports the log's events."""

import asyncio
import difflib
from collections.abc import Sequence
from dataclasses import dataclass

from superagent_cli.audit.export import line_of
from superagent_cli.audit.records import DamagedError, Database, Record
from superagent_cli.audit.time_range import Bound, local, position_at, position_before
from superagent_cli.installation import Installation
from superagent_cli.output import say, say_json
from superagent_cli.sessions import reading
from superagent_events.event import event_types
from superagent_events.filters import Filters
from superagent_runtime.base.errors import UserError, describe
from superagent_runtime.base.tasks import OUTAGES
from superagent_runtime.base.text import one_line
from superagent_runtime.log.database import is_led
from superagent_views.story import with_name
from superagent_views.timeline.entries import entry_of

POLL_SECONDS = 0.5
COLOURS = {"plain": None, "good": "green", "bad": "red"}


def types_named(typed: Sequence[str]) -> list[str] | None:
    """`step` stands for every `step.*`."""
    tags = []
    for name in (part.strip().lower().removesuffix(".*") for each in typed for part in each.split(",")):
        if not (found := [tag for tag in event_types() if name in (tag, tag.partition(".")[0])]):
            nearest = difflib.get_close_matches(name[:100], event_types(), n=1)
            hint = (
                f"Did you mean `{nearest[0]}`?"
                if nearest
                else f"There are: {', '.join(sorted(event_types()))}."
            )
            raise UserError(f"There is no event type {one_line(name, 40)!r}. {hint}")
        tags += found
    return tags or None


@dataclass(kw_only=True)
class Listing:
    ticket: str | None
    thread: str | None
    types: list[str] | None
    since: Bound | None
    until: Bound | None
    last: int | None
    as_json: bool
    _printed: int | None = None

    async def show(self, installation: Installation) -> None:
        async with reading(installation) as pool:
            await self._catch_up(Database(pool))

    async def follow(self, installation: Installation) -> None:
        """Prints new events. While no Router runs, it releases the state directory so that `up` can start."""
        private = installation.own_servers()[1] is None
        while True:
            try:
                async with reading(installation) as pool:
                    await self._catch_up(Database(pool))
                    while not private or await is_led(pool, "router"):
                        await asyncio.sleep(POLL_SECONDS)
                        await self._catch_up(Database(pool))
            except BrokenPipeError:
                raise
            except (*OUTAGES, UserError) as error:
                if self._printed is None:
                    raise
                say(f"Waiting for the log: {describe(error)}", err=True, dim=True)
            await asyncio.sleep(2 * POLL_SECONDS)
            while private and not (installation.state_dir / "servers.json").exists():  # noqa: ASYNC110
                await asyncio.sleep(POLL_SECONDS)

    async def _catch_up(self, log: Database) -> None:
        end = (await log.head())[0] if self.until is None else await position_at(log, self.until)
        if self._printed is None:
            self._printed = await self._start(log, end)
        async for record in log.records(**self._filters(end) | Filters(after=self._printed)):
            say_json(line_of(record)) if self.as_json else await _say_line(log, record)
            self._printed = record.claims["position"]
        self._printed = max(end, self._printed)

    async def _start(self, log: Database, end: int) -> int:
        start = await position_before(log, self.since)
        if self.last is None:
            return start
        return max(start, await log.before_last(self.last, **self._filters(end)))

    def _filters(self, end: int) -> Filters:
        return Filters(ticket=self.ticket, thread=self.thread, types=self.types, before=end + 1)


async def _say_line(log: Database, record: Record) -> None:
    try:
        event = record.event()
    except DamagedError as error:
        say(f"{record.claims['position']:>6}  {error}", fg="red")
        return
    entry = entry_of(event)
    summary = await with_name(log, event, entry.summary)
    words = "[erased]" if entry.erased else next((d.text for d in entry.details if not d.bulky), "")
    head = f"{entry.position:>6}  {local(entry.at)}  {entry.ticket or '':<5} {record.claims['type']:<19}"
    say(f"{head} {one_line(summary, 200)}  {one_line(words, 80)}".rstrip(), fg=COLOURS[entry.tone])
