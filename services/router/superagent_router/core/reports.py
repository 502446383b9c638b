"""What a Worker's Report leads to: a checked delivery, a message, or nothing."""

import re

from superagent_events.base import fingerprint
from superagent_events.effects import Propose, Push, Requested
from superagent_events.mandate import Breach, Change, breach_of, proven, verified
from superagent_events.policy import Repo
from superagent_events.ticket import Ticket
from superagent_events.triggers import OPERATOR, Heard
from superagent_events.work import ChangeRefused, Reported
from superagent_router.core.lifecycle import (
    close,
    close_if_finished,
    concerned,
    left_waiting,
    tidy,
    unannounced,
    withdraw,
)
from superagent_router.core.notes import add_note
from superagent_router.core.scene import Drafts, Scene

NOTES_A_REPORT = 3
INLINE_MAX = 50


def on_report(scene: Scene, ticket: Ticket, report: Reported) -> Drafts:
    """`ticket` is as it was before the Report."""
    change = report.change if report.outcome == "ready" else None
    breach = change and breach_of(change, ticket.mandate, scene.world.policy.limits)
    if unannounced(ticket) and (change is None or breach or not proven(report.checks)):
        yield from close(scene, ticket, "dropped")
    elif breach:
        yield from refuse(scene, ticket, breach)
    else:
        yield from _keep_notes(scene, ticket)
        yield from _deliver(scene, ticket, report, change) if change else _tell(scene, ticket, report)
        if report.outcome == "dropped":
            yield from close(scene, scene.world.tickets[ticket.id], "dropped")
        elif ticket.outcome == "ready":  # It may have had nothing to add, and then no receipt follows.
            yield from close_if_finished(scene, ticket.id)
    yield from tidy(scene, ticket.id)


def refuse(scene: Scene, ticket: Ticket, breach: Breach) -> Drafts:
    yield scene.draft(ChangeRefused(breach=breach), ticket=ticket.id)
    for asker in troubled(ticket):
        yield scene.reply(
            asker, "refused", once=ticket.reports, purpose="result", about=ticket, breach=breach
        )


def askers_of(ticket: Ticket, *, everyone: bool = False) -> list[Heard]:
    """Trouble that CI led to is told where CI reported it, and the chat is spared."""
    by_ci = [news.heard for news in ticket.read if news.heard and news.kind == "ci"]
    askers = ticket.owed or by_ci
    if any(
        asker.trigger.place == OPERATOR for asker in askers
    ):  # The operator spoke for whoever first asked.
        askers = [ticket.origin, *askers]
    return concerned(ticket, askers, everyone=everyone)


def troubled(ticket: Ticket) -> list[Heard]:
    """Who must hear that no result is coming unless a person acts."""
    return concerned(ticket, (*left_waiting(ticket), *askers_of(ticket)))


def _keep_notes(scene: Scene, ticket: Ticket) -> Drafts:
    notes = [
        words for name, words in scene.message.text.items() if name.startswith("note.") and words.strip()
    ]
    for words in [] if ticket.outsider else notes[:NOTES_A_REPORT]:
        yield from add_note(scene, ticket.mandate.repo, ticket.mandate.place, words, ticket.id)


def _tell(scene: Scene, ticket: Ticket, report: Reported) -> Drafts:
    message = scene.message.text.get("message", "").strip()
    yield from _answer_inline(scene, ticket, None)
    askers = askers_of(ticket, everyone=ticket.pull is None and report.outcome == "ready")
    unmet = (
        report.outcome == "dropped" and ticket.mandate.strength == "explicit" and ticket.outcome != "ready"
    )
    if (trouble := unmet or report.outcome in ("blocked", "failed")) or message:
        for asker in troubled(ticket) if trouble else askers:
            yield scene.reply(
                asker,
                "report",
                once=ticket.reports,
                purpose="result",
                about=ticket,
                report=report,
                message=message,
            )


def _deliver(scene: Scene, ticket: Ticket, report: Reported, change: Change) -> Drafts:
    """The push, then the pull request, then the replies; each waits for the one before."""
    world, mandate, text = scene.world, ticket.mandate, scene.message.text
    repo = world.policy.repo(mandate.repo)
    assert repo is not None
    assert mandate.branch is not None
    held = ticket.outsider and repo.ci_secrets and world.places[repo.place].public
    push = Push(repo=repo.name, branch=mandate.branch, change=change, pull=ticket.pull_thread)
    marker = fingerprint(ticket.key, change.commit)
    last = scene.draft(Requested(place=repo.place, action=push, marker=marker, held=held), ticket=ticket.id)
    yield last
    if held and world.tickets[ticket.id].unread:  # As for news that comes a moment later.
        yield from withdraw(scene, [world.effects[last.id]])
        return
    if proposal := _proposal(ticket, repo, draft=not verified(report.checks)):
        request = Requested(place=repo.place, action=proposal, marker=fingerprint(marker), after=last.id)
        last = scene.draft(
            request, {name: text.get(name, "") for name in ("title", "body")}, ticket=ticket.id
        )
        yield last
    for asker in askers_of(ticket) if held else []:
        diff = text.get("diff", "")
        fence = "`" * max(3, 1 + max(map(len, re.findall("`+", diff)), default=0))
        values = {"commit": change.commit, "diff": diff, "fence": fence, "message": text.get("message", "")}
        yield scene.reply(asker, "held", once=ticket.reports, purpose="result", about=ticket, values=values)
    yield from _answer_inline(scene, ticket, last.id)
    first, message = ticket.pull is None, text.get("message", "").strip()
    # Nobody asked for the repair of red CI. On the pull request, the new commit speaks for itself.
    askers = askers_of(ticket, everyone=first) if first or ticket.owed else []
    for asker in [each for each in askers if first or message or each.thread != ticket.pull_thread]:
        yield scene.reply(
            asker,
            "delivered",
            once=ticket.reports,
            purpose="result",
            about=ticket,
            after=last.id,
            report=report,
            message=message,
            verified=verified(report.checks),
            evidence=text.get("evidence", "") if proposal is None else "",
        )


def _proposal(ticket: Ticket, repo: Repo, *, draft: bool) -> Propose | None:
    """None for a plain repository, which has no pull requests, and for a person's own pull request."""
    mandate = ticket.mandate
    # A successor's own origin is the `continue`, which may have been written anywhere.
    origin = next((s.asker for s in ticket.subscriptions if s.role == "origin" and s.asker), ticket.origin)
    if repo.source == "local" or not (mandate.branch or "").startswith("superagent/"):
        return None
    an_issue = origin.trigger.place == repo.place and not origin.trigger.pull and not origin.trigger.checks
    return Propose(
        repo=repo.name,
        branch=mandate.branch or "",
        base=mandate.base,
        draft=draft,
        closes=origin.thread if an_issue else None,
        pull=ticket.pull_thread,
    )


def _answer_inline(scene: Scene, ticket: Ticket, after: str | None) -> Drafts:
    reviews = [heard for heard in ticket.owed if heard.trigger.pull] or [ticket.origin]
    answers = [
        (match[1], words)
        for name, words in scene.message.text.items()
        if (match := re.fullmatch(r"inline\.([\w-]{1,64})", name)) and words.strip()
    ]
    for anchor, words in answers[:INLINE_MAX] if reviews[-1].trigger.pull else []:
        once = (ticket.reports, anchor)
        yield scene.reply(
            reviews[-1],
            "message",
            once=once,
            purpose="result",
            about=ticket,
            after=after,
            anchor=anchor,
            message=words,
        )
