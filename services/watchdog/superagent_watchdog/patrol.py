"""Looks at every running Assignment, and sends a verdict where one is due."""

import asyncio
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import Any

from superagent_events.base import Text
from superagent_events.event import Draft
from superagent_events.mandate import Usage
from superagent_events.ticket import Ticket
from superagent_events.work import Intervened, Prompted, Ran
from superagent_runtime.model import Model
from superagent_runtime.runtime import Runtime
from superagent_runtime.tasks import Crew, complain
from superagent_watchdog.deeds import Deeds
from superagent_watchdog.hearing import TICK_SECONDS, Hearing, Run, Stopwatch
from superagent_watchdog.patterns import SILENCE, Finding, action_for, loop_in
from superagent_watchdog.review import UNJUDGED, review
from superagent_watchdog.trails import LOST, PROGRESS, Trail, Trails

SILENCE_SECONDS = 600.0
_PAGE = 50
_NO_USAGE = Usage()


class Patrol:
    def __init__(self, runtime: Runtime, model: Model, trails: Trails, crew: Crew[str]) -> None:
        self._runtime, self._model, self._trails, self._crew = runtime, model, trails, crew
        self._quiet = Stopwatch[tuple[Run, int]]()
        self._deeds: dict[Run, Deeds] = {}
        self._reads = asyncio.Semaphore(2)

    def look(self, hearing: Hearing) -> None:
        world, beats = self._runtime.live.world, hearing.beats
        tickets = {(t.id, t.assignment): t for t in world.tickets.values() if t.state == "running"}
        named = {run for beat in beats for run in beat.assignments.items()}
        waiting = {run for beat in beats for run in beat.assignments.items() if run[0] in beat.waiting}
        # With no Router, no step can be logged.
        heard = not world.paused and any(beat.service == "router" for beat in beats)
        trails = {run: trail for run, ticket in tickets.items() if (trail := self._trail(ticket))}
        idle = [(run, trail.stepped) for run, trail in trails.items() if heard and run not in waiting]
        quiet = self._quiet.note(idle, hearing.clock)
        self._deeds = {run: self._deeds.get(run) or Deeds(trail.started) for run, trail in trails.items()}
        for run, ticket in tickets.items():
            trail = trails.get(run)
            if run not in named and hearing.ages.get(run, 0) >= hearing.lost_seconds:
                self._start("judging", ticket, self._judge, Finding(LOST, (trail.stepped,) if trail else ()))
            elif trail and quiet.get((run, trail.stepped), 0) >= SILENCE_SECONDS:
                self._start("judging", ticket, self._judge, Finding(SILENCE, (trail.stepped,)))
            elif trail and self._deeds[run].position < trail.stepped:
                self._start("reading", ticket, self._read, self._deeds[run])
            if trail and run in named and self._review_due(ticket, trail):
                self._start("reviewing", ticket, self._review, trail)

    def _start(
        self, what: str, ticket: Ticket, work: Callable[[Ticket, Any], Coroutine[Any, Any, None]], on: object
    ) -> None:
        if (key := f"{what} {ticket.id}/{ticket.assignment}") not in self._crew.running:
            self._crew.start(key, work(ticket, on))

    def _trail(self, ticket: Ticket) -> Trail | None:
        """None while the projection has not reached this Assignment, or once it has seen its Report."""
        trail = self._trails.tickets.get(ticket.id)
        return trail if trail and trail.assignment == ticket.assignment else None

    async def _read(self, ticket: Ticket, deeds: Deeds) -> None:
        if (trail := self._trail(ticket)) is None:
            return
        while deeds.position < trail.stepped:
            async with self._reads:  # The pool is shared with services that are in more of a hurry.
                steps = await self._runtime.log.select(
                    ticket=ticket.id,
                    types=[Ran, Prompted],
                    after=deeds.position,
                    before=trail.stepped + 1,
                    first=_PAGE,
                    text=True,
                )
            for step in steps:
                deeds.note(step)
            if len(steps) < _PAGE:
                deeds.position = trail.stepped
        if finding := loop_in([deed for deed in deeds.recent if deed.position > trail.since]):
            await self._judge(ticket, finding, seen=trail)

    def _review_due(self, ticket: Ticket, trail: Trail) -> bool:
        world, now = self._runtime.live.world, datetime.now(UTC)
        return (
            trail.acted > trail.judged
            and (now - trail.judged_at).total_seconds() >= self._runtime.config.watchdog.review_minutes * 60
            and not world.paused
            and world.may_spend(now, explicit=ticket.mandate.strength == "explicit")
        )

    async def _review(self, ticket: Ticket, trail: Trail) -> None:
        """After any failure the next try waits its turn, since each may cost a model call."""
        try:
            await self._runtime.live.sync()
            found = await review(self._runtime, self._model, ticket, after=trail.judged)
            finding = Finding(found.pattern, found.evidence)
            await self._judge(ticket, finding, seen=trail, reason=found.reason, usage=found.usage)
        except Exception as error:
            complain(f"reviewing {ticket.id}", error)
            minutes = self._runtime.config.watchdog.review_minutes
            await self._runtime.live.until(lambda _: not self._trail(ticket), seconds=minutes * 60)

    async def _judge(
        self,
        ticket: Ticket,
        finding: Finding,
        *,
        seen: Trail | None = None,
        reason: str = "",
        usage: Usage = _NO_USAGE,
    ) -> None:
        """`seen` is the Trail that the finding came from, if news can overtake it."""
        world = await self._runtime.live.sync()
        if finding.pattern != LOST:
            await self._reach(world.position)
        now, trail = self._runtime.live.world.tickets.get(ticket.id, ticket), self._trail(ticket)
        stands = now.runs(ticket.assignment) and (trail is not None or finding.pattern == LOST)
        if seen and trail and (trail.since != seen.since or now.unread):
            stands = False  # It has news to read first, such as a nudge.
        if not stands and usage == _NO_USAGE:
            return
        calm = not stands or finding.pattern in (PROGRESS, UNJUDGED)
        facts = Intervened(
            assignment=ticket.assignment,
            action="none" if calm else action_for(finding.pattern, now, trail),
            pattern=finding.pattern,
            evidence=finding.evidence,
            usage=usage,
        )
        # Named by what it rests on, so that a second Watchdog's verdict on the same is a repeat.
        name = f"watchdog:{ticket.id}:{ticket.assignment}:{finding.pattern}:{seen.stepped if seen else 0}"
        draft = Draft(id=name, facts=facts, text=self._words(ticket, facts, reason), ticket=ticket.id)
        await self._reach((await self._runtime.send(draft)).position)

    def _words(self, ticket: Ticket, verdict: Intervened, reason: str) -> Text:
        """What is posted for people holds nothing from the transcript, whose audience may be another."""
        prompt = f"watchdog-findings.{ticket.origin.trigger.language}/{verdict.pattern}"
        finding = self._runtime.prompts.render(prompt, steps=len(verdict.evidence))
        if verdict.action == "ask" and reason:
            return {"finding": finding, "reason": reason}
        return {"finding": reason or finding}

    async def _reach(self, position: int) -> None:
        while self._trails.position < position:  # noqa: ASYNC110  (rare, and the patrol goes by ticks)
            await asyncio.sleep(TICK_SECONDS / 10)
