"""The state of one Ticket, folded from its events."""

from typing import Literal

from msgspec.structs import replace

from superagent_events.base import Moment, Value
from superagent_events.decisions import Ahead, Evaluated, Refused
from superagent_events.effects import Propose, Receipt, Requested, Withdrawn
from superagent_events.event import Event
from superagent_events.mandate import Mandate, Spent, Usage
from superagent_events.recipes import RecipeSettled, RecipeUsed, SearchStep
from superagent_events.triggers import LoggedTrigger
from superagent_events.work import (
    UNTIL_GREEN,
    AlreadyAnswered,
    Assigned,
    ChangeRefused,
    Closed,
    HandedBack,
    Informed,
    Input,
    Intervened,
    Linked,
    ModelResponded,
    Opened,
    Prompted,
    Ran,
    Released,
    Reported,
    Saved,
    Step,
    Subscribed,
    Subscription,
)


class Ticket(Value, frozen=True, kw_only=True):
    id: str
    opened: str
    """The id of the event whose text holds the title and the scope."""
    mandate: Mandate
    origin: LoggedTrigger
    also_asked: tuple[LoggedTrigger, ...] = ()
    key: str
    predecessor: str | None
    group: str | None = None
    builds_on: tuple[str, ...] = ()
    related: tuple[str, ...] = ()
    """The URLs of the siblings' pull requests that its own links to."""
    state: Literal["queued", "running", "waiting", "closed"] = "queued"
    active_at: Moment
    subscriptions: tuple[Subscription, ...] = ()
    assignment: int = 0
    worker: str | None = None
    unread: tuple[Input, ...] = ()
    read: tuple[Input, ...] = ()
    """The Inputs that the Worker has read since the last Report."""
    owed: tuple[LoggedTrigger, ...] = ()
    """The messages that the next Report answers."""
    answered: tuple[LoggedTrigger, ...] = ()
    """The messages that the last Report answered. They are owed again if its effects are withdrawn."""
    asked_about: tuple[str, ...] = ()
    """The messages that it has so far answered only with a question."""
    handed_back: tuple[str, ...] = ()
    """The messages that it found to lie outside its scope."""
    withdrawn: tuple[str, ...] = ()
    """The messages that people withdrew while the Ticket was open."""
    spent: Spent = Spent()
    rounds: int = 0
    restarts: int = 0
    """Restarts by the Watchdog since the last Report or message from a person."""
    remedies: int = 0
    """How many refused pushes were returned to it since its last push or message from a person."""
    reports: int = 0
    outcome: str | None = None
    """The last Report's outcome; `undelivered` if its result could not be delivered."""
    checkpoint: str | None = None
    saved_through: int = 0
    """The position of the last call that a `Saved` covers."""
    head: str | None = None
    """The last commit that it pushed."""
    pull: str | None = None
    """Its pull request's URL."""
    faults: tuple[str, ...] = ()
    """Why the pull request is a draft. Empty if the Ticket has not made it one."""
    proposing: dict[str, tuple[str, ...]] = {}  # noqa: RUF012  (msgspec copies empty defaults)
    """The faults of each update of the pull request that has no receipt yet, by effect."""
    has_check: bool = False
    outsider: bool = False
    """It has read an outsider's text."""
    foreign: bool = False
    """It has read the text or code of someone who could not push to its repository."""
    closed: Closed | None = None
    trace: str | None = None

    @property
    def pull_thread(self) -> str | None:
        return next((each.thread for each in self.subscriptions if each.role == "pull"), None)

    @property
    def requests(self) -> list[LoggedTrigger]:
        """The messages that it was opened for, and those from other Threads that joined to instruct it."""
        attached = (each.asker for each in self.subscriptions if each.role == "attached" and each.asker)
        return [self.origin, *self.also_asked, *attached]

    @property
    def messages(self) -> list[LoggedTrigger]:
        """The requests that it serves, and the messages of its current and last Report, unless withdrawn."""
        askers = (each.asker for each in self.subscriptions)
        unread = (each.heard for each in self.unread)
        found = (self.origin, *self.also_asked, *askers, *self.answered, *self.owed, *unread)
        return [each for each in found if each and each.message not in self.withdrawn]

    @property
    def unanswered(self) -> tuple[str, ...]:
        """The ids of the messages that its next result is for."""
        if self.closed and (ending := self.closed.stopper or self.closed.withdrawal):
            return (ending.id,)
        return (*self.asked_about, *(each.id for each in self.owed))

    @property
    def awaited_for(self) -> tuple[str, ...]:
        """The ids of the messages for which it is still to give a result. A failure counts as a result."""
        if self.closed:
            return self.unanswered if self.closed.stopper or self.closed.withdrawal else ()
        if self.state == "waiting" and self.outcome != "question":
            return ()
        return (*self.unanswered, *(each.id for each in self.unread))

    def has(self, heard: LoggedTrigger) -> bool:
        return any(each.id == heard.id for each in self.messages)

    def follows(self, thread: str) -> bool:
        return any(each.thread == thread for each in self.subscriptions)

    def takes_input_from(self, thread: str) -> bool:
        return any(each.thread == thread and each.role != "informed" for each in self.subscriptions)

    def runs(self, assignment: int) -> bool:
        return self.state == "running" and self.assignment == assignment


