"""What heartbeats have said, on a clock that runs only while the Watchdog can hear them."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field

from superagent_runtime.bus import HEARTBEAT_SECONDS, Heartbeat

TICK_SECONDS = 0.5


@dataclass
class Hearing:
    clock: float = 0.0
    _beats: dict[tuple[str, str], tuple[float, Heartbeat]] = field(default_factory=dict)

    def tick(self, seconds: float) -> None:
        """After a round trip to the bus. A long gap means that the Watchdog was deaf or frozen."""
        self.clock += seconds if seconds < HEARTBEAT_SECONDS else TICK_SECONDS

    def hear(self, beat: Heartbeat) -> None:
        self._beats[beat.service, beat.instance] = self.clock, beat

    def alive(self, lost_seconds: float) -> list[Heartbeat]:
        """The last word of each instance that is not yet lost."""
        self._beats = {key: last for key, last in self._beats.items() if self.clock - last[0] < lost_seconds}
        return [beat for _, beat in self._beats.values()]


@dataclass
class Stopwatch:
    """For how long each of some conditions has held without a break."""

    _since: dict[Hashable, float] = field(default_factory=dict)

    def note(self, holding: Iterable[Hashable], clock: float) -> dict[Hashable, float]:
        self._since = {each: self._since.get(each, clock) for each in holding}
        return {each: clock - since for each, since in self._since.items()}
