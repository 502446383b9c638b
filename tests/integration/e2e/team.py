"""A team with a simulated GitHub, Feishu and model, around the real services."""

import asyncio
import contextlib
import re

from superagent_cli.daemons import free_port
from superagent_sim.demo import shop
from superagent_sim.demo.script import ACCEPT, script
from superagent_sim.demo.story import AGENT, staged
from superagent_sim.model import steps
from tests.images import sandbox_image
from tests.needs import program

SERVICES = ("router", "source-github", "worker", "watchdog")
SHOP = f"github:{shop.NAME}"
WEBHOOK_SECRET = "the-webhooks-secret"


def sandbox_settings(driver):
    if driver == "docker":
        return f'[sandbox]\ndriver = "docker"\nimage = "{sandbox_image()}"\n'
    program("bwrap")
    return '[sandbox]\ndriver = "bubblewrap"\n'


def working(*calls):
    """A model that accepts every request, and then makes these calls."""
    worker = steps(*calls)
    return lambda chat: ACCEPT if "accept" in chat.tools else worker(chat)


def visible(post):
    return re.sub("<!--.*?-->", "", post.body, flags=re.DOTALL).strip()


class Team:
    def __init__(self, rig, stage):
        self.rig = rig
        self.github, self.feishu, self.model = stage.github, stage.feishu, stage.model
        self.repo, self.chat = stage.repo, stage.chat
        self.secrets = {name.removeprefix("SUPERAGENT_"): value for name, value in stage.secrets().items()}
        self.webhook = f"127.0.0.1:{free_port()}"
        self.webhook_url = f"http://{self.webhook}/github"
        self.github.limits.writes = {}

    def configure(self, policy="", *, driver="bubblewrap", poll_seconds=0.2, repo="", github="", feishu=True):
        allowed = ["github:alice", *(self.feishu.person(name).id for name in ("Alice", "Bob"))]
        chats = f'[feishu]\napp_id = "{self.feishu.app_id}"\napi_url = "{self.feishu.url}"'
        config = f"""
            [github]
            account = "{AGENT}"
            api_url = "{self.github.url}"
            poll_seconds = {poll_seconds}
            write_seconds = 0
            settle_seconds = 0
            webhook = "{self.webhook}"
            {github}
            {chats if feishu else ""}
            [[repos]]
            name = "{shop.NAME}"
            check = "{shop.CHECK}"
            chats = {[*self.feishu.chats, "direct"]}
            {repo}
            {sandbox_settings(driver)}
            [policy]
            allowed = {allowed}
            {policy}
        """
        self.rig.configure(config, model=self.model, GITHUB_WEBHOOK_SECRET=WEBHOOK_SECRET, **self.secrets)

    async def start(self, policy="", *, chat=False, **options):
        self.configure(policy, **options)
        await self.rig.start(*SERVICES, *["source-feishu"] * chat)
        await self.watching(chat=chat)

    async def watching(self, *, chat=False):
        await self.rig.watching(SHOP, *(f"feishu:{name}" for name in self.feishu.chats if chat))
        if chat:
            await self.feishu.connected()

    def hold_work(self):
        """The model accepts requests, and works on them only once the returned event is set."""
        may_work = asyncio.Event()

        async def waiting_to_work(chat):
            if "accept" not in chat.tools:
                await may_work.wait()
            return script(chat)

        self.model.script = waiting_to_work
        return may_work

    def ask(self, words="fix this"):
        issue = self.repo.open_issue("alice", "The total is wrong", "Three teas cost as much as one.")
        issue.comment("alice", f"@{AGENT} {words}")
        return issue

    def said(self, issue):
        return [visible(comment) for comment in issue.comments_by(AGENT)]

    async def hears(self, issue, count):
        """Also waits for these replies' Receipts, on which the meaning of a person's answer depends."""

        def delivered(world):
            posts = issue.comments_by(AGENT)[:count]
            markers = [each.request.marker for each in world.effects.values()]
            return len(posts) == count and not any(each in post.body for each in markers for post in posts)

        await self.rig.until(delivered)
        return self.said(issue)

    async def delivered_once(self, issue):
        """One Ticket, one confirmation, one pull request that fixes the bug, and one reply that links it."""
        await self.hears(issue, 2)
        await self.rig.at_rest()
        [pull] = self.repo.pulls
        confirmation, result = self.said(issue)
        assert "On it (T1)" in confirmation
        assert result.endswith(pull.html_url)
        assert "price * quantity" in pull.read("cart.py")
        assert (self.rig.world.tickets_opened, len(pull.commits), len(self.repo.branches)) == (1, 1, 2)
        return pull


@contextlib.asynccontextmanager
async def gathered(rig):
    async with staged() as stage:
        try:
            yield Team(rig, stage)
        finally:
            await rig.stop(*list(rig.tasks))
    assert not stage.model.refusals
