"""What `superagent init` asks about GitHub."""

import asyncio
import contextlib
import re
from typing import Annotated

import httpx2
import typer

from superagent_runtime.base.addresses import Hosted, host_of
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.secrets import Secrets
from superagent_runtime.base.terminal import say
from superagent_runtime.config.names import person
from superagent_runtime.config.settings import Config
from superagent_runtime.config.values import matching
from superagent_runtime.sources.questions import NONE, Answers, Questions, optional, output_of
from superagent_source_github.doctor import whoami
from superagent_source_github.hosts import web_url
from superagent_source_github.signin import APP_KEY, TOKEN
from superagent_source_github.spec import (
    API_URL,
    SPEC,
    GitHubSettings,
    read_api_url,
    read_login,
    read_repo,
    site_of,
)

SITE = web_url(API_URL)
"""The site that a bare owner/name is on, unless a checkout says otherwise."""


def flags(
    api_url: Annotated[
        str | None,
        typer.Option(help="The API that gets the GitHub token; none for plain git.", metavar="URL"),
    ] = None,
    account: Annotated[
        str | None, typer.Option(help="The agent's own login.", show_default="the token's", metavar="LOGIN")
    ] = None,
    app_id: Annotated[str | None, typer.Option(help="If the agent is a GitHub App.", metavar="ID")] = None,
    allow: Annotated[
        list[str] | None, typer.Option(help="Who may ask on GitHub; repeatable.", metavar="LOGIN")
    ] = None,
) -> None:
    """This function's parameters become flags of `init`."""


def interview(questions: Questions, answers: Answers, secrets: Secrets) -> None:
    """Sets the repository up for this Source, if it is on a forge with GitHub's API."""
    if not (hosted := answers.hosted) or not (api_url := _api(questions, hosted)):
        given = {flag for flag, typed in questions.given.items() if optional(typed)}
        if unused := given & {"--api-url", "--account", "--app-id", "--allow"}:
            raise UserError(f"{min(unused)} needs a repository on a forge. Give --repo and --api-url.")
        return
    # On github.com, the address of any page inside a repository starts with its name.
    path = f"{hosted.web}/{hosted.name}".split("/")[3:]
    name = "/".join(path[:2] if site_of(hosted.web) == "github.com" else path[-2:])
    answers.forge, answers.repo = SPEC.name, read_repo(name, GitHubSettings(account="", api_url=api_url))

    ask, me = questions.ask, _own_login(host_of(web_url(api_url)))
    as_app = "--app-id" in questions.given or (secrets.get(APP_KEY) and not secrets.get(TOKEN))
    holder = None if as_app else _token_holder(api_url, secrets)
    if holder and me and holder == me.lower():
        say(f"{TOKEN} is your own. The agent ignores what its account writes, so it needs another.")
        holder = None
    if not (as_app or holder or questions.live or "--account" in questions.given):
        raise UserError(f"Give --account, or put a working token of the agent's own account in {TOKEN}.")
    question = "The App's name, as in its URL" if as_app else "The agent's own account (not yours)"
    account = ask("--account", question, holder, lambda typed: read_login(typed, None)).removesuffix("[bot]")
    section = answers.sections[SPEC.name] = {"account": account}
    if api_url != API_URL:
        section["api_url"] = api_url
    if api_url.endswith("/api/v1"):  # Gitea has no quota to save.
        section["poll_seconds"] = 10
    if as_app:
        section["app_id"] = ask("--app-id", "The App's ID", None, _app_id)
        answers.lacking |= {} if secrets.get(APP_KEY) else {APP_KEY: "the App's private key"}
    elif account != holder:
        answers.lacking[TOKEN] = f"a token of {account}, who needs write access"

    def people(typed: str) -> dict[str, str]:
        names = [person(each, Config(), "That will not do") for each in re.findall(r"[^\s,，]+", typed)]
        if f"github:{account}" in names and not as_app:
            raise UserError(
                f"{account} is the agent's account, and it ignores its own words. Name yourself; if this"
                " account is yours, make another for the agent."
            )
        if not names:
            raise UserError("Name at least one person.")
        return dict.fromkeys(names, "")

    answers.allowed |= ask("--allow", "Who may ask for work (your own login)", me, people)
    answers.how_to_ask = f"Then, in an issue of {answers.repo}, write: @{account} and what you want done."


def _api(questions: Questions, hosted: Hosted) -> str | None:
    found = None if "--api-url" in questions.given else find_api(hosted)
    # A checkout must not choose who gets the token.
    if found not in (None, API_URL) and not questions.live:
        raise UserError(
            f"The token would go to {hosted.host}. Confirm that with --api-url {found},"
            " or give --api-url none for plain git."
        )
    question = "Its API, which gets the agent's token (none for plain git)"
    return questions.ask("--api-url", question, found or NONE, lambda x: optional(x) and read_api_url(x))


def find_api(hosted: Hosted) -> str | None:
    """Asks the host what it is, without any token."""
    if (site := site_of(hosted.web)) == "github.com" or site.endswith(".ghe.com"):
        return f"https://api.{site}"
    for api, path in (("api/v1", "version"), ("api/v3", "meta")):
        with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL):
            answer = httpx2.get(f"{hosted.web}/{api}/{path}", timeout=5)
            if answer.status_code in (200, 401, 403) and "json" in answer.headers.get("content-type", ""):
                return f"{hosted.web}/{api}"
    return None


def _own_login(host: str) -> str | None:
    """The user's login, from settings that state one. A guess from a name could admit a stranger."""
    private = rf"(?:[0-9]+\+)?([\w.-]+)@(?:users\.)?noreply\.{re.escape(host)}"
    match = re.fullmatch(private, output_of("git", "config", "user.email"), re.IGNORECASE)
    return (
        (match and match[1])
        or (output_of("git", "config", "github.user") if host == "github.com" else "")
        or output_of("gh", "config", "get", "user", "--host", host)
        or None
    )


def _token_holder(api_url: str, secrets: Secrets) -> str | None:
    try:
        return asyncio.run(whoami(api_url, token)).lower() if (token := secrets.get(TOKEN)) else None
    except UserError as error:
        say(secrets.mask(f"Cannot tell whose token it is. {error}"), fg="yellow")
        return None


def _app_id(typed: str) -> int:
    return int(matching(typed, "[0-9]{1,18}", "It is a number, on the App's settings page."))
