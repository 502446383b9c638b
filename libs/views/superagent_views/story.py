"""Why anything happened: the story of a Ticket, or of one message.

    story = tell_ticket(await gather_ticket(log, "T3"))

`gather_*` read through the log's indexes alone, and `tell_*` are pure.
"""

from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from superagent_events import ticket as tickets
from superagent_events.base import Value
from superagent_events.decisions import Decided, EvalFailed, Evaluated, Judged, signed_by
from superagent_events.effects import Approved, Receipt, Requested
from superagent_events.event import Event
from superagent_events.filters import Reader
from superagent_events.mandate import Usage
from superagent_events.policy import PolicyChanged
from superagent_events.recipes import RecipeSettled, RecipeUsed
from superagent_events.ticket import Ticket
from superagent_events.triggers import SIGN_IN, Trigger
from superagent_events.work import Informed, Intervened, Opened, Reported, Step
from superagent_views.language import tr, tr_logged
from superagent_views.timeline.decisions import reason_of
from superagent_views.timeline.entries import delivery_of, entry_of
from superagent_views.timeline.item import Detail, TimelineItem
from superagent_views.timeline.work import why_closed

_JUDGING = (Judged, Evaluated, EvalFailed, Decided)
_SHOWN = (Reported, RecipeUsed, RecipeSettled)
"""The steps whose text is shown even in a short story."""


class Cost(Value, frozen=True, kw_only=True):
    evals: Usage
    """An Eval that also decided other things counts in full."""
    worker: Usage
    watchdog: Usage
    total: Usage


class Story(Value, frozen=True, kw_only=True):
    subject: str
    """The Ticket's name, or the message's id."""
    title: str
    outcome: str
    """The current state, in a sentence or two."""
    entries: tuple[TimelineItem, ...]
    cost: Cost
    ticket: Ticket | None = None
    """Set only in a Ticket's story."""
    related: tuple[str, ...] = ()
    """The Tickets that a message reached, or the one that a Ticket continues."""


async def gather_ticket(log: Reader, name: str, *, steps: bool = True) -> list[Event]:
    """A Ticket's events, and its Triggers with their verdicts, Evals and Policy. Empty for no such Ticket.

    Without `steps`, the transcript comes without its text, which is most of a Ticket's size.
    """
    own = await log.select(ticket=name)
    opened = next((each for each in own if isinstance(each.facts, Opened)), None)
    if opened is None:
        return []
    decisions = [each for each in own if isinstance(each.facts, Decided)]
    named = {name for each in own for name in (*_cited(each), each.cause) if name}
    triggers = await log.select(ids=named, types=[Trigger])
    judging = [
        each
        for each in await _judging(log, triggers)
        if (isinstance(each.facts, Judged) and each.position < own[-1].position)
        or any(each.position < made.position and _cited(each) & _cited(made) for made in decisions)
    ]
    policy = await log.select(types=[PolicyChanged], before=opened.position, last=1)
    bare = [] if steps else [e for e in own if isinstance(e.facts, Step) and not isinstance(e.facts, _SHOWN)]
    return await _with_text(log, [*own, *triggers, *judging, *policy], bare)


async def gather_message(log: Reader, id: str) -> list[Event]:
    """Each revision of a Trigger, and the events that they led to. Empty if there is no such Trigger."""
    if not (triggers := await revisions_of(log, id)):
        return []
    names = {each.id for each in triggers}
    judging = await _judging(log, triggers)
    decided = {each.ticket for each in judging if isinstance(each.facts, Decided)}
    caused = await log.select(
        causes=names | {e.id for e in judging if isinstance(e.facts, Evaluated | EvalFailed)}
    )
    following = [
        each
        for each in caused
        if each.cause in names or (each.ticket in decided | {None} and not isinstance(each.facts, _JUDGING))
    ]
    requests = [each.id for each in following if isinstance(each.facts, Requested)]
    receipts = await log.select(causes=requests, types=[Receipt])
    return await _with_text(log, [*triggers, *judging, *following, *receipts])


async def revisions_of(log: Reader, id: str) -> list[Event]:
    """Every revision of this Trigger's message, oldest first and without text."""
    match await log.select(ids=[id]):
        case [Event(facts=Trigger(message=message), thread=str(thread))]:
            first = message or id
            return [
                each
                for each in await log.select(thread=thread, types=[Trigger])
                if isinstance(each.facts, Trigger) and first in (each.id, each.facts.message)
            ]
    return []


def _cited(event: Event) -> set[str]:
    """The Triggers that an event is about."""
    match event.facts:
        case Judged(trigger=trigger):
            return {trigger}
        case Evaluated(triggers=batch) | EvalFailed(triggers=batch) | Decided(triggers=batch):
            return set(batch)
        case Opened(mandate=mandate):
            return set(mandate.triggers)
        case Informed(input=news) if news.heard:
            return {news.id}
    return set()


async def _judging(log: Reader, triggers: Sequence[Event]) -> list[Event]:
    names, found = {each.id for each in triggers}, []
    for thread, start in {each.thread: each.position for each in reversed(triggers)}.items():
        found += await log.select(thread=thread, types=_JUDGING, after=start)
    return [each for each in found if _cited(each) & names]


async def _with_text(log: Reader, events: Iterable[Event], bare: Sequence[Event] = ()) -> list[Event]:
    worded = await log.select(ids={each.id for each in events} - {each.id for each in bare}, text=True)
    return sorted([*worded, *bare], key=lambda each: each.position)


