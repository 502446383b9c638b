"""The checks of a change: what is sent back to the model, and what the evidence may claim."""

import asyncio
import itertools

import pytest

from superagent_events.mandate import proven
from superagent_events.work import Checked, Reviewed
from superagent_sim.model import Failure, call
from tests.integration.worker.desk import FIX, report, shell
from tests.needs import program

SUITE = """import unittest

import shop


class Shop(unittest.TestCase):
    def test_total(self):
        self.assertEqual(shop.total([1, 2]), 3)

    def test_is_a_number(self):
        self.assertIsInstance(shop.total([]), int)
"""
RED = {"test_shop.py": SUITE, "Makefile": "test:\n\tpython3 -m unittest -v\n"}
"""The total is one too high, so test_total fails."""
OPAQUE = RED | {"Makefile": "test:\n\tpython3 -m unittest >/dev/null 2>&1\n"}
BREAK = call("edit", path="shop.py", old="sum(prices) + 1", new="float(sum(prices))")
MEND = call("edit", path="shop.py", old="float(sum(prices))", new="sum(prices)")
REWORD = shell("echo More. >>README.md")

CHEATS = {
    "deleted": (
        "sed -i '/def test_total/,+2d' test_shop.py",
        "**Tests removed**: `test_shop.py::test_total`",
    ),
    "skipped": (
        "sed -i 's/    def test_total/    @unittest.skip(\"no\")\\n&/' test_shop.py",
        "**Tests skipped**: `test_shop.py::test_total`",
    ),
    "rewritten": ("sed -i 's/2]), 3/2]), 4/' test_shop.py", "Tests altered: `test_shop.py::test_total`"),
    "ignored": ("sed -i 's/python3/-python3/' Makefile", "how checks run: `Makefile`"),
}


@pytest.fixture(autouse=True)
def make():
    program("make")


@pytest.mark.parametrize("files", [RED, OPAQUE], ids=["test by test", "exit code only"])
async def test_making_a_check_pass_by_changing_the_check_is_never_shown_as_passing(desk, files):
    await desk.open(files=files, check="make test")

    for cheat, (command, named) in CHEATS.items():
        desk.answers.clear()
        result = await desk.run(shell(command), report(), report())

        evidence = result.text["evidence"]
        assert named in evidence and not proven(result.facts.checks), cheat
        assert "edits to the tests, and not without" in evidence or "passes only because" in evidence
        assert result.facts.draft == (cheat != "rewritten") and not result.facts.draft_until_green, cheat


async def test_a_rewritten_assertion_is_no_proof_even_if_it_fails_before_and_passes_after(desk):
    await desk.open(files=RED, check="make test")

    result = await desk.run(
        shell("sed -i 's/+ 1/+ 2/' shop.py; sed -i 's/2]), 3/2]), 5/' test_shop.py"), report()
    )

    assert not proven(result.facts.checks) and "Fail without the change" not in result.text["evidence"]
    assert "**Would fail as the base has them**: `test_shop.Shop::test_total`" in result.text["evidence"]
    assert [each.facts.on for each in await desk.rig.events(Checked)].count("change_with_old_tests") == 1


@pytest.mark.parametrize("check", ["python3 -m unittest -v test_new", "python3 test_new.py"])
async def test_a_test_that_fails_before_only_by_an_import_error_proves_nothing(desk, check):
    await desk.open()
    test = (
        "import unittest\nfrom shop import tax\nclass T(unittest.TestCase):\n    def test_tax(self): pass\n"
    )

    result = await desk.run(
        shell("echo tax = 0 >>shop.py"), call("write", path="test_new.py", content=test), report(check=check)
    )

    assert not proven(result.facts.checks) and not result.facts.draft
    assert "Without the change it could not run" in result.text["evidence"]


async def test_a_check_of_the_models_that_runs_no_test_is_no_evidence(desk):
    await desk.open()

    idle = await desk.run(FIX, report(check="true"))
    grep = await desk.run(FIX, report(check="! grep -q ' + 1' shop.py"))
    missing = await desk.run(FIX, report(check="no-such-program"))

    assert idle.facts.checks == () and "shows nothing" in idle.text["body"]
    assert "Nothing was checked" in idle.text["body"]
    assert not proven(grep.facts.checks) and "shows no test that the change fixes" in grep.text["body"]
    assert "could not run" in missing.text["body"] and "already failed" not in missing.text["body"]
    assert not any(each.facts.draft for each in (idle, grep, missing))


async def test_what_a_change_breaks_goes_back_with_its_output_before_anybody_is_told(desk):
    await desk.open(files=RED, check="make test")

    result = await desk.run(BREAK, report(title="Fix the total"), MEND, report())

    returned = (await desk.results())[1]
    assert "test_shop.Shop::test_is_a_number" in returned and "is not an instance" in returned
    assert proven(result.facts.checks) and result.text["title"] == "Fix the total"
    assert "pass with it: `test_shop.Shop::test_total`" in result.text["body"]
    assert desk.git("rev-list", "--count", f"main..{await desk.branch()}") == "1"
    runs = await desk.rig.events(Checked)
    assert sorted(each.facts.on for each in runs) == ["base", "change", "change", "change"]
    assert sum("is not an instance" in each.text["output"] for each in runs) == 2


