"""How a Ticket stands, and what a person can do about it."""

from typing import Literal, NamedTuple

from superagent_events.entries import SUCCEEDED
from superagent_events.ticket import Ticket
from superagent_events.world import World

Tone = Literal["need", "bad", "busy", "good", "plain"]


class Standing(NamedTuple):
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
    "question": ("Question", "need"),
    "waiting": ("Waiting", "need"),
    "blocked": ("Blocked", "bad"),
    "failed": ("Failed", "bad"),
    "undelivered": ("Not delivered", "bad"),
}
_CLOSED = {
    "budget": "Out of budget",
    "pull_closed": "Not merged",
    "silence": "Expired",
    "policy": "Revoked",
}


def takes_words(ticket: Ticket) -> bool:
    """Speculative work hears nobody until it has reported."""
    return not ticket.closed and not (ticket.mandate.quiet and not ticket.reports)


def closed_standing(reason: str) -> Standing:
    return Standing(_CLOSED.get(reason, reason.capitalize()), "good" if reason in SUCCEEDED else "plain")


def standing_of(world: World, ticket: Ticket) -> Standing:
    hears = takes_words(ticket)
    if ticket.closed:
        return closed_standing(ticket.closed.reason)
    if held := world.held_push(ticket.id):
        return Standing("Approval", "need", held.position, hears)
    if ticket.state != "waiting":
        return Standing(
            ticket.state.capitalize(), "busy" if ticket.state == "running" else "plain", None, hears
        )
    if ticket.outcome in _WAITING:
        return Standing(*_WAITING[ticket.outcome], None, hears, continues=True)
    return Standing("In review" if ticket.pull else "Delivering", "plain", None, hears)
