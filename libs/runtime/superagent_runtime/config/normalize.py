"""Puts each name in a config into its canonical form, and checks that the names refer to something.

An error reads `PLACE: problem`, so that the loader can add the line number.
"""

import re
from pathlib import Path

from msgspec import convert
from msgspec.structs import replace

from superagent_events.policy import McpServer, Repo
from superagent_events.triggers import SIGN_IN, source_of
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.mcp import check_function_names, check_server
from superagent_runtime.config.names import (
    chat_named,
    destination,
    person,
    place_named,
    repo_named,
    split_source,
)
from superagent_runtime.config.policy import checked_limits, checked_people, checked_rule, checked_viewers
from superagent_runtime.config.settings import Config, McpSettings, RepoSettings
from superagent_runtime.config.sign_in import checked_panel, role_holders
from superagent_runtime.config.sources import hosted
from superagent_runtime.config.values import (
    PASSWORD,
    at,
    base_url,
    branch_prefix,
    check_unique,
    checked_hosts,
    path_in,
)


def normalize(config: Config, folder: Path) -> Config:
    config = _addresses(config)
    repos = tuple(_repo(each, config, folder, f"repos[{n}]") for n, each in enumerate(config.repos))
    check_unique([repo.name for repo in repos], "repos")
    repos = tuple(_with_shared(each, repos, f"repos[{n}].shared_with") for n, each in enumerate(repos))
    check_unique([engine.name for engine in config.engines], "engines")
    for index, engine in enumerate(config.engines):
        if not engine.command.strip():
            raise UserError(f"engines[{index}].command: is empty. Give the command that starts the agent.")
    check_unique([rule.name for rule in config.policy.rules], "policy.rules")
    in_policy = tuple(_in_policy(*pair, config) for pair in zip(repos, config.repos, strict=True))
    sandbox = replace(
        config.sandbox, setup_hosts=checked_hosts(config.sandbox.setup_hosts, "sandbox.setup_hosts")
    )
    config = replace(config, repos=repos, sandbox=sandbox)
    servers = tuple(_server(each, config, folder, f"mcp[{n}]") for n, each in enumerate(config.mcp))
    check_unique([server.name for server in servers], "mcp")
    check_function_names(servers)
    for typed in config.policy.allowed:
        with at("policy.allowed"):
            spec, name = split_source(typed, config)
            if name == typed and spec.kind == "forge" and hosted(config) and spec not in hosted(config):
                raise UserError(f"a person on {hosted(config)[0].title} is written by id, not by name.")
    people, alerts = checked_people(config), config.policy.alerts
    allowed = [person(name, config, "policy.allowed") for name in config.policy.allowed]
    linked = [name for each in people if set(each.accounts) & set(allowed) for name in each.accounts]
    with at("policy.operators"):
        operators = role_holders(config.policy.operators, people)
    viewers = enumerate(config.policy.viewers)
    policy = replace(
        config.policy,
        allowed=tuple(name for name in dict.fromkeys((*allowed, *linked)) if source_of(name) != SIGN_IN),
        operators=operators,
        viewers=tuple(checked_viewers(each, people, config, f"policy.viewers[{n}]") for n, each in viewers),
        people=people,
        review_bots=tuple(person(name, config, "policy.review_bots") for name in config.policy.review_bots),
        open=tuple(place_named(name, config, "policy.open") for name in config.policy.open),
        rules=tuple(
            checked_rule(rule, config, f"policy.rules[{n}]") for n, rule in enumerate(config.policy.rules)
        ),
        repos=in_policy,
        mcp=tuple(convert(server, McpServer, from_attributes=True) for server in servers),
        unlisted_reach_all=False,
        limits=checked_limits(config.policy.limits),
        alerts=alerts and replace(alerts, to=destination(alerts.to, config, "policy.alerts.to")),
    )
    return replace(config, mcp=servers, policy=policy)


def _addresses(config: Config) -> Config:
    for name, server in (("nats", config.nats), ("postgres", config.postgres)):
        if server and (PASSWORD.search(server.url) or (name == "nats" and "@" in server.url)):
            raise UserError(
                f"{name}.url: holds a password. Put the whole URL in SUPERAGENT_{name.upper()}_URL,"
                f" and remove [{name}]."
            )
        if server and not server.url:
            raise UserError(f"{name}.url: is empty. For a private server, remove [{name}].")
    with at("model.base_url"):
        model = replace(config.model, base_url=base_url(config.model.base_url))
    if (fallback := model.fallback) and fallback.base_url:
        with at("model.fallback.base_url"):
            model = replace(model, fallback=replace(fallback, base_url=base_url(fallback.base_url)))
    sections = {spec.name: spec.normalize(spec.settings_in(config)) for spec in hosted(config)}
    return replace(config, model=model, panel=checked_panel(config.panel), **sections)


