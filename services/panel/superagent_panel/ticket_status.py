"""A Ticket's status, and what a person can do about it."""

from typing import Literal, NamedTuple

from superagent_events.ticket import Ticket
from superagent_events.world import World
from superagent_views.language import tr_later
from superagent_views.timeline.work import SUCCEEDED

Tone = Literal["need", "bad", "busy", "good", "plain"]


class TicketStatus(NamedTuple):
    label: str
    tone: Tone
    held: int | None = None
    """The position of the push that waits for approval."""
    hears: bool = False
    continues: bool = False

    @property
    def needs_person(self) -> bool:
        return self.tone in ("need", "bad")


_WAITING: dict[str | None, tuple[str, Tone]] = {
    "question": (tr_later("Question"), "need"),
    "waiting": (tr_later("Waiting"), "need"),
    "blocked": (tr_later("Blocked"), "bad"),
    "failed": (tr_later("Failed"), "bad"),
    "undelivered": (tr_later("Not delivered"), "bad"),
}
_CLOSED = {
    "answered": tr_later("Answered"),
    "delivered": tr_later("Delivered"),
    "merged": tr_later("Merged"),
    "dropped": tr_later("Dropped"),
    "stopped": tr_later("Stopped"),
    "budget": tr_later("Out of budget"),
    "pull_closed": tr_later("Not merged"),
    "silence": tr_later("Expired"),
    "policy": tr_later("Revoked"),
}


def accepts_messages(ticket: Ticket) -> bool:
    """A quiet Ticket receives no messages until it has reported."""
    return not ticket.closed and not (ticket.mandate.quiet and not ticket.reports)


def closed_status(reason: str) -> TicketStatus:
    return TicketStatus(_CLOSED.get(reason, tr_later("Closed")), "good" if reason in SUCCEEDED else "plain")


def status_of(world: World, ticket: Ticket) -> TicketStatus:
    hears = accepts_messages(ticket) and not ticket.mandate.machine  # Only its owner instructs that work.
    if ticket.closed:
        return closed_status(ticket.closed.reason)
    if held := world.held_push(ticket.id):
        return TicketStatus(tr_later("Approval"), "need", held.position, hears)
    if ticket.state == "queued" and world.awaits_machine(ticket):
        return TicketStatus(tr_later("Machine away"), "plain", continues=True)
    if ticket.state == "running":
        return TicketStatus(tr_later("Running"), "busy", None, hears)
    if ticket.state == "queued":
        return TicketStatus(tr_later("Queued"), "plain", None, hears)
    if ticket.outcome in _WAITING:
        return TicketStatus(*_WAITING[ticket.outcome], None, hears, continues=not ticket.mandate.machine)
    return TicketStatus(tr_later("In review" if ticket.pull else "Delivering"), "plain", None, hears)
