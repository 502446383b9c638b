from superagent_events.base import Value
from superagent_runtime.config.settings import Listen, Url
from superagent_runtime.config.sources import SourceSpec
from superagent_runtime.config.values import matching


class ToySettings(Value, frozen=True, kw_only=True):
    url: Url
    webhook: Listen


SPEC = SourceSpec(
    name="toy",
    title="Toy",
    kind="chat",
    package="superagent_toy",
    settings=ToySettings,
    person=lambda typed, _: matching(typed.lower(), "[a-z]+", "a person is written toy:NAME."),
    chat=lambda typed: matching(typed, "room", "the only chat is toy:room."),
)
