"""Shows a repository's recipe, and runs it on the default branch as a Ticket would."""

import asyncio
import contextlib
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from superagent_cli.installation import Installation
from superagent_cli.sessions import reading
from superagent_events.event import Event
from superagent_events.recipes import RecipeSettled
from superagent_runtime.base.doctor import Finding
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.git import DETACHED, Mirror, git
from superagent_runtime.base.tasks import OUTAGES
from superagent_runtime.config.prompts import Prompts
from superagent_runtime.config.settings import RepoSettings
from superagent_runtime.config.sources import source_of_repo
from superagent_runtime.log.reader import Log
from superagent_sandbox.choose import choose
from superagent_sandbox.port import KILLED, SandboxError
from superagent_views.timeline.recipes import parts_in_words
from superagent_worker.recipe_search.trial import adopt
from superagent_worker.repo.repository import Repository, read_base
from superagent_worker.repo.starting_point import StartingPoint
from superagent_worker.state.errors import MistakeError
from superagent_worker.workspace.checks import run_check
from superagent_worker.workspace.drivers import settings_for
from superagent_worker.workspace.mirrors.machine import machine_mirrors
from superagent_worker.workspace.recipes import Found, found_in, read_recipe, settled_for
from superagent_worker.workspace.sandboxes import Purpose, Sandboxes
from superagent_worker.workspace.setup import SetupError

_OUTPUT_LINES = 15


async def show_recipe(installation: Installation, repo: RepoSettings, settled: Event | None) -> list[Finding]:
    """`settled` is the log's latest result of searching for the repository's check."""
    subject = f"{repo.name} recipe"
    try:
        installation.secrets.for_setup(repo.setup_secrets)
    except UserError as error:
        return [Finding(subject=subject, detail="`setup` lacks a secret.", fix=str(error))]
    with tempfile.TemporaryDirectory(prefix="superagent-recipe-") as folder:
        try:
            starting_point = await _fetch(installation, repo, Path(folder), history=False)
        except UserError:  # The repository's own check says why.
            return []
        recipe = await read_recipe(
            installation.setup.config, repo, starting_point.repository, starting_point.base
        )
    if found := _found(repo, settled):
        recipe = recipe.with_found(found)
    lines = [f"{part}: {words}" for part, words in parts_in_words(recipe.origins, recipe.text).items()]
    if repo.check is None and settled and (reason := RecipeSettled.Text.of(settled.text).reason):
        lines.append(f"The model found no check that runs: {reason}")
    elif "check" not in recipe.origins:
        lines.append("No check was detected. Where there are tests, the first Ticket has the model find one.")
    return [Finding(subject=subject, detail="\n".join(lines))]


async def last_settled(installation: Installation, seconds: float) -> dict[str, Event]:
    """The latest recipe search result by repository. Empty if there is no log or it cannot be read."""
    found = {}
    with contextlib.suppress(UserError, *OUTAGES):
        async with asyncio.timeout(seconds), reading(installation) as pool:
            log = Log(pool)
            for repo in installation.setup.config.repos:
                newest = [each.id for each in await settled_for(log, repo.name)][:1]
                for event in await log.select(ids=newest, text=True):
                    found[repo.name] = event
    return found


def _found(repo: RepoSettings, settled: Event | None) -> Found | None:
    return found_in(settled) if settled and repo.check is None else None


async def rehearse(
    installation: Installation, repo: RepoSettings, settled: Event | None = None
) -> list[Finding]:
    with tempfile.TemporaryDirectory(prefix="superagent-rehearsal-") as folder:
        try:
            starting_point = await _fetch(installation, repo, Path(folder), history=True)
            return await _rehearse(installation, repo, starting_point, folder, _found(repo, settled))
        except (UserError, SandboxError) as error:
            fix = "Fix the repository's and the sandbox's failures above first."
            return [Finding(subject=f"{repo.name} rehearsal", detail=str(error), fix=fix)]


