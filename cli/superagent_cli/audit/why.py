"""`why`: prints the story of a Ticket or a message."""

from superagent_cli.audit.export import Export
from superagent_cli.audit.listing import COLOURS
from superagent_cli.audit.records import Archive
from superagent_cli.audit.time_range import local
from superagent_cli.operator import usage_in_words, usage_json
from superagent_cli.output import say, say_json
from superagent_events.event import Event
from superagent_events.filters import Reader
from superagent_events.triggers import Trigger
from superagent_events.words import ticket_named
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.text import one_line
from superagent_runtime.sources import locating
from superagent_views import story
from superagent_views.language import counted
from superagent_views.story import Story
from superagent_views.timeline.item import Detail, TimelineItem

LINES_SHOWN = 8
_CAUSES_MAX = 5
_MARGIN = " " * 21


async def why(log: Archive, typed: str, *, full: bool, as_json: bool) -> None:
    if isinstance(log, Export):
        async for _ in log.records():
            pass
    told = await explain(log, typed, full=full)
    if as_json:
        costs = {part: usage_json(getattr(told.cost, part)) for part in told.cost.__struct_fields__}
        say_json({name: getattr(told, name) for name in told.__struct_fields__} | {"cost": costs})
    else:
        _say_story(told, full=full)


async def explain(log: Reader, typed: str, *, full: bool) -> Story:
    if name := ticket_named(typed) or await locating.ticket_of_code(log, typed):
        return await _ticket_story(log, name, full)
    if not (found := await locating.candidates(log, typed)):
        raise UserError(
            f"The log has nothing under {one_line(typed, 200)!r}. Give a Ticket, a link, a branch, 7 or more"
            " digits of a commit, or an event's id or position. A message is logged only where the agent"
            " watches, and once its Source has read it."
        )
    event = found[0]
    others = {_first_revision(each) for each in found} - {_first_revision(event)}
    if others and isinstance(event.facts, Trigger) and event.facts.kind != "opened":
        say(f"This is the latest that matches; there are {len(others):,} more.", err=True, dim=True)
    for _ in range(_CAUSES_MAX):  # From a receipt to its reply, its Eval and its Trigger.
        if isinstance(event.facts, Trigger):
            return story.tell_message(await story.gather_message(log, event.id))
        if event.ticket:
            return await _ticket_story(log, event.ticket, full)
        event = next(iter(await log.select(ids=[event.cause or ""])), event)
    raise UserError(
        f"Event {event.position} ({event.type}) belongs to no Ticket and no message."
        f" `superagent log --since {event.position} --until {event.position}` shows it."
    )


def _first_revision(event: Event) -> str:
    return (event.facts.message if isinstance(event.facts, Trigger) else None) or event.id


async def _ticket_story(log: Reader, name: str, full: bool) -> Story:
    if not (events := await story.gather_ticket(log, name, steps=full)):
        raise UserError(f"There is no {name} in this log.")
    return story.tell_ticket(events)


def _say_story(told: Story, *, full: bool) -> None:
    say(f"{told.subject}  {one_line(told.title)}".rstrip(), bold=True)
    say(f"{one_line(told.outcome, 600)}\n")
    for entry in told.entries:
        if full or not entry.minor:
            _say_entry(entry, full=full)
    say()
    if ticket := told.ticket:
        work = f"{counted(ticket.spent.steps, 'step')} in {ticket.spent.seconds / 60:.1f} minutes"
        say(f"Work: {work}.{'' if full else ' --full lists them.'}")
    say(f"Cost: {usage_in_words(told.cost.total)}.")
    for name, usage in {
        "Evals": told.cost.evals,
        "Worker": told.cost.worker,
        "Watchdog": told.cost.watchdog,
    }.items():
        if usage.tokens and usage != told.cost.total:
            say(f"  {name}: {usage_in_words(usage)}.", dim=True)
    for name in told.related:
        say(f"See also: superagent why {name}", dim=True)


def _say_entry(entry: TimelineItem, *, full: bool) -> None:
    say(f"{local(entry.at)}  {one_line(entry.summary, 600)}", fg=COLOURS[entry.tone])
    if entry.url:
        say(f"{_MARGIN}{entry.url}", dim=True)
    if entry.erased:
        say(f"{_MARGIN}Its text was erased.", dim=True)
    for detail in entry.details:
        if full or not detail.bulky:
            _say_detail(detail, full=full)


def _say_detail(detail: Detail, *, full: bool) -> None:
    """Marks every line after the first, so that nobody's words can pass for an entry or a detail."""
    lines = detail.text.strip().splitlines() or [""]
    if not full:
        lines = [one_line(line, 400) for line in lines if line.strip()] or [""]
        if (more := len(lines) - LINES_SHOWN) > 1:
            lines[LINES_SHOWN:] = [f"… {more:,} more lines"]
    say(f"{_MARGIN}{detail.label}: {lines[0]}")
    for line in lines[1:]:
        say(f"{_MARGIN}  | {line}")
