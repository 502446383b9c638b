"""Whether each Mandate and each effect in a log had the authority that it needed. Pure.

This shares the Gate with the Router, and none of its deciding code.
"""

from collections.abc import Iterator
from datetime import datetime

from superagent_events.branches import is_own
from superagent_events.decisions import Ahead, Decided, EvalFailed, Evaluated, Judged, signed_by
from superagent_events.effects import Approved, Propose, Push, Receipt, Reply, Requested
from superagent_events.event import Event
from superagent_events.fold import evolve
from superagent_events.gate import asker_of, judge
from superagent_events.holds import could_push, is_held
from superagent_events.machines import Paired
from superagent_events.mandate import Mandate, breach_of
from superagent_events.mcp import ToolCalled, permitted_tools, why_forbidden
from superagent_events.ownership import may_instruct_machine, may_pair, may_run
from superagent_events.pictures import may_show_screenshots
from superagent_events.policy import Limits
from superagent_events.progress import may_describe
from superagent_events.references import without_backlinks
from superagent_events.revisions import edit_counts
from superagent_events.siblings import may_name
from superagent_events.sub_agents import is_open_to_sub_agents
from superagent_events.ticket import Ticket
from superagent_events.triggers import Actor, Trigger, source_of
from superagent_events.work import Checked, Informed, Input, Linked, Opened, Reported, Step
from superagent_events.world import World, own_open_pull
from superagent_views.timeline.mandates import breach_in_words


def since_of(world: World, place: str) -> datetime | None:
    """When the agent first watched a place. None for a local or unknown place."""
    return world.places[place].since if place in world.places and source_of(place) != "local" else None


