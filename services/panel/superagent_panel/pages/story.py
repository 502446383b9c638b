"""The audit trail of a Ticket or a message, and a Ticket's transcript."""

import asyncio
from collections.abc import Sequence
from itertools import groupby
from typing import Annotated, NamedTuple

from fastapi import APIRouter, HTTPException, Path, Response
from fastapi.responses import RedirectResponse

from superagent_events.effects import Receipt
from superagent_events.event import Event
from superagent_events.triggers import Trigger
from superagent_events.work import Compacted, ModelResponded, Opened, Prompted, Ran, Reported
from superagent_panel.actions import to_reconsider
from superagent_panel.projection.queries import NEWEST
from superagent_panel.site import Key, SignedIn, Visit
from superagent_views.language import tr
from superagent_views.story import gather_message, gather_ticket, tell_message, tell_ticket
from superagent_views.timeline.entries import entry_of
from superagent_views.timeline.item import TimelineItem

router = APIRouter()
Position = Annotated[int, Path(ge=1, le=NEWEST)]
TicketName = Annotated[str, Path(pattern=r"^T[1-9][0-9]{0,8}$")]
CALLS_SHOWN = 5
STEPS_A_PAGE = 100


class Stretch(NamedTuple):
    """Steps with nothing else between them. The timeline shows the last few tool calls."""

    first: TimelineItem
    calls: int
    shown: list[str]


def _timeline(entries: Sequence[TimelineItem], calls: set[str]) -> list[TimelineItem | Stretch]:
    timeline: list[TimelineItem | Stretch] = []
    told = [each for each in entries if each.kind == "step" or not each.minor]
    for stepping, group in groupby(told, lambda each: each.kind == "step"):
        run = list(group)
        ran = [each.id for each in run if each.id in calls]
        timeline += [Stretch(run[0], len(ran), ran[-CALLS_SHOWN:])] if stepping else run
    return timeline


async def title_of(visit: Visit, name: str) -> str:
    for opened in await visit.log.select(ticket=name, types=[Opened], first=1, text=True):
        return Opened.Text.of(opened.text).title
    raise HTTPException(404, tr("There is no {name}.", name=name))


@router.get("/tickets/{name}/audit")
async def audit(visit: SignedIn, name: TicketName) -> Response:
    title, events = await title_of(visit, name), await gather_ticket(visit.log, name, steps=False)
    story = await asyncio.to_thread(tell_ticket, events)
    timeline = _timeline(story.entries, {each.id for each in events if isinstance(each.facts, Ran)})
    shown = await visit.events(*(id for each in timeline if isinstance(each, Stretch) for id in each.shown))
    return await visit.render(
        "audit.html",
        name=name,
        title=title,
        cost=story.cost,
        timeline=timeline,
        calls={id: entry_of(event) for id, event in shown.items()},
        names=await visit.names_in(each for each in timeline if isinstance(each, TimelineItem)),
    )


@router.get("/tickets/{name}/steps")
async def steps(visit: SignedIn, name: TicketName, after: Key = 0) -> Response:
    events = await visit.log.select(
        ticket=name,
        types=[Prompted, ModelResponded, Ran, Compacted],
        after=after,
        first=STEPS_A_PAGE + 1,
        text=True,
    )
    entries = [entry_of(each) for each in events[:STEPS_A_PAGE]]
    later = entries[-1].position if len(events) > STEPS_A_PAGE else None
    return await visit.render(
        "steps.html", name=name, title=await title_of(visit, name), entries=entries, names={}, later=later
    )


async def event_at(visit: Visit, position: int) -> Event:
    if found := await visit.log.select(after=position - 1, before=position + 1, text=True):
        return found[0]
    raise HTTPException(404, tr("The log has no event {n}.", n=position))


@router.get("/events/{position}")
async def message(visit: SignedIn, position: Position) -> Response:
    event, log = await event_at(visit, position), visit.log
    if event.ticket:
        summed_up = isinstance(event.facts, Opened | Reported | Receipt)
        return RedirectResponse(f"/tickets/{event.ticket}{'' if summed_up else f'/audit#e{position}'}", 303)
    if not isinstance(event.facts, Trigger):
        entry = entry_of(event)
        return await visit.render("event.html", entry=entry, names=await visit.names_in([entry]))
    story = tell_message(await gather_message(log, event.id))
    return await visit.render(
        "message.html",
        story=story,
        message=event,
        names=await visit.names_in(story.entries),
        timeline=[each for each in story.entries if not each.minor],
        again=not event.erased and bool(await to_reconsider(log, event)),
    )
