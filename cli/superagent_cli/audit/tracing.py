"""Finding, in the database, all that an erasure must remove."""

import contextlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import msgspec
from msgspec.structs import replace

from superagent_cli.audit.copies import QUOTATION_MIN_CHARACTERS, Copies, Wording, message_of
from superagent_cli.audit.records import UNREADABLE, Database
from superagent_cli.audit.traces import Traces
from superagent_events.base import Facts
from superagent_events.decisions import Erased, Expired, signed_by
from superagent_events.effects import Receipt
from superagent_events.event import Event
from superagent_events.fold import evolve
from superagent_events.parking import Parked, message_facts, parked_id
from superagent_events.policy import PolicyChanged
from superagent_events.triggers import Actor, Pinned, Trigger
from superagent_events.work import Extras, ModelResponded, Prompted, Ran, Reported
from superagent_events.world import World
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.text import one_line
from superagent_runtime.config.names import account
from superagent_runtime.config.settings import Config
from superagent_runtime.config.sources import installed
from superagent_runtime.sources import locating
from superagent_views import story

_NOT_WORDS = ("author", "call", "tool", "status", "kind", "started", "ended")
_LISTED_MAX = 20
_TEXTS_AT_ONCE = 100
_SOUGHT_MIN_BYTES = 8
_SOUGHT_MAX = 20
"""Only this many of the longest texts are looked for elsewhere, as each search reads the whole log."""
_SEARCH_SECONDS = 3600

_WITH_TEXT = """
SELECT id FROM events WHERE id = ANY($1)
AND (text IS NOT NULL OR EXISTS (SELECT FROM blobs WHERE blobs.id = encode(text_digest, 'hex')))
"""
_WITH_WORDS = (
    "SELECT id FROM events WHERE position($1 IN text) > 0 AND id <> ALL($2) ORDER BY position LIMIT $3"
)
_STEPS_NAMING = """
SELECT id FROM events WHERE type IN ('step.prompted', 'step.ran') AND position($1 IN facts) > 0
"""
_TRIGGERS_NAMING = """
SELECT id FROM events WHERE position($1 IN facts) > 0
    AND type IN ('trigger', 'message.parked', 'trigger.reconsidered', 'note.removed', 'system.paused')
"""
# Long text is stored before it is sent, so a message that was refused leaves a blob that no event names.
_LONG_TEXTS = """
SELECT blobs.id, (SELECT events.id FROM events WHERE text_digest = decode(blobs.id, 'hex')) FROM blobs
WHERE CASE WHEN substr(content, 1, 8) = '{"salt":' THEN position($1 IN content) > 0 END
"""


@dataclass(frozen=True)
class Target:
    originals: list[Event]
    """The events to erase, with their text, so that copies are still recognised after it is erased."""
    posts: dict[str, str] = field(default_factory=dict)
    """The link of each message that a Worker read from the forge, by id. Such a post may have no event."""
    readers: list[Event] = field(default_factory=list)
    """The steps that read those posts, with their text."""

    @property
    def messages(self) -> list[str]:
        """The ids under which a step may quote the target."""
        said = filter(None, map(message_of, self.originals))
        return list(dict.fromkeys((*self.posts, *said)))

    @property
    def texts(self) -> list[str]:
        read = (Extras.of(step.text).quoted.get(id) for step in self.readers for id in self.posts)
        return [*(words for event in self.originals for words in _written_in(event)), *filter(None, read)]

    @property
    def has_attachments(self) -> bool:
        """A model's copy of an image or a file cannot be recognised by the message's words."""
        triggers = (each.facts for each in self.originals if each.text and isinstance(each.facts, Trigger))
        return any(attachment.blob for trigger in triggers for attachment in trigger.attachments)


def _written_in(event: Event) -> Iterator[str]:
    """An event's own words, without what many events share: a bare command, or the JSON around them."""
    if isinstance(event.facts, Trigger) and event.facts.command:
        return
    for name, words in event.text.items():
        if name == "arguments" or (name == "message" and isinstance(event.facts, ModelResponded)):
            yield from _strings_in(words)
        elif name not in _NOT_WORDS and not name.startswith("writers."):
            yield words