def read_foreign(facts: Evaluated | Opened | Prompted | Ran) -> bool:
    return facts.outsider if facts.foreign is None else facts.foreign


def open_ticket(event: Event, opened: Opened) -> Ticket:
    assert event.ticket is not None
    return Ticket(
        id=event.ticket,
        opened=event.id,
        mandate=opened.mandate,
        origin=opened.origin,
        also_asked=opened.also_asked,
        key=opened.key,
        predecessor=opened.predecessor,
        group=opened.group,
        builds_on=opened.builds_on,
        active_at=event.at,
        owed=(opened.origin,),
        head=opened.head,
        pull=opened.pull,
        faults=opened.faults,
        has_check=opened.has_check,
        outsider=opened.outsider,
        foreign=read_foreign(opened),
        trace=event.trace,
    )


def usage_of(event: Event) -> Usage | None:
    usage = getattr(event.facts, "usage", None)
    return usage if isinstance(usage, Usage) else None


def evolve(ticket: Ticket, event: Event) -> Ticket:
    return _moved(_proposed(_charged(ticket, event), event), event)


def _proposed(ticket: Ticket, event: Event) -> Ticket:
    match event.facts:
        case Requested(action=Propose(faults=faults, draft=draft)):
            faults = faults or (UNTIL_GREEN if draft else ())  # Release 0.1.0 did not store why.
            return replace(ticket, proposing=ticket.proposing | {event.id: faults})
        case Receipt(effect=effect, status=status) if effect in ticket.proposing:
            rest = dict(ticket.proposing)
            faults = rest.pop(effect)
            return replace(ticket, proposing=rest, faults=faults if status == "delivered" else ticket.faults)
        case _:
            return ticket


def _charged(ticket: Ticket, event: Event) -> Ticket:
    if isinstance(event.facts, SearchStep | RecipeSettled | RecipeUsed):  # These have their own budget.
        return replace(ticket, active_at=event.at)
    spent = ticket.spent
    if usage := usage_of(event):
        spent = replace(spent, usage=spent.usage + usage)
    if isinstance(event.facts, ModelResponded):
        spent = replace(spent, steps=spent.steps + 1)
    if isinstance(event.facts, Step):
        spent = replace(spent, seconds=spent.seconds + max(0, (event.at - ticket.active_at).total_seconds()))
    # While a Ticket runs, only its steps update `active_at`, so working time is the sum of their gaps.
    active = isinstance(event.facts, Step) or (
        ticket.state != "running" and not isinstance(event.facts, Refused)
    )
    return replace(ticket, spent=spent, active_at=event.at if active else ticket.active_at)


