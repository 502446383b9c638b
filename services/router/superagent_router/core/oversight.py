"""Holding open work to a changed Policy, to the spending cap and to the Watchdog's verdicts."""

from superagent_events.effects import Push
from superagent_events.gate import asker_of, judge
from superagent_events.mandate import breach_of
from superagent_events.ticket import Ticket
from superagent_events.work import Input, Intervened
from superagent_events.world import Pending, World
from superagent_router.core.lifecycle import (
    close,
    concerned,
    inform,
    left_waiting,
    tidy,
    unannounced,
    withdraw,
)
from superagent_router.core.mandates import stands
from superagent_router.core.reports import askers_of, refuse, troubled
from superagent_router.core.scene import Drafts, Scene


def on_policy_changed(scene: Scene) -> Drafts:
    """Checking here, in the Policy's own transaction, covers every later resumption and delivery."""
    world = scene.world
    for pending in [each for each in world.pending.values() if not _still_admitted(world, each)]:
        yield scene.decided("ignore", [pending.heard], "The Policy no longer admits it.")
    for ticket in world.open_tickets():
        if stands(world, ticket):
            yield from _recheck_pushes(scene, ticket)
        else:
            yield from close(scene, ticket, "policy")
            for asker in (
                [] if unannounced(ticket) else concerned(ticket, (ticket.origin, *left_waiting(ticket)))
            ):
                yield scene.reply(asker, "revoked", purpose="result", about=ticket)
        yield from tidy(scene, ticket.id)


def _still_admitted(world: World, pending: Pending) -> bool:
    trigger = pending.heard.trigger
    if pending.explicit:
        known = trigger.repo is None or world.policy.repo(trigger.repo) is not None
        return known and world.allows(asker_of(trigger), trigger.place)
    return not set(pending.rules).isdisjoint(judge(trigger, world.policy, world.pins, None).rules)


def _recheck_pushes(scene: Scene, ticket: Ticket) -> Drafts:
    for effect in scene.world.effects_of(ticket.id):
        push = effect.request.action
        if isinstance(push, Push) and not effect.withdrawn:  # noqa: SIM102
            if breach := breach_of(push.change, ticket.mandate, scene.world.policy.limits):
                yield from withdraw(scene, [effect])
                yield from refuse(scene, scene.world.tickets[ticket.id], breach)


def on_released(scene: Scene, name: str) -> Drafts:
    yield from tidy(scene, name)
    ticket = scene.world.tickets.get(name)
    if ticket is None or ticket.closed or unannounced(ticket):
        return
    if not scene.world.may_spend(scene.now, explicit=ticket.mandate.strength == "explicit"):
        for asker in askers_of(ticket):
            yield scene.reply(asker, "delayed", once=scene.now.date(), about=ticket, cause="daily_cap")


def on_intervened(scene: Scene, ticket: Ticket, verdict: Intervened) -> Drafts:
    if verdict.action == "nudge":
        yield from inform(scene, ticket, Input(id=scene.message.id, kind="nudge"))
        return
    if verdict.action == "ask" and unannounced(ticket):
        yield from close(scene, ticket, "dropped")
    elif verdict.action == "ask":
        finding = scene.message.text.get("finding", "")
        for asker in troubled(ticket):
            yield scene.reply(
                asker, "stuck", once=ticket.assignment, purpose="result", about=ticket, finding=finding
            )
    yield from tidy(scene, ticket.id)
