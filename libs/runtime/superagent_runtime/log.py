"""Reading the event log."""

from collections.abc import AsyncIterator, Collection, Iterable

from asyncpg import Record
from msgspec.structs import replace

from superagent_events import ticket
from superagent_events.base import Facts, Text, type_of
from superagent_events.effects import Requested
from superagent_events.event import GENESIS, NO_TEXT, Event, Row, read, read_text
from superagent_runtime.database import Pool

PAGE = 1_000
_ROW = "envelope, facts, text_digest, hash"
_TEXT = "coalesce(text, (SELECT content FROM blobs WHERE blobs.id = encode(text_digest, 'hex'))) AS text"


class Log:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool

    async def head(self) -> tuple[int, bytes]:
        last = await self._pool.fetchrow("SELECT position, hash FROM events ORDER BY position DESC LIMIT 1")
        return (last["position"], last["hash"]) if last else (0, GENESIS)

    async def rows(self, after: int) -> list[Row]:
        """The next page."""
        query = f"SELECT {_ROW} FROM events WHERE position > $1 ORDER BY position LIMIT {PAGE}"
        return [_row(record) for record in await self._pool.fetch(query, after)]

    async def scan(self, after: int = 0) -> AsyncIterator[Event]:
        """To the end of the log, without text."""
        while rows := await self.rows(after):
            for row in rows:
                event = read(row)
                after = event.position
                yield event

    async def known(self, ids: Iterable[str]) -> set[str]:
        return {
            record[0]
            for record in await self._pool.fetch("SELECT id FROM events WHERE id = ANY($1)", list(ids))
        }

    async def requested(self, marker: str) -> bool:
        query = "SELECT EXISTS (SELECT FROM events WHERE marker = $1 AND type = $2)"
        return bool(await self._pool.fetchval(query, marker, type_of(Requested)))

    async def get(self, id: str) -> Event | None:
        """With its text."""
        return next(iter(await self.select(ids=[id], text=True)), None)

    async def text(self, id: str) -> Text:
        """Empty if it was erased."""
        event = await self.get(id)
        return event.text if event else {}

    async def texts(self, ids: Collection[str]) -> dict[str, Text]:
        """As `text`, for many. It is quicker than `select`, as it reads no facts."""
        query = f"SELECT id, {_TEXT} FROM events WHERE id = ANY($1)"
        return {name: read_text(text) for name, text in (await self._pool.fetch(query, ids) if ids else [])}

    async def select(
        self,
        *,
        ids: Iterable[str] | None = None,
        causes: Iterable[str] | None = None,
        thread: str | None = None,
        ticket: str | None = None,
        url: str | None = None,
        types: Iterable[type[Facts] | str] | None = None,
        after: int | None = None,
        before: int | None = None,
        first: int | None = None,
        last: int | None = None,
        text: bool = False,
    ) -> list[Event]:
        """The events that match every filter given, or the `first` or `last` so many, oldest first."""
        filters = {
            "id = ANY({})": None if ids is None else list(ids),
            "cause = ANY({})": None if causes is None else list(causes),
            "thread = {}": thread,
            "ticket = {}": ticket,
            "url = {}": url,
            "type = ANY({})": types and [each if isinstance(each, str) else type_of(each) for each in types],
            "position > {}": after,
            "position < {}": before,
        }
        given = {clause: value for clause, value in filters.items() if value is not None}
        where = " AND ".join(clause.format(f"${n}") for n, clause in enumerate(given, 1)) or "true"
        records = await self._pool.fetch(
            f"SELECT {_ROW}{f', {_TEXT}' if text else ''} FROM events WHERE {where}"
            f" ORDER BY position {'DESC' if last else ''} LIMIT ${len(given) + 1}",
            *given.values(),
            last or first,
        )
        return [_event(record) for record in (reversed(records) if last else records)]

    async def ticket(self, id: str) -> ticket.Ticket | None:
        """Also one that settled long ago."""
        return ticket.replay(await self.select(ticket=id))


def _row(record: Record) -> Row:
    return Row(envelope=record[0], facts=record[1], text_digest=record[2], hash=record[3])


def _event(record: Record) -> Event:
    event = read(_row(record))
    if len(record) == 4 or record["text_digest"] == NO_TEXT:
        return event
    return replace(event, text=read_text(record["text"]), erased=record["text"] is None)
