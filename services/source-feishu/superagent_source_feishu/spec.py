"""The `[feishu]` section, and how Feishu's people and chats are named."""

from msgspec.structs import replace

from superagent_events.base import Name, Value
from superagent_runtime.config.settings import Listen, Seconds, Url
from superagent_runtime.config.sources import SourceSpec
from superagent_runtime.config.values import at, base_url, matching

API_URL = "https://open.feishu.cn"


class FeishuSettings(Value, frozen=True, kw_only=True):
    app_id: Name
    bot_open_id: Name | None = None
    api_url: Url = API_URL
    poll_seconds: Seconds = 60
    webhook: Listen | None = None


def _normalize(settings: FeishuSettings) -> FeishuSettings:
    with at("feishu.api_url"):
        return replace(settings, api_url=base_url(settings.api_url).removesuffix("/open-apis"))


SPEC = SourceSpec(
    name="feishu",
    title="Feishu",
    kind="chat",
    package="superagent_source_feishu",
    settings=FeishuSettings,
    normalize=_normalize,
    aliases=("lark",),
    bare_id=r"o[uc]_\w+",
    person=lambda typed, _: matching(typed, r"(ou|cli)_\w+", "a person on Feishu is written feishu:ou_ID."),
    chat_example="oc_ID",
    chat=lambda typed: matching(typed, r"oc_\w+", "a chat is written feishu:oc_ID."),
)
