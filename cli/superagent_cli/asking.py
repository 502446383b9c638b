"""`ask`: one request from the operator, from start to result."""

import asyncio
import contextlib
import dataclasses
import os
import sys
import threading
from pathlib import Path

from msgspec.structs import replace

from superagent_cli.bases import with_base
from superagent_cli.installation import Installation, checkout_root, name_for
from superagent_cli.narration import headlines
from superagent_cli.operator import open_ticket, stop_ticket, ticket_named, usage_in_words, usage_json
from superagent_cli.output import FAILED, say, say_json
from superagent_cli.screenshots import save_screenshots
from superagent_cli.servers import Access, reach
from superagent_cli.sessions import command, connect, import_services, run_services, services_for
from superagent_events.effects import Receipt, Reply, Requested
from superagent_events.event import Draft, Event
from superagent_events.ticket import Ticket
from superagent_events.triggers import Trigger
from superagent_events.words import command_in
from superagent_events.work import Intervened, Ran, Reported
from superagent_events.world import World
from superagent_runtime.base.addresses import hosted_at
from superagent_runtime.base.disk import ROOM_MB, has_room, unless_full
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.git import git
from superagent_runtime.base.tasks import cancel, together
from superagent_runtime.config.money import with_money_caps
from superagent_runtime.config.names import repo_named
from superagent_runtime.config.normalize import normalize
from superagent_runtime.config.settings import Config, RepoSettings
from superagent_runtime.log.bus import ask as ask_source
from superagent_runtime.log.database import is_led
from superagent_runtime.model.errors import KEY
from superagent_runtime.service.operator import operator_says
from superagent_runtime.service.runtime import Runtime, Setup

REQUEST_MAX_CHARACTERS = 100_000


async def ask(
    installation: Installation,
    words: str,
    repo: str | None,
    to: str | None,
    check: str | None,
    base: str | None,
    *,
    as_json: bool,
) -> int:
    words = (sys.stdin.read(REQUEST_MAX_CHARACTERS + 1) if words == "-" else words).strip()
    if not 0 < len(words) <= REQUEST_MAX_CHARACTERS:
        raise UserError(f"Say what you want, in at most {REQUEST_MAX_CHARACTERS:,} characters.")
    if to and (kept := "check" if check else "base" if base else None):
        raise UserError(
            f"--{kept} goes with a new request. A Ticket keeps the {kept} that it was opened with."
        )
    root = checkout_root()
    if not installation.configured:
        installation = for_checkout(installation, root)
    if to:
        draft = operator_says(words, ticket=ticket_named(to), command=command_in(words))
    else:
        here = await repos_here(installation.setup.config, root)
        repo = _repo(installation.setup.config, repo, here)
        folder = _folder(root) if root and repo in here else None
        draft = operator_says(words, repo=repo, check=check, base=base, folder=folder)

    return await unless_full(installation.state_dir, lambda: _serve(installation, draft, as_json=as_json))


async def _serve(installation: Installation, draft: Draft, *, as_json: bool) -> int:
    config = installation.setup.config
    names = [name for name in services_for(config) if name != "panel"]
    async with (
        reach(installation, meanwhile=lambda: _import_early(config, names)) as access,
        connect(installation, access.servers) as runtime,
    ):
        running = await is_led(runtime.pool, "source-local")
        if not running and not installation.configured:
            await _require_own_state(runtime)
        request = asyncio.create_task(_request(runtime, access, draft, as_json=as_json))
        services = asyncio.create_task(asyncio.Event().wait() if running else run_services(runtime, names))
        try:
            await asyncio.wait([request, services], return_when=asyncio.FIRST_COMPLETED)
            if services.done():
                services.result()
            return request.result()
        finally:
            await cancel(request)  # The request stops its Ticket, for which it still needs the services.
            await cancel(services)


def _import_early(config: Config, names: list[str]) -> None:
    """The model's SDK is the slowest import. It loads while the services wait for servers and sandboxes."""
    from superagent_runtime.model.endpoint import adapter_for

    import_services(names)
    threading.Thread(target=adapter_for, args=[config.model]).start()


