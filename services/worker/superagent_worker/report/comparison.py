"""What the runs of one check show about a change, and what they do not. Pure."""

import re
from collections.abc import Iterable
from typing import Literal

from superagent_events.base import Value
from superagent_events.mandate import Check, Outcome
from superagent_worker.report.test_files import TestEdits
from superagent_worker.workspace.results import Run

_BAD = ("failed", "could_not_run")


class Runs(Value, frozen=True, kw_only=True):
    base: Run
    before: Run
    """The run on the base, with the change's tests."""
    after: Run
    """The run on the change."""
    old: Run
    """The run on the change, with the base's tests and check definitions."""
    before_again: Run | None = None
    after_again: Run | None = None
    old_again: Run | None = None


class Comparison(Value, frozen=True, kw_only=True):
    """The outcome of one check. The lists hold test names, and are empty if the runner names none."""

    check: Check
    base: Outcome
    old: Outcome
    passing: int
    fixed: list[str]
    """Tests that fail without the change and pass with it."""
    unproven: list[str]
    """Tests that pass with the change, and cannot even run without it."""
    broken: list[str]
    """Tests that fail with the change, and did not on the base."""
    red: list[str]
    """Tests that fail both on the base and with the change."""
    unrun: list[str]
    """Tests that can run neither on the base nor with the change."""
    uncovered: list[str]
    """Tests that fail with the change, in a module that could not be loaded on the base."""
    flaky: list[str]
    rewritten: list[str]
    """Tests whose old version fails with the change, and that the change alters or replaces."""
    hidden: list[str]
    """Tests whose old version fails with the change, and that the change skips or removes."""
    gone: list[str]
    """Tests that ran on the base and no longer do, though they load and nothing shows that they fail."""
    passes_by_edits: bool
    """The check passes, but not with the base's tests and check definitions."""
    passes_by_chance: bool
    """The check both failed and passed on the same files."""


def compare(runs: Runs, edits: TestEdits, *, is_test: bool, must_pass: bool = False) -> Comparison:
    """Compares the runs of one check.

    `is_test` is false for a command of the model's that is not known to run any test. `must_pass` is for a
    check that the asker named, which must pass even if it fails on the base.
    """
    base, before, after, old_again = runs.base, runs.before, runs.after, runs.old_again or runs.old
    again, before_again = runs.after_again or after, runs.before_again or before
    old = old_again if old_again.outcome == "passed" else runs.old

    failing, known = _named(after, *_BAD), _named(base, *_BAD)
    flaky = _passed(again, _passed(base, failing))
    uncovered = {name for name in _unloaded(base, failing - known) if not _among(name, edits.added)}
    broken = failing - known - flaky - uncovered

    ran = _named(base, "passed", "failed")
    cut_short = after.outcome == "could_not_run" or (after.outcome == "failed" and not after.tests)
    stopped = set() if cut_short else _stopped(base, after)
    # These would fail, were it not for the change's edits to the tests.
    excused = set() if cut_short else _named(old, "failed") - failing - _named(base, "could_not_run")
    excused -= _passed(old_again, excused)
    cut_out = (*edits.removed, *edits.skipped)
    hidden = {
        name
        for name in excused
        if name in stopped or (not _lists_passes(base) and _among(name, cut_out))
        if after.tests.get(name) == "skipped" or not _among(name, edits.replaced)
    }
    passes_by_edits = after.outcome == "passed" != old.outcome and base.outcome != "could_not_run"
    # If the runner names no tests, the kind of edit decides whether a failure was fixed or hidden.
    hides_unnamed = not old.tests and (cut_out or (edits.definitions and not edits.altered))
    silenced = passes_by_edits and old.outcome == "failed" and (failing or hides_unnamed)

    outcome = "passed" if again.outcome == "passed" and not broken else _outcome(after)
    ended_early = (cut_short and ran) or (stopped and old.tests == after.tests and after.outcome == "failed")
    harm: Literal["none", "fails", "hidden"] = "none"
    if hidden or silenced:
        harm = "hidden"
    elif broken or (
        outcome != "passed" and (must_pass or ended_early or (not failing and outcome != base.outcome))
    ):
        harm = "fails"

    fixed = (
        _passed(again, _passed(after, _named(before, "failed") & _named(before_again, "failed"))) - excused
    )
    fixed &= after.tests.keys() if _lists_passes(before) else fixed
    as_a_whole = not before.tests and before.outcome == before_again.outcome == "failed"
    shown = bool(fixed) or (as_a_whole and is_test and after.outcome == again.outcome == "passed")
    passing = _named(after, "passed")
    new = (
        passing - base.tests.keys() if "could_not_run" in (before.outcome, *before.tests.values()) else set()
    )
    return Comparison(
        check=Check(
            before=_outcome(before),
            after=outcome,
            harm=harm,
            proves=shown and harm == "none" and not passes_by_edits and not excused,
        ),
        base=_outcome(base),
        old=_outcome(old),
        passing=len(passing),
        fixed=sorted(fixed),
        unproven=sorted(new - _named(before, "passed", "failed", "skipped")),
        broken=sorted(broken),
        red=sorted(known & _named(after, "failed")),
        unrun=sorted(known & _named(after, "could_not_run")),
        uncovered=sorted(uncovered),
        flaky=sorted(flaky),
        rewritten=sorted(excused - hidden),
        hidden=sorted(hidden),
        gone=sorted(stopped - excused - _unloaded(after, stopped)),
        passes_by_edits=passes_by_edits,
        passes_by_chance=after.outcome != outcome == "passed",
    )


