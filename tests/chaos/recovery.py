"""How long recovery took: from the signal to the time that the log gives for its end, on the same clock."""

from dataclasses import dataclass

from superagent_events.decisions import RouterStarted
from superagent_events.work import Assigned, Intervened
from tests.chaos.cluster import service_of

EVENTS = (RouterStarted, Assigned, Intervened)
KILLED, FROZEN, LOST = "Router killed", "Router frozen", "Worker killed"
TARGET_SECONDS = {KILLED: 10, FROZEN: 10, LOST: 30}


@dataclass
class Sample:
    what: str
    seconds: float
    overlapped: list[str]
    """The other faults that were in force meanwhile."""


def samples(strikes, events):
    """One for each Router that was struck while it led, and one for each Ticket of a killed Worker."""
    for strike in strikes:
        what, ends = None, []
        if service_of(strike.target) == "router" and strike.kind in ("kill leader", "freeze"):
            what = FROZEN if strike.kind == "freeze" else KILLED
            starts = [each.at.timestamp() for each in events if isinstance(each.facts, RouterStarted)]
            ends = [at for at in starts if at > strike.at][:1]
        elif (service_of(strike.target), strike.kind) == ("worker", "kill"):
            what, ends = LOST, _resumptions(strike, events)
        for end in ends:
            others = [each for each in strikes if each is not strike and each.at < end]
            overlapped = {f"{each.kind} {each.target}" for each in others if each.healed > strike.at}
            yield Sample(what, end - strike.at, sorted(overlapped))


def _resumptions(strike, events):
    claims = {
        (each.ticket, each.facts.assignment): each for each in events if isinstance(each.facts, Assigned)
    }
    for event in events:
        if isinstance(event.facts, Intervened) and event.at.timestamp() > strike.at:
            ticket, number = event.ticket, event.facts.assignment
            if claims[ticket, number].facts.worker == strike.instance and (ticket, number + 1) in claims:
                yield claims[ticket, number + 1].at.timestamp()
