import json
import re
from pathlib import Path

import pytest
from msgspec.structs import replace

from superagent_cli.audit.export import open_export
from superagent_cli.audit.why import explain
from superagent_events.event import event_types
from superagent_events.triggers import Edit
from superagent_runtime.base.errors import UserError
from superagent_views import timeline
from superagent_views.timeline.entries import entry_of
from tests.integration.audit.history import MARKUP, export, records_of
from tests.unit.router.desk import ALICE, ISSUE, Desk, change

OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")


async def test_a_ticket_is_explained_from_its_trigger_to_its_merge(log):
    story = await explain(log, "t1", full=False)

    told = [entry.summary for entry in story.entries if not entry.minor]
    assert told[:5] == [
        "github:alice wrote in github:acme/shop#1.",
        "Under Policy 1, the Gate admitted it as explicit."
        " github:alice is allowed to ask, and addressed the agent.",
        "The model light read 1 new message under Policy 1.",
        "The model decided to accept it as T1.",
        "T1 got its Mandate at the request of github:alice, under Policy 1.",
    ]
    assert "Delivered: a pull request into main of acme/shop." in told
    assert story.outcome == "Closed, as its pull request was merged."
    cost = story.cost
    assert [each.tokens for each in (cost.evals, cost.worker, cost.watchdog, cost.total)] == [
        100,
        2_000,
        30,
        2_130,
    ]


@pytest.mark.parametrize(
    "link", ["https://x/pull/100", " <https://x/pull/100/> ", "https://X/pull/100/files?diff=split#diff-3f"]
)
async def test_a_pull_requests_link_means_its_ticket(log, link):
    assert (await explain(log, link, full=False)).subject == "T1"


@pytest.mark.parametrize(
    ("link", "outcome", "tickets", "tokens"),
    [
        ("https://x/issues/1#c1", "decided to accept it as T1. It is a clear request.", ("T1",), 100),
        ("https://x/issues/2#c2", "Ignored. github:mallory addressed the agent, but is not on", (), 0),
        ("https://x/issues/2#c3", "the rule only observes", (), 50),
        ("https://x/issues/1#c4", "The Router decided to answer it.", (), 0),
    ],
)
async def test_a_message_is_explained_with_its_outcome(log, link, outcome, tickets, tokens):
    story = await explain(log, link, full=False)

    assert outcome in story.outcome
    assert (story.related, story.cost.total.tokens) == (tickets, tokens)
    assert story == await explain(log, story.subject, full=False)
    assert story == await explain(log, str(story.entries[0].position), full=False)


@pytest.mark.parametrize("typed", ["T9", "https://x/issues/1#c9", "", "a\0b", "9" * 30, "1"])
async def test_what_has_no_story_gets_a_clear_error(log, typed):
    with pytest.raises(UserError, match=r"no T9|has nothing under|belongs to no Ticket"):
        await explain(log, typed, full=False)


async def indexed(archive):
    return [record async for record in archive.records()]


async def test_an_export_tells_the_same_stories(log, day, tmp_path):
    with open_export(export(tmp_path / "log.jsonl", records_of(day.events))) as archive:
        await indexed(archive)
        for typed in ("T1", "T2", "https://x/pull/100", "https://x/issues/2#c3", ISSUE):
            assert await explain(archive, typed, full=True) == await explain(log, typed, full=True)


async def test_a_held_push_and_an_edited_message_show_their_current_outcome(tmp_path):
    desk = Desk(public=True)
    asked = desk.write()
    desk.evaluate(asked, outsider=True)
    edited = desk.write(message=asked, edit=Edit(editor=ALICE, adds_mention=False))
    desk.report(proposed=change())

    with open_export(export(tmp_path / "log.jsonl", records_of(desk.events))) as archive:
        await indexed(archive)
        assert "approve its push" in (await explain(archive, "T1", full=False)).outcome
        assert "accept it as T1" in (await explain(archive, edited, full=False)).outcome


def test_every_event_has_a_summary_even_after_its_text_is_erased(day):
    for event in day.events:
        for each in (event, replace(event, text={}, erased=True)):
            assert not re.search("does not know|None", entry_of(each).summary)


def test_the_timeline_handles_every_type_of_event():
    wording = "".join(file.read_text() for file in Path(timeline.__file__).parent.glob("*.py"))
    assert [
        tag for tag, kind in event_types().items() if not re.search(rf"\b{kind.__name__}\b", wording)
    ] == []


async def test_markup_stays_text_in_the_terminal(cli):
    commands = [("why", "T1", "--full"), ("why", "T1", "--json"), ("log",), ("log", "--json")]
    outputs = [(await cli(*each)).stdout for each in commands]

    for output in outputs:
        assert "[bold red]loud[/] <b>x</b>" in output
        assert not OBEYED.search(output) and "\ngone" not in output
    story = json.loads(outputs[1])
    assert story["entries"][0]["details"][0]["text"].endswith(MARKUP)
    assert story["cost"]["total"]["input"] == 2_130