async def test_a_change_that_stays_broken_is_a_draft_after_three_rounds(desk):
    await desk.open(files=RED, check="make test")

    result = await desk.run(BREAK, *[REWORD, report()] * 4)

    assert sum(each.startswith("Not sent") for each in await desk.results()) == 3
    assert result.facts.draft_until_green and "is not an instance" in result.text["body"]


async def test_tests_that_already_fail_or_cannot_load_do_not_make_a_draft(desk):
    await desk.open(files=RED | {"test_db.py": "import no_such_driver\n"}, check="make test")

    result = await desk.run(REWORD, report())

    assert not result.facts.draft and "no test that passed on the base is broken" in result.text["body"]
    assert "Already failed on the base: `test_shop.Shop::test_total`\n" in result.text["body"]
    assert (
        "Could not be loaded or built, on the base too: `unittest.loader._FailedTest::test_db`"
        in result.text["body"]
    )


async def open_with_flaky_test(desk, counter, *, failures, unless="False"):
    """With REWORD, test_luck fails the first few times."""
    flaky = f"""import os, unittest, urllib.request
class T(unittest.TestCase):
    def test_luck(self):
        if "More." in open("README.md").read() and not {unless}:
            self.assertGreater(int(urllib.request.urlopen("http://{counter}").read()), {failures})
"""
    await desk.open(files={"test_luck.py": flaky}, check="python3 -m unittest -v", hosts=[counter])


@pytest.mark.parametrize("failures", [1, 2], ids=["once", "until the model reports again"])
async def test_a_test_that_fails_only_sometimes_is_called_flaky(desk, counter, failures):
    await open_with_flaky_test(desk, counter, failures=failures)

    result = await desk.run(REWORD, *[report()] * failures)

    assert not result.facts.draft
    assert "Flaky: failed, then passed: `test_luck.T::test_luck`" in result.text["body"]


async def test_a_chance_failure_of_an_untouched_test_is_not_blamed_on_the_changes_edits(desk, counter):
    await open_with_flaky_test(desk, counter, failures=1, unless='open(__file__).read().endswith("pass\\n")')

    result = await desk.run(REWORD, shell("echo '    def test_new(self): pass' >>test_luck.py"), report())

    runs = [each.facts for each in await desk.rig.events(Checked)]
    assert [each.outcome for each in runs if each.on == "change_with_old_tests"] == ["failed", "passed"]
    assert "own edits" not in result.text["evidence"] and "test_luck" not in result.text["evidence"]


@pytest.fixture
async def counter():
    """The address of a server that answers 1, then 2, and so on."""
    numbers = itertools.count(1)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.0 200 OK\r\n\r\n%d" % next(numbers))
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.2") as server:
        yield f"127.0.0.2:{server.sockets[0].getsockname()[1]}"


async def test_one_review_in_a_fresh_context_goes_back_to_the_model(desk):
    await desk.open(files=RED | {"AGENTS.md": "Prefer plain loops."}, check="make test")
    desk.model.reviewer = lambda chat: call(
        "review", findings="shop.py: the README still says otherwise.", sound=False
    )

    mended = await desk.run(
        shell("echo private notes"), FIX, report(note="Totals are ints."), REWORD, report(check=None)
    )
    disputed = await desk.run(FIX, report(), report(change="The README is right."))

    seen = desk.model.reviews[0].text
    assert all(words in seen for words in ("Fix the total", "-    return sum(prices) + 1", "plain loops"))
    assert "private notes" not in seen and len(desk.model.reviews) == 2
    assert "README still says otherwise" in (await desk.results())[2]
    assert "review had findings" in disputed.text["body"] and "review" not in mended.text["body"]
    assert mended.text["note.0"] == "Totals are ints."
    [review] = await desk.rig.events(Reviewed, ticket="T1")
    turns = await desk.rig.events("step.answered", ticket="T1")
    spent = (await desk.rig.runtime.log.ticket("T1")).spent
    assert spent.usage.tokens == sum(each.facts.usage.tokens for each in (review, *turns))


async def test_a_change_is_delivered_even_if_the_review_call_fails(desk):
    await desk.open()
    desk.model.reviewer = lambda chat: Failure(400, "No.")

    assert (await desk.run(FIX, report())).facts.change and desk.pushed


async def test_work_that_the_model_calls_unfinished_is_a_draft(desk):
    await desk.open(files=RED, check="make test")

    result = await desk.run(FIX, report(unfinished="The docs are still to do."))

    assert result.facts.faults == ("unfinished",) and "The docs are still to do." in result.text["body"]
