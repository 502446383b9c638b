"""Drives the Router's pure core by hand: no servers, no model, and a clock that tests move."""

from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from superagent_events import ticket as tickets
from superagent_events.decisions import Ahead, Evaluated, Judged, Proposal
from superagent_events.effects import Push, Receipt, Reply, Requested
from superagent_events.event import Draft, pack, read_text
from superagent_events.mandate import Change, Check, Usage
from superagent_events.marks import read_mark
from superagent_events.parking import parked_id
from superagent_events.policy import Policy, PolicyChanged, Repo, Rule
from superagent_events.triggers import FATES, Actor, Checks, Pull, Synced, Trigger
from superagent_events.work import Assigned, ModelResponded, Prompted, Reported, Subscribed
from superagent_events.world import World
from superagent_router.core.context import DecisionContext, Past
from superagent_router.core.ledger import advance
from superagent_router.core.parking import unparked
from superagent_runtime.config.prompts import Prompts

START = datetime(2030, 1, 1, 9, tzinfo=UTC)
WORDING = Prompts().render

SHOP = "github:acme/shop"
ISSUE, OTHER_ISSUE, PULL = f"{SHOP}#1", f"{SHOP}#2", f"{SHOP}#100"
CHAT, OTHER_CHAT = "feishu:oc_team/m1", "feishu:oc_sales/m1"

ALICE = Actor(id="github:1", handle="github:alice")
MALLORY = Actor(id="github:6", handle="github:mallory")
LEI = Actor(id="feishu:ou_lei", handle="feishu:ou_lei")
LINTER = Actor(id="github:9", handle="github:linter[bot]", kind="bot")
CI = Actor(id="github:ci", handle="ci", kind="ci")
AGENT = Actor(id="github:7", handle="github:acme-agent", kind="agent")

POLICY = Policy(
    allowed=("github:alice", "feishu:ou_lei"),
    review_bots=(LINTER.handle,),
    repos=(Repo(name="acme/shop", chats=("feishu:oc_team", "feishu:oc_sales")),),
    unlisted_reach_all=False,
)
BUGS = Rule(name="bugs", when="A concrete bug.", listen=(SHOP, "feishu:oc_team", "feishu:oc_sales"))
PROVEN = (Check(before="failed", after="passed"),)


def change(commit="c1", *, paths=("cart.py",), lines=2, expected=None):
    return Change(
        commit=commit, expected=expected, bundle="b", patch="p", paths=paths, files=len(paths), lines=lines
    )


def pull(author=AGENT, branch="feature", *, fork=False, open=True):
    return Pull(
        author=author, base="main", branch=branch, commit="f0", ref="refs/pull/100/head", fork=fork, open=open
    )


