"""Edits and withdrawals. An edit is input for a Ticket, and withdrawing a request stops its Ticket."""

from superagent_events.effects import Push, Reply
from superagent_events.event import Draft
from superagent_events.gate import Judgement, judge
from superagent_events.ownership import may_instruct_machine
from superagent_events.recipients import awaiting_result
from superagent_events.revisions import edit_counts, edits_of, edits_other_request, tickets_asked_by
from superagent_events.ticket import Ticket
from superagent_events.triggers import LoggedTrigger
from superagent_events.work import Input
from superagent_events.world import Pending, World
from superagent_router.core.commands import stop
from superagent_router.core.context import DecisionContext, Drafts
from superagent_router.core.lifecycle import close, close_or_settle, inform, taken_by_another, withdraw


def on_revision(context: DecisionContext, heard: LoggedTrigger) -> Drafts:
    """Handles an edit or a withdrawal. The World has already stored edits of pending Triggers."""
    world, trigger = context.world, heard.trigger
    if not trigger.withdrawal and not edit_counts(world, trigger):
        editor = trigger.editor or trigger.actor
        yield context.judged(
            heard, Judgement("ignored", f"{editor.handle} may not instruct, even by an edit.")
        )
        return
    undecided = [
        each.heard for each in world.pending.values() if _ends(world, heard, each.heard, asked=each.explicit)
    ]
    stopped = [each for each in world.open_tickets() if _stops(world, heard, each)]
    told = [each for each in _concerned(world, heard) if each not in stopped]
    yield _judged(context, heard, told, ends=bool(undecided or stopped))
    reason = "The request was withdrawn." if trigger.withdrawal else "An edit took the request back."
    if undecided:
        yield context.decided("stop", [heard, *undecided], reason)
    for ticket in stopped:
        yield context.decided("stop", [heard], reason, ticket.id)
        yield from stop(context, heard, ticket) if _says_stop(heard) else _stop(context, ticket, heard)
    yield from _tell(context, heard, told)


def pass_on_edits(context: DecisionContext, decided: Pending) -> Drafts:
    """Passes on the edits that were made to a request before its Decision, which shows whom they concern."""
    world = context.world
    for edit in [each for each in edits_of(world, decided) if each.message == decided.heard.message]:
        if told := [each for each in _concerned(world, edit) if not each.has(edit)]:
            yield _judged(context, edit, told, ends=False)
            yield from _tell(context, edit, told)


def _tell(context: DecisionContext, revision: LoggedTrigger, tickets: list[Ticket]) -> Drafts:
    news = Input(id=revision.id, kind="person", heard=revision)
    for ticket in tickets:
        yield from withdraw_result(context, ticket.id)
        yield from inform(context, context.world.tickets[ticket.id], news)


def withdraw_result(context: DecisionContext, name: str) -> Drafts:
    """Takes back a change or an answer that has not gone out yet, since a revision may make it wrong.

    Once a push has landed, its pull request and replies follow, and a correction is a further commit.
    """
    ready = context.world.tickets[name].outcome == "ready"
    for effect in context.world.effects_of(name):
        action = effect.request.action
        answer = isinstance(action, Reply) and action.purpose == "result" and not effect.request.after
        if isinstance(action, Push) or (ready and answer):
            yield from withdraw(context, [effect])


def _says_stop(revision: LoggedTrigger) -> bool:
    return revision.trigger.command == "stop" and revision.trigger.addressed == "agent"


def _stops(world: World, revision: LoggedTrigger, ticket: Ticket) -> bool:
    """Whether it withdraws the Ticket's request, or corrects a message that the Ticket got to `stop`."""
    if _says_stop(revision):
        return _listens(ticket, revision) and any(m.message == revision.message for m in ticket.messages)
    return _ends(world, revision, ticket.origin, asked=ticket.mandate.strength == "explicit")


def _ends(world: World, revision: LoggedTrigger, request: LoggedTrigger, *, asked: bool) -> bool:
    """Whether the revision withdraws this request. `asked` is false for work that a rule started."""
    trigger = revision.trigger
    if revision.message != request.message:
        return False
    if trigger.withdrawal is None:
        return request.trigger.addressed == "agent" and (trigger.addressed != "agent" or _says_stop(revision))
    if trigger.withdrawal == "closed_by_author" and asked and (closer := trigger.editor):
        # Anyone can close an issue of their own. That gives an outsider no say in what the team asked for.
        return bool(closer.insider) or world.allows(closer, trigger.place)
    return True


def _concerned(world: World, revision: LoggedTrigger) -> list[Ticket]:
    """The open Tickets that have to read a revision.

    An edit goes to those that have the message. If it is no request, it also goes where a new message
    would, and to the Tickets whose request had it as context.
    """
    tickets = [each for each in world.open_tickets() if _listens(each, revision)]
    tickets = [each for each in tickets if may_instruct_machine(world, each.mandate, revision.trigger)]
    if revision.trigger.withdrawal:
        return [
            ticket
            for ticket in tickets
            if any(_ends(world, revision, each, asked=True) for each in _unanswered(world, ticket))
        ]
    if revision.trigger.addressed == "other" and not tickets_asked_by(world, revision.message):
        return []
    return [each for each in tickets if not edits_other_request(world, each, revision)]


def _listens(ticket: Ticket, revision: LoggedTrigger) -> bool:
    return ticket.takes_input_from(revision.thread) or ticket.origin.points_at(revision.message)


def _unanswered(world: World, ticket: Ticket) -> list[LoggedTrigger]:
    """The messages whose result has not been delivered yet."""
    waiting = [*awaiting_result(ticket), *(news.heard for news in ticket.unread)]
    waiting += ticket.also_asked if ticket.pull is None else ()
    waiting += ticket.answered if world.effects_of(ticket.id) else ()
    standing = {each.message for each in ticket.messages}
    return list({each.id: each for each in waiting if each and each.message in standing}.values())


def _judged(context: DecisionContext, heard: LoggedTrigger, told: list[Ticket], *, ends: bool) -> Draft:
    world = context.world
    what = "withdrawal" if heard.trigger.withdrawal else "edit"
    if told:
        names = ", ".join(ticket.id for ticket in told)
        return context.judged(
            heard, Judgement("explicit", f"The {what} is news for {names}."), "pass-through"
        )
    if ends:
        reason = "It takes back a request."
    elif any(heard in each.edits for each in world.pending.values()):
        reason = "The edit will be read together with the request that awaits a Decision."
    elif world.is_answer(heard.thread, heard.trigger):
        return context.judged(heard, judge(heard.trigger, world.policy, world.pins, None, answers=True))
    elif heard.trigger.withdrawal == "closed_by_author":
        reason = "The issue's author closed it, but may not instruct, or no open work depends on it."
    else:
        reason = f"The {what} concerns no open work."
    return context.judged(heard, Judgement("ignored", reason), "pass-through")


def _stop(context: DecisionContext, ticket: Ticket, withdrawal: LoggedTrigger) -> Drafts:
    """Stops the Ticket, and sends its other requests to an Eval again. One may be a corrected repost."""
    world = context.world
    others = [each for each in _unanswered(world, ticket) if each.message != withdrawal.message]
    yield from close(context, ticket, "stopped", withdrawal=withdrawal)
    for other in others:
        judgement = judge(other.trigger, world.policy, world.pins, None)
        if judgement.verdict == "explicit" and not (
            other.trigger.command or taken_by_another(world, other.id)
        ):
            yield context.judged(other, judgement)
    yield from close_or_settle(context, ticket.id)
