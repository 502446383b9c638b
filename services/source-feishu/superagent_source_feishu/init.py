"""What `superagent init` asks about Feishu."""

import asyncio
import contextlib
import re
from typing import Annotated

import typer

from superagent_runtime.base.errors import UserError
from superagent_runtime.base.secrets import Secrets
from superagent_runtime.base.terminal import say
from superagent_runtime.config.values import base_url, matching
from superagent_runtime.sources.chats.interview import Names, ask_where_and_who
from superagent_runtime.sources.questions import NONE, Answers, Questions, optional
from superagent_source_feishu.api import APP_SECRET, Api, RefusedError, app_secret
from superagent_source_feishu.spec import API_URL, SPEC, FeishuSettings
from superagent_source_feishu.triggers import name_of

_SITES = {"feishu": API_URL, "lark": "https://open.larksuite.com"}


def flags(
    feishu_app_id: Annotated[str | None, typer.Option(help="Also use Feishu.", metavar="ID")] = None,
    feishu_api_url: Annotated[str | None, typer.Option(help="feishu, lark or a URL.", metavar="URL")] = None,
    feishu_chat: Annotated[
        list[str] | None, typer.Option(help="A group about this repository; repeatable.", metavar="NAME")
    ] = None,
    feishu_allow: Annotated[
        list[str] | None, typer.Option(help="Who may ask on Feishu; repeatable.", metavar="NAME")
    ] = None,
    feishu_direct: Annotated[
        str | None, typer.Option(help="Whether they may ask in direct messages.", metavar="yes|no")
    ] = None,
) -> None:
    """This function's parameters become flags of `init`."""


def interview(questions: Questions, answers: Answers, secrets: Secrets) -> None:
    app_id = questions.ask("--feishu-app-id", "Feishu or Lark App ID, to ask in chat", NONE, _app_id)
    if not app_id:
        if unused := [flag for flag in questions.given if re.match("--feishu-(?!app)", flag)]:
            raise UserError(f"{unused[0]} needs --feishu-app-id.")
        return
    question = "Is it on feishu or lark, which gets its secret"
    api_url = questions.ask("--feishu-api-url", question, "feishu", _api_url)
    answers.sections[SPEC.name] = {"app_id": app_id, **({"api_url": api_url} if api_url != API_URL else {})}
    if not (secret := secrets.get(APP_SECRET)):
        answers.lacking[APP_SECRET] = "the app's App Secret"
        secret = questions.secret(
            "Its App Secret, to list groups and people (hidden, not stored; Enter skips)"
        )
    groups, members = _groups(FeishuSettings(app_id=app_id, api_url=api_url), Secrets({APP_SECRET: secret}))
    ask_where_and_who(
        questions, answers, groups, members, chat_prefix="feishu:oc_", person_prefix="feishu:ou_"
    )


def _groups(settings: FeishuSettings, secrets: Secrets) -> tuple[Names, dict[str, Names]]:
    try:
        groups, members = asyncio.run(_list_groups(settings, secrets))
    except UserError as error:
        say(secrets.mask(f"Cannot list the bot's groups. {error}"), fg="yellow")
        return {}, {}
    if not groups:
        say("The bot is in no group yet. Add it to one, and init can list people by name.", fg="yellow")
    return groups, members


async def _list_groups(settings: FeishuSettings, secrets: Secrets) -> tuple[Names, dict[str, Names]]:
    """The bot's groups, and the members of each group that does not hide them."""
    groups, members = {}, {}
    async with contextlib.aclosing(Api(lambda: settings, app_secret(secrets))) as api:
        for chat in await api.items("/im/v1/chats"):
            groups[group := name_of(chat["chat_id"])] = chat.get("name") or ""
            with contextlib.suppress(RefusedError):
                listed = await api.items(f"/im/v1/chats/{chat['chat_id']}/members")
                members[group] = {name_of(each["member_id"]): each.get("name") or "" for each in listed}
    return groups, members


def _api_url(typed: str) -> str:
    return _SITES.get(typed.lower()) or base_url(typed).removesuffix("/open-apis")


def _app_id(typed: str) -> str:
    return optional(typed) and matching(typed, r"cli_\w+", "An App ID starts with cli_. Or say none.")
