"""Checks single values of a config, such as a URL or a host, and tidies them."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from superagent_runtime.base.errors import UserError

PASSWORD = re.compile(r"://[^/@:]*:[^/]*@|[?&]password=")


@contextlib.contextmanager
def at(where: str) -> Iterator[None]:
    """Puts the setting's place in front of the message of a UserError."""
    try:
        yield
    except UserError as error:
        raise UserError(f"{where}: {error}") from None


def matching(typed: str, pattern: str, otherwise: str) -> str:
    if not re.fullmatch(pattern, typed):
        raise UserError(otherwise)
    return typed


def base_url(typed: str) -> str:
    """Checks a model's URL, and removes the ending that people copy from a provider's examples."""
    if re.match(r"\w+://[^/]*@", typed):
        raise UserError("holds a user or password. Secrets go in the environment.")
    url = r"https?://([\w.-]+|\[[0-9a-fA-F:]+\])(:[0-9]{1,5})?(/[^\s?#]*)?"
    matching(typed, url, "expected an http:// or https:// URL, with no ? or #.")
    return typed.rstrip("/").removesuffix("/chat/completions")


def path_in(folder: Path, typed: str) -> Path:
    return folder / os.path.expanduser(typed)


def branch_prefix(typed: str) -> str:
    """`feature`, `feature/` and a ruleset's `feature/*` all mean `feature/`."""
    prefix = typed.strip().removeprefix("refs/heads/").rstrip("*")
    if not re.fullmatch(r"\w[\w./-]{0,99}", prefix) or re.search(r"\.\.|/[./]|\.lock(/|\Z)", prefix):
        raise UserError('expected the start of a branch\'s name, such as "feature/".')
    return prefix if prefix.endswith(("/", "-", "_", ".")) else f"{prefix}/"


def checked_hosts(typed: tuple[str, ...], where: str) -> tuple[str, ...]:
    return tuple(_host(host, where) for host in typed)


def _host(typed: str, where: str) -> str:
    host = (typed.partition("://")[2].partition("/")[0] or typed.rstrip("/")).lower()
    if not re.fullmatch(r"((\*\.)?[\w.-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?", host):
        raise UserError(f"{where}: expected host, host:port or *.domain.")
    return host


def check_unique(names: list[str], where: str) -> None:
    first: dict[str, int] = {}
    for index, name in enumerate(names):
        if first.setdefault(name, index) != index:
            raise UserError(f"{where}[{index}].name: `{name}` is named twice.")
