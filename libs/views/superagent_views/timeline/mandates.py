"""Words for a Mandate, and for a change that oversteps it."""

from superagent_events import work
from superagent_events.event import Event
from superagent_events.mandate import Breach, Mandate
from superagent_views.language import counted, tr
from superagent_views.timeline.item import Detail, Parts, item, sentences


def opened_item(event: Event, opened: work.Opened) -> Parts:
    mandate, sequel = opened.mandate, ""
    ground = tr("at the request of {who}", who=mandate.requester.handle)
    if mandate.rules:
        ground = tr("by the rule {rules}", rules=", ".join(mandate.rules))
    elif mandate.is_recovered:
        ground = tr("after a restore, to follow the agent's own open pull request")
    if opened.predecessor:
        sequel = tr("It continues {ticket}.", ticket=opened.predecessor)
    elif opened.group and opened.builds_on:
        sequel = tr(
            "The request has several jobs, and this one builds on {first}.", first=", ".join(opened.builds_on)
        )
    elif opened.group:
        sequel = tr("The request has several jobs.")
    summary = tr(
        "{ticket} got its Mandate {ground}, under Policy {n}.",
        ticket=event.ticket,
        ground=ground,
        n=mandate.policy,
    )
    text = opened.Text.of(event.text)
    details = Detail("Title", text.title), Detail("Scope", text.scope), Detail("Check", text.check)
    return item("mandate", sentences(summary, sequel), *details, *_mandate_details(mandate))


def _mandate_details(mandate: Mandate) -> list[Detail]:
    limits, where = mandate.limits, {"repo": mandate.repo, "base": mandate.base}
    budget = tr(
        "{tokens:,} tokens, {steps:,} steps, {minutes:,} minutes",
        tokens=limits.tokens,
        steps=limits.steps,
        minutes=limits.minutes,
    )
    if limits.cost is not None:
        budget += tr(", cost {cost}", cost=f"{limits.cost:g} {limits.currency}".rstrip())
    may, size = tr("read {repo} at {base} and answer, but change nothing", **where), ""
    if mandate.branch:
        may = tr("push only {branch} of {repo}, based on {base}", branch=mandate.branch, **where)
        size = tr("at most {files:,} files and {lines:,} lines", files=limits.files, lines=limits.lines)
    elif mandate.reviews and mandate.start:
        may = tr(
            "review {commit} in {thread}, but neither change nor approve it",
            commit=mandate.start.commit[:12],
            thread=mandate.reviews,
        )
    quiet = tr(
        "nothing is posted unless the review has a finding"
        if mandate.reviews
        else "nothing is posted unless a check proves the change"
    )
    hosts = tr("as its owner grants") if mandate.machine else ", ".join(mandate.hosts) or tr("none")
    return [
        Detail("May", may),
        Detail("Size", size),
        Detail("Protected", ", ".join(limits.protected) if mandate.branch else ""),
        Detail(
            "Machine",
            tr("{machine}, the requester's own", machine=mandate.machine) if mandate.machine else "",
        ),
        Detail("Network", hosts),
        Detail("Tools", ", ".join(mandate.tools)),
        Detail("Budget", budget),
        Detail("Quiet", quiet if mandate.quiet else ""),
    ]


def breach_in_words(breach: Breach) -> str:
    if breach.kind == "answer_only":
        return tr("the Mandate allows only an answer")
    if breach.kind == "protected":
        return tr("it touches {paths}", paths=", ".join(breach.paths))
    return tr(
        "it has {size}, and the limit is {limit:,}",
        size=counted(breach.size, "file" if breach.kind == "files" else "line"),
        limit=breach.limit,
    )