def _with_shared(repo: RepoSettings, repos: tuple[RepoSettings, ...], where: str) -> RepoSettings:
    names = {each.name.lower(): each.name for each in repos}
    for typed in repo.shared_with:
        if typed.strip().lower() not in names:
            raise UserError(f"{where}: {typed!r} is not in [[repos]], which has {', '.join(names.values())}.")
    return replace(repo, shared_with=tuple(names[typed.strip().lower()] for typed in repo.shared_with))


def _in_policy(repo: RepoSettings, typed: RepoSettings, config: Config) -> Repo:
    source = "local" if repo.git else split_source(typed.name, config)[0].name
    return Repo(
        name=repo.name,
        source=source,
        chats=repo.chats,
        hosts=repo.hosts,
        ci_secrets=repo.ci_secrets,
        shared_with=repo.shared_with,
        branch_prefix=repo.branch_prefix or "",
    )


def _repo(repo: RepoSettings, config: Config, folder: Path, where: str) -> RepoSettings:
    if repo.engine and not config.engine(repo.engine):
        named = ", ".join(each.name for each in config.engines) or "none"
        raise UserError(f"{where}.engine: no [[engines]] has the name `{repo.engine}`. Defined: {named}.")
    with at(f"{where}.chats"):
        chats = tuple(chat_named(*split_source(chat, config)) for chat in repo.chats)
    with at(f"{where}.branch_prefix"):
        prefix = branch_prefix(repo.branch_prefix) if repo.branch_prefix else None
    repo = replace(
        repo,
        chats=chats,
        branch_prefix=prefix,
        hosts=checked_hosts(repo.hosts, f"{where}.hosts"),
        setup_hosts=checked_hosts(repo.setup_hosts, f"{where}.setup_hosts"),
        packages=repo.packages and tuple(name for typed in repo.packages for name in typed.split()),
    )
    for key in ("env", "setup_secrets"):
        if not all(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) for name in getattr(repo, key)):
            raise UserError(f"{where}.{key}: a variable's name has only letters, digits and _.")
    if any(name.startswith("SUPERAGENT_") for name in repo.setup_secrets):
        raise UserError(f"{where}.setup_secrets: the SUPERAGENT_ variables never enter a sandbox.")
    if not all(re.fullmatch(r"[a-z0-9][a-z0-9+.-]+", name) for name in repo.packages or ()):
        raise UserError(f'{where}.packages: expected names of Debian packages, such as ["libpq-dev"].')
    if repo.git is None:
        return _on_forge(repo, config, where)
    if not repo.git:
        raise UserError(f"{where}.git: is empty. Give a path or a URL, or remove it.")
    if not re.fullmatch(r"\w[\w./-]*", repo.name) or repo.name.lower() in ("operator", "schedule"):
        raise UserError(
            f"{where}.name: use letters, digits and . _ - / only, and not `operator` or `schedule`."
        )
    if PASSWORD.search(repo.git):
        raise UserError(f"{where}.git: holds a password. Use SSH or a git credential helper.")
    remote = re.match(r"\w+://|[\w.@-]+:", repo.git)
    return replace(repo, name=repo.name.lower(), git=repo.git if remote else str(path_in(folder, repo.git)))


def _on_forge(repo: RepoSettings, config: Config, where: str) -> RepoSettings:
    with at(f"{where}.name"):
        if PASSWORD.search(repo.name):
            raise UserError("holds a password. Write owner/name.")
        spec, name = split_source(repo.name, config)
        if not spec.repo:
            raise UserError(f"{spec.title} has no repositories. Set `git` if it is a plain repository.")
        if settings := spec.settings_in(config):
            return replace(repo, name=spec.repo(name, settings))
    raise UserError(f"{where}: needs a [{spec.name}] section, or `git` if it is a plain repository.")


def _server(server: McpSettings, config: Config, folder: Path, where: str) -> McpSettings:
    check_server(server, where)
    plain = {repo.name: f"local:{repo.name}" for repo in config.repos if repo.git}
    audience = (
        plain.get(name.lower().removeprefix("local:")) or place_named(name, config, f"{where}.audience")
        for name in server.audience
    )
    return replace(
        server,
        repos=tuple(repo_named(name, config, f"{where}.repos") for name in server.repos),
        tools=tuple(dict.fromkeys(server.tools)),
        audience=tuple(audience),
        folder=server.folder or (folder if server.command else None),
    )