def _strings_in(value: object) -> Iterator[str]:
    match value:
        case str() if value.startswith("{"):
            try:
                yield from _strings_in(msgspec.json.decode(value))
            except UNREADABLE:
                yield value
        case str() if value:
            yield value
        case {"role": _, **rest}:
            yield from _strings_in(rest)
        case {"function": {"arguments": arguments}}:
            yield from _strings_in(arguments)
        case dict() | list():
            for part in value.values() if isinstance(value, dict) else value:
                yield from _strings_in(part)


@dataclass(frozen=True)
class Plan:
    events: list[Event]
    """The events that still have text, latest first, so an interrupted erasure still has its originals."""
    blobs: list[str]
    copies: Copies
    holding: list[Event]
    """Every event that holds or held something of the text."""


async def target_of(log: Database, typed: str) -> Target:
    typed = typed.strip().strip("<>")
    names = locating.spellings_of(typed) if _is_link(typed) else [typed]
    posts, _ = await _read_from_forge(log, names)
    found = await locating.candidates(log, typed) or await log.select(ids=list(posts))
    found = found or await _parked_as(log, names)
    originals = await _originals(log, _one(found, typed)) if found or not posts else []
    return Target(originals, *await _read_from_forge(log, Target(originals, posts).messages))


async def _parked_as(log: Database, names: list[str]) -> list[Event]:
    """The parked messages with any of these ids or links. The log's index has neither yet."""
    wanted = {name.lower() for name in names if name}
    return [
        each
        for each in await log.select(types=[Parked])
        if wanted & {(each.cause or "").lower(), getattr(message_facts(each), "url", "").lower()}
    ]


async def target_of_person(log: Database, typed: str) -> Target:
    """Every revision of the messages that someone wrote or edited, and their posts that a Worker read.

    That covers each account that the latest Policy gives the same person.
    """
    name = bare = typed.strip().removeprefix("@")
    with contextlib.suppress(UserError):  # An id need not be one that a config could hold.
        name = account(name, Config(), "--person")
    people = await _people(log)
    accounts = people.get(bare.lower())
    if accounts is None:
        own = await _ids_of(log, name)
        theirs = (p for p in people.values() if p.keys() & {name, *own} or (not own and name in p.values()))
        accounts = next(theirs, {name: name})
    ids = {id for each in (*accounts, *_pseudonyms(accounts)) for id in await _ids_of(log, each)}
    if not ids:
        raise UserError(
            f"The log has nothing by {one_line(name, 200)!r}. Name a person as in `policy.allowed`,"
            " or by the id that `superagent log --json` shows."
        )
    written = [each for id in ids for each in await _written_by(log, id)]
    read = [each for id in ids for each in await _posts_by(log, id)]
    originals = await _with_forwards(log, [event for event, _ in written])
    names = {*Target(originals).messages, *(post for post, _ in read)}
    return Target(originals, *await _posts_among(log, await _forge_readers(log), names))


def _pseudonyms(accounts: Iterable[str]) -> Iterator[str]:
    for source, _, id in (each.partition(":") for each in accounts):
        if (spec := installed().get(source)) and spec.pseudonym:
            yield f"{source}:{spec.pseudonym(id)}"


async def _with_forwards(log: Database, events: list[Event]) -> list[Event]:
    """The events with their text. What a message forwards is a Trigger of its own, and is included."""
    forwards = {f"{message}:forwarded" for message in map(message_of, events) if message}
    return await log.select(ids={each.id for each in events} | forwards, text=True)


async def _people(log: Database) -> dict[str, dict[str, str]]:
    """Each person's accounts in the latest Policy, by lower-case name. They map pinned ids to logins."""
    world = World()
    for event in (*await log.select(types=[Pinned]), *await log.select(types=[PolicyChanged], last=1)):
        evolve(world, event)
    return {p.name.lower(): {world.pins.get(a, a): a for a in p.accounts} for p in world.policy.people}


async def _ids_of(log: Database, account: str) -> set[str]:
    """The id of whoever wrote under this login or id. Empty if nobody did."""
    ids = {actor.id for _, actor in await _written_by(log, account)}
    ids |= {writer.split()[0] for _, writer in await _posts_by(log, account)}
    if len(ids) > 1:
        raise UserError(f"Several people have had that login. Give one id: {', '.join(sorted(ids))}.")
    return ids


