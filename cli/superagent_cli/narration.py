"""A line on the terminal for each thing that happens."""

import contextlib
import json

from superagent_cli.manner import one_line, say
from superagent_events.decisions import Decided, Judged
from superagent_events.effects import Receipt
from superagent_events.event import Event
from superagent_events.policy import PolicyChanged
from superagent_events.work import ChangeRefused, Closed, Intervened, Opened, Ran, Reported
from superagent_runtime.follow import follow
from superagent_runtime.runtime import Runtime

_TOLD = (PolicyChanged, Judged, Decided, Opened, Reported, ChangeRefused, Intervened, Receipt, Closed)


def headline(event: Event) -> str | None:
    """For an event read with its text; None for one that is not worth a line."""
    text = event.text
    match event.facts:
        case PolicyChanged(number=number):
            return f"Policy {number} is in force"
        case Judged(verdict="ignored", reason=reason) if "addressed the agent" in reason:
            return f"{event.thread}: {reason}"
        case Decided(decision="would-accept", rule=rule):
            return f"{event.thread}: the rule {rule} would accept this, but only observes"
        case Opened(mandate=mandate):
            return f"opened for {mandate.requester.handle} on {mandate.repo}: {text.get('title', '')}"
        case Ran(failed=failed):
            return f"{text.get('tool')} {_gist(text.get('arguments', ''))}{' (failed)' if failed else ''}"
        case Reported(outcome=outcome):
            return f"reports {outcome}"
        case ChangeRefused():
            return "its change lies outside its Mandate, and is not pushed"
        case Intervened(action=action) if action != "none":
            return f"Watchdog ({action}): {text.get('finding', '')}"
        case Receipt(status="failed"):
            return f"not delivered: {text.get('error', '')}"
        case Receipt(thread=str(), url=url):
            return f"pull request {url}"
        case Closed(reason=reason):
            return f"closed: {reason.replace('_', ' ')}"
    return None


def _gist(arguments: str) -> str:
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        given = json.loads(arguments)
        return str(given.get("command") or given.get("path") or given.get("outcome") or "")
    return ""


async def narrate(runtime: Runtime) -> None:
    world = runtime.live.world
    async with contextlib.aclosing(follow(runtime.log, runtime.bus, world.position, world.hash)) as batches:
        async for batch in batches:
            told = [event.id for event in batch if isinstance(event.facts, _TOLD)]
            for event in await runtime.log.select(ids=told, text=True) if told else []:
                if line := headline(event):
                    say(f"{event.at.astimezone():%H:%M:%S} {event.ticket or '':<5} {one_line(line, 160)}")
