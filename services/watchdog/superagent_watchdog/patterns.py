"""Loops that code can see, and what the Watchdog does about any finding."""

from collections.abc import Sequence
from itertools import takewhile
from typing import Literal

from superagent_events.base import Value
from superagent_events.ticket import Ticket
from superagent_watchdog.deeds import Deed
from superagent_watchdog.trails import LOST, Trail

IN_A_ROW = 4
SCATTERED = 6
ROUNDS = 3
ROUND_MAX = 6
SAME_ERRORS = 5
MISUSES = 8

RESTARTS_MAX = 2
LOST_RESTARTS_MAX = 20
"""A lost Worker is no fault of the Ticket, unless the Ticket is what kills every Worker."""
SILENCE = "silence"


class Finding(Value, frozen=True):
    pattern: str
    evidence: tuple[int, ...]


def loop_in(deeds: Sequence[Deed]) -> Finding | None:
    """A pattern that the latest deed completes."""
    for pattern, find in (
        ("repeat", _in_a_row),
        ("cycle", _cycle),
        ("errors", _errors),
        ("repeat", _scattered),
    ):
        if deeds and (found := find(deeds)):
            return Finding(pattern, tuple(sorted(deed.position for deed in found)))
    return None


def _in_a_row(deeds: Sequence[Deed]) -> Sequence[Deed]:
    """A command that succeeds and changes files each time is getting somewhere."""
    same = list(takewhile(lambda deed: deed.whole == deeds[-1].whole, reversed(deeds)))
    idle = [deed for deed in same if deed.failed or not deed.changed]
    return idle if len(idle) >= IN_A_ROW else ()


def _cycle(deeds: Sequence[Deed]) -> Sequence[Deed]:
    for length in range(2, ROUND_MAX + 1):
        tail = deeds[-length * ROUNDS :]
        wholes = [deed.whole for deed in tail]
        if wholes == wholes[:length] * ROUNDS and len(tail) == length * ROUNDS and len(set(wholes)) > 1:
            return tail
    return ()


def _errors(deeds: Sequence[Deed]) -> Sequence[Deed]:
    """One error, whatever was tried; or calls that the tools refuse, one after another."""
    last = deeds[-1]
    same = list(takewhile(lambda deed: deed.failed and deed.result == last.result, _untouched(deeds)))
    if len(same) >= SAME_ERRORS and not last.mute:
        return same
    misused = list(takewhile(lambda deed: deed.misused, reversed(deeds)))
    return misused if len(misused) >= MISUSES else ()


def _scattered(deeds: Sequence[Deed]) -> Sequence[Deed]:
    same = [deed for deed in _untouched(deeds) if deed.whole == deeds[-1].whole]
    return same if len(same) >= SCATTERED else ()


def _untouched(deeds: Sequence[Deed]) -> list[Deed]:
    """Since the files last changed, latest first."""
    return list(takewhile(lambda deed: not deed.changed, reversed(deeds)))


def action_for(pattern: str, ticket: Ticket, trail: Trail | None) -> Literal["nudge", "restart", "ask"]:
    """A nudge, then a few restarts, then a person. A lost or silent Worker would not read a nudge."""
    if pattern == LOST:
        return "restart" if ticket.restarts < LOST_RESTARTS_MAX else "ask"
    assert trail is not None
    if not trail.nudged and pattern != SILENCE:
        return "nudge"
    return "restart" if ticket.restarts - trail.lost < RESTARTS_MAX else "ask"