def _moved(ticket: Ticket, event: Event) -> Ticket:
    match event.facts:
        case Subscribed(subscription=new):
            others = tuple(each for each in ticket.subscriptions if each.thread != new.thread)
            return replace(ticket, subscriptions=(*others, new))
        case Informed(input=new):
            gone = (new.heard.message,) if new.heard and new.heard.trigger.withdrawal else ()
            return replace(
                ticket,
                withdrawn=ticket.withdrawn + gone,
                state="queued" if ticket.state == "waiting" else ticket.state,
                unread=(*ticket.unread, new),
                rounds=0 if new.kind == "person" else ticket.rounds + (new.kind in ("ci", "bot")),
                restarts=0 if new.kind == "person" else ticket.restarts,
                remedies=0 if new.kind == "person" else ticket.remedies + bool(new.remedy),
            )
        case Assigned(assignment=number, worker=worker):
            return replace(ticket, state="running", assignment=number, worker=worker)
        case Released():
            return replace(ticket, state="queued", worker=None)
        case Intervened(action="restart"):
            return replace(ticket, state="queued", worker=None, restarts=ticket.restarts + 1)
        case Intervened(action="ask"):
            return replace(ticket, state="waiting", worker=None, outcome="blocked")
        case Prompted(read=ids, outsider=outsider) as step:
            read = tuple(each for each in ticket.unread if each.id in ids)
            return replace(
                ticket,
                unread=tuple(each for each in ticket.unread if each.id not in ids),
                read=ticket.read + read,
                owed=ticket.owed + tuple(each.heard for each in read if each.heard and each.kind != "ci"),
                outsider=ticket.outsider or outsider,
                foreign=ticket.foreign or read_foreign(step),
            )
        case Ran(checkpoint=checkpoint, outsider=outsider) as step:
            return replace(
                ticket,
                checkpoint=checkpoint or ticket.checkpoint,
                outsider=ticket.outsider or outsider,
                foreign=ticket.foreign or read_foreign(step),
            )
        case Saved(through=through, checkpoint=checkpoint):
            return replace(ticket, saved_through=through, checkpoint=checkpoint or ticket.checkpoint)
        case HandedBack(input=handed):
            return replace(
                ticket,
                read=tuple(each for each in ticket.read if each.id != handed),
                owed=tuple(each for each in ticket.owed if each.id != handed),
                handed_back=(*ticket.handed_back, handed),
            )
        case Reported(outcome=outcome):
            unread = tuple(each for each in ticket.unread if each.kind != "nudge")
            return replace(
                ticket,
                state="queued" if unread else "waiting",
                worker=None,
                unread=unread,
                read=(),
                owed=(),
                answered=ticket.owed,
                asked_about=ticket.unanswered if outcome == "question" else (),
                restarts=0,
                reports=ticket.reports + 1,
                outcome=outcome,
            )
        case AlreadyAnswered(trigger=name):
            owed = tuple(each for each in ticket.owed if each.id != name)
            unread = tuple(each for each in ticket.unread if each.id != name)
            if owed or any(each.kind == "person" for each in unread):
                return replace(ticket, owed=owed, unread=unread)
            return replace(ticket, owed=(), unread=(), read=(), state="waiting", worker=None, outcome="ready")
        case Ahead(pull=str() as pull, head=head):
            return replace(ticket, pull=pull, head=head)
        case Linked(url=url):
            return replace(ticket, related=(*ticket.related, url))
        case Withdrawn():
            return replace(ticket, owed=ticket.answered + ticket.owed, answered=())
        case ChangeRefused() | Receipt(status="failed"):
            return replace(ticket, outcome="undelivered")
        case Receipt(status="delivered") as receipt:
            return replace(
                ticket,
                head=receipt.commit or ticket.head,
                remedies=0 if receipt.commit else ticket.remedies,
                pull=receipt.url if receipt.thread else ticket.pull,
            )
        case Closed() as closed:
            return replace(ticket, state="closed", worker=None, closed=closed)
        case _:
            return ticket


def replay(events: list[Event]) -> Ticket | None:
    """Rebuilds a Ticket from its events. Settled Tickets are read this way, since the World drops them."""
    ticket = None
    for event in events:
        if isinstance(event.facts, Opened):
            ticket = open_ticket(event, event.facts)
        elif ticket:
            ticket = evolve(ticket, event)
    return ticket
