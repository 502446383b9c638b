"""The `[github]` section, and how GitHub's people and repositories are named."""

import re
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from superagent_events.base import Name, Value
from superagent_runtime.base.addresses import OWNER_AND_NAME, host_of, hosted_at
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.settings import Listen, Seconds, Url
from superagent_runtime.config.sources import SourceSpec
from superagent_runtime.config.values import at, base_url

API_URL = "https://api.github.com"
_LOGIN = re.compile(r"(?i:github\s*:\s*)?(https?://[^/]+/|@)?([\w.-]+(?:\[bot\])?)/?", re.ASCII)
Email = Annotated[str, Meta(pattern=r"\A[^\s<>@]+@[^\s<>@]+\Z", description="an email address")]


class GitHubSettings(Value, frozen=True, kw_only=True):
    account: Name
    api_url: Url = API_URL
    app_id: int | None = None
    poll_seconds: Seconds = 60
    write_seconds: Annotated[float, Meta(ge=0)] = 1
    settle_seconds: Annotated[float, Meta(ge=0)] = 30
    webhook: Listen | None = None
    commit_email: Email | None = None

    @property
    def login(self) -> str:
        """The name that the agent's posts and commits bear."""
        return self.account if self.app_id is None else f"{self.account}[bot]"

    @property
    def email(self) -> str:
        """The address on the agent's commits."""
        return self.commit_email or f"{self.login}@users.noreply.github.com"


def _normalize(settings: GitHubSettings) -> GitHubSettings:
    with at("github.account"):
        account = read_login(settings.account, None).removesuffix("[bot]")
    with at("github.api_url"):
        return replace(settings, account=account, api_url=read_api_url(settings.api_url))


def read_api_url(typed: str) -> str:
    url = base_url(typed)
    return API_URL if site_of(url) == "github.com" else url


def read_login(typed: str, settings: GitHubSettings | None) -> str:
    if not (match := _LOGIN.fullmatch(typed)):
        raise UserError("expected one name each, such as github:LOGIN or github:write.")
    if settings and match[1] not in (None, "@"):
        _require_site(match[1], settings, "Write the login that they have there.")
    return match[2].lower()


def read_repo(typed: str, settings: GitHubSettings) -> str:
    if hosted := hosted_at(typed):
        _require_site(
            hosted.web,
            settings,
            "Set that, or `git` if it is a plain repository. If both are one forge, write owner/name.",
        )
    # Gitea may live under a path. Any other path before the name means a page inside a repository.
    root = re.sub(r"\A\w+://[^/]+|/api/v[0-9]+\Z", "", settings.api_url)
    inside = hosted and re.sub(r"\A\w+://[^/]+", "", hosted.web) not in ("", root)
    if inside or not (match := OWNER_AND_NAME.fullmatch(hosted.name if hosted else typed)):
        raise UserError("expected owner/name, or the URL of the repository's front page.")
    return match[1].lower()


def site_of(url: str) -> str:
    """The same for a forge's pages, its API and its SSH server."""
    return re.sub(r"\A(api|www|ssh)\.", "", host_of(url))


def _require_site(url: str, settings: GitHubSettings, advice: str) -> None:
    if site_of(url) != site_of(settings.api_url):
        raise UserError(
            f"is on {site_of(url)}, but github.api_url is on {site_of(settings.api_url)}. {advice}"
        )


def _spellings(link: str) -> list[str]:
    """The link without what a browser adds, such as a query or a pull request's tab."""
    address, _, fragment = link.partition("#")
    page = re.sub(r"(/pulls?/[0-9]+)/.*", r"\1", address.partition("?")[0]).rstrip("/")
    fragment = re.sub(r"\A(?:issue|diff)-.*", "", re.sub(r"\Ar(?=[0-9]+\Z)", "discussion_r", fragment))
    tidy = f"{page}#{fragment}" if fragment else page
    return [tidy, tidy.lower()]


def _thread_of(link: str) -> str | None:
    match = re.search(r"([^/]+/[^/]+)/pulls?/([0-9]+)#.", link)
    return f"github:{match[1]}#{match[2]}" if match else None


SPEC = SourceSpec(
    name="github",
    title="GitHub",
    kind="forge",
    package="superagent_source_github",
    settings=GitHubSettings,
    normalize=_normalize,
    person=read_login,
    repo=read_repo,
    spellings=_spellings,
    thread_of=_thread_of,
    git_author=lambda settings: (settings.login, settings.email),
)
