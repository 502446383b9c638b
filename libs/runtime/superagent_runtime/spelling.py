"""Gives each name in a config its one spelling, and checks that the names refer to something."""

import re
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

from cronsim import CronSim, CronSimError
from msgspec.structs import replace

from superagent_events.policy import Repo, Rule
from superagent_runtime.errors import UserError
from superagent_runtime.settings import Config, RepoSettings

_GITHUB_REPO = re.compile(
    r"(?:\w+://[^/]+/|[\w.@-]+:|[\w-]+\.[\w.-]+/)?([\w-]+/[\w.-]+?)(?:\.git)?/*", re.ASCII
)
_GITHUB_LOGIN = re.compile(r"(?:https?://[^/]+/|@)?([\w.-]+(?:\[bot\])?)/?", re.ASCII)


def tidy(config: Config, folder: Path) -> Config:
    repos = tuple(_repo(each, config, folder, f"repos[{n}]") for n, each in enumerate(config.repos))
    _unique([repo.name for repo in repos], "repos")
    _unique([rule.name for rule in config.policy.rules], "policy.rules")
    for name, server in (("nats", config.nats), ("postgres", config.postgres)):
        if server and re.search(r"://[^/@]*:[^/@]*@|password=", server.url):
            raise UserError(
                f"{name}.url: holds a password. Put the whole URL in SUPERAGENT_{name.upper()}_URL."
            )
    if config.policy.limits.cost is not None or config.policy.daily.cost is not None:
        _require_prices(config)
    config = replace(
        config, repos=repos, model=replace(config.model, base_url=config.model.base_url.rstrip("/"))
    )
    if github := config.github:
        account = _person(github.account, "github.account").removeprefix("github:").removesuffix("[bot]")
        config = replace(config, github=replace(github, account=account, api_url=github.api_url.rstrip("/")))
    if feishu := config.feishu:
        config = replace(config, feishu=replace(feishu, api_url=feishu.api_url.rstrip("/")))
    policy = replace(
        config.policy,
        allowed=tuple(_person(name, "policy.allowed") for name in config.policy.allowed),
        review_bots=tuple(_person(name, "policy.review_bots") for name in config.policy.review_bots),
        open=tuple(_place(name, config, "policy.open") for name in config.policy.open),
        rules=tuple(_rule(rule, config, f"policy.rules[{n}]") for n, rule in enumerate(config.policy.rules)),
        repos=tuple(map(_in_policy, repos)),
    )
    return replace(config, policy=policy)


def _in_policy(repo: RepoSettings) -> Repo:
    source = "local" if repo.git else "github"
    return Repo(name=repo.name, source=source, chats=repo.chats, hosts=repo.hosts, ci_secrets=repo.ci_secrets)


def _repo(repo: RepoSettings, config: Config, folder: Path, where: str) -> RepoSettings:
    chats = tuple(_chat(chat, f"{where}.chats") for chat in repo.chats)
    repo = replace(repo, chats=chats, hosts=tuple(_host(host, f"{where}.hosts") for host in repo.hosts))
    if repo.git is None:
        if config.github is None:
            raise UserError(f"{where}: needs a [github] section, or `git` if it is a plain repository.")
        return replace(repo, name=_github_repo(repo.name, f"{where}.name"))
    if not re.fullmatch(r"\w[\w./-]*", repo.name) or repo.name.lower() in ("operator", "schedule"):
        raise UserError(
            f"{where}.name: use letters, digits and . _ - / only, and not `operator` or `schedule`."
        )
    if re.search(r"://[^/@]*:[^/@]*@", repo.git):
        raise UserError(f"{where}.git: holds a password. Use SSH or a git credential helper.")
    remote = re.match(r"\w+://|[\w.@-]+:", repo.git)
    return replace(
        repo, name=repo.name.lower(), git=repo.git if remote else str(folder / Path(repo.git).expanduser())
    )


def _rule(rule: Rule, config: Config, where: str) -> Rule:
    rule = replace(
        rule,
        listen=tuple(_place(name, config, f"{where}.listen") for name in rule.listen),
        bots=tuple(_person(name, f"{where}.bots") for name in rule.bots),
        repo=rule.repo and repo_named(rule.repo, config, f"{where}.repo"),
    )
    if not rule.when or not (rule.listen or rule.schedule):
        raise UserError(f"{where}: a rule needs `when`, and `listen` or `schedule`.")
    if rule.schedule is None:
        return rule
    if rule.repo is None and len(config.repos) != 1:
        raise UserError(f"{where}: a rule with a `schedule` needs a `repo`.")
    try:
        CronSim(rule.schedule, datetime.now(UTC))
    except CronSimError as error:
        raise UserError(f"{where}.schedule: not a cron expression such as '0 9 * * 1': {error}.") from None
    return rule


def repo_named(typed: str, config: Config, where: str) -> str:
    """The configured repository that a person means."""
    match = _GITHUB_REPO.fullmatch(typed)
    for name in (typed.lower(), match[1].lower() if match else ""):
        if config.repo(name):
            return name
    names = ", ".join(repo.name for repo in config.repos) or "none"
    raise UserError(f"{where}: names a repository that is not in [[repos]] ({names}).")


def _github_repo(typed: str, where: str) -> str:
    if match := _GITHUB_REPO.fullmatch(typed):
        return match[1].lower()
    raise UserError(f"{where}: expected owner/name, or the repository's URL.")


def _split(typed: str) -> tuple[str, str]:
    """A name's Source may be left out, since Feishu's ids can be told by their prefix."""
    if match := re.fullmatch(r"(github|feishu|lark)\s*[:：]\s*(.*)", typed, re.IGNORECASE):
        return match[1].lower().replace("lark", "feishu"), match[2]
    return "feishu" if re.match(r"o[uc]_", typed) else "github", typed


def _person(typed: str, where: str) -> str:
    source, name = _split(typed)
    if source == "feishu" and re.fullmatch(r"(ou|cli)_\w+", name):
        return f"feishu:{name}"
    if source == "github" and (match := _GITHUB_LOGIN.fullmatch(name)):
        return f"github:{match[1].lower()}"
    raise UserError(f"{where}: expected one name each, such as github:LOGIN, github:write or feishu:ou_ID.")


def _chat(typed: str, where: str) -> str:
    source, name = _split(typed)
    if source != "feishu" or not re.fullmatch(r"oc_\w+", name):
        raise UserError(f"{where}: a chat is written feishu:oc_ID.")
    return f"feishu:{name}"


def _place(typed: str, config: Config, where: str) -> str:
    source, name = _split(typed)
    return _chat(typed, where) if source == "feishu" else f"github:{repo_named(name, config, where)}"


def _host(typed: str, where: str) -> str:
    host = (urlsplit(typed).netloc if "://" in typed else typed.rstrip("/")).lower()
    if not re.fullmatch(r"((\*\.)?[\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", host):
        raise UserError(f"{where}: expected host, host:port or *.domain.")
    return host


def _unique(names: list[str], where: str) -> None:
    if len(set(names)) < len(names):
        raise UserError(f"{where}: `{max(set(names), key=names.count)}` is named twice.")


def _require_prices(config: Config) -> None:
    if config.model.price is None or (config.model.router and config.model.router.price is None):
        raise UserError(
            "policy: a limit on `cost` needs a `price` for each model, or it could never be reached."
        )