async def _written_by(log: Database, name: str) -> list[tuple[Event, Actor]]:
    found = await log.pool.fetch(_TRIGGERS_NAMING, name.encode(), timeout=_SEARCH_SECONDS)
    return [
        (event, actor)
        for event in await log.select(ids=[row[0] for row in found])
        for actor in _writers_of(message_facts(event))
        if name in (actor.id, actor.handle)
        or (name in actor.groups and ":group:" not in name and actor.signed_in)
    ]


def _writers_of(facts: Facts) -> list[Actor]:
    """A message's author and editor. Withdrawing a message, as by closing its issue, is not writing it."""
    if signer := signed_by(facts):
        return [signer]
    if not isinstance(facts, Trigger) or facts.withdrawal:
        return []
    return [facts.actor, *filter(None, [facts.editor])]


async def _forge_readers(log: Database) -> set[str]:
    return {row[0] for row in await log.pool.fetch(_STEPS_NAMING, b'"http', timeout=_SEARCH_SECONDS)}


async def _posts_by(log: Database, name: str) -> list[tuple[str, str]]:
    """The id of each of their posts that a step read from the forge, with its writer's id and handle."""
    steps, posts = list(await _forge_readers(log)), list[tuple[str, str]]()
    for start in range(0, len(steps), _TEXTS_AT_ONCE):
        for text in (await log.texts(steps[start : start + _TEXTS_AT_ONCE])).values():
            posts += [
                (id, writer)
                for id, writers in Extras.of(text).writers.items()
                for writer in writers.splitlines()
                if name in writer.split()
            ]
    return posts


