"""The lines that `log --json` writes, and reading a file of them as if it were the log."""

import codecs
import contextlib
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import IO, Any, Unpack

import msgspec
from msgspec.structs import replace

from superagent_cli.audit.records import LOOKUP, UNREADABLE, Archive, DamagedError, Database, Record
from superagent_cli.installation import located
from superagent_cli.sessions import reading
from superagent_events.base import Value
from superagent_events.event import Event, Row
from superagent_events.filters import Filters, conditions
from superagent_runtime.base.errors import UserError
from superagent_runtime.log.store import BLOB_MAX_BYTES
from superagent_views.timeline.entries import entry_of

LINE_MAX_BYTES = 4 * BLOB_MAX_BYTES
_CLAUSES = {"in": "{0} IN (SELECT value FROM json_each(?))", "holds": "instr({0}, ?)"}
_READABLE = (*LOOKUP, "version", "at", "producer", "trace", "facts", "text", "erased")


class _Stored(Value, frozen=True, kw_only=True):
    """An event's exact bytes, in base64, so that a tool that reformats the JSON does not change them."""

    envelope: bytes
    facts: bytes
    text: bytes | None
    text_digest: bytes


def line_of(record: Record) -> dict[str, Any]:
    """A damaged event is exported too, as it is the evidence."""
    row = record.row
    stored = _Stored(envelope=row.envelope, facts=row.facts, text=record.text, text_digest=row.text_digest)
    try:
        readable = record.readable() | {"summary": entry_of(record.event()).summary}
    except (DamagedError, *UNREADABLE):
        readable = record.claims
    return readable | {"hash": row.hash.hex(), "stored": stored}


def record_of(line: bytes) -> Record:
    fields = msgspec.json.decode(line, type=dict[str, Any])
    stored = msgspec.convert(fields["stored"], _Stored)
    digest = bytes.fromhex(fields["hash"])
    row = Row(envelope=stored.envelope, facts=stored.facts, text_digest=stored.text_digest, hash=digest)
    return Record(
        row=row, text=stored.text, claims={name: fields[name] for name in _READABLE if name in fields}
    )


class Export:
    """An export file. Its index is built in a temporary file while it is read, so memory stays constant."""

    def __init__(self, file: IO[bytes], index: sqlite3.Connection) -> None:
        self._file, self._index = file, index
        index.execute(f"CREATE TABLE events (start INTEGER PRIMARY KEY, facts, {', '.join(LOOKUP)})")
        for column in ("position", "id"):
            index.execute(f"CREATE INDEX by_{column} ON events ({column})")

    async def records(self) -> AsyncIterator[Record]:
        start = len(codecs.BOM_UTF8) if self._line(0).startswith(codecs.BOM_UTF8) else 0
        number = 0
        while line := self._line(start):
            number += 1
            if line.strip():
                yield self._indexed(line, start, number)
            start += len(line)

    def _line(self, start: int) -> bytes:
        self._file.seek(start)
        return self._file.readline(LINE_MAX_BYTES)

    def _indexed(self, line: bytes, start: int, number: int) -> Record:
        try:
            record = record_of(line)
            lookup = [record.claims.get(name) for name in LOOKUP]
            values = [start, record.row.facts, *lookup]
            self._index.execute(f"INSERT INTO events VALUES (?, ?{', ?' * len(LOOKUP)})", values)
        except (*UNREADABLE, KeyError, TypeError, ValueError, OverflowError, sqlite3.ProgrammingError):
            raise DamagedError(
                f"Line {number} is not an event as `superagent log --json` writes it, one a line in UTF-8."
            ) from None
        return record

    async def select(
        self,
        *,
        first: int | None = None,
        last: int | None = None,
        text: bool = False,
        **filters: Unpack[Filters],
    ) -> list[Event]:
        clauses, values = [], []
        for column, operator, value in conditions(filters):
            clauses.append(_CLAUSES.get(operator, "{0} {1} ?").format(column, operator))
            values.append(msgspec.json.encode(value).decode() if operator == "in" else value)
        starts = self._index.execute(
            f"SELECT start FROM events WHERE {' AND '.join(clauses) or 1}"
            f" ORDER BY position {'DESC' if last else ''} LIMIT ?",
            [*values, last or first or -1],
        ).fetchall()
        events = (record_of(self._line(start)).event() for (start,) in (starts[::-1] if last else starts))
        return [event if text else replace(event, text={}, erased=False) for event in events]


@contextlib.contextmanager
def open_export(path: Path) -> Iterator[Export]:
    """`-` is standard input."""
    with contextlib.ExitStack() as stack:
        try:
            file: IO[bytes] = sys.stdin.buffer if str(path) == "-" else stack.enter_context(path.open("rb"))
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}.") from None
        if not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        yield Export(file, stack.enter_context(contextlib.closing(sqlite3.connect(""))))


@contextlib.asynccontextmanager
async def open_archive(
    file: Path | None, config: Path | None, state_dir: Path | None
) -> AsyncIterator[Archive]:
    """Opens the export `file`, or else the log. An export needs no config, state or server."""
    if file:
        with open_export(file) as export:
            yield export
    else:
        async with reading(located(config, state_dir)) as pool:
            yield Database(pool)
