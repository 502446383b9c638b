"""The first page: what needs a person, what is unhealthy, and what is under way."""

from typing import NamedTuple

from fastapi import APIRouter, Response

from superagent_events.decisions import Alerted
from superagent_events.effects import Receipt
from superagent_events.event import Event
from superagent_events.filters import Reader
from superagent_events.ticket import Ticket
from superagent_events.work import ChangeRefused, Intervened, Reported
from superagent_panel.health import Trouble
from superagent_panel.projection.queries import NEWEST, PAGE, page_of
from superagent_panel.site import Key, SignedIn, Visit
from superagent_panel.ticket_status import TicketStatus, status_of
from superagent_views.language import tr
from superagent_views.timeline.entries import entry_of

router = APIRouter()
_LOOK_BACK = 60
"""How many events to search. A Report may be followed by a receipt for each comment that it answers."""


class Row(NamedTuple):
    ticket: Ticket
    standing: TicketStatus
    number: int


@router.get("/")
async def overview(visit: SignedIn, before: Key = NEWEST) -> Response:
    world = visit.world
    rows = [Row(each, status_of(world, each), int(each.id[1:])) for each in reversed(world.open_tickets())]
    needing = [row for row in rows if row.standing.needs_person]
    others = [row for row in rows if not row.standing.needs_person]
    others.sort(key=lambda row: ("running", "queued", "waiting").index(row.ticket.state))
    needs = page_of([row for row in needing if row.number < before], lambda row: row.number)
    undecided = sum(each.explicit for each in world.pending.values())
    people = [row.ticket.mandate.requester.handle for row in (*needs.rows, *others[:PAGE])]
    people += [each.pairing.owner.handle for each in world.machines.paired.values()]
    started = bool(world.policy_number)
    return await visit.render(
        "overview.html",
        needs=needs,
        needing=len(needing),
        reasons={row.ticket.id: await reason_of(visit.log, row.ticket) for row in needs.rows},
        others=others[:PAGE],
        under_way=len(others),
        undecided=undecided,
        opened=await visit.events(*(row.ticket.opened for row in (*needs.rows, *others[:PAGE]))),
        troubles=visit.troubles() + (await _logged_troubles(visit) if started else []),
        names=await visit.names(*people),
        machines=world.machines.paired,
        fresh=not world.tickets_opened,
    )


async def reason_of(log: Reader, ticket: Ticket) -> str:
    """Why a Ticket waits, in the words of the event that made it wait."""
    types = (Reported, Intervened, ChangeRefused, Receipt)
    for event in reversed(await log.select(ticket=ticket.id, types=types, last=_LOOK_BACK, text=True)):
        if (words := _reason_in(event)) is not None:
            return tr("The text was erased.") if event.erased else words
    return ""


def _reason_in(event: Event) -> str | None:
    match event.facts:
        case Reported():
            return Reported.Text.of(event.text).message
        case Intervened(action="ask"):
            return Intervened.Text.of(event.text).finding
        case Receipt(status="failed"):
            return Receipt.Text.of(event.text).error
        case ChangeRefused():
            return entry_of(event).summary
    return None


async def _logged_troubles(visit: Visit) -> list[Trouble]:
    world = visit.world
    alerts = dict(list(world.alerts.items())[-PAGE:])
    events = await visit.events(*alerts.values())
    found = [
        Trouble("Watchdog", Alerted.Text.of(events[id].text).finding or subject)
        for subject, id in alerts.items()
    ]
    if (more := len(world.alerts) - len(alerts)) > 0:
        found.append(
            Trouble("Watchdog", tr("And {n} more alerts; `superagent status` lists them all.", n=more))
        )
    return found