def _is_link(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


async def _read_from_forge(log: Database, names: list[str]) -> tuple[dict[str, str], list[Event]]:
    """The posts with any of these ids or links that a step read from the forge, and those steps."""
    # The search starts at a link's last part, since people type owners and repositories in any case.
    needles = {f'{name.rpartition("/")[2]}"'.encode() for name in names if ":" in name and name.isprintable()}
    ids = {
        row[0]
        for each in needles
        for row in await log.pool.fetch(_STEPS_NAMING, each, timeout=_SEARCH_SECONDS)
    }
    return await _posts_among(log, ids, names)


async def _posts_among(
    log: Database, steps: Iterable[str], names: Iterable[str]
) -> tuple[dict[str, str], list[Event]]:
    wanted, posts, readers = {name.lower() for name in names}, dict[str, str](), set[str]()
    for step in await log.select(ids=steps):
        assert isinstance(step.facts, Prompted | Ran)
        id = ""
        for name in step.facts.quotes:  # A post's id is followed by its links. No other quote has any.
            if not _is_link(name):
                id = name
            elif not wanted.isdisjoint((id.lower(), name.lower())):
                posts.setdefault(id, name)
                readers.add(step.id)
    return posts, await log.select(ids=readers, text=True)


async def _originals(log: Database, event: Event) -> list[Event]:
    if isinstance(event.facts, Receipt) and event.facts.status == "delivered":  # A link to what was posted.
        [event] = await log.select(ids=[event.facts.effect])
    if isinstance(event.facts, Parked):  # The message itself, if it has been logged since.
        [event] = await log.select(ids=[event.cause or ""]) or [event]
    revisions = await story.revisions_of(log, message_of(event) or event.id)
    others = revisions or await _drafts_of(log, event)
    originals = await _with_forwards(log, [event, *others])
    if not any(each.text or each.erased for each in originals if each.id == event.id):
        raise UserError(f"Event {event.position} ({event.type}) has no text. Its facts are permanent.")
    return originals


def _one(found: list[Event], typed: str) -> Event:
    """The one event that was meant. An ambiguous link is refused, since erasing cannot be undone."""
    if not found:
        raise UserError(f"The log has no event {one_line(typed, 200)!r}. Give its id, position or link.")
    first = found[0]
    opening = (
        first.facts.thread
        if isinstance(first.facts, Receipt)
        else getattr(first.facts, "kind", "") == "opened"
    )
    if not opening and len({message_of(each) or each.id for each in found}) > 1:
        positions = ", ".join(str(each.position) for each in found[:_LISTED_MAX])
        raise UserError(f"That fits {len(found):,} events. Give the position of one: {positions}.")
    return first


async def _drafts_of(log: Database, event: Event) -> list[Event]:
    """Where a model first wrote what an event repeats: its Eval, its Report, or the turn before a step."""
    drafts = [
        each for each in await log.select(ids=[event.cause or ""]) if not isinstance(each.facts, Trigger)
    ]
    step = drafts[0] if drafts else event
    if isinstance(step.facts, Ran | Reported):
        turns = await log.select(ticket=step.ticket, types=[ModelResponded], before=step.position, last=200)
        drafts += [each for each in turns if getattr(each.facts, "agent", 0) == step.facts.agent][-1:]
    return drafts


class Tracer:
    """Follows a Target through the log. Each call of `plan` reads only what was logged since the last."""

    def __init__(self, log: Database, target: Target, *, derived: bool = False) -> None:
        """With `derived`, all that a model wrote while working on the text is erased, whatever its words."""
        self._log, texts = log, target.texts
        self._copies = Copies({each.id for each in target.originals}, Wording(texts), set(target.messages))
        self._traces = Traces.of(texts)
        self._position = min(each.position for each in (*target.originals, *target.readers)) - 1
        self._derived = derived or target.has_attachments
        self._wordless = not texts
        self._erased_at: int | None = None
        """The position of an earlier erasure of the words. Later copies cannot be recognised by them."""

    async def plan(self) -> Plan:
        copies, pool = self._copies, self._log.pool
        reached = await self._read_on()
        for start in range(0, len(reached), _TEXTS_AT_ONCE):
            for event in await self._log.select(ids=reached[start : start + _TEXTS_AT_ONCE], text=True):
                self._traces.note(event)
        holding = copies.holding(self._has_trace)
        parked = {parked_id(each.id) for each in holding} - {each.id for each in holding}
        holding += await self._log.select(ids=parked)
        with_text = {each[0] for each in await pool.fetch(_WITH_TEXT, [each.id for each in holding])}
        blobs = await pool.fetch("SELECT id FROM blobs WHERE id = ANY($1)", list(copies.blobs))
        events = [each for each in reversed(holding) if each.id in with_text]
        return Plan(events, sorted(each[0] for each in blobs), copies, holding)

    def _has_trace(self, event: Event) -> bool:
        late = self._erased_at is not None and event.position > self._erased_at
        return self._derived or late or self._traces.held_by(event.id)

    async def _read_on(self) -> list[str]:
        """Returns the ids of the events that the text has newly reached."""
        copies, reached = self._copies, list[str]()
        async for event in self._log.scan(self._position):
            if self._wordless and isinstance(event.facts, Erased):
                if self._erased_at and event.facts.caches:
                    break  # That erasure was completed here, so nothing later has seen the text.
                if not (copies.originals | copies.messages).isdisjoint(event.facts.events):
                    if isinstance(event.facts, Expired):  # Its copies were never looked for.
                        self._derived = True
                        break
                    self._erased_at = self._erased_at or event.position
            copies.note((await self._log.get(event.id) or event) if copies.reads(event) else event)
            self._position = event.position
            if event.id in copies.events:
                copies.events[event.id] = replace(event, text={})
                reached.append(event.id)
        return reached


async def elsewhere(log: Database, target: Target, plan: Plan) -> tuple[list[Event], list[str]]:
    """Events with the same words from another origin, and blobs with those words that no event names."""
    names, strays = set[str](), set[str]()
    texts = {each.strip() for each in target.texts if len(each.strip().encode()) >= _SOUGHT_MIN_BYTES}
    known = {each.id for each in plan.holding}
    for text in sorted(texts, key=len)[-_SOUGHT_MAX:]:
        needle = msgspec.json.encode(text)[1:-1]
        found = await log.pool.fetch(_WITH_WORDS, needle, known, _LISTED_MAX, timeout=_SEARCH_SECONDS)
        long = await log.pool.fetch(_LONG_TEXTS, needle, timeout=_SEARCH_SECONDS)
        names |= {each[0] for each in found} | {owner for _, owner in long if owner}
        strays |= {blob for blob, owner in long if owner is None and len(text) >= QUOTATION_MIN_CHARACTERS}
    return await log.select(ids=names - known, first=_LISTED_MAX), sorted(strays)
