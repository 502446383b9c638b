"""Edits and withdrawals: whose edit counts, and which messages open work depends on."""

from collections.abc import Iterable
from datetime import datetime

from superagent_events.event import Draft
from superagent_events.ticket import Ticket
from superagent_events.triggers import Actor, Edit, LoggedTrigger, Trigger, Withdrawal
from superagent_events.world import Pending, World


def edit_counts(world: World, edit: Trigger) -> bool:
    """Whether an allowed person made the edit. If the editor is unknown, the author must be allowed."""
    person = edit.editor or edit.actor
    return person.kind == "person" and world.allows(person, edit.place)


def editor_in_doubt(world: World, edit: Trigger) -> bool:
    """Whether someone who may not ask could have made the edit.

    Besides its author, only people with write access can edit a message. So an unnamed editor is no doubt
    where the Policy allows them all.
    """
    return edit.editor is None and not any(group in world.policy.allowed for group in edit.actor.groups)


def edits_of(world: World, pending: Pending) -> list[LoggedTrigger]:
    """The edits that an Eval of this Trigger must see, oldest first."""
    return [each for each in pending.edits if edit_counts(world, each.trigger)]


def edits_other_request(world: World, ticket: Ticket, edit: LoggedTrigger) -> bool:
    """Whether the edited message asks for work of its own, in which this Ticket has no part."""
    if any(each.message == edit.message for each in ticket.messages):
        return False
    if serving := tickets_asked_by(world, edit.message):
        return not any(each.group and each.group == ticket.group for each in serving)
    return any(each.explicit and each.heard.message == edit.message for each in world.pending.values())


def tickets_asked_by(world: World, message: str) -> list[Ticket]:
    """The open Tickets that have the message as one of their requests."""
    return [
        ticket for ticket in world.open_tickets() if message in {each.message for each in ticket.requests}
    ]


def messages_in_use(
    place: str, tickets: Iterable[Ticket], pending: Iterable[Pending] = ()
) -> list[LoggedTrigger]:
    """People's messages in a place that this work depends on, each once."""
    found: dict[str, LoggedTrigger] = {}
    for heard in [*(each for ticket in tickets for each in ticket.messages), *(p.heard for p in pending)]:
        if heard.trigger.place == place and heard.trigger.kind in ("message", "opened", "review", "assigned"):
            found.setdefault(heard.message, heard)
    return list(found.values())


def withdrawal_of(heard: LoggedTrigger, how: Withdrawal, at: datetime, by: Actor | None = None) -> Draft:
    """The Trigger that reports a message's withdrawal. Its id is the same however the Source found out."""
    said = heard.trigger
    trigger = Trigger(
        place=said.place,
        actor=said.actor,
        written_at=at,
        kind=said.kind,
        message=heard.message,
        edit=Edit(editor=by, adds_mention=False),
        withdrawal=how,
        context=(),
        repo=said.repo,
        pull=said.pull,
        anchor=said.anchor,
        url=said.url,
        language=said.language,
        direct=said.direct,
    )
    return Draft(id=f"{heard.message}:{how}", facts=trigger, thread=heard.thread)