class Desk:
    def __init__(self, *, public=False, **policy):
        self.world, self.now, self.events, self.rows = World(), START, [], []
        self._ids, self.slots = set(), None
        self.set_policy(**policy)
        self.send(Synced(place=SHOP, since=START, default_branch="main", public=public))
        for chat in ("feishu:oc_team", "feishu:oc_sales"):
            self.send(Synced(place=chat, since=START))

    def send(self, facts, text=None, **envelope):
        """Sends a message, and returns the events that it causes."""
        return self.receive(Draft(id=f"m{len(self.events)}", facts=facts, text=text or {}, **envelope))

    def receive(self, draft, error=""):
        """Decides a draft. With an `error`, acts as if deciding it had raised that error."""
        if draft.id in self._ids:
            return []
        self.now += timedelta(seconds=1)
        context = DecisionContext(self.world, self.now, draft, WORDING, self._past(draft), self.slots)
        entries = advance(context, "test", lambda each: pack(each, b"salt"), error=error)
        events = [replace(each.event, text=read_text(each.packed.text)) for each in entries]
        assert self._ids.isdisjoint(event.id for event in events)
        self._ids |= {event.id for event in events}
        self.events += events
        self.rows += [each.row for each in entries]
        return events

    def retry(self):
        """The Router tries the parked messages again."""
        for name in list(self.world.parked):
            self.receive(unparked(next(each for each in self.events if each.id == parked_id(name)))[0])

    def _past(self, draft):
        if isinstance(draft.facts, Trigger) and draft.facts.marker:
            mark = read_mark(draft.facts.mark)
            return Past(
                never_requested=all(each.facts.marker != draft.facts.marker for each in self.of(Requested)),
                found_posts=tuple(each for each in self.of(Ahead) if mark and mark.key in each.facts.mark),
                name_taken=bool(mark and self.ticket(mark.ticket)),
            )
        if not (isinstance(draft.facts, Trigger) and draft.facts.command):
            return Past()
        names = (
            draft.facts.tickets or [e.ticket for e in self.of(Subscribed) if e.thread == draft.thread][-1:]
        )
        closed = {each.id: each for each in map(self.ticket, names) if each and each.closed}
        texts = {event.ticket: event.text for event in self.events if event.type == "ticket.opened"}
        fates = {e.thread: e.facts.kind for e in self.of(Trigger) if e.facts.kind in FATES}
        ended = {thread for thread, fate in fates.items() if fate != "reopened"}
        return Past(closed, texts, frozenset(ended))

    def of(self, kind):
        return [event for event in self.events if isinstance(event.facts, kind)]

    def ticket(self, name="T1"):
        return tickets.replay([event for event in self.events if event.ticket == name])

    def set_policy(self, **changes):
        return self.send(
            PolicyChanged(policy=replace(POLICY, **changes), number=self.world.policy_number + 1)
        )

    def trigger(self, thread=ISSUE, actor=None, *, addressed="agent", kind="message", **more):
        place, github = thread.split("#")[0] if "#" in thread else thread.split("/")[0], "#" in thread
        more = {
            "written_at": self.now,
            "repo": "acme/shop" if github else None,
            "url": f"https://x/{thread}",
        } | more
        if thread == PULL:
            more = {"pull": pull()} | more
        actor = actor or (ALICE if github else LEI)
        return Trigger(place=place, actor=actor, kind=kind, addressed=addressed, **more)

    def write(self, thread=ISSUE, actor=None, *, body="words", **more):
        """Someone writes. Returns the Trigger's id."""
        return self.send(self.trigger(thread, actor, **more), {"body": body}, thread=thread)[0].id

    def verdict(self, trigger):
        return [event.facts for event in self.of(Judged) if event.facts.trigger == trigger][-1]

    def evaluate(
        self, *triggers, action="accept", seen=None, outsider=False, edits=(), words="Fix the total.", **more
    ):
        more = {"repo": "acme/shop"} | more if action in ("accept", "remember") else more
        proposals = (Proposal(action=action, triggers=triggers, **more),) if action else ()
        seen = self.world.tickets_opened if seen is None else seen
        facts = Evaluated(
            triggers=triggers,
            policy=1,
            model="m",
            usage=Usage(),
            proposals=proposals,
            tickets_seen=seen,
            outsider=outsider,
            quotes=tuple(edits),
        )
        return self.send(facts, {"0.title": "Fix the total", "0.words": words, "0.reason": "Asked."})

    def request(self, thread=ISSUE, actor=None, **more):
        self.evaluate(self.write(thread, actor, **more))
        return self.ticket(f"T{self.world.tickets_opened}")

    def claim(self, name="T1"):
        """A Worker takes the Ticket and reads its Inputs."""
        number = self.ticket(name).assignment + 1
        [claim] = self.send(Assigned(assignment=number, worker="w"), ticket=name)
        if unread := tuple(each.id for each in self.ticket(name).unread):
            self.send(Prompted(assignment=number, read=unread), ticket=name)
        return claim.facts

    def spend(self, tokens, name="T1"):
        step = ModelResponded(assignment=self.ticket(name).assignment, model="m", usage=Usage(input=tokens))
        return self.send(step, ticket=name)

    def report(
        self, outcome="ready", proposed=None, *, name="T1", checks=PROVEN, message="Fixed.", text=None, **more
    ):
        if self.ticket(name).state == "queued":
            self.claim(name)
        facts = Reported(
            assignment=self.ticket(name).assignment, outcome=outcome, change=proposed, checks=checks, **more
        )
        words = {"message": message, "title": "Fix", "body": "Why.", "diff": "+fix"} | (text or {})
        return self.send(facts, words, ticket=name)

    def receipt(self, effect, status="delivered", **more):
        action = effect.request.action
        if status == "delivered" and isinstance(action, Push):
            more["commit"] = action.change.commit
        elif status == "delivered" and not isinstance(action, Reply):
            number = 99 + int(effect.ticket[1:])
            more |= {"thread": action.pull or f"{SHOP}#{number}", "url": f"https://x/pull/{number}"}
        facts = Receipt(effect=effect.id, status=status, **more)
        return self.send(facts, {"error": "No."}, ticket=effect.ticket, thread=effect.thread)

    def deliver(self):
        """The Sources do all that is due."""
        while ready := [
            each for each in self.world.effects.values() if each.withdrawn or self.world.due(each)
        ]:
            self.receipt(ready[0], "cancelled" if ready[0].withdrawn else "delivered")

    def pull_request(self, thread=ISSUE):
        ticket = self.request(thread)
        self.report(proposed=change(), name=ticket.id)
        self.deliver()
        return self.ticket(ticket.id)

    def ci(self, commit, *, passed=False):
        return self.write(
            PULL, CI, kind="ci", addressed="nobody", checks=Checks(commit=commit, passed=passed)
        )

    def pending(self, kind):
        return [each for each in self.world.effects.values() if isinstance(each.request.action, kind)]

    def delivered(self, kind):
        done = {event.facts.effect for event in self.of(Receipt) if event.facts.status == "delivered"}
        return [e for e in self.of(Requested) if e.id in done and isinstance(e.facts.action, kind)]

    def said(self, thread=ISSUE):
        """What people there have read, once all is delivered."""
        self.deliver()
        return [event.text["body"] for event in self.delivered(Reply) if event.thread == thread]
