"""People edit and withdraw what they asked for."""

import pytest
from msgspec.structs import replace

from superagent_cli.audit.authority import Authority
from superagent_events.effects import Propose, Push
from superagent_events.revisions import editor_in_doubt, withdrawal_of
from superagent_events.triggers import Edit, LoggedTrigger
from superagent_events.work import Informed, Input, Opened
from superagent_views.story import tell_ticket
from tests.unit.router.desk import (
    ALICE,
    BUGS,
    CHAT,
    ISSUE,
    MALLORY,
    OTHER_ISSUE,
    PULL,
    Desk,
    change,
)


def logged(desk, id):
    event = next(each for each in desk.events if each.id == id)
    return LoggedTrigger(id=id, thread=event.thread, trigger=event.facts)


def edit(desk, id, by="author", **more):
    first = logged(desk, id)
    editor = first.trigger.actor if by == "author" else by
    revision = Edit(editor=editor, adds_mention=False, rewords=True)
    trigger = replace(first.trigger, message=id, edit=revision, written_at=desk.now, **more)
    return desk.send(trigger, {"body": "VAT is 13%"}, thread=first.thread)[0].id


def take_back(desk, id, how="deleted", by=None):
    return desk.receive(withdrawal_of(logged(desk, id), how, desk.now, by))[0].id


def unread(desk, name="T1"):
    return [each.id for each in desk.ticket(name).unread]


def faults(desk):
    authority, events = Authority(), {each.id: each for each in desk.events}
    return [
        fault
        for each in desk.events
        for fault in authority.check(
            each, events[each.facts.origin.id] if isinstance(each.facts, Opened) else None
        )
    ]


@pytest.fixture
def desk():
    yield (desk := Desk())
    assert faults(desk) == []


def test_an_eval_that_missed_an_edit_is_done_again_and_the_ticket_gets_the_edit(desk):
    asked = desk.write()
    edited = edit(desk, asked)
    desk.evaluate(asked)
    assert (desk.world.tickets_opened, list(desk.world.pending)) == (0, [asked])

    desk.evaluate(asked, edits=[edited])
    assert unread(desk) == [edited]
    assert len(desk.said()) == 1


@pytest.mark.parametrize("thread", [ISSUE, CHAT])
@pytest.mark.parametrize("running", [False, True])
def test_an_edit_is_news_for_the_ticket_and_costs_no_message(desk, thread, running):
    asked = desk.request(thread).origin.id
    if running:
        desk.claim()
    edited = edit(desk, asked)
    assert unread(desk) == [edited]
    assert len(desk.said(thread)) == 1


def test_an_edit_of_what_the_request_points_at_is_news(desk):
    before = desk.write(CHAT + "0", addressed="nobody")
    desk.request(CHAT, context=(before,))
    edited = edit(desk, before)
    assert unread(desk) == [edited]


def test_an_edit_of_one_request_leaves_the_other_ticket_of_its_thread_alone(desk):
    first, second = desk.write(), desk.write()
    desk.evaluate(first)
    desk.evaluate(second)
    edited = edit(desk, second)
    assert (unread(desk), unread(desk, "T2")) == ([], [edited])


@pytest.mark.parametrize("edit_first", [False, True])
@pytest.mark.parametrize("proposed", [change(), None])
def test_a_result_that_has_not_gone_out_waits_for_the_edit_to_be_read(desk, proposed, edit_first):
    asked = desk.request().origin.id
    desk.deliver()
    desk.claim()
    steps = [lambda: desk.report(proposed=proposed, message="17%"), lambda: edit(desk, asked)]
    for step in reversed(steps) if edit_first else steps:
        step()
    assert len(desk.said()) == 1
    assert not desk.delivered(Push)

    desk.report(proposed=proposed and change("c2"), message="13%")
    [_, result] = desk.said()
    assert "13%" in result


def test_a_push_that_has_landed_keeps_its_pull_request(desk):
    asked = desk.request().origin.id
    desk.report(proposed=change())
    desk.receipt(desk.pending(Push)[0])
    edit(desk, asked)
    desk.deliver()
    assert (len(desk.delivered(Propose)), desk.ticket().state) == (1, "queued")


def test_a_typo_fixed_after_the_pull_request_costs_no_message(desk):
    edit(desk, desk.pull_request().origin.id)
    assert desk.ticket().state == "queued"
    desk.report(message="")
    assert (len(desk.said()), desk.said(PULL)) == (2, [])


def test_a_blocked_ticket_does_not_repeat_its_trouble_after_an_edit(desk):
    asked = desk.request().origin.id
    desk.report("blocked", message="No network.")
    edit(desk, asked)
    desk.report("blocked", message="No network.")
    assert len(desk.said()) == 2


@pytest.mark.parametrize("by", ["author", None])
def test_an_outsiders_edit_never_instructs(desk, by):
    report = desk.write(actor=MALLORY, kind="opened", addressed="nobody")
    asked = desk.write()
    edit(desk, report, by)
    desk.evaluate(asked)
    edit(desk, report, by)
    edit(desk, asked, MALLORY)
    edit(desk, asked, MALLORY, addressed="nobody")
    assert (desk.ticket().state, unread(desk)) == ("queued", [])


def test_verify_finds_an_outsiders_edit_that_was_passed_on():
    desk = Desk()
    heard = logged(desk, edit(desk, desk.request().origin.id, MALLORY))
    desk.send(Informed(input=Input(id=heard.id, kind="person", heard=heard)), ticket="T1")
    assert faults(desk) == ["T1 was given an edit by someone who may not instruct it."]


