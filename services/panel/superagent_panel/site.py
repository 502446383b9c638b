"""What every page needs: the visitor, what they may read, and rendering."""

import asyncio
import contextlib
import re
import time
import uuid
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from pathlib import Path
from typing import Annotated
from urllib.parse import urlencode

import asyncpg
import jinja2
from fastapi import Depends, HTTPException, Query, Request
from fastapi.responses import HTMLResponse

from superagent_events.base import fingerprint
from superagent_events.event import Event
from superagent_events.mandate import Mandate
from superagent_events.ticket import Ticket, replay
from superagent_events.triggers import Trigger
from superagent_events.world import World
from superagent_panel import languages, wording
from superagent_panel.auth.audience import world_for
from superagent_panel.auth.oidc import Provider
from superagent_panel.auth.reading import VisibleLog, VisibleTables
from superagent_panel.auth.sessions import Sessions
from superagent_panel.auth.tokens import Tokens
from superagent_panel.auth.visitor import Visitor
from superagent_panel.health import Health, Trouble
from superagent_panel.markdown import markdown
from superagent_panel.projection.projector import progress
from superagent_panel.projection.queries import NEWEST, introductions
from superagent_runtime.base.text import one_line
from superagent_runtime.log.tallies import load_names, load_tallies
from superagent_runtime.service.runtime import Runtime
from superagent_runtime.sources.locating import candidates
from superagent_views.figures import Report, report_of
from superagent_views.language import TRANSLATIONS, counted, tr
from superagent_views.timeline.item import TimelineItem

Key = Annotated[int, Query(ge=0, le=NEWEST)]
Typed = Annotated[str, Query(max_length=2_000, pattern=r"^[^\x00]*$")]
_CATCH_UP_SECONDS = 1.0

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_TEMPLATES.globals["text_of"] = lambda event: event.facts.Text.of(event.text)
_TEMPLATES.globals["tr"] = wording.tr_markup
_TEMPLATES.filters |= {"counted": counted, "markdown": markdown, "one_line": one_line} | {
    name: getattr(wording, name)
    for name in ("ago", "brief", "amount", "duration", "money", "place", "readable", "spending", "web_link")
}


def own_path(path: str) -> str:
    """The path, unless a browser would take it for another site's address."""
    return path if re.fullmatch(r"/(?![/\\])[!-~]*", path) else "/"