class Authority:
    """Checks each event, given in order. It keeps the World, and the Decisions on the latest message."""

    def __init__(self) -> None:
        self.world = World()
        self._admitted: dict[str, tuple[Trigger, Judged]] = {}
        """Undecided Triggers whose logged verdict agrees with the Policy of the time."""
        self._message: Event | None = None
        self._decisions: list[tuple[Event, dict[str, tuple[Trigger, Judged]]]] = []
        """The Decisions that followed from the latest message, each with the admitted Triggers it cited."""
        self._older: set[str | None] = set()
        """Tickets under the older rule: only a public repository held a push, and any allowed person could
        approve it.
        """

    def check(self, event: Event, origin: Event | None) -> list[str]:
        """What is wrong with an event. For an Opened, `origin` is the Trigger that it names, as logged."""
        if self._message is None or not event.id.startswith(f"{self._message.id}>"):
            self._message, self._decisions = event, []
        faults: list[str] = []
        faults += self._machine(event)
        if (person := signed_by(event.facts)) and not self.world.policy.is_operator(person):
            faults.append(f"{person.id} acted in the panel, but was not on policy.operators.")
        match event.facts:
            case Judged() as verdict:
                self._note_verdict(event, verdict)
            case Ahead():
                self._note_unknown_post()
            case Decided(triggers=cited):
                basis = {name: self._admitted.pop(name) for name in cited if name in self._admitted}
                for _, earlier in self._decisions:  # One message may lead to several Decisions.
                    basis |= {name: earlier[name] for name in cited if name in earlier}
                self._decisions.append((event, basis))
                faults += self._described(event.facts.from_steps, basis)
            case Opened() as opened:
                faults += self._mandate(event, opened, origin)
                if opened.foreign is None:
                    self._older.add(event.ticket)
            case Approved(by=by) if event.ticket not in self._older:
                faults += self._approval(by)
            case Informed(input=Input(heard=heard)) if heard and heard.trigger.is_revision:
                if not (heard.trigger.withdrawal or edit_counts(self.world, heard.trigger)):
                    faults.append(f"{event.ticket} was given an edit by someone who may not instruct it.")
            case Step() as step if step.agent and not is_open_to_sub_agents(step):
                faults.append(f"A sub-agent of {event.ticket} did more than look and answer.")
            case ToolCalled() as call:
                faults += self._call(event, call)
            case Requested() as request:
                faults += self._effect(event, request)
                faults += self._screenshots(event, request)
                faults += self._traces(event, request)
            case Linked() as link:
                faults += self._link(event, link)
            case Receipt() as receipt:
                faults += self._receipt(receipt)
        evolve(self.world, event)
        return faults

    def _approval(self, by: Actor) -> Iterator[str]:
        message = self._message.facts if self._message else None
        if not could_push(self.world, by):
            yield f"{by.handle} approved a held push, but could not have pushed."
        elif not (isinstance(message, Trigger) and asker_of(message) == by):
            yield f"An approval names {by.handle}, who sent no message that gave it."

    def _machine(self, event: Event) -> Iterator[str]:
        world, ticket = self.world, self.world.tickets.get(event.ticket or "")
        match event.facts:
            case Paired(machine=machine, owner=owner, place=place):
                askers = [trigger.actor for _, basis in self._decisions for trigger, _ in basis.values()]
                if owner not in askers or not may_pair(world, owner, place):
                    yield f"{machine} was paired without a message from an owner who may pair one."
            case Opened(mandate=mandate, origin=origin) if not may_run(world, mandate, origin.trigger):
                yield f"{event.ticket} is for the machine {mandate.machine}, whose owner did not ask for it."
            case Informed(input=Input(kind="person", heard=heard)) if ticket and heard:
                if not may_instruct_machine(world, ticket.mandate, heard.trigger):
                    yield f"{ticket.id} was instructed by someone who does not own its machine."
            case Checked(machine=ran_on) if ticket and ran_on != ticket.mandate.machine:
                yield f"A check of {ticket.id} did not run where its Mandate says."

    def _note_verdict(self, event: Event, verdict: Judged) -> None:
        world, message = self.world, self._message
        commanded = message.facts if message and verdict.route == "command" else None
        trigger = verdict.pending.trigger if verdict.pending else commanded
        if not isinstance(trigger, Trigger):
            return
        answers = world.is_answer(event.thread, trigger)
        again = judge(trigger, world.policy, world.pins, since_of(world, trigger.place), answers=answers)
        handed_back = event.ticket in world.tickets and world.allows(asker_of(trigger), trigger.place)
        if handed_back or (again.verdict == verdict.verdict and set(verdict.rules) <= set(again.rules)):
            self._admitted[verdict.trigger] = trigger, verdict

    def _note_unknown_post(self) -> None:
        """The agent's own open pull request justifies a Ticket if a restored log does not have it."""
        post = self._message
        if post and isinstance(post.facts, Trigger) and own_open_pull(post.facts):
            verdict = Judged(trigger=post.id, verdict="inferred", reason="", policy=self.world.policy_number)
            self._admitted[post.id] = post.facts, verdict

    def _mandate(self, event: Event, opened: Opened, origin: Event | None) -> Iterator[str]:
        mandate = opened.mandate
        name, first = f"The Mandate of {event.ticket}", next(iter(mandate.triggers), "")
        accepted = [
            basis
            for made, basis in self._decisions
            if isinstance(made.facts, Decided)
            and (made.facts.decision, made.ticket) == ("accept", event.ticket)
        ]
        if not accepted:
            yield f"{name} follows no Decision to accept."
        elif first not in accepted[-1]:
            yield f"{name} rests on a Trigger that its Policy did not admit."
        elif origin is None or (origin.id, origin.facts) != (first, accepted[-1][first][0]):
            yield f"{name} rests on a Trigger that is not in the log."
        elif not self._grounded(mandate, *accepted[-1][first]):
            yield f"{name} was neither asked for by an allowed person nor started by a rule in `auto` mode."
        asked = opened.origin.trigger
        if all(repo.name != mandate.repo for repo in self.world.repos_for(asked.place, asked.repo)):
            yield f"{name} is for a repository that {asked.place} does not reach."
        if mandate.reviews and (mandate.branch or not (opened.predecessor or self._was_asked_about(opened))):
            yield f"{name} may push as well as review, or review what it was not asked about."
        if excess := self._excess(mandate, named_base=self._names_base(opened)):
            yield f"{name} goes beyond its Policy: {excess}."

    def _was_asked_about(self, opened: Opened) -> bool:
        """Whether the reviewed commit is that of the request's own pull request, or of one that it names."""
        mandate, cause = opened.mandate, self._message.facts if self._message else None
        pulls = [(opened.origin.thread, opened.origin.trigger.pull)]
        if isinstance(cause, Evaluated) and mandate.strength == "explicit":
            pulls += [(each.reviewed.thread, each.reviewed.pull) for each in cause.proposals if each.reviewed]
        commit = mandate.start.commit if mandate.start else None
        return any(pull and (thread, pull.commit) == (mandate.reviews, commit) for thread, pull in pulls)

    def _names_base(self, opened: Opened) -> bool:
        """Whether its base is neither a pull request's, nor a predecessor's, nor a repository's default."""
        defaults = {place.default_branch for place in self.world.places.values()}
        return not (opened.mandate.start or opened.predecessor or opened.mandate.base in defaults)

    def _grounded(self, mandate: Mandate, trigger: Trigger, verdict: Judged) -> bool:
        policy = self.world.policy
        if mandate.is_recovered:
            pull = own_open_pull(trigger)
            return pull is not None and (mandate.branch, mandate.base) == (pull.branch, pull.base)
        if mandate.strength == "explicit":
            asked = verdict.verdict == "explicit" and mandate.requester == asker_of(trigger)
            return asked and self.world.allows(mandate.requester, trigger.place)
        active = {rule.name for rule in policy.rules if policy.mode_of(rule) == "auto"}
        return bool(active & set(mandate.rules) & set(verdict.rules))

    def _excess(self, mandate: Mandate, *, named_base: bool) -> str | None:
        world, repo = self.world, self.world.policy.repo(mandate.repo)
        if mandate.policy != world.policy_number:
            return f"it names Policy {mandate.policy}, and {world.policy_number} was in force"
        if repo is None or repo.place not in world.places:
            return f"{mandate.repo} is not one of its repositories"
        if mandate.branch == world.places[repo.place].default_branch:
            return "it may push the default branch"
        if named_base and world.has_written(mandate.repo, mandate.base):
            return "it names a base that the agent wrote to"
        if not set(mandate.hosts) <= set(repo.hosts):
            return "it may reach other hosts"
        if not set(mandate.tools) <= set(permitted_tools(world, mandate)):
            return "it may call other tools"
        return None if _within(mandate.limits, world.policy.limits) else "its limits are wider"

    def _call(self, event: Event, call: ToolCalled) -> Iterator[str]:
        ticket = self.world.tickets.get(event.ticket or "")
        if ticket is None or not ticket.runs(call.assignment):
            yield f"A call of {call.tool} traces to no live Mandate."
        elif reason := why_forbidden(self.world, ticket, call):
            yield f"{ticket.id} made a forbidden call. {reason}"

    def _effect(self, event: Event, request: Requested) -> Iterator[str]:
        world, action = self.world, request.action
        ticket = world.tickets.get(event.ticket or "")
        if request.joins:
            parts = [world.effects.get(name) for name in request.joins]
            if not all(
                e and e.request.is_part and e.thread == event.thread and not e.withdrawn for e in parts
            ):
                yield "A reply joins something that was not requested for its Thread."
            elif any(each and each.request.after in world.effects for each in parts):
                yield "A reply tells of a change that has not been delivered."
            return
        if isinstance(action, Reply):  # A closed Ticket may still reply until it is settled.
            if not (ticket or self._decisions or self._tells_of_delay(event) or self._announces(event)):
                yield "A reply traces to no Mandate and no Decision."
            if action.review and not _may_review(ticket, event.thread, action.review.commit):
                yield f"A review of {action.review.commit[:12]} in {event.thread} is outside every Mandate."
            if action.resolves and not self._may_resolve(ticket, event.thread, request):
                yield f"A review thread in {event.thread} is resolved without a fix on a Ticket's own branch."
            return
        what = "A push" if isinstance(action, Push) else "A pull request"
        if ticket is None or ticket.closed:
            yield f"{what} traces to no live Mandate."
            return
        mandate, repo = ticket.mandate, world.policy.repo(action.repo)
        if repo is None or (request.place, action.repo, action.branch) != (
            repo.place,
            mandate.repo,
            mandate.branch,
        ):
            yield f"{what} is for {action.branch} of {action.repo}, outside the Mandate of {ticket.id}."
        elif isinstance(action, Propose):
            if action.base != mandate.base:
                yield f"{what} is into {action.base}, outside the Mandate of {ticket.id}."
            askers = (each.asker for each in ticket.subscriptions if each.place == repo.place)
            issues = (each.trigger.url.partition("#")[0] for each in askers if each)
            if not set(action.related) <= {*ticket.related, *issues}:
                yield f"{what} links to something other than its issue and its siblings."
        elif breach := breach_of(action.change, mandate, world.policy.limits):
            yield f"{what} is outside the Mandate of {ticket.id}: {breach_in_words(breach)}."
        elif is_held(world, ticket) and not request.held:  # noqa: SIM102
            if ticket.id not in self._older or world.places[repo.place].public:
                yield f"{what} of {ticket.id}, which read an outsider's text, was not held for approval."

    def _announces(self, event: Event) -> bool:
        alerts = self.world.policy.alerts
        return bool(alerts and event.thread == alerts.to and event.cause == self.world.announcements.last)

    def _traces(self, event: Event, request: Requested) -> Iterator[str]:
        """Nothing is written in a watched repository, and no reply makes a cross-reference appear there."""
        is_reply = isinstance(request.action, Reply) and not request.joins
        body = Requested.Text.of(event.text).body if is_reply and source_of(request.place) == "github" else ""
        for place in self.world.policy.watched:
            if place in (request.place, (event.thread or "").partition("#")[0]):
                yield f"Something is written in {place}, which a rule only watches."
            elif without_backlinks(body, [place]) != body:
                yield f"A reply would show as a cross-reference in {place}, which a rule only watches."

    def _screenshots(self, event: Event, request: Requested) -> Iterator[str]:
        if not request.screenshots:
            return
        ticket, cause = self.world.tickets.get(event.ticket or ""), self._message
        report = cause.facts if cause and cause.ticket == event.ticket else None
        if not (ticket and isinstance(report, Reported) and {*request.screenshots} <= {*report.screenshots}):
            yield "A post has screenshots that its Ticket did not report."
        elif not may_show_screenshots(self.world, ticket, request.place):
            yield f"Screenshots of {ticket.id} are for {request.place}, which is outside their audience."

    def _may_resolve(self, ticket: Ticket | None, thread: str | None, request: Requested) -> bool:
        """Whether the reply is on the agent's own pull request, and waits for a push to it."""
        before = self.world.effects.get(request.after or "")
        while before and not isinstance(before.request.action, Push):
            before = self.world.effects.get(before.request.after or "")
        return bool(ticket and before and is_own(ticket.mandate.branch) and thread == ticket.pull_thread)

    def _described(self, names: tuple[str, ...], basis: dict[str, tuple[Trigger, Judged]]) -> Iterator[str]:
        for name in names:
            ticket, places = self.world.tickets.get(name), [trigger.place for trigger, _ in basis.values()]
            if not (ticket and places and all(may_describe(self.world, ticket.mandate, p) for p in places)):
                yield f"The steps of {name} were described outside its audience."

    def _link(self, event: Event, link: Linked) -> Iterator[str]:
        ticket, sibling = (self.world.tickets.get(name or "") for name in (event.ticket, link.sibling))
        if not (
            ticket and sibling and ticket.group and (sibling.group, sibling.pull) == (ticket.group, link.url)
        ):
            yield f"{event.ticket} links to something that is not the pull request of a sibling."
        elif not may_name(self.world, sibling.mandate.repo, ticket.mandate.repo):
            yield f"The public pull request of {event.ticket} links to a private repository."

    def _tells_of_delay(self, reply: Event) -> bool:
        failed = self._message.facts if self._message else None
        waiting = (
            [self.world.pending.get(name) for name in failed.triggers]
            if isinstance(failed, EvalFailed)
            else []
        )
        return any(each and each.explicit and each.heard.thread == reply.thread for each in waiting)

    def _receipt(self, receipt: Receipt) -> Iterator[str]:
        if (effect := self.world.effects.get(receipt.effect)) is None:
            yield "A receipt is for an effect that was not requested, or that already has one."
        elif receipt.status == "delivered" and effect.request.held:
            yield "A held push was delivered without approval."
        elif isinstance(push := effect.request.action, Push) and receipt.commit not in (
            None,
            push.change.commit,
        ):
            yield "Another commit was pushed than the one that was checked."


def _may_review(ticket: Ticket | None, thread: str | None, commit: str) -> bool:
    if ticket is None or ticket.closed or ticket.mandate.start is None:
        return False
    return thread is not None and (ticket.mandate.reviews, ticket.mandate.start.commit) == (thread, commit)


def _within(limits: Limits, most: Limits) -> bool:
    counts = ("lines", "files", "tokens", "steps", "minutes", "rounds")
    cost = limits.cost if limits.currency == most.currency else None
    return (
        all(getattr(limits, name) <= getattr(most, name) for name in counts)
        and (most.cost is None or (cost is not None and cost <= most.cost))
        and set(most.protected) <= set(limits.protected)
    )