def for_checkout(installation: Installation, root: Path | None) -> Installation:
    """The installation with this checkout as its only repository."""
    if root is None:
        raise UserError(
            "This is not a git checkout, and there is no superagent.toml here. Name one with --config."
        )
    if not installation.has_file and not (installation.state_dir / "servers.json").exists():
        installation.secrets.require(
            KEY, "a DeepSeek key. For another provider, write a config with `superagent init`"
        )
    settings = installation.setup.config if installation.has_file else with_money_caps(Config())
    config = normalize(replace(settings, repos=(RepoSettings(name=name_for(root), git=str(root)),)), root)
    return dataclasses.replace(installation, setup=Setup(config))


async def _require_own_state(runtime: Runtime) -> None:
    """Refuses to run without a config on a team's log, which would replace its Policy and end its Tickets."""
    if await runtime.pool.fetchval("SELECT to_regclass('events')"):
        await runtime.live.until(lambda world: world.policy_number, seconds=5)
        policy = runtime.live.world.policy
        others = set(policy.allowed) - set(runtime.config.policy.allowed)
        if others or any(repo.source != "local" for repo in policy.repos):
            raise UserError("This state directory belongs to a config file. Name it with --config.")


async def repos_here(config: Config, root: Path | None) -> list[str]:
    """The repositories that this checkout is, or is a clone of."""
    found = [repo.name for repo in config.repos if repo.git and Path(repo.git).resolve() == root]
    if root and not found:
        with contextlib.suppress(UserError):
            url = (await git(root, "config", "remote.origin.url")).decode().strip()
            # The host is not compared, since a clone's origin may be a mirror or an alias in ~/.ssh/config.
            name = (hosted := hosted_at(url)) and hosted.name.lower()
            found = [repo.name for repo in config.repos if repo.git == url or repo.name == name]
    return found


def _folder(root: Path) -> str:
    """Where the command was run, relative to the top of the checkout. Empty at the top."""
    inside = os.fsencode(os.path.relpath(Path.cwd(), root)).decode(errors="replace")
    return "" if inside.partition("/")[0] in (".", "..") else inside


def _repo(config: Config, typed: str | None, here: list[str]) -> str:
    if typed:
        return repo_named(typed, config, "--repo")
    if len(config.repos) == 1:
        return config.repos[0].name
    if here:
        return here[0]
    names = ", ".join(repo.name for repo in config.repos) or "none is in [[repos]]"
    raise UserError(f"Say which repository with --repo: {names}.")


async def _request(runtime: Runtime, access: Access, draft: Draft, *, as_json: bool) -> int:
    await _prepare(runtime, draft)
    draft = await with_base(runtime, draft)
    start = runtime.live.world.position
    try:
        await command(runtime, draft)
        name = await _ticket_of(runtime, draft)
        await together(_show_progress(runtime, draft, name), runtime.live.until(lambda w: is_idle(w, name)))
    except asyncio.CancelledError:
        for ticket in runtime.live.world.open_tickets():
            if ticket.origin.id == draft.id and not has_room(runtime.state_dir, ROOM_MB):
                say(f'{ticket.id} stays open. To go on: superagent ask --to {ticket.id} "Go on"', err=True)
            elif ticket.origin.id == draft.id:
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(stop_ticket(runtime, ticket.id), 8)
        raise
    await runtime.live.sync()
    code = await _conclude(runtime, draft, name, start, as_json=as_json)
    await access.wait_for_guests()  # Another `ask` may be using the services of this one.
    return code


async def _prepare(runtime: Runtime, draft: Draft) -> None:
    trigger = draft.facts
    assert isinstance(trigger, Trigger)
    await runtime.ready()
    while not await is_led(runtime.pool, "source-local"):  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    if trigger.tickets:
        if not trigger.command:
            await runtime.live.sync()
            await open_ticket(runtime, trigger.tickets[0])
    elif await runtime.live.until(lambda world: world.policy.repo(trigger.repo), seconds=5):
        repo = runtime.live.world.policy.repo(trigger.repo)
        assert repo is not None
        if repo.source == "local":
            await ask_source(runtime.bus, "local", "refresh", repo.name, type(None))
        await runtime.live.until(lambda world: repo.place in world.places, seconds=15)
    if (await runtime.live.sync()).paused:
        raise UserError("superagent is paused. Run `superagent resume` first.")


