"""A Ticket's own page: what was asked, where it stands, what came of it, and what it is doing."""

from collections.abc import Sequence
from typing import NamedTuple

from fastapi import APIRouter, Response

from superagent_events.decisions import signed_by
from superagent_events.effects import Approved
from superagent_events.event import Event
from superagent_events.ticket import Ticket
from superagent_events.triggers import Trigger
from superagent_events.work import Checked, Informed, Intervened, ModelResponded, Ran, Reported, Reviewed
from superagent_panel.pages.overview import reason_of
from superagent_panel.pages.story import TicketName
from superagent_panel.projection import queries
from superagent_panel.site import SignedIn, Visit
from superagent_panel.ticket_status import status_of
from superagent_runtime.log.live_output import output_of
from superagent_views.story import ticket_outcome
from superagent_views.timeline.entries import entry_of
from superagent_views.timeline.item import TimelineItem
from superagent_views.timeline.work import evidence_of

router = APIRouter()
_STEPS = (ModelResponded, Ran, Checked, Reviewed, Informed, Intervened, Approved)
_STEPS_READ = 30
_REPORTS_READ = 20


class Step(NamedTuple):
    entry: TimelineItem
    words: str = ""
    """What the model or a person said. Empty for any other step."""
    person: str = ""
    unread: bool = False


class Result(NamedTuple):
    """Each part comes from the last Report that has one, since a Report on a repair may be silent."""

    message: Event | None
    change: Event | None
    pictures: TimelineItem | None
    evidence: str


@router.get("/tickets/{name}")
async def ticket(visit: SignedIn, name: TicketName) -> Response:
    """Reads only the latest steps, so that it stays quick however long the work runs."""
    ticket, world = await visit.ticket(name), visit.world
    standing = status_of(world, ticket)
    events = await visit.events(ticket.opened, ticket.origin.id)
    steps, operators = await _latest_steps(visit, ticket)
    summary = await queries.ticket(visit.db, int(name[1:])) if await visit.projection() else None
    people = [ticket.mandate.requester.handle, *(each.person for each in steps if each.person)]
    return await visit.render(
        "ticket.html",
        ticket=ticket,
        opened=events[ticket.opened],
        request=events.get(ticket.origin.id),
        standing=standing,
        outcome=ticket_outcome(ticket, held=bool(standing.held)),
        reason=await reason_of(visit.log, ticket) if standing.needs_person and not standing.held else "",
        heir=next((each.id for each in world.open_tickets() if each.predecessor == name), None),
        result=_result(await visit.log.select(ticket=name, types=[Reported], last=_REPORTS_READ, text=True)),
        usage=summary.usage if summary else ticket.spent.usage,
        steps=steps,
        names=await visit.names(*people) | await visit.names_in(each.entry for each in steps) | operators,
    )


def _result(reports: Sequence[Event]) -> Result:
    message = change = pictures = None
    evidence = ""
    for event in reports:
        report = event.facts
        assert isinstance(report, Reported)
        message = event if Reported.Text.of(event.text).message or event.erased else message
        change = event if report.change else change
        pictures = entry_of(event) if report.screenshots else pictures
        evidence = evidence_of(event, report) or evidence
    return Result(message, change, pictures, evidence)


async def _latest_steps(visit: Visit, ticket: Ticket) -> tuple[list[Step], dict[str, str]]:
    """Newest first, with the names of the operators in them, which a viewer finds nowhere else."""
    events = await visit.log.select(ticket=ticket.id, types=_STEPS, last=_STEPS_READ, text=True)
    heard = await visit.events(
        *(each.facts.input.id for each in events if isinstance(each.facts, Informed)),
        *(each.cause for each in events if isinstance(each.facts, Approved) and each.cause),
    )
    operators = {
        person.id: name
        for each in heard.values()
        if (person := signed_by(each.facts)) and (name := Trigger.Text.of(each.text).author)
    }
    steps = []
    for event in reversed(events):
        entry = entry_of(event)
        match event.facts:
            case Informed(input=news) if news.kind == "person" and news.heard and news.id in heard:
                words = news.heard.trigger.Text.of(heard[news.id].text).body
                steps.append(Step(entry, words, news.heard.trigger.actor.handle, news in ticket.unread))
            case ModelResponded():
                steps += [Step(entry, each.text) for each in entry.details]
            case Intervened(action="none"):
                pass
            case _:
                steps.append(Step(entry))
    return steps, operators


@router.get("/tickets/{name}/output")
async def output(visit: SignedIn, name: TicketName) -> Response:
    ticket = await visit.ticket(name)
    shown = ticket.state == "running" and visit.sees_steps(ticket.mandate)
    return await visit.render("output.html", commands=await output_of(visit.bus, name) if shown else [])
