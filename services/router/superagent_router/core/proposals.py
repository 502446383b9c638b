"""Checks the model's proposals against the Policy, and turns the valid ones into Decisions."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from superagent_events.decisions import Decided, Decision, EvalFailed, Evaluated, Forgotten, Proposal
from superagent_events.gate import Judgement
from superagent_events.ownership import is_owners_message, may_instruct_machine
from superagent_events.policy import Repo, Rule
from superagent_events.progress import may_describe
from superagent_events.recipients import unannounced
from superagent_events.revisions import edits_of, edits_other_request
from superagent_events.siblings import may_read
from superagent_events.ticket import Ticket, read_foreign
from superagent_events.triggers import LoggedTrigger
from superagent_events.work import Input, Opened, Subscription
from superagent_events.world import Pending, World
from superagent_router.core.asides import pass_on_unless_answered
from superagent_router.core.commands import may_steer, stop
from superagent_router.core.context import DecisionContext, Drafts
from superagent_router.core.lifecycle import (
    close,
    close_or_settle,
    inform,
    may_instruct,
    next_ticket,
    open_ticket,
    subscribe,
)
from superagent_router.core.mandates import grant, key_of, on_machine
from superagent_router.core.notes import add_note
from superagent_router.core.revisions import pass_on_edits

JOBS_MAX = 5
"""The most Tickets that one message opens for one repository and base."""


def repos_open_to(world: World, heard: LoggedTrigger) -> list[Repo]:
    repos = world.repos_for(heard.trigger.place, heard.trigger.repo)
    return [repo for repo in repos if repo.place in world.places]


def basis_of(proposal: Proposal, batch: Mapping[str, Pending]) -> list[Pending]:
    """The cited Triggers, with the one that justifies the proposal first."""
    cited = [batch[name] for name in dict.fromkeys(proposal.triggers)]
    return sorted(cited, key=lambda each: (not each.explicit, proposal.rule not in each.rules))


def fault_in(
    world: World, batch: Mapping[str, Pending], proposal: Proposal, earlier: Sequence[Proposal]
) -> str | None:
    """Why a proposal is invalid, in words for the model. None if it is valid."""
    if not proposal.triggers or not set(proposal.triggers) <= batch.keys():
        return "`messages` must hold numbers of the new messages."
    first = basis_of(proposal, batch)[0]
    if any(_repeats(proposal, other) for other in earlier):
        return "You have already decided that."
    if proposal.action in ("answer", "stop", "remember", "forget") and not first.explicit:
        return f"Only a message marked `request` can lead to `{proposal.action}`."
    for name in proposal.from_steps:
        if name not in world.tickets or not may_describe(
            world, world.tickets[name].mandate, first.heard.trigger.place
        ):
            return f"{name} cannot be described here."
    if (machine := proposal.machine) and not all(
        each.explicit and is_owners_message(world, machine, each.heard.trigger)
        for each in basis_of(proposal, batch)
    ):
        return "Work for a person's machine can rest only on their own requests."
    if proposal.action in ("accept", "remember"):
        return _fault_in_work(world, first, proposal)
    if proposal.action == "forget":
        note = world.notes.get(proposal.target or "")
        shown = note and world.visible(note.audience, first.heard.trigger.place)
        mine = note and any(repo.name == note.repo for repo in repos_open_to(world, first.heard))
        return None if shown and mine else "No such note."
    if proposal.action in ("attach", "stop"):
        return _fault_in_target(world, first, proposal)
    return None


def _repeats(proposal: Proposal, other: Proposal) -> bool:
    same = all(
        getattr(proposal, name) == getattr(other, name)
        for name in ("action", "repo", "target", "base", "part", "described")
    )
    return same and not set(proposal.triggers).isdisjoint(other.triggers)


def _fault_in_work(world: World, first: Pending, proposal: Proposal) -> str | None:
    names = [repo.name for repo in repos_open_to(world, first.heard)]
    if not first.explicit:
        if (rule := _rule_of(world, first, proposal)) is None:
            return f"Nobody asked for this, so `rule` must be one that it matches: {', '.join(first.rules)}."
        names = [name for name in names if rule.repo in (None, name)]
    if proposal.repo not in names:
        return f"`repo` must be one of: {', '.join(names) or 'none can be reached'}. If it is unclear, ask."
    if proposal.part >= (JOBS_MAX if first.explicit else 1):
        return "That is too many Tickets for one message."
    if (proposal.base or proposal.reviewed) and not first.explicit:
        return "Only a message marked `request` can name a `base` or a `pull`."
    if proposal.base and world.has_written(proposal.repo or "", proposal.base):
        return "A branch that the agent wrote to cannot be a `base`."
    for ticket in world.open_tickets() if proposal.action == "accept" else []:
        if ticket.key == key_of(first.heard, proposal.repo or "", proposal.base, proposal.part):
            return f"{ticket.id} was already opened for this message."
    return None


def _fault_in_target(world: World, first: Pending, proposal: Proposal) -> str | None:
    ticket = world.tickets.get(proposal.target or "")
    if ticket is None or ticket.state == "closed" or not may_steer(world, first.heard, ticket):
        return "`ticket` must be one of the open Tickets listed."
    if proposal.action == "attach" and ticket.mandate.holds_machine_data:
        said = first.heard.trigger
        if said.place != ticket.mandate.place or not may_instruct_machine(world, ticket.mandate, said):
            return f"{ticket.id} is private to a person's machine. Accept this as new work, or answer."
    unfit = unannounced(ticket) or first.heard.id in ticket.handed_back
    if proposal.action == "attach" and first.explicit and unfit:
        return f"{ticket.id} cannot take this request. Accept it as new work, or answer."
    return None


def _rule_of(world: World, first: Pending, proposal: Proposal) -> Rule | None:
    rules = (rule for rule in world.policy.rules if rule.name == proposal.rule and rule.name in first.rules)
    return next((rule for rule in rules if world.policy.mode_of(rule) != "off"), None)


def on_evaluated(context: DecisionContext, evaluated: Evaluated) -> Drafts:
    """Carries out the proposals. An outdated one is dropped, and its Triggers wait for another Eval."""
    world, text = context.world, context.message.text
    batch = {name: world.pending[name] for name in evaluated.triggers if name in world.pending}
    if any(edit.id not in evaluated.quotes for each in batch.values() for edit in edits_of(world, each)):
        return  # The model read the words from before an edit.
    opened_before = world.tickets_opened
    asides = {name for name, each in batch.items() if each.meant_for}
    for name in [name for name in batch if name in asides]:
        yield from pass_on_unless_answered(context, batch[name], evaluated.proposals)
    for index, proposal in enumerate(evaluated.proposals):
        if fault_in(world, batch, proposal, evaluated.proposals[:index]):
            continue
        if not (proposal.described or asides.isdisjoint(proposal.triggers)):
            continue  # The message is its Ticket's, so the model decides nothing else about it.
        basis = basis_of(proposal, batch)
        unseen = [world.tickets.get(f"T{n + 1}") for n in range(evaluated.tickets_seen, opened_before)]
        rivals = any(each and each.mandate.repo == proposal.repo for each in unseen)
        if not (proposal.action == "accept" and not basis[0].explicit and rivals):  # It may be the same bug.
            words = Evaluated.ProposalText.of(text, f"{index}.")
            yield from _carry_out(context, proposal, basis, words, evaluated)
    cited = asides | {name for proposal in evaluated.proposals for name in proposal.triggers}
    if left := [each for name, each in batch.items() if name not in cited]:
        yield context.decided("ignore", [each.heard for each in left], "The model came to no valid decision.")
        if asked := [each.heard for each in left if each.explicit]:
            yield context.reply(asked[-1], "not_understood", purpose="result", asks=True)
    for name, each in batch.items():
        if each.explicit and name not in world.pending:
            yield from pass_on_edits(context, each)


def _carry_out(
    context: DecisionContext,
    proposal: Proposal,
    basis: Sequence[Pending],
    words: Evaluated.ProposalText,
    evaluated: Evaluated,
) -> Drafts:
    world, first = context.world, basis[0]
    heard, rule = first.heard, None if first.explicit else _rule_of(world, first, proposal)
    rules = [each for each in world.policy.rules if each.name in first.rules and rule in (None, each)]
    acts = first.explicit or any(world.policy.mode_of(each) == "auto" for each in rules)

    def decided(decision: Decision, ticket: str | None = None) -> Drafts:
        facts = Decided(
            decision=decision,
            triggers=proposal.triggers,
            rule=rule.name if rule else None,
            by="model",
            from_steps=proposal.from_steps,
        )
        text = Decided.Text(reason=words.reason, title=words.title)
        yield context.draft(facts, text, thread=heard.thread, ticket=ticket)

    match proposal.action:
        case "accept" if acts:
            yield from decided("accept", next_ticket(world))
            yield from _accept(context, proposal, basis, rule, words, evaluated)
        case "accept":
            yield from decided("would-accept")
        case "attach" if acts:
            yield from decided("attach", proposal.target)
            yield from _attach(context, basis, world.tickets[proposal.target or ""])
        case "stop":
            yield from decided("stop", proposal.target)
            yield from stop(context, heard, world.tickets[proposal.target or ""])
        case "answer":
            yield from decided("answer")
            yield context.reply(
                heard,
                "message",
                once=proposal.base or proposal.part or proposal.described or None,
                purpose="result",
                asks=proposal.asks,
                message=words.words,
            )
        case "remember":
            yield from decided("answer")
            yield from add_note(context, proposal.repo or "", heard.trigger.place, words.words)
            yield context.reply(
                heard, "remembered", once=proposal.repo, purpose="result", note=f"N{world.notes_added}"
            )
        case "forget":
            yield from decided("answer")
            yield context.draft(Forgotten(note=proposal.target or ""))
            yield context.reply(
                heard, "forgotten", once=proposal.target, purpose="result", note=proposal.target
            )
        case _:
            yield from decided("ignore")


def _accept(
    context: DecisionContext,
    proposal: Proposal,
    basis: Sequence[Pending],
    rule: Rule | None,
    words: Evaluated.ProposalText,
    evaluated: Evaluated,
) -> Drafts:
    world, cited = context.world, [each.heard for each in basis]
    repo = world.policy.repo(proposal.repo)
    assert repo is not None
    opened = grant(
        world,
        cited,
        repo,
        rule=rule,
        change_code=proposal.change_code,
        review=proposal.review,
        reviewed=proposal.reviewed,
        avoid=proposal.avoid,
        outsider=evaluated.outsider,
        foreign=read_foreign(evaluated),
        pull_ended=basis[0].pull_ended,
        base=proposal.base,
        part=proposal.part,
    )
    opened = on_machine(world, opened, proposal.machine)
    jobs = [each for each in evaluated.proposals if each.action == "accept" and cited[0].id in each.triggers]
    if rule is None and len(jobs) > 1:
        opened = _as_sibling(world, opened, builds_on=proposal.builds_on)
    cannot = " ".join(proposal.cannot)
    text = Opened.Text(title=words.title, scope=words.words, keywords=words.keywords, cannot=cannot)
    name = next_ticket(world)
    yield from open_ticket(context, opened, text)
    if rule is None:  # A person has now asked, so quiet work on the same Thread would be a duplicate.
        for ticket in world.open_tickets():
            if unannounced(ticket) and ticket.origin.thread == cited[0].thread:
                yield from close(context, ticket, "dropped")
                yield from close_or_settle(context, ticket.id)
    yield from _pass_on_remarks(context, basis, name)


def _as_sibling(world: World, opened: Opened, *, builds_on: bool) -> Opened:
    """A Ticket waits only for siblings whose branch it may read, since it gains nothing from the others."""
    group = opened.origin.id
    earlier = [each for each in world.open_tickets() if builds_on and each.group == group]
    needed = (t.id for t in earlier if t.mandate.branch and may_read(world, opened.mandate, t.mandate.repo))
    return replace(opened, group=group, builds_on=tuple(needed))


def _attach(context: DecisionContext, basis: Sequence[Pending], ticket: Ticket) -> Drafts:
    """Attaches messages to a Ticket. Only those from its own audience or its repository instruct it."""
    has = {each.id for each in ticket.unread} | {each.id for each in ticket.owed + ticket.answered}
    if not (basis := [each for each in basis if each.heard.id not in has]):
        return  # The Ticket already has the message, which another Ticket handed back.
    heard, explicit = basis[0].heard, basis[0].explicit
    place = heard.trigger.place
    instructs = explicit and may_instruct(context.world, place, ticket.mandate.place)
    if not ticket.takes_input_from(heard.thread):
        follow = Subscription(
            thread=heard.thread, place=place, role="attached" if instructs else "informed", asker=heard
        )
        yield from subscribe(context, ticket.id, follow)
    if explicit:
        yield context.reply(
            heard, "attached", once=heard.id, purpose="confirmation", about=ticket, instructs=instructs
        )
    for each in basis:
        if instructs and each.explicit and (live := context.world.tickets.get(ticket.id)) and not live.closed:
            yield from inform(context, live, Input(id=each.heard.id, kind="person", heard=each.heard))
    yield from _pass_on_remarks(context, basis, ticket.id) if instructs else ()


def _pass_on_remarks(context: DecisionContext, basis: Sequence[Pending], name: str) -> Drafts:
    """Gives the Ticket the remarks and edits that arrived before it followed the Thread."""
    world, cited = context.world, {each.heard.id for each in basis}
    edits = {edit.id: edit for each in basis for edit in edits_of(world, each)}
    for heard in (*basis[0].remarks, *edits.values()):
        ticket, writer = world.tickets.get(name), heard.trigger.editor or heard.trigger.actor
        if ticket is None or ticket.closed or ticket.has(heard):
            continue
        if heard.id in edits and edits_other_request(world, ticket, heard):
            continue
        if heard.id not in cited and world.allows(writer, heard.trigger.place):
            did = "made this edit to" if heard.id in edits else "added this to"
            reason = f"{writer.handle} is allowed, and {did} a request that went to {name}."
            yield context.judged(heard, Judgement("explicit", reason), "pass-through")
            yield from inform(context, ticket, Input(id=heard.id, kind="person", heard=heard))


def asker_to_notify(world: World, failed: EvalFailed) -> LoggedTrigger | None:
    """The asker who has not yet been told of the delay."""
    waiting = [world.pending[name] for name in failed.triggers if name in world.pending]
    asked = [each for each in waiting if each.explicit]
    return asked[-1].heard if asked and not any(each.told for each in asked) else None