@pytest.mark.parametrize(("allowed", "doubt"), [("github:alice", True), ("github:write", False)])
def test_an_unnamed_editor_is_in_doubt_unless_every_writer_may_ask(allowed, doubt):
    desk = Desk(allowed=(allowed,))
    edited = edit(desk, desk.request(actor=replace(ALICE, groups=("github:write",))).origin.id, None)
    assert unread(desk) == [edited]
    assert editor_in_doubt(desk.world, logged(desk, edited).trigger) == doubt


WAYS = {
    "deleted": take_back,
    "issue closed": lambda desk, id: take_back(desk, id, "closed", MALLORY),
    "own issue closed": lambda desk, id: take_back(desk, id, "closed_by_author", ALICE),
    "mention removed": lambda desk, id: edit(desk, id, addressed="nobody"),
}


@pytest.mark.parametrize("way", WAYS)
def test_a_request_withdrawn_before_its_decision_opens_nothing(desk, way):
    asked = desk.write()
    WAYS[way](desk, asked)
    desk.evaluate(asked)
    assert (desk.world.tickets_opened, desk.world.pending, desk.said()) == (0, {}, [])


@pytest.mark.parametrize("way", WAYS)
def test_a_request_withdrawn_before_the_push_stops_without_a_reply(desk, way):
    asked = desk.request().origin.id
    desk.deliver()
    desk.report(proposed=change())
    WAYS[way](desk, asked)
    assert len(desk.said()) == 1
    assert (desk.delivered(Push), desk.world.tickets, desk.world.pending) == ([], {}, {})
    assert tell_ticket(desk.events).outcome == "Closed, as its request was withdrawn."


@pytest.mark.parametrize(("how", "thread"), [("deleted", ISSUE), ("closed", ISSUE), ("issue_deleted", PULL)])
def test_a_withdrawal_after_the_push_gets_one_notice_that_names_what_was_pushed(desk, how, thread):
    take_back(desk, desk.pull_request().origin.id, how)
    notice = desk.said(thread)[-1]
    assert "withdrawn" in notice and "https://x/pull/100" in notice
    assert len(desk.said() + desk.said(PULL)) == 3


def test_the_notice_tells_of_a_push_that_landed_as_the_request_was_withdrawn(desk):
    asked = desk.request().origin.id
    desk.report(proposed=change())
    [push] = desk.pending(Push)
    take_back(desk, asked)
    desk.receipt(push)
    assert "c1 was already pushed" in desk.said()[-1]


def test_an_outsider_who_closes_their_issue_ends_only_work_that_nobody_asked_for():
    desk = Desk(rules=(replace(BUGS, outsiders=True),), mode="auto")
    report = desk.write(OTHER_ISSUE, MALLORY, kind="opened", addressed="nobody")
    desk.evaluate(report, rule="bugs")
    asked = desk.request().origin.id
    for each in (report, asked):
        take_back(desk, each, "closed_by_author", MALLORY)
    assert (desk.ticket().state, desk.ticket("T2").state, unread(desk, "T2")) == ("closed", "queued", [])


def test_a_deleted_follow_up_is_news_only_until_it_is_answered(desk):
    desk.pull_request()
    answered = desk.write(PULL)
    desk.report(proposed=change("c2"))
    desk.deliver()
    take_back(desk, answered)
    assert desk.ticket().state == "waiting"

    follow_up = desk.write(PULL)
    desk.claim()
    deleted = take_back(desk, follow_up)
    assert (desk.ticket().state, unread(desk)) == ("running", [deleted])


def test_other_requests_that_the_ticket_had_taken_up_are_evaluated_again(desk):
    asked, twin = desk.write(CHAT), desk.write(CHAT)
    desk.evaluate(asked, twin)
    desk.evaluate(attached := desk.write(CHAT + "2"), action="attach", target="T1")
    reposted, regretted = desk.write(CHAT), desk.write(CHAT)
    desk.claim()
    corrected = edit(desk, reposted)
    take_back(desk, regretted)
    take_back(desk, asked)

    assert set(desk.world.pending) == {twin, attached, reposted}
    desk.evaluate(reposted, edits=[corrected])
    assert unread(desk, "T2") == [corrected]


def test_editing_a_request_answers_the_question_that_it_got(desk):
    asked = desk.write()
    desk.evaluate(asked, action="answer", asks=True, words="Which rate?")
    edit(desk, asked, by=replace(ALICE, id="github:2"))
    assert not desk.world.pending

    edited = edit(desk, asked)
    desk.evaluate(edited)
    assert (desk.ticket().origin.id, desk.world.questions) == (edited, ())
    take_back(desk, asked)
    assert desk.ticket().closed.reason == "stopped"


def test_editing_a_request_that_was_answered_starts_nothing(desk):
    asked = desk.write()
    desk.evaluate(asked, action="answer")
    edit(desk, asked)
    assert not desk.world.pending


def test_a_mistyped_stop_that_is_corrected_stops_the_ticket(desk):
    desk.request()
    mistyped = desk.write(body="stpo")
    edit(desk, mistyped, by=MALLORY, command="stop")
    assert desk.ticket().closed is None
    edit(desk, mistyped, command="stop")
    assert (desk.ticket().closed.reason, desk.world.pending) == ("stopped", {})


def test_editing_a_request_to_stop_takes_it_back_before_its_eval(desk):
    edit(desk, desk.write(), command="stop")
    assert not desk.world.pending


def test_an_edit_of_an_old_stop_leaves_a_later_ticket_running(desk):
    old = desk.write(command="stop")
    desk.request()
    edit(desk, old)
    assert desk.ticket().closed is None
