"""The `[slack]` section, and how Slack's people and channels are named."""

import re

from msgspec.structs import replace

from superagent_events.base import Name, Value
from superagent_runtime.config.settings import Seconds, Url
from superagent_runtime.config.sources import SourceSpec
from superagent_runtime.config.values import at, base_url, matching

API_URL = "https://slack.com/api"


class SlackSettings(Value, frozen=True, kw_only=True):
    api_url: Url = API_URL
    poll_seconds: Seconds = 60
    shared_channels: tuple[Name, ...] = ()
    """The channels in which the agent may write although another organisation reads them."""


def _normalize(settings: SlackSettings) -> SlackSettings:
    with at("slack.api_url"):
        api_url = base_url(settings.api_url).removesuffix("/api") + "/api"
    with at("slack.shared_channels"):
        shared = tuple(_channel(re.sub(r"(?i)\Aslack: *", "", each)) for each in settings.shared_channels)
    return replace(settings, api_url=api_url, shared_channels=shared)


def _channel(typed: str) -> str:
    return _id(typed, "CGD", "a channel is written with its ID: slack:C024BE91L.")


def _id(typed: str, first_letters: str, otherwise: str) -> str:
    """Also takes the link to a channel or a profile. An id has a digit, which tells it from most names."""
    id = re.sub(r"^https://[\w.-]+/(?:archives|team)/(\w+)/?$", r"\1", typed)
    return matching(
        id.upper() if re.match(".[0-9]", id) else id, rf"(?=.*\d)[{first_letters}][A-Z0-9]{{8,20}}", otherwise
    )


SPEC = SourceSpec(
    name="slack",
    title="Slack",
    kind="chat",
    package="superagent_source_slack",
    settings=SlackSettings,
    normalize=_normalize,
    person=lambda typed, _: _id(
        typed, "UWB", "a person on Slack is written with their member ID: slack:U024BE7LH."
    ),
    chat_example="C024BE91L",
    chat=_channel,
)