async def _ticket_of(runtime: Runtime, draft: Draft) -> str | None:
    """The last Ticket that the message affected, since `continue` may close one and open its successor."""
    consequences = await runtime.log.select(causes=[draft.id])
    return next((event.ticket for event in reversed(consequences) if event.ticket), None)


def is_idle(world: World, name: str | None) -> bool:
    ticket = world.tickets.get(name or "")
    delivering = ticket and not world.held_push(ticket.id) and world.effects_of(ticket.id)
    return ticket is None or (ticket.state == "waiting" and not delivering)


async def _show_progress(runtime: Runtime, draft: Draft, name: str | None) -> None:
    for event in await runtime.log.select(causes=[draft.id], types=[Requested], text=True):
        if _purpose(event) == "confirmation":
            say(Requested.Text.of(event.text).body, err=True)
    async for _, line in headlines(runtime, Ran, Intervened, Requested, ticket=name):
        say(f"  {line}", err=True, dim=True)


def _purpose(event: Event) -> str | None:
    action = event.facts.action if isinstance(event.facts, Requested) else None
    return action.purpose if isinstance(action, Reply) else None


async def _conclude(runtime: Runtime, draft: Draft, name: str | None, after: int, *, as_json: bool) -> int:
    log = runtime.log
    ticket = await log.ticket(name) if name else None
    events = await log.select(ticket=name, types=[Reported], after=after) if name else []
    report = next((event.facts for event in reversed(events) if isinstance(event.facts, Reported)), None)
    replies = await log.select(thread=draft.thread, types=[Requested], text=True)
    if ticket and not replies:
        replies = await log.select(thread=ticket.origin.thread, types=[Requested], after=after, text=True)
    ended = [event.facts for event in await log.select(ticket=name, types=[Receipt], after=after)]
    unsent = {each.effect for each in ended if isinstance(each, Receipt) and each.status != "delivered"}
    waits = runtime.live.world.effects.keys()
    results = [
        Requested.Text.of(event.text).body
        for event in replies
        if _purpose(event) == "result"
        and event.id not in unsent
        and getattr(event.facts, "after", None) not in waits
    ]
    done = ticket is not None and _is_done(ticket, report)
    branch = ticket.mandate.branch if ticket and ticket.head else None
    screenshots = await save_screenshots(runtime.blobs, report)
    if as_json:
        say_json(
            {
                "ticket": name,
                "done": done,
                "outcome": ticket and ticket.outcome,
                "message": "\n\n".join(results[-1:]),
                "branch": branch,
                "commit": ticket and ticket.head,
                "pull": ticket and ticket.pull,
                "checks": report.checks if report else (),
                "screenshots": screenshots,
                "usage": ticket and usage_json(ticket.spent.usage),
            }
        )
    else:
        say("\n".join(["", *results[-1:], ""]))
        for path in screenshots:
            say(f"Screenshot: {path}")
        _say_summary(ticket, branch)
    return 0 if done else FAILED


def _is_done(ticket: Ticket, report: Reported | None) -> bool:
    """False if its pull request would be a draft. No check, or one that already failed, counts as done."""
    landed = report is None or report.change is None or report.change.commit == ticket.head
    passes = report is None or not report.draft
    cut_short = ticket.closed is not None and ticket.closed.reason not in ("answered", "delivered", "merged")
    return ticket.outcome == "ready" and landed and passes and not cut_short


def _say_summary(ticket: Ticket | None, branch: str | None) -> None:
    if ticket is None:
        return
    if ticket.pull or branch:
        say(f"Pull request: {ticket.pull}" if ticket.pull else f"Branch: {branch}", bold=True)
    if ticket.state == "waiting" and ticket.outcome != "ready":
        say(f'To reply: superagent ask --to {ticket.id} "..."')
    say(f"{ticket.id} used {usage_in_words(ticket.spent.usage)}.", dim=True)
