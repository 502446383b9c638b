"""What people do. They see only the simulators, and note what they asked for and where."""

import asyncio
import itertools
import random
import time
from dataclasses import dataclass, field

from superagent_sim.demo.story import AGENT
from tests.chaos.cluster import until


@dataclass
class Order:
    tag: str
    verb: str
    by: str
    """`person`, `ci`, or `nobody` for one that must not be carried out."""
    place: str = "origin"


@dataclass(eq=False)
class Job:
    """One conversation."""

    name: str
    source: str
    orders: list[Order] = field(default_factory=list)
    stopped: bool = False
    merged: bool = False
    origin: object = None
    """An issue, or a chat's message."""
    began: float = field(default_factory=time.time)
    ended: float = float("inf")

    @property
    def requests(self):
        return sum(order.by == "person" for order in self.orders) + self.stopped


def said_on(issue):
    return [comment.body.rpartition("-->")[2].strip() for comment in issue.comments_by(AGENT)]


def said_in(job, stage):
    if job.source == "github":
        return said_on(job.origin)
    return [each.text for each in job.origin.replies if each.sender is stage.feishu.bot]


class Conversation:
    def __init__(self, stage, hook, job, chance):
        self._stage, self._hook, self._job, self._chance = stage, hook, job, chance

    def _webhooks(self):
        """GitHub sends what comes next twice, once, or not at all, which leaves it to polling."""
        self._hook.copies = self._chance.choice([0, 0, 1, 1, 2])

    def _say(self, words, *, outsider=False, mention=True, on=None):
        job, stage = self._job, self._stage
        if on or job.source == "github":
            self._webhooks()
            job.origin = job.origin or stage.repo.open_issue("alice", job.name)
            (on or job.origin).comment("mallory" if outsider else "alice", f"@{AGENT} " * mention + words)
            return
        who = "Guest" if outsider else self._chance.choice(["Alice", "Bob"])
        message = stage.chat.say(who, "@agent " * mention + words, under=job.origin)
        job.origin = job.origin or message
        if self._chance.random() < 0.2:
            message.redeliver()

    def _order(self, verb, by, place="origin"):
        order = Order(f"{self._job.name}{chr(ord('a') + len(self._job.orders))}", verb, by, place)
        self._job.orders.append(order)
        return order

    def _ask(self, verb, by="person", **how):
        order = self._order(verb, by, "pull" if how.get("on") else "origin")
        self._say(f"please {verb} {order.tag}", **how)
        return order.tag

    async def _hear(self, *words, on=None):
        def heard():
            said = said_on(on) if on else said_in(self._job, self._stage)
            return any(word in text for word in words for text in said)

        await until(f"`{words[0]}` in {self._job.name}", heard)

    async def _pull(self, *tags):
        for tag in tags:
            await self._hear(tag)
        return next(pull for pull in self._stage.repo.pulls if pull.title == self._job.name)

    async def _merge(self, pull):
        self._webhooks()
        pull.merge("alice")
        self._job.merged = True
        if self._job.source == "feishu":
            await self._hear("Merged")

    async def change(self):
        await self._merge(await self._pull(self._ask("change")))

    async def question(self):
        await self._hear(self._ask("answer"))

    async def afterthought(self):
        """A second order, while the first is being worked on."""
        first = self._ask("change")
        await self._hear("On it", first)
        await asyncio.sleep(self._chance.uniform(0, 3))
        await self._merge(await self._pull(first, self._ask("change", mention=False)))

    async def review(self):
        pull = await self._pull(self._ask("change"))
        self._ask("change", "nobody", outsider=True, on=pull)
        await self._hear(self._ask("change", mention=False, on=pull), on=pull)
        await self._merge(pull)

    async def red_ci(self):
        pull = await self._pull(self._ask("change"))
        red = pull.head_sha
        self._webhooks()
        self._stage.repo.report_ci(red, "failure", log=f"error: change {self._order('change', 'ci').tag}")
        await until(f"the repair of CI in {self._job.name}", lambda: pull.head_sha != red)
        self._stage.repo.report_ci(pull.head_sha, "success")
        await self._merge(pull)

    async def stop(self):
        """At any moment between the request and a little after its result."""
        self._ask("change")
        await asyncio.sleep(self._chance.uniform(0, 8))
        self._job.stopped = True
        self._say("stop")
        await self._hear("Stopped", "Cancelled", "Nothing of mine")

    async def outsider(self):
        self._ask("change", "nobody", outsider=True)

    async def chatter(self):
        self._ask("change", "nobody", mention=False)


MIX = ["change", "question", "question", "afterthought", "review", "red_ci", "stop", "outsider", "chatter"]


class Workload:
    def __init__(self, stage, hook, seed):
        self._stage, self._hook, self._seed = stage, hook, seed
        self.jobs, self.closing = [], False
        self._coming = self._dealt(random.Random(f"{seed}:workload"))

    @staticmethod
    def _dealt(chance):
        deck = list(itertools.product(MIX, ["github", "feishu"]))
        while True:
            yield from chance.sample(deck, len(deck))

    @property
    def requests(self):
        return sum(job.requests for job in self.jobs)

    async def person(self):
        """Holds one conversation after another."""
        while not self.closing:
            kind, source = next(self._coming)
            self.jobs.append(job := Job(f"J{len(self.jobs) + 1}", source))
            chance = random.Random(f"{self._seed}:{job.name}")
            await getattr(Conversation(self._stage, self._hook, job, chance), kind)()
            job.ended = time.time()
            await asyncio.sleep(chance.uniform(0, 1))

    async def served(self):
        """Until every conversation that is going on now has ended. Each has its own patience."""
        going_on = list(self.jobs)
        while any(job.ended > time.time() for job in going_on):  # noqa: ASYNC110
            await asyncio.sleep(0.1)
