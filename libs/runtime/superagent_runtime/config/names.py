"""Reads the names of people, places and repositories, however they were typed."""

import re
from typing import Any

from superagent_events.policy import (
    DIRECT,
    is_group,
)
from superagent_events.triggers import SIGN_IN
from superagent_runtime.base.addresses import hosted_at
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.settings import Config
from superagent_runtime.config.sign_in import is_sign_in_name, sign_in_name
from superagent_runtime.config.sources import SourceSpec, hosted, installed, source_named
from superagent_runtime.config.values import at

_ISSUE = re.compile(
    r"(?P<repo>[^#＃]+?)\s*(?:[#＃]|/issues/|(?P<discussion>/discussions/|#d))"
    r"(?P<number>0*[1-9][0-9]{0,8})/?(?:[?#].*)?"
)
_PREFIXED = re.compile(r"([A-Za-z][\w-]*)\s*[:：](?!//)\s*(.*)")


def split_source(typed: str, config: Config) -> tuple[SourceSpec[Any], str]:
    """Splits a name into its Source and the rest. With no prefix it is a chat's id, or on the only forge."""
    if is_sign_in_name(typed):
        raise UserError("someone who signs in to the panel belongs in `operators` or [[policy.viewers]].")
    if match := _PREFIXED.fullmatch(typed):
        return source_named(match[1]), match[2]
    specs = installed().values()
    forges = [spec for spec in specs if spec.kind == "forge"]
    found = [spec for spec in specs if spec.bare_id and re.fullmatch(spec.bare_id, typed)]
    found = found or [spec for spec in forges if spec in hosted(config)] or forges
    if len(found) != 1:
        raise UserError(f"put its Source in front: {' or '.join(f'{spec.name}:' for spec in found or specs)}")
    return found[0], typed


def account(typed: str, config: Config, where: str) -> str:
    """One person's account, at a Source or at the identity provider."""
    if not is_sign_in_name(typed):
        return person(typed, config, where)
    with at(where):
        if (name := sign_in_name(typed)).startswith(f"{SIGN_IN}:group:"):
            raise UserError(f"{name} is a group. Name one person's own accounts.")
        return name


def person(typed: str, config: Config, where: str) -> str:
    with at(where):
        spec, name = split_source(typed, config)
        if not spec.person:
            raise UserError(f"the Source `{spec.name}` has no people.")
        listed = f"{spec.name}:{spec.person(name, spec.settings_in(config))}"
        if is_group(listed) and (name == typed or listed != f"{spec.name}:{name.lower()}"):
            raise UserError(f"everyone with write access is written {listed}, and in no other way.")
        return listed


def repo_named(typed: str, config: Config, where: str) -> str:
    """The configured repository that a person means, by its name, place or URL."""
    address = hosted_at(typed.lower())
    for repo in config.repos:
        if typed.lower() == repo.name or (address and address == hosted_at((repo.git or "").lower())):
            return repo.name
    with at(where):
        spec, name = split_source(typed, config)
        if spec.repo and "/" in name and (settings := spec.settings_in(config)):
            name = spec.repo(name, settings)
        if found := config.repo(name.lower()):
            return found.name
        names = ", ".join(repo.name for repo in config.repos) or "none"
        raise UserError(f"names a repository that is not in [[repos]] ({names}).")


def place_named(typed: str, config: Config, where: str) -> str:
    with at(where):
        spec, name = split_source(typed, config)
        if spec.chat:
            return f"{spec.name}:{spec.chat(name)}"
        if not spec.repo:
            raise UserError("expected a chat, or a repository on a forge.")
    return f"{spec.name}:{repo_named(typed, config, where)}"


def chat_named(spec: SourceSpec[Any], name: str) -> str:
    if name.lower() == DIRECT:
        return DIRECT
    if not spec.chat:
        chats = " or ".join(f"{each.name}:{each.chat_example}" for each in installed().values() if each.chat)
        raise UserError(f'a chat is written {chats}. The word for direct messages is "{DIRECT}".')
    return f"{spec.name}:{spec.chat(name)}"


def destination(typed: str, config: Config, where: str) -> str:
    """The Thread in which the agent may speak first: an issue or discussion, a chat, or a mail address."""
    with at(where):
        spec, name = split_source(typed.strip(), config)
        if spec.settings and not spec.settings_in(config):
            raise UserError(f"is on {spec.title}, so it needs a [{spec.name}] section.")
        if read := spec.destination or spec.chat:
            return f"{spec.name}:{read(name)}"
        if not (spec.repo and (match := _ISSUE.fullmatch(name))):
            raise UserError(
                "expected an issue such as acme/shop#40, the URL of an issue or discussion,"
                " a chat such as slack:C024BE91L, or a mail address."
            )
    repo = config.repo(repo_named(f"{spec.name}:{match['repo']}", config, where))
    if repo is None or repo.git:
        raise UserError(f"{where}: a plain git repository has no issues.")
    return f"{spec.name}:{repo.name}#{'d' * bool(match['discussion'])}{int(match['number'])}"
