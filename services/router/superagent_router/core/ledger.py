"""Turning decisions into rows of the chain."""

from collections.abc import Callable

from superagent_events.base import Value
from superagent_events.event import Draft, Event, Packed, Row, read, seal
from superagent_events.world import evolve
from superagent_router.core.decide import decide
from superagent_router.core.scene import Scene


class Entry(Value, frozen=True):
    packed: Packed
    row: Row
    event: Event
    previous: bytes
    """The hash that it follows."""


def advance(
    scene: Scene, producer: str, pack: Callable[[Draft], Packed], as_sent: Packed | None = None
) -> list[Entry]:
    """Decides the scene's message, and moves the World past all that follows from it.

    The message itself is kept as the bytes that were sent. Each event is read back from its bytes before it
    is folded, so the Router's World is exactly what a replay would give.
    """
    world, entries = scene.world, []
    for draft in decide(scene):
        itself = draft is scene.message
        packed = as_sent if itself and as_sent else pack(draft)
        row = seal(
            packed,
            position=world.position + 1,
            previous=world.hash,
            at=scene.now,
            producer=producer if itself else "router",
        )
        event = read(row, draft.facts if packed is as_sent else None)
        entries.append(Entry(packed, row, event, world.hash))
        evolve(world, event)
    return entries