@dataclass(frozen=True)
class Site:
    runtime: Runtime
    tokens: Tokens
    health: Health
    sessions: Sessions
    provider: Provider | None
    tallying: asyncio.Lock = field(default_factory=asyncio.Lock)
    """The first reading of a long log takes a while, and whoever waits for it can use its snapshot."""

    def troubles(self) -> list[Trouble]:
        runtime = self.runtime
        return self.health.troubles(
            runtime.live.world, runtime.config, datetime.now(UTC), connected=runtime.bus.is_connected
        )

    def version(self) -> str:
        """A value that changes whenever a page may have. It reads no events, so open pages can poll it."""
        return fingerprint(self.runtime.live.world.hash, self.troubles(), time.time() // 60)


class Visit:
    """One request. Whatever a page reads through it is limited to what the visitor may see."""

    def __init__(self, request: Request) -> None:
        self.request = request
        self.site: Site = request.app.state.site
        self.cookie = request.cookies.get(self.site.tokens.cookie_name, "")
        self.visitor: Visitor | None = getattr(request.state, "visitor", None)
        self._places = self.visitor.places if self.visitor else frozenset()
        self.log = VisibleLog(self.site.runtime.log, self._places, self.sees_steps)
        self.db = VisibleTables(self.site.runtime.pool, self._places)
        self.bus = self.site.runtime.bus
        self.language = languages.language_of(
            request.query_params.get("lang"),
            request.cookies.get(languages.COOKIE),
            accepted=request.headers.get("accept-language", ""),
        )
        TRANSLATIONS.set(languages.translations_of(self.language))
        self._version = self.site.version()  # Taken before any reading, so that no change is missed.
        self._behind: tuple[int, int] | None = None

    @property
    def world(self) -> World:
        world = self.site.runtime.live.world
        return world if self._places is None else world_for(world, self._places)

    def sees_steps(self, mandate: Mandate) -> bool:
        return self.visitor is not None and self.visitor.sees_steps(self.site.runtime.live.world, mandate)

    def troubles(self) -> list[Trouble]:
        return self.site.troubles() if self._places is None else []

    async def ticket(self, name: str) -> Ticket:
        """Raises 404 for a hidden Ticket, as for one that does not exist."""
        if ticket := self.world.tickets.get(name) or replay(await self.log.select(ticket=name)):
            return ticket
        raise HTTPException(404, tr("There is no {name}.", name=name))

    async def blob(self, id: str) -> bytes | None:
        """The id must come from an event that `log` gave, never from the request."""
        return await self.site.runtime.blobs.get(id)

    async def locate(self, typed: str) -> list[Event]:
        return await candidates(self.log, typed)

    async def figures(self, first: date, last: date) -> Report:
        log = self.site.runtime.log
        async with self.site.tallying:
            tallies = await load_tallies(log)
        names = await load_names(log, tallies)
        return report_of(tallies, names, first, last, self._places)

    async def projection(self) -> bool:
        """Waits briefly for the projection to catch up with the World. False if there is none to read yet."""
        deadline, wanted = time.monotonic() + _CATCH_UP_SECONDS, self.site.runtime.live.world.position
        while (at := await progress(self.site.runtime.pool)) is None or at.position < wanted:
            if time.monotonic() > deadline:
                self._version, self._behind = "behind", (at.position if at else 0, wanted)
                break
            await asyncio.sleep(0.03)
        return at is not None

    async def events(self, *ids: str) -> dict[str, Event]:
        """Reads events with their text, uncached, so that erased text is gone from every page at once."""
        found = await self.log.select(ids=ids, text=True) if ids else []
        return {event.id: event for event in found}

    async def names(self, *people: str) -> dict[str, str]:
        """What to call each of these ids or handles."""
        said: dict[str, str] = {}
        # The projection may be missing while it is rebuilt.
        with contextlib.suppress(asyncpg.UndefinedTableError):
            said = await introductions(self.db, people) if people else {}
        events = await self.events(*said.values())
        names = {who: Trigger.Text.of(events[id].text).author for who, id in said.items() if id in events}
        names |= {account: each.name for each in self.world.policy.people for account in each.accounts}
        return {each: one_line(names.get(each) or wording.place(each), 60) for each in people}

    async def names_in(self, entries: Iterable[TimelineItem]) -> dict[str, str]:
        return await self.names(
            *{id for each in entries for id in wording.OUTSIDE_NAME.findall(each.summary)}
        )

    async def render(self, template: str, /, *, status: int = 200, **values: object) -> HTMLResponse:
        request = self.request
        query = {name: value for name, value in request.query_params.items() if name != "lang"}
        here = f"{request.url.path}?{urlencode(query)}".removesuffix("?")

        def link(**changes: object) -> str:
            return f"{request.url.path}?{urlencode(query | changes)}"

        common = {
            "visitor": self.visitor,
            "may_act": bool(self.visitor and self.visitor.may_act),
            "once": uuid.uuid4().hex,
            "here": own_path(here) if request.method == "GET" else "/",
            "link": link,
            "language": self.language,
            "languages": languages.LANGUAGES,
            "version": self._version,
            "behind": self._behind,
            "paused": self.site.runtime.live.world.paused,
        }
        page = await asyncio.to_thread(lambda: _TEMPLATES.get_template(template).render(common | values))
        response = HTMLResponse(page, status)
        if request.query_params.get("lang") == self.language:
            response.set_cookie(languages.COOKIE, self.language, max_age=365 * 86_400, httponly=True)
        return response


async def signed_in(request: Request) -> Visit:
    visit = Visit(request)
    if visit.visitor is None:
        raise HTTPException(401)
    return visit


SignedIn = Annotated[Visit, Depends(signed_in)]


async def _sees_all(visit: SignedIn) -> Visit:
    if not (visit.visitor and visit.visitor.sees_all):
        raise HTTPException(403, tr("This page is not for viewers."))
    return visit


SeesAll = Annotated[Visit, Depends(_sees_all)]
