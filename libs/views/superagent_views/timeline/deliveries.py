"""Words for effects and their receipts."""

from superagent_events import effects
from superagent_events.event import Event
from superagent_views.language import counted, tr
from superagent_views.timeline.item import Detail, Parts, item


def effect_in_words(request: effects.Requested, thread: str | None) -> str:
    match action := request.action:
        case effects.Reply(review=effects.Review(commit=commit, findings=findings)):
            found = counted(len(findings), "finding")
            return tr(
                "a review of {commit} in {thread}, with {findings}",
                commit=commit[:12],
                thread=thread,
                findings=found,
            )
        case effects.Reply(resolves=True):
            return tr(
                "an answer that resolves the review thread {anchor} in {thread}",
                anchor=action.anchor,
                thread=thread,
            )
        case effects.Reply():
            words = {"reply": tr(action.purpose), "thread": thread}
            if request.joins:
                return tr(
                    "one {reply} in {thread}, joined from {parts}",
                    parts=counted(len(request.joins), "part"),
                    **words,
                )
            return tr(
                "its part of a {reply} in {thread}" if request.is_part else "a {reply} in {thread}", **words
            )
        case effects.Push(branch=branch, repo=repo):
            return tr(
                "a push of {commit} to {branch} of {repo}",
                commit=action.change.commit[:12],
                branch=branch,
                repo=repo,
            )
        case effects.Propose(base=base, repo=repo):
            what = tr(
                "a draft pull request into {base} of {repo}"
                if action.draft
                else "a pull request into {base} of {repo}",
                base=base,
                repo=repo,
            )
            return tr("an update of {pull}", pull=what) if action.pull else what


def delivery_item(event: Event) -> Parts | None:
    match event.facts:
        case effects.Requested() as request:
            summary = tr("Requested: {what}.", what=effect_in_words(request, event.thread))
            text = request.Text.of(event.text)
            body = Detail("Text", text.body, isinstance(request.action, effects.Propose))
            comments = (Detail("Line comment", words) for words in text.comment.values())
            return item("delivery", summary, Detail("Title", text.title), body, *comments)
        case effects.Overdue():
            return item("delivery", tr("A result has waited too long for its siblings."), minor=True)
        case effects.Approved(by=by):
            return item("delivery", tr("{who} approved the push.", who=by.handle))
        case effects.Withdrawn(effect=effect):
            return item("delivery", tr("Withdrawn: {what}.", what=effect), minor=True)
        case effects.Receipt(effect=effect, status=status, url=url):
            tone = {"delivered": "good", "failed": "bad"}.get(status, "plain")
            error = Detail("Error", event.facts.Text.of(event.text).error)
            return item("delivery", f"{tr(status.capitalize())}: {url or effect}", error, tone=tone, url=url)
    return None
