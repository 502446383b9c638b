"""What the Router decided, what each rule would do, and who was turned away."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Any, NamedTuple, get_args

from fastapi import APIRouter, Response

from superagent_events.decisions import Decision
from superagent_events.event import Event
from superagent_events.gate import asker_of
from superagent_events.policy import is_group
from superagent_events.triggers import Actor, Trigger
from superagent_panel.projection import queries
from superagent_panel.projection.queries import NEWEST, Page
from superagent_panel.site import Key, SeesAll, SignedIn, Typed
from superagent_views.timeline.decisions import reason_of

router = APIRouter()
RULE_DAYS = 30


class Asker(NamedTuple):
    actor: Actor
    name: str
    message: Event
    times: int
    allowed: bool
    decided: bool

    @property
    def listable(self) -> bool:
        """False for a login such as `write`, which in `policy.allowed` would mean a whole group."""
        return not is_group(self.actor.handle)


@router.get("/decisions")
async def decisions(
    visit: SignedIn, before: Key = NEWEST, kind: Decision | None = None, rule: Typed = ""
) -> Response:
    kind = kind or ("would-accept" if rule else None)
    page: Page[Any] = Page([], None)
    if await visit.projection():
        page = await queries.decisions(visit.db, before, kind, rule)
    events = await visit.events(*(row[name] for row in page.rows for name in ("id", "trigger")))
    page = Page([row for row in page.rows if row["id"] in events and row["trigger"] in events], page.older)
    reasons = {row["id"]: reason_of(events[row["id"]]) for row in page.rows}
    return await visit.render(
        "decisions.html",
        page=page,
        events=events,
        reasons=reasons,
        kind=kind,
        rule=rule,
        kinds=get_args(Decision),
    )


@router.get("/decisions/rules")
async def rules(visit: SignedIn) -> Response:
    counts, policy = Counter[str](), visit.world.policy
    if await visit.projection():
        since = datetime.now(UTC).date() - timedelta(RULE_DAYS - 1)
        counts = await queries.rule_counts(visit.db, since)
    return await visit.render("rules.html", policy=policy, counts=counts, days=RULE_DAYS)


@router.get("/decisions/refused")
async def refused(visit: SeesAll, before: Key = NEWEST) -> Response:
    page = await queries.askers(visit.db, before) if await visit.projection() else Page([], None)
    events, rows = await visit.events(*(row.trigger for row, _ in page.rows)), []
    for row, decided in page.rows:
        message = events[row.trigger]
        trigger = message.facts
        assert isinstance(trigger, Trigger)
        actor = asker_of(trigger)
        name = Trigger.Text.of(message.text).author if actor == trigger.actor else ""
        allowed = visit.world.allows(actor, trigger.place)
        rows.append(
            Asker(actor, name or actor.handle.partition(":")[2], message, row.times, allowed, decided)
        )
    return await visit.render("refused.html", page=Page(rows, page.older))
