"""`replay --until`: the state at a past moment."""

from collections.abc import AsyncIterator

from superagent_cli.audit.time_range import local
from superagent_cli.operator import row_of, say_row, usage_in_words, usage_json
from superagent_cli.output import say, say_json
from superagent_events.decisions import Alerted
from superagent_events.event import Event
from superagent_events.fold import evolve
from superagent_events.work import Opened
from superagent_events.world import World
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.text import one_line
from superagent_runtime.log.reader import Log
from superagent_views.language import counted
from superagent_views.timeline.entries import entry_of


async def replay_events(log: Log, world: World, through: int) -> AsyncIterator[Event]:
    """Replays the log into `world`, yielding each event before it is applied."""
    async for event in log.scan():
        if event.position > through:
            return
        yield event
        evolve(world, event)


async def show_state(log: Log, through: int, *, as_json: bool) -> None:
    world, last = World(), None
    async for event in replay_events(log, world, through):
        last = event
    if last is None:
        raise UserError("The log begins after that.")
    named = [
        *(t.opened for t in world.tickets.values()),
        *world.pending,
        *world.effects,
        *world.alerts.values(),
    ]
    events = {event.id: event for event in await log.select(ids=named, text=True)}
    today, tickets = world.used_on(last.at), world.open_tickets()
    rows = [row_of(world, each, Opened.Text.of(events[each.opened].text).title) for each in tickets]
    lists = {
        "undecided": {name: entry_of(events[name]).summary for name in world.pending},
        "undelivered": {name: entry_of(events[name]).summary for name in world.effects},
        "alerts": {
            name: Alerted.Text.of(events[name].text).finding or subject
            for subject, name in world.alerts.items()
        },
    }
    behind = [name for name, place in world.places.items() if not place.current]
    if as_json:
        moment = {"position": last.position, "at": last.at, "hash": last.hash.hex(), "paused": world.paused}
        policy = {"policy_number": world.policy_number, "policy": world.policy}
        rest = {"behind": behind, "notes": list(world.notes), "today": usage_json(today)}
        stepped = [{**row, "steps": each.spent.steps} for row, each in zip(rows, tickets, strict=True)]
        say_json(moment | policy | {"tickets": stepped} | lists | rest)
        return
    say(f"After event {last.position}, at {local(last.at)}{', paused' if world.paused else ''}", bold=True)
    rules = ", ".join(f"{rule.name} ({world.policy.mode_of(rule)})" for rule in world.policy.rules)
    say(f"Policy {world.policy_number}. Allowed: {', '.join(world.policy.allowed) or 'only the operator'}.")
    say(f"Rules: {rules or 'none'}.")
    for row in rows:
        say_row(row)
    warnings = {name: list(each.values()) for name, each in lists.items()} | {"behind": behind}
    for label, lines in warnings.items():
        for line in lines:
            say(f"{label.capitalize()}: {one_line(line, 200)}", fg="yellow")
    say(f"{counted(len(tickets), 'open Ticket')}. That day so far: {usage_in_words(today)}.", dim=True)
