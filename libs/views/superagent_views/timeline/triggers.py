"""Words for what people and bots did."""

from superagent_events import decisions, triggers
from superagent_events.event import Event
from superagent_events.gate import asker_of
from superagent_views.language import tr, tr_later
from superagent_views.timeline.item import Detail, Parts, item

_WITHDRAWN: dict[triggers.Withdrawal, str] = {
    "deleted": tr_later("A message of {author} in {thread} was deleted."),
    "unassigned": tr_later("The assignment by {author} in {thread} was removed."),
    "issue_deleted": tr_later("The issue {thread}, in which {author} wrote, was deleted."),
    "closed": tr_later("{editor} closed the issue {thread}, in which {author} wrote."),
    "closed_by_author": tr_later("{editor} closed their issue {thread}, in which {author} wrote."),
}
_DID = {
    "message": tr_later("{who} wrote in {thread}."),
    "opened": tr_later("{who} opened {thread}."),
    "review": tr_later("{who} reviewed {thread}."),
    "assigned": tr_later("{who} made an assignment in {thread}."),
    "ci": tr_later("{who} reported on {thread}."),
    "merged": tr_later("{who} merged {thread}."),
    "closed": tr_later("{who} closed {thread}."),
    "reopened": tr_later("{who} reopened {thread}."),
    "schedule": tr_later("{who} came due in {thread}."),
}


def operator_of(event: Event) -> str:
    """Who acted. People choose their own display name, so the id stands beside it."""
    if not (person := decisions.signed_by(event.facts)):
        return tr("The operator")
    name = triggers.Trigger.Text.of(event.text).author
    return f"{name} ({person.id})" if name else person.id


def trigger_item(event: Event) -> Parts | None:
    if not isinstance(trigger := event.facts, triggers.Trigger):
        return None
    text, thread = trigger.Text.of(event.text), event.thread
    who, name = asker_of(trigger).handle, text.author
    if name and asker_of(trigger) == trigger.actor and name.lower() != who.rpartition(":")[2]:
        who = f"{name} ({who})"
    summary = tr(_DID.get(trigger.kind, _DID["message"]), who=who, thread=thread)
    if trigger.place == triggers.OPERATOR:
        summary = tr(
            "{who} asked for work." if trigger.kind == "ask" else "{who} wrote.", who=operator_of(event)
        )
    elif trigger.conflict:
        summary = tr("The pull request {thread} conflicts with its base.", thread=thread)
    elif trigger.checks:
        result, commit = tr("passed" if trigger.checks.passed else "failed"), trigger.checks.commit[:12]
        summary = tr("CI {result} on {commit} in {thread}.", result=result, commit=commit, thread=thread)
    elif trigger.as_reviewer:
        summary = tr("{who} made the agent a reviewer of {thread}.", who=who, thread=thread)
    elif trigger.edit:
        summary = tr(
            _WITHDRAWN[trigger.withdrawal]
            if trigger.withdrawal
            else "{editor} edited a message of {author} in {thread}.",
            editor=trigger.editor.handle if trigger.editor else tr("Someone"),
            author=trigger.actor.handle,
            thread=thread,
        )
    details = (
        Detail("Title", text.title),
        Detail("Said", text.body),
        Detail("Attached", ", ".join(text.attachment.values())),
    )
    return item("trigger", summary, *details, url=trigger.url)
