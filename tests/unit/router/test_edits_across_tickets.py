"""An edit reaches each Ticket that it concerns once, whether it comes before a Decision or after it."""

import pytest
from msgspec.structs import replace

from superagent_events.decisions import Evaluated, Proposal
from superagent_events.mandate import Usage
from tests.unit.router.desk import BUGS, CHAT, Desk
from tests.unit.router.test_revisions import edit, faults, unread


@pytest.fixture
def desk():
    yield (desk := Desk(rules=(replace(BUGS, mode="auto", quiet=True),)))
    assert faults(desk) == []


@pytest.mark.parametrize("opened_before_the_edit", ["first", "second", "neither"])
def test_an_edit_of_a_request_leaves_the_ticket_alone_that_had_it_as_context(desk, opened_before_the_edit):
    first = desk.write(CHAT + "0")
    waiting = {"first": first, "second": desk.write(CHAT, context=(first,))}
    if early := waiting.pop(opened_before_the_edit, None):
        desk.evaluate(early)
    edited = edit(desk, first)
    for request in reversed(waiting.values()):
        desk.evaluate(request, edits=[edited])

    told = {each.origin.id: unread(desk, each.id) for each in desk.world.open_tickets()}
    assert told.pop(first) == [edited] and list(told.values()) == [[]]


def test_an_edit_of_an_attached_request_leaves_the_ticket_alone_that_had_it_as_context(desk):
    desk.request(CHAT)
    desk.evaluate(attached := desk.write(CHAT + "2"), action="attach", target="T1")
    desk.request(CHAT + "3", context=(attached,))
    edited = edit(desk, attached)
    assert (unread(desk), unread(desk, "T2")) == ([attached, edited], [])


def test_an_edit_follows_a_message_that_was_set_aside_as_a_question_about_progress(desk):
    desk.request()
    aside = desk.write(body="Any update? Use 17%.")
    assert desk.world.pending[aside].meant_for == ("T1",)
    edited = edit(desk, aside)
    desk.evaluate(aside, action="attach", target="T1", edits=[edited])
    assert unread(desk) == [aside, edited]


@pytest.mark.parametrize("action", ["ignore", "answer"])
def test_an_edit_of_context_arrives_once_that_message_turns_out_to_open_no_ticket(desk, action):
    first = desk.write(CHAT + "0")
    desk.request(CHAT, context=(first,))
    edited = edit(desk, first)
    assert unread(desk) == []
    desk.evaluate(first, action=action, edits=[edited])
    assert unread(desk) == [edited]


def test_a_ticket_that_replaces_quiet_work_gets_the_edit_of_the_bug_report(desk):
    bug = desk.write(kind="opened", addressed="nobody")
    desk.evaluate(bug, rule="bugs")
    asked = desk.write(context=(bug,))
    edited = edit(desk, bug)
    desk.evaluate(asked, edits=[edited])
    assert (desk.ticket().closed.reason, unread(desk, "T2")) == ("dropped", [edited])


def test_a_siblings_successor_gets_an_edit_of_the_shared_request(desk):
    asked = desk.write(CHAT)
    jobs = tuple(Proposal(action="accept", triggers=(asked,), repo="acme/shop", part=n) for n in (0, 1))
    desk.send(
        Evaluated(triggers=(asked,), policy=1, model="m", usage=Usage(), proposals=jobs, tickets_seen=0)
    )
    desk.write(CHAT, command="stop", tickets=("T2",))
    desk.deliver()
    desk.write(CHAT, command="continue", tickets=("T2",))
    edited = edit(desk, asked)
    assert desk.ticket("T3").predecessor == "T2"
    assert edited in unread(desk) and edited in unread(desk, "T3")


def test_an_edit_of_shared_context_is_not_repeated_when_a_second_request_is_attached(desk):
    before = desk.write(CHAT + "0", addressed="nobody")
    desk.request(CHAT, context=(before,))
    asked = desk.write(CHAT + "2", context=(before,))
    edited = edit(desk, before)
    desk.evaluate(asked, action="attach", target="T1", edits=[edited])
    assert unread(desk) == [edited, asked]