async def _fetch(
    installation: Installation, repo: RepoSettings, folder: Path, *, history: bool
) -> StartingPoint:
    doctor = source_of_repo(installation.setup.config.policy, repo.name).module("doctor")
    remote = await doctor.remote(installation.setup.config, installation.secrets, repo.name)
    remote = replace(remote, detached=True)
    mirror = Mirror(folder, repo.name)
    if history:
        await mirror.fetch(remote)  # As `detached`, it names the remote's HEAD, whichever branch that is.
    else:
        await git(folder, "init", "--quiet", "--bare", "--template=", str(mirror.path))
        head = f"HEAD:refs/heads/{DETACHED}"
        await git(mirror.path, "fetch", "-q", "--depth=1", "--no-tags", "--", remote.url, head, remote=remote)
    repository = Repository(folder / "scratch", mirror)
    base = await read_base(repository, await mirror.head(DETACHED) or "")
    return StartingPoint(repository, await repository.refs("refs/heads/"), base, None, None, None, lost=False)


async def _rehearse(
    installation: Installation,
    repo: RepoSettings,
    starting_point: StartingPoint,
    folder: str,
    found: Found | None,
) -> list[Finding]:
    config, commit = installation.setup.config, starting_point.base.commit
    settings = settings_for(config.sandbox, "doctor", installation.own_servers()[0], installation.state_dir)
    driver = (await choose(replace(settings, folder=f"{folder}/sandboxes"))).driver
    named = (name for name, head in starting_point.branches.items() if head == commit and name != DETACHED)
    purpose = Purpose(label="rehearsal", hosts=repo.hosts, base=next(named, DETACHED))
    mirrors = machine_mirrors(setup_hosts=(*repo.setup_hosts, *config.sandbox.setup_hosts))
    sandboxes = Sandboxes(config, installation.secrets, repo, driver, purpose, mirrors)
    async with contextlib.AsyncExitStack() as stack:
        stack.push_async_callback(driver.reap, snapshots=True)
        stack.push_async_callback(sandboxes.aclose)
        await sandboxes.read_recipe(starting_point)
        started, findings, setup = time.monotonic(), [], sandboxes.recipe.text.setup
        await sandboxes.prepare()
        if (failure := sandboxes.failure) and not found:
            failure.command = setup if setup and failure.part == "setup" else failure.command
            return [_failed(repo.name, failure.part, failure)]
        if found:
            try:
                await adopt(sandboxes, found)
            except SetupError as error:
                return [_failed(repo.name, "setup", error)]
            except MistakeError as mistake:
                detail = Prompts(config.prompts).render(mistake.name, **mistake.values)
                fix = "The next Ticket looks for a new recipe. Or set `setup` and `check` in [[repos]]."
                return [Finding(subject=f"{repo.name} install", detail=detail, fix=fix)]
        sandbox = await sandboxes.open_base()
        if setup and not failure:
            findings.append(_passed(repo.name, "setup", setup, started, sandboxes.notes))
        if not (check := sandboxes.recipe.check):
            detail = "There is none, so only a check that the model names will run."
            return [*findings, Finding(subject=f"{repo.name} check", detail=detail)]
        started = time.monotonic()
        run = await run_check(sandbox, check, 60 * config.worker.job_minutes)
        if run.outcome == "passed":
            return [*findings, _passed(repo.name, "check", check, started)]
        failure = SetupError(check, run.status, run.output, list(run.blocked_hosts))
        return [*findings, _failed(repo.name, "check", failure)]


def _passed(repo: str, key: str, command: str, started: float, notes: str = "") -> Finding:
    detail = f"`{command}` passes, in {time.monotonic() - started:.0f} s.\n{notes}".strip()
    return Finding(subject=f"{repo} {key}", detail=detail)


def _failed(repo: str, key: str, error: SetupError) -> Finding:
    if hosts := ", ".join(error.hosts[:5]):
        where = "`hosts`, or download it in `setup`" if key == "check" else "`setup_hosts`"
        fix = f"It was refused {hosts}. Add what it needs to {where}."
    else:
        fix = {
            None: "Make it quicker, or raise worker.job_minutes.",
            KILLED: "Raise sandbox.memory_mb.",
            127: "A program is missing. Add it to `packages`, `setup`, the `image` or the PATH.",
        }.get(error.status, f"Correct `{key}` in [[repos]], or fix the default branch.")
    if withheld := ", ".join(error.withheld):
        fix += f" If it needs this machine's credential for {withheld}, put `{error.line}` in [[repos]]."
    ending = "did not end in time" if error.status is None else f"exits with {error.status}"
    output = [line[:300] for line in error.output.strip().splitlines()[-_OUTPUT_LINES:]]
    detail = "\n".join([f"`{error.command}` {ending}.", *output])
    return Finding(subject=f"{repo} {key}", detail=detail, fix=fix)
