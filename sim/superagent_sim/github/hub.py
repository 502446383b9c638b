"""The simulated GitHub: its accounts, repositories and clock, and the door to its endpoints."""

import asyncio
import itertools
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from pathlib import Path
from typing import Self

from superagent_sim.github import (
    api,
    graphql,
    rest_accounts,
    rest_ci,
    rest_code,
    rest_issues,
    rest_pulls,
    smart_http,
    webhooks,
)
from superagent_sim.github.accounts import USUAL_PERMISSIONS, App, Person, Token, User
from superagent_sim.github.errors import Refused
from superagent_sim.github.git import Files
from superagent_sim.github.issues import Post
from superagent_sim.github.limits import SECONDARY, Limits
from superagent_sim.github.repo import Repo
from superagent_sim.server import Json, Request, Response, Server

# CI comes before code, whose `/commits/REF` would take `/commits/REF/status` for a branch.
ROUTES = [
    *rest_accounts.route,
    *rest_issues.route,
    *rest_pulls.route,
    *rest_ci.route,
    *rest_code.route,
    *graphql.route,
]


class GitHub(Server):
    """`url` is the root of git and of the API; `enterprise_url` is the same API as Enterprise serves it."""

    prefixes = ("/api/v3",)

    def __init__(self, *, port: int = 0) -> None:
        super().__init__(port=port)
        self.users: list[User] = []
        self.apps: list[App] = []
        self.tokens: dict[str, Token] = {}
        self.repos: dict[str, Repo] = {}  # By lower-case full name.
        self.nodes: dict[str, Post] = {}
        self.webhooks: list[webhooks.Webhook] = []
        self.limits = Limits()
        self.logs = rest_ci.LogStore()
        self._ids = itertools.count(3_000_000_001)  # Real ids no longer fit in 31 bits.
        self._past: datetime | None = None

    async def __aenter__(self) -> Self:
        await super().__aenter__()
        await self.logs.__aenter__()
        self.root = Path(tempfile.mkdtemp(prefix="simulated-github-"))
        smart_http.install(self.root)
        return self

    async def __aexit__(self, *exception: object) -> None:
        try:
            await super().__aexit__(*exception)
        finally:
            for webhook in self.webhooks:
                webhook.task.cancel()
            await asyncio.gather(*(webhook.task for webhook in self.webhooks), return_exceptions=True)
            await self.logs.__aexit__(*exception)
            shutil.rmtree(self.root, ignore_errors=True)

    async def handle(self, request: Request) -> Response:
        if match := smart_http.PATH.fullmatch(request.path):
            return await smart_http.answer(self, request, match[1], match[2])
        response = api.answer(self, request, ROUTES)
        response.headers["date"] = formatdate(usegmt=True)
        return response

    def error_body(self, status: int) -> Json:
        limited = status in (403, 429)
        return Refused(status, SECONDARY if limited else super().error_body(status)["message"]).body

    @property
    def enterprise_url(self) -> str:
        return f"{self.url}/api/v3"

    @property
    def writes(self) -> list[Request]:
        """The requests that tried to change something that people can see."""

        def reads(request: Request) -> bool:
            if request.path.endswith("/graphql"):
                return b"mutation" not in request.body
            return request.method in ("GET", "HEAD") or request.path.endswith(
                ("/access_tokens", "upload-pack")
            )

        return [request for request in self.requests if not reads(request)]

    def next_id(self) -> int:
        return next(self._ids)

    def now(self) -> datetime:
        return (self._past or datetime.now(UTC)).astimezone(UTC).replace(microsecond=0)

    @contextmanager
    def backdated(self, when: datetime | timedelta) -> Iterator[None]:
        """What is done in this block happened at that time, or that long ago, and sends no webhook."""
        before, self._past = self._past, datetime.now(UTC) - when if isinstance(when, timedelta) else when
        try:
            yield
        finally:
            self._past = before

    def find_user(self, login: str) -> User | None:
        return next((user for user in self.users if user.login.lower() == login.lower()), None)

    def user(self, person: Person) -> User:
        """The account, made on first use. A login that ends in `[bot]` is a bot's."""
        if isinstance(person, User):
            return person
        if user := self.find_user(person):
            return user
        kind = "Bot" if person.endswith("[bot]") else "User"
        self.users.append(User(1001 + len(self.users), person, kind, self.now()))
        return self.users[-1]

    def add_token(
        self,
        person: Person,
        *,
        workflow: bool = False,
        permissions: Mapping[str, str] | None = None,
        repos: Iterable[Repo] | None = None,
    ) -> str:
        """A classic token or, given permissions or repositories, a fine-grained one."""
        classic = permissions is None and repos is None
        granted = {"metadata": "read", **(USUAL_PERMISSIONS if permissions is None else permissions)}
        if workflow:
            granted["workflows"] = "write"
        if not classic:
            granted.pop("checks", None)  # Fine-grained tokens cannot have it.
        secret = f"ghp_{secrets.token_hex(18)}" if classic else f"github_pat_{secrets.token_hex(41)}"
        covered = None if repos is None else list(repos)
        self.tokens[secret] = Token(self.user(person), granted, covered, classic=classic)
        return secret

    def token(self, secret: str) -> Token | None:
        token = self.tokens.get(secret)
        return token if token and token.expires > time.time() else None

    def expire_tokens(self) -> None:
        """End every installation token now, whatever its `expires_at` said."""
        for token in self.tokens.values():
            if token.app:
                token.expires = 0

    def add_app(
        self, slug: str, repos: Iterable[Repo] = (), *, permissions: Mapping[str, str] = USUAL_PERMISSIONS
    ) -> App:
        """The App, made on first use, and installed on these repositories too. It acts as `slug[bot]`."""
        app = next((app for app in self.apps if app.slug == slug), None)
        if app is None:
            bot, owner = self.user(f"{slug}[bot]"), self.user(f"{slug}-makers")
            self.apps.append(app := App(4001 + len(self.apps), slug, bot, owner, dict(permissions)))
        app.repos += repos
        return app

    def add_repo(
        self,
        full_name: str,
        files: Files | None = None,
        *,
        writers: Iterable[Person] = (),
        private: bool = False,
        default_branch: str = "main",
    ) -> Repo:
        """A repository with one commit of `files`, or an empty one. An unknown owner is an organization."""
        if full_name.lower() in self.repos:
            raise ValueError(f"The repository {full_name} exists already.")
        login, name = full_name.split("/")
        if (owner := self.find_user(login)) is None:
            owner = self.user(login)
            owner.type = "Organization"
        repo = Repo(self, owner, name, private=private, default_branch=default_branch)
        self.repos[full_name.lower()] = repo
        writers = list(writers)
        for writer in writers:
            repo.grant(writer)
        if files:
            repo.commit(writers[0] if writers else owner, files, message="Initial commit")
        return repo

    def add_webhook(self, url: str, secret: str | None = None, *, copies: int = 1) -> webhooks.Webhook:
        self.webhooks.append(webhooks.Webhook(url, secret, copies))
        return self.webhooks[-1]

    def emit(
        self, event: str, action: str | None, subject: webhooks.Subject, by: User, **extra: object
    ) -> None:
        if self.webhooks and not self._past:
            body = webhooks.payload(self.url, event, action, subject, by, extra)
            for webhook in self.webhooks:
                webhook.send(event, body)
