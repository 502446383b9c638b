"""Tickets, notes and search."""

import contextlib
import re
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import RedirectResponse

from superagent_events.decisions import Noted
from superagent_events.event import Event
from superagent_events.ticket import Ticket
from superagent_events.words import ticket_named
from superagent_panel.projection import queries
from superagent_panel.projection.fold import Summary, searched_in
from superagent_panel.projection.queries import NEWEST, Page, page_of
from superagent_panel.projection.terms import terms_of
from superagent_panel.site import Key, SignedIn, Typed
from superagent_panel.ticket_status import TicketStatus, closed_status, status_of
from superagent_panel.wording import brief
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.text import one_line
from superagent_runtime.sources.locating import ticket_of_code
from superagent_views.language import tr, tr_later
from superagent_views.timeline.entries import entry_of
from superagent_views.timeline.work import CLOSED, SUCCEEDED

router = APIRouter()
_CODE = re.compile(r"[0-9a-f]{7,64}|[^\s/]*/\S+")
"""What may be a commit or a branch. Looking one up is too slow to try for every word."""


class State(NamedTuple):
    label: str
    holds: Callable[[Ticket, TicketStatus], bool] | None = None
    """Picks from the open Tickets."""
    closed: Sequence[str] | None = None
    """Picks from the closed ones, by why they closed."""


STATES = {
    "open": State(tr_later("Open"), lambda ticket, status: True),
    "needs": State(tr_later("Needs a person"), lambda ticket, status: status.needs_person),
    "running": State(tr_later("Running"), lambda ticket, status: ticket.state == "running"),
    "queued": State(tr_later("Queued"), lambda ticket, status: ticket.state == "queued"),
    "review": State(tr_later("In review"), lambda ticket, status: status.label == "In review"),
    "done": State(tr_later("Done"), closed=SUCCEEDED),
    "ended": State(
        tr_later("Ended with no result"), closed=[each for each in CLOSED if each not in SUCCEEDED]
    ),
}


@router.get("/tickets")
async def tickets(
    visit: SignedIn, before: Key = NEWEST, repo: Typed = "", person: Typed = "", state: Typed = ""
) -> Response:
    if state and state not in STATES:
        raise HTTPException(400, tr("`state` must be one of {states}.", states=", ".join(STATES)))
    world, wanted = visit.world, STATES.get(state, State(""))
    # A person with linked accounts is one choice.
    owners = {account: each.id for each in world.policy.people for account in each.accounts}
    person = owners.get(person, person)
    page: Page[Summary] = Page([], None)
    repos, requesters = list[str](), list[str]()
    if await visit.projection():
        repos, requesters = await queries.choices(visit.db)
        holds = wanted.holds
        page = await queries.tickets(
            visit.db,
            before,
            number=[int(each.id[1:]) for each in world.open_tickets() if holds(each, status_of(world, each))]
            if holds
            else None,
            closed=wanted.closed,
            repo=[repo] if repo else None,
            requester=[each for each in requesters if owners.get(each, each) == person] if person else None,
        )

    def standing(summary: Summary) -> TicketStatus:
        live = world.tickets.get(summary.id)
        return status_of(world, live) if live else closed_status(summary.closed or "")

    people = {owners.get(each, each) for each in requesters} | ({person} - {""})
    names = await visit.names(*people, *(each.requester for each in page.rows))
    return await visit.render(
        "tickets.html",
        page=page,
        chosen={"repo": repo, "person": person, "state": state},
        repos=[(each, each) for each in sorted({*repos, repo} - {""})],
        people=_told_apart({each: names[each] for each in people}),
        states=[(name, tr(each.label)) for name, each in STATES.items()],
        names=names,
        standings={each.id: standing(each) for each in page.rows},
        opened=await visit.events(*(each.opened for each in page.rows)),
    )


def _told_apart(names: dict[str, str]) -> list[tuple[str, str]]:
    """Choices in the order of their names. Namesakes also show their account."""
    times = Counter(name.casefold() for name in names.values())
    choices = [
        (id, name if times[name.casefold()] == 1 else f"{name} ({brief(id)})") for id, name in names.items()
    ]
    return sorted(choices, key=lambda each: each[1].casefold())


@router.get("/notes")
async def notes(visit: SignedIn, q: Typed = "", before: Key = NEWEST) -> Response:
    """Searches the notes without an index, since a repository has at most a few hundred."""
    kept = list(reversed(visit.world.notes.items()))
    events = await visit.events(*(note.event for _, note in kept))
    rows = [
        (name, note, events[note.event])
        for name, note in kept
        if int(name[1:]) < before
        and note.event in events
        and all(
            word in f"{name} {note.repo} {Noted.Text.of(events[note.event].text).note}".casefold()
            for word in q.casefold().split()
        )
    ]
    return await visit.render("notes.html", page=page_of(rows, lambda row: int(row[0][1:])), filter=q)


@router.get("/search")
async def search(visit: SignedIn, q: Typed = "", before: Key = NEWEST) -> Response:
    typed = q.strip()
    if (name := ticket_named(typed)) and int(name[1:]) <= visit.world.tickets_opened:
        return RedirectResponse(f"/tickets/{name}", 303)
    if _CODE.fullmatch(typed):
        with contextlib.suppress(UserError):  # Several commits start like this.
            if name := await ticket_of_code(visit.log, typed):
                return RedirectResponse(f"/tickets/{name}", 303)
    # A bare number is more often an issue's or an error's than a position in the log.
    if not typed.isdecimal() and (named := await visit.locate(typed)):
        return RedirectResponse(f"/events/{named[0].position}", 303)
    page = await queries.search(visit.db, typed, before) if await visit.projection() else Page([], None)
    events = await visit.events(*(row["id"] for row in page.rows))
    found = [each for row in page.rows if (each := events.get(row["id"])) and not each.erased]
    hits = [(entry_of(each), _passage(each, terms_of(typed))) for each in found]
    names = await visit.names_in(entry for entry, _ in hits)
    return await visit.render("search.html", page=Page(hits, page.older), q=typed, names=names)


def _passage(event: Event, terms: list[str]) -> list[str]:
    """The words around the first match, split so that every second piece is a match."""
    texts = dict.fromkeys(filter(None, searched_in(event)))
    text = " · ".join(re.sub(r"^```\w+$|`+|^#+ ", "", each, flags=re.MULTILINE) for each in texts)
    wanted = re.compile(f"({'|'.join(map(re.escape, terms))})", re.IGNORECASE)
    start = max(0, match.start() - 80) if (match := wanted.search(text)) else 0
    return wanted.split(("…" if start else "") + one_line(text[start:], 240))
