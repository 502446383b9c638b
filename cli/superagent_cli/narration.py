"""A line on the terminal for each thing that happens."""

import asyncio
from collections.abc import AsyncIterator

from superagent_cli.output import say
from superagent_events.base import Facts
from superagent_events.decisions import Ahead, Decided, Judged, Paused
from superagent_events.effects import Receipt, Reply, Requested
from superagent_events.event import Event
from superagent_events.policy import PolicyChanged
from superagent_events.work import ChangeRefused, Closed, Intervened, Opened, Ran, Reported
from superagent_runtime.base.text import one_line
from superagent_runtime.service.runtime import Runtime
from superagent_views.story import with_name
from superagent_views.timeline.steps import first_field

_NARRATED = (
    PolicyChanged,
    Paused,
    Ahead,
    Judged,
    Decided,
    Opened,
    Reported,
    ChangeRefused,
    Intervened,
    Receipt,
    Closed,
)


def headline(event: Event) -> str | None:
    """One line about an event that was read with its text. None if the event is not worth a line."""
    text = event.text
    match event.facts:
        case PolicyChanged(number=number):
            return f"Policy {number} is in force"
        case Judged(turned_away=True, reason=reason):
            return reason
        case Decided(decision="would-accept", rule=rule):
            return f"the rule {rule} would accept this, but only observes: {Decided.Text.of(text).title}"
        case Ahead(written_at=at):
            return (
                f"a post of {at:%Y-%m-%d %H:%M} UTC is not in this log; `superagent status` sums up the gap"
            )
        case Paused(paused=paused):
            return "paused" if paused else "resumed"
        case Opened(mandate=mandate):
            return f"opened for {mandate.requester.handle} on {mandate.repo}: {Opened.Text.of(text).title}"
        case Ran(agent=agent):
            ran, who = Ran.Text.of(text), f"sub-agent {agent}: " if agent else ""
            return f"{who}{ran.tool} {first_field(ran.arguments, 'command', 'path', 'outcome', 'name')}"
        case Reported(outcome=outcome):
            return f"reports {outcome}"
        case ChangeRefused():
            return "its change lies outside its Mandate, and is not pushed"
        case Intervened(action=action) if action != "none":
            return f"Watchdog ({action}): {Intervened.Text.of(text).finding}"
        case Requested(action=Reply(purpose="notice")):
            return Requested.Text.of(text).body
        case Receipt(status="failed"):
            return f"not delivered: {Receipt.Text.of(text).error}"
        case Receipt(thread=str(), url=url):
            return f"pull request {url}"
        case Closed(reason=reason):
            return f"closed: {reason.replace('_', ' ')}"
    return None


async def headlines(
    runtime: Runtime, *kinds: type[Facts], ticket: str | None = None
) -> AsyncIterator[tuple[Event, str]]:
    """Yields each new event of these kinds with its headline."""
    batches = asyncio.Queue[list[Event]]()
    with runtime.live.listening(batches.put_nowait):
        while True:
            batch = await batches.get()
            told = [
                each.id for each in batch if isinstance(each.facts, kinds) and ticket in (None, each.ticket)
            ]
            for event in await runtime.log.select(ids=told, text=True) if told else []:
                if line := headline(event):
                    yield event, one_line(await with_name(runtime.log, event, line), 160)


async def narrate(runtime: Runtime) -> None:
    async for event, line in headlines(runtime, *_NARRATED):
        where = event.ticket or event.thread
        say(f"{event.at.astimezone():%H:%M:%S} {f'{where}: ' if where else ''}{line}")
