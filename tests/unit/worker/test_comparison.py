"""Comparing the runs of a check."""

from hypothesis import given
from hypothesis import strategies as st

from superagent_worker.report import test_files
from superagent_worker.report.comparison import Runs, compare, function_of
from superagent_worker.workspace.results import Run

NO_EDITS = test_files.TestEdits()
SUITES = st.dictionaries(
    st.sampled_from(["t::a", "t::b", "t::c[1]", "t::c[2]"]),
    st.sampled_from(["passed", "failed", "skipped", "could_not_run"]),
)


def run(tests):
    red = {"failed", "could_not_run"} & set(tests.values())
    return Run(outcome="failed" if red else "passed", status=int(bool(red)), tests=tests)


def found(base, after, *, before=None, old=None, edits=NO_EDITS, **again):
    runs = Runs(base=base, before=before or base, after=after, old=old or after, **again)
    return compare(runs, edits, is_test=True)


@given(SUITES)
def test_a_change_that_alters_no_result_harms_and_proves_nothing(tests):
    check = found(run(tests), run(tests)).check

    assert (check.harm, check.proves) == ("none", False)


def test_only_an_old_test_that_fails_twice_is_said_to_fail_as_the_base_has_it():
    green = dict.fromkeys(("t::a", "t::b", "t::c"), "passed")
    old, again = (run(green | {"t::a": "failed", flaky: "failed"}) for flaky in ("t::b", "t::c"))

    assert found(run(green), run(green), old=old, old_again=again).rewritten == ["t::a"]


@given(SUITES, SUITES, st.sampled_from(["failed", "could_not_run"]))
def test_a_broken_test_is_harm_whatever_else_is_red_or_fixed(base, after, status):
    result = found(run(base | {"t::x": "passed"}), run(after | {"t::x": status}))

    assert "t::x" in result.broken and result.check.harm != "none" and not result.check.proves


@given(SUITES, st.sampled_from([{}, {"t::x": "skipped"}]))
def test_a_broken_test_cannot_be_hidden(others, hiding):
    base, old = run(others | {"t::x": "passed"}), run(others | {"t::x": "failed"})

    assert found(base, run(others | hiding), old=old).check.harm == "hidden"


def test_a_crash_is_harm_also_where_the_suite_was_red():
    base, crash = run({"t::a": "passed", "t::b": "failed"}), Run(outcome="failed", status=139)

    assert found(base, crash).check.harm == "fails"
    assert found(base, run({"t::a": "failed", "t::b": "failed"}), after_again=crash).broken == ["t::a"]


def test_a_renamed_test_or_a_changed_case_is_named_but_is_no_harm():
    base, old = run({"t::a": "passed", "t::c[1]": "passed"}), run({"t::a": "failed", "t::c[1]": "failed"})
    edits = test_files.TestEdits(removed=("t::a",), replaced=("a",))

    result = found(base, run({"t::b": "passed", "t::c[2]": "passed"}), old=old, edits=edits)

    assert (result.check.harm, result.rewritten) == ("none", ["t::a", "t::c[1]"])


def test_the_cases_of_one_test_share_its_name_whatever_their_parameters_hold():
    cases = ["t::a[1]", "t::a[/* x */]", "t::a/subtest", "t::a (2)"]

    assert {function_of(name) for name in cases} == {"t::a"}


def test_proof_must_hold_on_the_second_run():
    green, red = run({"t::a": "passed"}), run({"t::a": "failed"})

    assert found(green, green, before=red, before_again=red, after_again=green).check.proves
    assert not found(green, green, before=red, before_again=green).check.proves
    assert not found(green, green, before=red, after_again=red).check.proves


def test_a_test_that_goes_with_the_code_that_it_tested_is_named_but_is_no_harm():
    base, after = run({"t::a": "passed", "t::old": "passed"}), run({"t::a": "passed"})
    edits = test_files.TestEdits(removed=("t::old",))

    for old in (run({"t::a": "passed", "t::old": "could_not_run"}), Run(outcome="could_not_run", status=101)):
        result = found(base, after, old=old, edits=edits)
        assert (result.check.harm, result.gone, result.passes_by_edits) == ("none", ["t::old"], True)


def test_a_change_that_keeps_a_red_suite_from_starting_is_harm():
    base = run({"t::a": "passed", "t::b": "failed"})

    assert found(base, Run(outcome="failed", status=1), old=base).check.harm == "fails"


def test_an_old_failure_in_a_module_that_now_loads_is_not_blamed_on_the_change():
    base, after = run({"t": "could_not_run"}), run({"t::old": "failed", "t::new": "failed"})

    result = found(base, after, edits=test_files.TestEdits(added=("new",)))

    assert (result.uncovered, result.broken) == (["t::old"], ["t::new"])


def test_a_module_that_no_longer_loads_is_named_in_place_of_its_tests():
    base = run({"t::a": "passed", "t::b": "passed", "u::a": "passed", "u::b": "passed"})

    result = found(base, run({"t": "could_not_run", "u::a": "passed"}))

    assert (result.check.harm, result.broken, result.gone) == ("fails", ["t"], ["u::b"])
