"""A timeline's item, and the pieces that every kind of event builds it from."""

from typing import Any, Literal

from superagent_events.base import Moment, Value
from superagent_events.mandate import Usage
from superagent_events.screenshots import Screenshots
from superagent_views.language import tr, tr_later

Kind = Literal[
    "trigger",
    "gate",
    "eval",
    "decision",
    "mandate",
    "work",
    "step",
    "report",
    "delivery",
    "watchdog",
    "system",
]
Tone = Literal["plain", "good", "bad"]
Parts = dict[str, Any]
_WORDS = (
    *(tr_later("ready"), tr_later("question"), tr_later("waiting"), tr_later("blocked"), tr_later("dropped")),
    *(tr_later("Delivered"), tr_later("Failed"), tr_later("Cancelled")),
    *(tr_later("confirmation"), tr_later("result"), tr_later("notice")),
    *(tr_later("explicit"), tr_later("inferred")),
    *(tr_later("origin"), tr_later("pull"), tr_later("attached"), tr_later("informed")),
    *(
        tr_later("base"),
        tr_later("base with new tests"),
        tr_later("change"),
        tr_later("change with old tests"),
    ),
    *(
        tr_later("unavailable"),
        tr_later("key"),
        tr_later("balance"),
        tr_later("refused"),
        tr_later("overflow"),
        tr_later("daily cap"),
    ),
    *(tr_later("Image"), tr_later("Setup"), tr_later("Install"), tr_later("Note")),
)
"""The values of facts and the names of text fields that are shown as they are in English."""


class Detail(Value, frozen=True):
    label: str
    """In English, and translated where it is shown."""
    text: str
    bulky: bool = False
    """True for output, a diff or a prompt, which is best shown collapsed and in a fixed-width font."""


class TimelineItem(Value, frozen=True, kw_only=True):
    position: int
    id: str
    at: Moment
    kind: Kind
    summary: str
    details: tuple[Detail, ...] = ()
    tone: Tone = "plain"
    minor: bool = False
    """A short timeline leaves this item out."""
    url: str = ""
    """The link as a Source gave it. Check its scheme before linking to it."""
    ticket: str | None = None
    patch: str | None = None
    """The name of the blob that holds the whole diff."""
    screenshots: Screenshots = ()
    usage: Usage | None = None
    erased: bool = False


def item(kind: Kind, summary: str, *details: Detail, **more: object) -> Parts:
    return {"kind": kind, "summary": summary, "details": tuple(d for d in details if d.text), **more}


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def fallback_note(usual: str | None) -> str:
    return " " + tr("It is the fallback, as {model} was out of service.", model=usual) if usual else ""