def tell_ticket(events: Sequence[Event]) -> Story:
    """Builds a Ticket's story from the events that `gather_ticket` found."""
    opened = next(each for each in events if isinstance(each.facts, Opened))
    ticket = tickets.replay([each for each in events if each.ticket == opened.ticket])
    assert ticket is not None
    rules = tuple(
        Detail(tr("Rule {name}", name=rule.name), rule.when)
        for each in events
        if isinstance(each.facts, PolicyChanged)
        for rule in each.facts.policy.rules
        if rule.name in ticket.mandate.rules
    )
    entries = _entries([each for each in events if not isinstance(each.facts, PolicyChanged)])
    return Story(
        subject=ticket.id,
        title=Opened.Text.of(opened.text).title,
        outcome=ticket_outcome(ticket, held=bool(_held(events))),
        entries=tuple(replace(e, details=rules + e.details) if e.id == opened.id else e for e in entries),
        cost=_cost(events),
        ticket=ticket,
        related=(ticket.predecessor,) if ticket.predecessor else (),
    )


def tell_message(events: Sequence[Event]) -> Story:
    """Builds a message's story from the events that `gather_message` found."""
    first = events[0]
    return Story(
        subject=first.id,
        title=Trigger.Text.of(first.text).title,
        outcome=_message_outcome(events),
        entries=tuple(_entries(events)),
        cost=_cost(events),
        related=tuple(dict.fromkeys(each.ticket for each in events if each.ticket)),
    )


def _entries(events: Sequence[Event]) -> list[TimelineItem]:
    receipts = {each.facts.effect: each for each in events if isinstance(each.facts, Receipt)}
    held = _held(events)
    entries = [
        delivery_of(each, receipts.get(each.id), held=each.id in held)
        if isinstance(each.facts, Requested)
        else entry_of(each)
        for each in events
        if not isinstance(each.facts, Receipt)
    ]
    return list(_with_names(entries, events))


def _with_names(entries: Iterable[TimelineItem], events: Sequence[Event]) -> Iterator[TimelineItem]:
    """Puts each signed-in person's name in place of their id.

    Only their own messages hold the name, so that erasing those removes it from the whole story.
    """
    signed = {
        each.id: (who.id, Trigger.Text.of(each.text).author)
        for each in events
        if (who := signed_by(each.facts))
    }
    names: dict[str, str] = {}
    for entry in entries:
        if entry.id in signed:
            person, name = signed[entry.id]
            names[person] = name or person
            yield entry
            continue
        summary = entry.summary
        for person, name in names.items():
            summary = summary.replace(f"{person} ({name})", person).replace(person, name)
        yield entry if summary == entry.summary else replace(entry, summary=summary)


async def with_name(log: Reader, event: Event, sentence: str) -> str:
    """A sentence about one event, with the name of the signed-in person whose action caused it."""
    named = event.cause and f"{SIGN_IN}:" in sentence
    for cause in await log.select(ids=[event.cause or ""], text=True) if named else ():
        if (person := signed_by(cause.facts)) and (name := Trigger.Text.of(cause.text).author):
            return sentence.replace(person.id, f"{name} ({person.id})")
    return sentence


def _held(events: Sequence[Event]) -> set[str]:
    ended = {each.facts.effect for each in events if isinstance(each.facts, Approved | Receipt)}
    return {each.id for each in events if isinstance(each.facts, Requested) and each.facts.held} - ended


def _cost(events: Sequence[Event]) -> Cost:
    parts = dict.fromkeys(("evals", "worker", "watchdog"), Usage())
    for event in events:
        if usage := tickets.usage_of(event):
            # The Router may have refused it.
            watchdog = isinstance(event.facts, Intervened) or event.id.startswith("watchdog:")
            evaluation = isinstance(event.facts, Evaluated | EvalFailed)
            parts["evals" if evaluation else "watchdog" if watchdog else "worker"] += usage
    return Cost(**parts, total=sum(parts.values(), Usage()))


def ticket_outcome(ticket: Ticket, *, held: bool) -> str:
    if ticket.closed:
        return tr("Closed, as {why}.", why=why_closed(ticket.closed))
    if held:
        return tr("Waiting for an allowed person to approve its push.")
    if ticket.state != "waiting":
        return tr("Running." if ticket.state == "running" else "Queued.")
    return {
        "ready": tr("Waiting for review." if ticket.pull else "Ready."),
        "question": tr("Waiting for the answer to its question."),
        "undelivered": tr("Waiting for a person, as its result could not be delivered."),
        "failed": tr("Waiting for a person, as it failed."),
        "blocked": tr("Waiting for a person, as it is blocked."),
    }.get(ticket.outcome or "", tr("Waiting."))


def _message_outcome(events: Sequence[Event]) -> str:
    """What became of a message, by its last verdict or Decision. An ignored edit does not count."""
    words = [each for each in events if isinstance(each.facts, Judged | Decided)]
    revised = {each.id for each in events[1:] if isinstance(each.facts, Trigger)}
    significant = [
        each
        for each in words
        if not (
            isinstance(each.facts, Judged) and each.facts.verdict == "ignored" and _cited(each) <= revised
        )
    ]
    match next(reversed(significant or words), None):
        case Event(facts=Judged(verdict="ignored", route=route, reason=reason)):
            return tr("Ignored. {why}", why=tr_logged(reason)) if route == "gate" else tr_logged(reason)
        case Event(facts=Judged(pending=None, reason=reason)):
            return tr("Passed on. {why}", why=tr_logged(reason))
        case Event(facts=Decided()) as decided:
            return f"{entry_of(decided).summary} {reason_of(decided)}".strip()
    return tr("Admitted, and waiting for a Decision.")
