"""The packages that one Ticket has added to its environment, as recorded in the log."""

import contextlib
import weakref
from collections.abc import Sequence

from superagent_events.base import fingerprint
from superagent_events.holds import is_held
from superagent_events.installs import InstallAsked, Installed
from superagent_events.work import Informed, Reported
from superagent_runtime.base.text import fenced, one_line
from superagent_sandbox.port import Sandbox
from superagent_worker.repo.starting_point import StartingPoint
from superagent_worker.state.approval import approved
from superagent_worker.state.assignment import Assignment
from superagent_worker.state.errors import HaltError, MistakeError
from superagent_worker.state.text import code
from superagent_worker.workspace.installing.installer import Installer
from superagent_worker.workspace.installing.manifests import Edit, edits_between, format_of
from superagent_worker.workspace.installing.projects import Project, place_of
from superagent_worker.workspace.sandboxes import Sandboxes


class Installs:
    """Call `load` before anything else."""

    def __init__(self, assignment: Assignment, starting_point: StartingPoint, sandboxes: Sandboxes) -> None:
        self._assignment, self._starting_point, self._sandboxes = assignment, starting_point, sandboxes
        self._installer = Installer(sandboxes)
        weakref.finalize(self, self._installer.close)
        self._cleared: set[str] = set()
        """The lines that need no further approval, because a person approved them or they were sent."""
        self._failed: set[str] = set()

    @property
    def key(self) -> str:
        """A fingerprint of what has been installed, or empty if nothing has. Valid once `apply` has run."""
        saved = self._installer.dump()
        return saved and fingerprint(saved)

    @property
    def by_name(self) -> list[str]:
        """The packages that were installed by name, rather than from a manifest."""
        return [name for each in self._installer.installations.values() for name in each.project.packages]

    async def apply(self, sandbox: Sandbox) -> None:
        """Gives a fresh sandbox what has been installed so far. Its tracked files stay as they are."""
        # A package that is no longer available counts as not installed, so the model is told to install it.
        with contextlib.suppress(MistakeError):
            await self._installer.apply(sandbox)

    async def install(
        self, sandbox: Sandbox, commit: str, packages: Sequence[str], upgrade: Sequence[str], manager: str
    ) -> str:
        """Runs the `install` tool and returns its result. `commit` holds the model's files."""
        assignment, installer = self._assignment, self._installer
        entries, characters = installer.allowance.entries, installer.allowance.characters
        request = await installer.request(packages, manager=manager, upgrade=upgrade, commit=commit)
        unseen = [line for line in request.lines if line not in self._cleared]
        asked = InstallAsked(
            assignment=assignment.number,
            entries=installer.allowance.entries - entries,
            characters=installer.allowance.characters - characters,
            held=bool(unseen) and is_held(assignment.world, assignment.ticket),
        )
        await assignment.writer.write(asked, InstallAsked.Text(entries="\n".join(request.lines)))
        if asked.held:
            raise HaltError("blocked", "install/held", entries=fenced("\n".join(unseen)))
        self._cleared.update(unseen)
        before = installer.dump()
        try:
            return await installer.install(self._assignment, sandbox, request)
        except MistakeError:
            self._failed.update(request.lines)
            raise
        finally:
            if (saved := installer.dump()) != before:
                await assignment.writer.write(
                    Installed(assignment=assignment.number), Installed.Text(installations=saved)
                )

    async def dependencies(self, start: str, commit: str, paths: Sequence[str]) -> list[str]:
        """The dependencies that a change to these paths adds or upgrades, for the pull request to name.

        Raises MistakeError if the change declares one that was not installed, as the checks would lack it.
        """
        installer, edits, left_out = self._installer, list[Edit](), list[Edit]()
        trusted = self._sandboxes.trusted.base.commit
        base = await self._starting_point.repository.merge_base(trusted, commit) or trusted
        installed, upgraded, notice = set[str](), [], self._assignment.wording.notice
        if any(map(format_of, paths)):
            # A manifest that cannot be read may be a test's fixture. If not, the checks will say so.
            with contextlib.suppress(MistakeError):
                edits, left_out = await installer.edits(start, commit)
                if base != start:  # An edit that goes back to what the base has needs no install.
                    installed = {edit.line for edit in edits}
                    installed -= {edit.line for edit in (await installer.edits(base, commit))[0]}
        edits = [edit for edit in edits if edit.path in paths]
        added = [edit for edit in edits if edit.adds]
        for each in installer.installations.values():
            project = each.project
            if each.key == (await installer.source(project, base)).key:
                installed |= {edit.line for edit in project.edits}
                for path, text in each.resolved.items():
                    installed |= {edit.line for edit in edits_between(path, "", text)[0]}
            upgraded += [notice("install/upgraded", name=name) for name in project.upgrade]
        missing = [edit for edit in added if edit.line not in installed]
        locked = [edit for edit in edits if edit.only_relocks]
        stale = [e for e in locked if e.line not in installed and self._keeps_its_lock(e.path, paths)]
        if untried := [edit for edit in (*missing, *stale) if edit.line not in self._failed]:
            raise MistakeError("install/not_installed", entries=[code(edit.line) for edit in untried[:5]])
        lacking = [*missing, *(edit for edit in left_out if edit.path in paths)]
        return [
            *(edit.line for edit in added if edit not in missing),
            *(notice("install/lacking", name=one_line(edit.line, 150)) for edit in lacking),
            *upgraded,
        ]

    def _keeps_its_lock(self, manifest: str, changed: Sequence[str]) -> bool:
        """Whether the manifest has a lock file that the change leaves as it is."""
        base = self._starting_point.base.paths
        manager, folder = place_of(manifest, base, self._sandboxes.recipe.managers)
        lock = Project(manager=manager, folder=folder).lock_path
        return lock in base and lock not in changed

    async def load(self) -> None:
        """Reads from the log what earlier Assignments asked for and installed."""
        history, allowance, saved = self._assignment.history, self._installer.allowance, ""
        for ticket in history.unmerged:
            if not (events := await history.log.select(ticket=ticket.id, types=[InstallAsked], text=True)):
                continue
            answers = await history.log.select(ticket=ticket.id, types=[Reported, Informed])
            for event in events:
                assert isinstance(event.facts, InstallAsked)
                allowance.lines.update(lines := InstallAsked.Text.of(event.text).entries.splitlines())
                if not event.facts.held or approved(history.world, event, answers):
                    self._cleared.update(lines)
                if ticket.id == history.ticket.id:
                    allowance.entries += event.facts.entries
                    allowance.characters += event.facts.characters
                    allowance.requests += 1
            for last in await history.log.select(ticket=ticket.id, types=[Installed], last=1, text=True):
                saved = saved or Installed.Text.of(last.text).installations or "[]"
        self._installer.restore(saved)
