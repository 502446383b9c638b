"""A log that was restored from an older backup reads the agent's own posts."""

import pytest
from msgspec.structs import replace

from superagent_cli.audit.authority import Authority
from superagent_events.decisions import Paused
from superagent_events.effects import Propose, Push
from superagent_events.marks import read_mark
from superagent_events.policy import Limits
from superagent_events.triggers import Behind, Synced
from superagent_events.work import Opened
from superagent_views.timeline.entries import entry_of
from tests.unit.router.desk import AGENT, ALICE, CHAT, ISSUE, MALLORY, PULL, SHOP, START, Desk, change, pull

KEY = "0123456789ab"
OWN = pull(branch=f"superagent/{KEY}")


def find_post(desk, thread, mark, actor=AGENT, **more):
    desk.write(thread, actor, addressed="nobody", marker=f"{len(desk.events)}", mark=mark, **more)


def find_pull(desk, mark=f"T4.{KEY}", actor=AGENT, shown=OWN):
    find_post(desk, PULL, mark, actor, kind="opened", pull=shown)


def faults(desk):
    authority, by_id = Authority(), {each.id: each for each in desk.events}
    origins = {each.id: by_id[each.facts.origin.id] for each in desk.of(Opened)}
    return [fault for each in desk.events for fault in authority.check(each, origins.get(each.id))]


def test_numbers_go_on_after_the_highest_that_the_agent_has_posted():
    desk = Desk()
    find_post(desk, CHAT, f"T7.{KEY}")
    find_post(desk, ISSUE, f"T5.{KEY}")
    find_post(desk, ISSUE, f"T90.{KEY}", MALLORY)
    assert desk.request().id == "T8"


def test_an_open_pull_request_gets_its_ticket_back_within_todays_policy():
    desk = Desk(limits=Limits(lines=7))
    find_pull(desk)
    desk.send(Paused(paused=False))
    desk.set_policy(limits=Limits(lines=6))

    ticket = desk.ticket("T4")
    assert (ticket.state, ticket.mandate.limits.lines, desk.world.effects) == ("waiting", 7, {})
    assert "after a restore" in entry_of(desk.of(Opened)[0]).summary
    desk.write(PULL, MALLORY, addressed="nobody", pull=OWN)
    assert desk.ticket("T4").state == "waiting"
    desk.ci(OWN.commit)
    desk.report(proposed=change("c2", expected=OWN.commit), name="T4")
    desk.write(PULL, command="why", pull=OWN)
    assert "after a restore" in desk.said(PULL)[-1]
    [push], [proposal] = desk.delivered(Push), desk.delivered(Propose)
    assert (push.facts.action.branch, proposal.facts.action.pull, faults(desk)) == (OWN.branch, PULL, [])


@pytest.mark.parametrize(
    ("actor", "shown"),
    [
        (ALICE, replace(OWN, author=ALICE)),
        (AGENT, replace(OWN, open=False)),
        (AGENT, replace(OWN, fork=True)),
        (AGENT, replace(OWN, branch="feature")),
    ],
)
def test_no_other_pull_request_gets_a_ticket(actor, shown):
    desk = Desk()
    find_pull(desk, actor=actor, shown=shown)
    assert not desk.world.tickets


def test_a_pull_request_goes_to_the_ticket_of_the_backup_that_has_its_branch():
    desk = Desk()
    ticket = desk.request()
    find_pull(desk, f"T1.{ticket.key}", shown=pull(branch=ticket.mandate.branch))
    [ticket] = desk.world.tickets.values()
    assert (ticket.pull_thread, ticket.pull, ticket.head, faults(desk)) == (
        PULL,
        f"https://x/{PULL}",
        "f0",
        [],
    )


@pytest.mark.parametrize("pull_first", [True, False])
def test_a_ticket_that_was_stopped_stays_stopped(pull_first):
    original = Desk()
    branch = original.pull_request(CHAT).mandate.branch
    original.write(CHAT, command="stop")
    [stopped] = original.world.effects.values()
    assert read_mark(stopped.request.mark).closed == "stopped"

    desk = Desk()
    steps = [
        lambda: find_post(desk, CHAT, stopped.request.mark),
        lambda: find_pull(desk, original.delivered(Propose)[0].facts.mark, shown=pull(branch=branch)),
    ]
    for step in reversed(steps) if pull_first else steps:
        step()
    assert (desk.ticket().closed.reason, desk.world.effects) == ("stopped", {})


def test_stop_works_where_a_recovered_ticket_was_asked_for():
    desk = Desk()
    find_post(desk, CHAT, f"T4.{KEY}")
    find_pull(desk)
    desk.write(CHAT, command="stop")
    assert desk.ticket("T4").closed.reason == "stopped"


def test_continue_takes_no_number_until_a_paused_system_has_caught_up():
    desk = Desk()
    desk.request(CHAT)
    desk.write(CHAT, command="stop")
    desk.deliver()
    desk.send(Paused(paused=True))
    desk.send(Behind(place=SHOP))
    desk.write(CHAT, command="continue")
    desk.retry()
    find_post(desk, ISSUE, f"T2.{KEY}")
    desk.send(Synced(place=SHOP, since=START, default_branch="main"))
    desk.retry()
    assert [each.id for each in desk.world.open_tickets()] == ["T3"]


@pytest.mark.parametrize("body", ["On it (T7): fix T9", "收到（T7）。", "The T9000000 is done, as T7."])
def test_a_post_of_the_first_release_names_its_ticket_only_in_words(body):
    desk = Desk()
    find_post(desk, ISSUE, "", body=body)
    find_post(desk, ISSUE, "", MALLORY, body="On it (T90).")
    assert desk.request().id == "T8"


def test_a_pull_request_of_the_first_release_gets_its_ticket_back_under_the_old_name():
    desk, body = Desk(), "Follows T2.\n\nAn AI agent wrote this change, as Ticket T4."
    find_post(desk, PULL, "", kind="opened", pull=OWN, body=body)
    assert (desk.ticket("T4").key, desk.request().id, faults(desk)) == (KEY, "T5", [])