def change_may_be_flaky(runs: Runs, found: Comparison) -> bool:
    """Whether something that passed on the base has failed. A run that was killed is not repeated."""
    passed_once = runs.base.outcome == "passed" or bool(_named(runs.base, "passed") & {*found.broken})
    return found.check.harm == "fails" and runs.after.outcome == "failed" and passed_once


def old_tests_may_be_flaky(runs: Runs, found: Comparison, edits: TestEdits) -> bool:
    """Whether a test of the base has failed with the change, though the change did not touch that test."""
    if not runs.old.tests:
        return found.passes_by_edits and runs.old.outcome == "failed"
    touched = (*edits.altered, *edits.replaced, *edits.removed, *edits.skipped)
    return not all(_among(name, touched) for name in (*found.rewritten, *found.hidden))


def _outcome(run: Run) -> Outcome:
    """A run whose only faults are tests that could not be loaded has not failed any test."""
    unloaded = "could_not_run" in run.tests.values() and "failed" not in run.tests.values()
    return "could_not_run" if unloaded and run.outcome == "failed" else run.outcome


def _named(run: Run, *statuses: str) -> set[str]:
    return {name for name, status in run.tests.items() if status in statuses}


def _unloaded(run: Run, names: set[str]) -> set[str]:
    """Those of the names that belong to a module that could not be loaded in this run."""
    modules = tuple(f"{name}{mark}" for name in _named(run, "could_not_run") for mark in ("::", "."))
    return {name for name in names if name.startswith(modules)}


def _lists_passes(run: Run) -> bool:
    return "passed" in run.tests.values() or "skipped" in run.tests.values()


def _passed(run: Run, names: set[str]) -> set[str]:
    """Those of the names that passed. Where a runner names only failures, that is all the others."""
    if _lists_passes(run):
        return names & _named(run, "passed")
    return names - run.tests.keys() if run.tests or run.outcome == "passed" else set()


def _stopped(base: Run, after: Run) -> set[str]:
    """The tests that ran on the base, and with the change are skipped or absent in all their cases."""
    ran = _named(base, "passed", "failed")
    functions = set(map(function_of, _named(after, "passed", *_BAD)))
    absent = {name for name in ran if function_of(name) not in functions} if _lists_passes(base) else set()
    return absent | (ran & _named(after, "skipped"))


def function_of(name: str) -> str:
    """A test's name without the parameters or the number that distinguish its cases."""
    return re.sub(r"\[.*|(?<=::)([^/[]*)/.*| \(\d+\)$", r"\1", name, flags=re.DOTALL)


def _among(name: str, edited: Iterable[str]) -> bool:
    """Whether the test is one of `edited`. Only function names are compared, since runners' paths differ."""
    return any(each.rpartition("::")[2] in name for each in edited)
