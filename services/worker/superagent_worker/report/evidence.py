"""Running a change's checks, in fresh sandboxes that the model never touched."""

import asyncio
import re
from collections.abc import Sequence
from typing import NamedTuple

from superagent_events.work import Checked
from superagent_runtime.log.conversation import shorten
from superagent_sandbox.port import KILLED, SandboxError
from superagent_worker.report.change import Measured
from superagent_worker.report.comparison import (
    Comparison,
    Runs,
    change_may_be_flaky,
    compare,
    old_tests_may_be_flaky,
)
from superagent_worker.report.early_check import EarlyCheck
from superagent_worker.report.test_files import TestEdits, is_test
from superagent_worker.report.variants import Role, Variant, variants_of
from superagent_worker.state.assignment import Assignment
from superagent_worker.state.wording import Wording
from superagent_worker.workspace.checks import run_checks
from superagent_worker.workspace.results import Run
from superagent_worker.workspace.workspace import Workspace

_AT_ONCE = 2
_LOGGED_CHARACTERS = 100_000


class Result(NamedTuple):
    command: str
    runs: Runs
    found: Comparison
    counts: bool
    """False for a command of the model's that runs no test and passes without the change, like `true`."""


class Evidence(NamedTuple):
    results: list[Result]
    edits: TestEdits
    tree: str
    """Identifies the files and the packages that were checked."""


def can_hide_failure(command: str) -> bool:
    """Whether a part of it can fail while the whole exits with 0, as `pytest | tail` does."""
    unquoted = re.sub(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*\"""", "x", command, flags=re.DOTALL)
    return re.search(r"[|;]|(?<!&&)\n|&\Z", unquoted) is not None


class Checker:
    """Keeps each run, so that an Assignment's later reports on the same files need not repeat it."""

    def __init__(self, assignment: Assignment, workspace: Workspace) -> None:
        self._assignment, self._workspace = assignment, workspace
        self._runs: dict[tuple[str, str, int], dict[str, Run]] = {}
        """The runs so far, by tree, installed packages and attempt, and then by command."""
        self._slots = asyncio.Semaphore(_AT_ONCE)
        self._early = EarlyCheck(assignment.history, workspace)

    async def aclose(self) -> None:
        await self._early.aclose()

    async def gather(self, measured: Measured, required: Sequence[str], chosen: str) -> Evidence:
        """Runs the checks. `chosen`, the model's own, runs last so that it cannot affect the others."""
        commands = list(dict.fromkeys(filter(None, (*required, chosen))))
        variants, edits = await variants_of(self._workspace.starting_point.repository, measured, commands)
        for (tree, command), run in self._workspace.sandboxes.base_runs.items():
            self._runs.setdefault((tree, "", 1), {}).setdefault(command, run)
        first = await self._run(variants, commands, attempt=1)
        asked_for = self._assignment.history.opened.check

        def result(command: str, again: dict[Role, dict[str, Run]]) -> Result:
            runs = Runs(
                base=first["base"][command],
                before=first["base_with_new_tests"][command],
                after=first["change"][command],
                old=first["change_with_old_tests"][command],
                before_again=again.get("base_with_new_tests", {}).get(command),
                after_again=again.get("change", {}).get(command),
                old_again=again.get("change_with_old_tests", {}).get(command),
            )
            names_test = any(path in command for path in measured.paths if is_test(path))
            tests = command in required or names_test or runs.after.ran_tests
            idle = not tests and runs.before.outcome == runs.after.outcome == "passed"
            found = compare(runs, edits, is_test=tests, must_pass=command == asked_for)
            return Result(command, runs, found, counts=not idle)

        results = [result(command, {}) for command in commands]
        repeated, tree = (
            self._to_repeat(results, edits),
            variants["change"].tree + self._workspace.installs.key,
        )
        if repeated:
            # A model that was told of a failure and changed nothing may have found that it was by chance.
            attempt = 3 if tree in self._assignment.history.mistakes("check_broken") else 2
            again = await self._run({role: variants[role] for role in repeated}, commands, attempt)
            results = [result(command, again) for command in commands]
        return Evidence(results, edits, tree)

    def _to_repeat(self, results: Sequence[Result], edits: TestEdits) -> list[Role]:
        """A second run tells a flaky test from a broken one. Quiet work needs proof, so that is rerun too."""
        proof = self._assignment.ticket.mandate.quiet and any(each.found.check.proves for each in results)
        due: dict[Role, bool] = {
            "change": proof or any(change_may_be_flaky(each.runs, each.found) for each in results),
            "base_with_new_tests": proof,
            "change_with_old_tests": any(old_tests_may_be_flaky(r.runs, r.found, edits) for r in results),
        }
        return [role for role in due if due[role]]

    async def _run(
        self, variants: dict[Role, Variant], commands: Sequence[str], attempt: int
    ) -> dict[Role, dict[str, Run]]:
        installed, found = self._workspace.installs.key, dict[Role, dict[str, Run]]()
        with self._assignment.waits.waiting():
            async with asyncio.TaskGroup() as group:
                for role, variant in variants.items():
                    runs = self._runs.setdefault(
                        (variant.tree, "" if role == "base" else installed, attempt), {}
                    )
                    missing = [command for command in commands if command not in runs]
                    if missing and not any(runs is other for other in found.values()):
                        group.create_task(self._run_in_one_sandbox(role, variant, missing, runs))
                    found[role] = runs
        return found

    async def _run_in_one_sandbox(
        self, role: Role, variant: Variant, commands: Sequence[str], runs: dict[str, Run]
    ) -> None:
        assignment, workspace = self._assignment, self._workspace
        try:
            async with self._slots:
                early = await self._early.finish(variant.commit, commands) if role == "base" else {}
                install = None if role == "base" else workspace.installs.apply
                sandboxes, start = workspace.sandboxes, workspace.starting_point
                runs |= early or await run_checks(sandboxes, start, variant.commit, commands, install)
        except SandboxError as error:
            for command in commands:
                runs.setdefault(command, Run(outcome="could_not_run", status=1, output=str(error)))
        drafts = []
        for command in commands:
            run, statuses = runs[command], list(runs[command].tests.values())
            facts = Checked(
                assignment=assignment.number,
                on=role,
                tree=variant.tree,
                outcome=run.outcome,
                passed=statuses.count("passed"),
                failed=statuses.count("failed"),
                machine=assignment.ticket.mandate.machine,
            )
            output = output_of(assignment.wording, run, _LOGGED_CHARACTERS)
            drafts.append(assignment.writer.draft(facts, Checked.Text(command=command, output=output)))
        await assignment.writer.add(*drafts)


def output_of(wording: Wording, run: Run, characters: int, tests: Sequence[str] = ()) -> str:
    """Why these tests failed, or else all that the run printed. One cause of not loading is given once."""
    by_cause: dict[str, str] = {}
    for name in tests:
        if detail := run.details.get(name):
            cause = detail.rpartition("\n")[2] if run.tests[name] == "could_not_run" else name
            by_cause.setdefault(cause, f"{name}\n{detail}")
    details = list(by_cause.values())[:5]
    killed = f"\n{wording.notice('check_killed')}" if run.status in (None, KILLED) else ""
    return shorten(wording.mask("\n\n".join(details) or run.output), characters).strip() + killed
