"""Turns any event into an item of a timeline."""

from msgspec.structs import replace

from superagent_events import effects, work
from superagent_events.event import Event
from superagent_events.ticket import usage_of
from superagent_views.language import tr
from superagent_views.timeline.decisions import decision_item
from superagent_views.timeline.deliveries import delivery_item, effect_in_words
from superagent_views.timeline.item import TimelineItem
from superagent_views.timeline.recipes import recipe_item
from superagent_views.timeline.steps import step_item
from superagent_views.timeline.system import machine_item, system_item
from superagent_views.timeline.triggers import trigger_item
from superagent_views.timeline.work import work_item


def entry_of(event: Event) -> TimelineItem:
    builders = (
        machine_item,
        trigger_item,
        decision_item,
        work_item,
        step_item,
        recipe_item,
        delivery_item,
    )
    parts = next(filter(None, (build(event) for build in builders)), None) or system_item(event)
    if isinstance(event.facts, work.Step) and event.facts.agent:
        parts["summary"] = tr("Sub-agent {n}: {summary}", n=event.facts.agent, summary=parts["summary"])
    if isinstance(event.facts, work.Checked) and (machine := event.facts.machine):
        parts["summary"] = tr("As {machine} reported: {summary}", machine=machine, summary=parts["summary"])
    return TimelineItem(
        position=event.position,
        id=event.id,
        at=event.at,
        ticket=event.ticket,
        usage=usage_of(event),
        erased=event.erased,
        **parts,
    )


def delivery_of(request: Event, receipt: Event | None, *, held: bool) -> TimelineItem:
    """A requested effect together with what became of it."""
    assert isinstance(request.facts, effects.Requested)
    entry, what = entry_of(request), effect_in_words(request.facts, request.thread)
    if receipt is None or not isinstance(done := receipt.facts, effects.Receipt):
        return replace(
            entry,
            summary=tr("Waiting for approval: {what}." if held else "Not yet delivered: {what}.", what=what),
        )
    outcome = entry_of(receipt)
    return replace(
        entry,
        summary=tr("{status}: {what}.", status=tr(done.status.capitalize()), what=what),
        details=entry.details + outcome.details,
        tone=outcome.tone,
        url=done.url,
    )
