"""Words for a Ticket's course, from its Assignments to its Reports and its end."""

from superagent_events import work
from superagent_events.event import Event
from superagent_views.language import counted, tr, tr_later
from superagent_views.timeline.item import Detail, Parts, fallback_note, item, sentences
from superagent_views.timeline.mandates import breach_in_words, opened_item
from superagent_views.timeline.steps import OUTCOMES

CLOSED: dict[work.ClosedBecause, str] = {
    "answered": tr_later("its answer was delivered"),
    "delivered": tr_later("its change was delivered"),
    "dropped": tr_later("the work was dropped"),
    "stopped": tr_later("it was stopped"),
    "budget": tr_later("its budget was spent"),
    "merged": tr_later("its pull request was merged"),
    "pull_closed": tr_later("its pull request was closed"),
    "silence": tr_later("nobody wrote to it for a month"),
    "policy": tr_later("the Policy no longer allows it"),
}
SUCCEEDED = ("answered", "delivered", "merged")
_NEWS = {
    "person": tr_later("{ticket} was given a person's message."),
    "ci": tr_later("{ticket} was given a CI failure."),
    "bot": tr_later("{ticket} was given a review bot's message."),
    "moved": tr_later("{ticket} was given the news that someone else pushed to its branch."),
    "nudge": tr_later("{ticket} was given the Watchdog's nudge."),
}
_VERDICTS = {
    "none": tr_later("The Watchdog let it go on ({pattern})."),
    "nudge": tr_later("The Watchdog nudged it ({pattern})."),
    "restart": tr_later("The Watchdog restarted it ({pattern})."),
    "ask": tr_later("The Watchdog asked a person ({pattern})."),
}


def why_closed(closed: work.Closed) -> str:
    return tr("its request was withdrawn" if closed.withdrawal else CLOSED[closed.reason])


def _news(news: work.Input) -> str:
    if news.remedy == "merge_base":
        return tr_later("{ticket} was told to merge the base, since its push was refused.")
    if news.remedy:
        return tr_later("{ticket} was told to reword its commit, since its push was refused.")
    if news.heard and news.heard.trigger.conflict:
        return tr_later("{ticket} was given a conflict with the base.")
    if news.heard and news.heard.trigger.withdrawal:
        return tr_later("{ticket} was told that a message was withdrawn.")
    if news.is_revision:
        return tr_later("{ticket} was told that a message was edited.")
    return _NEWS[news.kind]


def work_item(event: Event) -> Parts | None:
    ticket = event.ticket
    match event.facts:
        case work.Opened() as opened:
            return opened_item(event, opened)
        case work.Linked(sibling=sibling, url=url):
            summary = tr(
                "Its pull request is to link to that of its sibling {ticket}: {url}", ticket=sibling, url=url
            )
            return item("work", summary, minor=True)
        case work.Subscribed(subscription=follow):
            summary = tr("It follows {thread} ({role}).", thread=follow.thread, role=tr(follow.role))
            return item("work", summary, minor=follow.role == "origin")
        case work.Informed(input=news):
            return item("work", tr(_news(news), ticket=ticket), minor=news.kind == "nudge")
        case work.Assigned(assignment=n, worker=worker, engine=engine):
            using = tr(", with the engine {engine}", engine=engine) if engine else ""
            return item(
                "work", tr("Assignment {n} started on {worker}{using}.", n=n, worker=worker, using=using)
            )
        case work.Released(assignment=n):
            return item(
                "work", tr("Assignment {n} ended with no Report, and the work was queued again.", n=n)
            )
        case work.HandedBack():
            return item("work", tr("The Worker handed a message back, as outside its scope."))
        case work.Reported() as report:
            return _report(event, report)
        case work.ChangeRefused(breach=breach):
            return item(
                "delivery", tr("The change was not pushed: {why}.", why=breach_in_words(breach)), tone="bad"
            )
        case work.Intervened(action=action, evidence=evidence, instead_of=usual) as verdict:
            seen = tr("events {positions}", positions=", ".join(map(str, evidence))) if evidence else ""
            details = Detail("Finding", verdict.Text.of(event.text).finding), Detail("Evidence", seen)
            summary, calm = tr(_VERDICTS[action], pattern=verdict.pattern), action == "none"
            judge = tr("{model} judged.", model=verdict.model) + fallback_note(usual) if usual else ""
            return item(
                "watchdog", sentences(summary, judge), *details, tone="plain" if calm else "bad", minor=calm
            )
        case work.Closed() as closed:
            summary = tr("{ticket} closed, as {why}.", ticket=ticket, why=why_closed(closed))
            return item("work", summary, tone="good" if closed.reason in SUCCEEDED else "plain")
        case work.AlreadyAnswered(trigger=trigger):
            return item(
                "work", tr("{message} had been answered before the log was restored.", message=trigger)
            )
        case work.Settled():
            return item("work", tr("Nothing more will happen for {ticket}.", ticket=ticket), minor=True)
    return None


def evidence_of(event: Event, report: work.Reported) -> str:
    measured = "\n".join(
        tr(
            "A check {before} before the change, and {after} after it.",
            before=tr(OUTCOMES[each.before]),
            after=tr(OUTCOMES[each.after]),
        )
        for each in report.checks
    )
    return report.Text.of(event.text).evidence or measured or (tr("No check ran.") if report.change else "")


def _report(event: Event, report: work.Reported) -> Parts:
    change, text, more = report.change, report.Text.of(event.text), ""
    if change:
        size = {"files": counted(change.files, "file"), "lines": counted(change.lines, "line")}
        more = tr(", with commit {commit} ({files}, {lines})", commit=change.commit[:12], **size)
    if report.screenshots:
        more += tr(
            ", and {pictures}" if change else ", with {pictures}",
            pictures=counted(len(report.screenshots), "screenshot"),
        )
    return item(
        "report",
        tr("The Worker reported {outcome}{more}.", outcome=tr(report.outcome), more=more),
        Detail("Message", text.message),
        Detail("Evidence", evidence_of(event, report)),
        Detail("Blocked hosts", ", ".join(report.blocked_hosts)),
        Detail("Diff", text.diff, True),
        tone={"ready": "good", "failed": "bad", "blocked": "bad"}.get(report.outcome, "plain"),
        patch=change.patch if change else None,
        screenshots=report.screenshots,
    )
