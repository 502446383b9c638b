"""The `[email]` section, and how people and mailboxes are named."""

import hashlib
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from superagent_events.base import Name, Value
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.settings import Listen, Seconds
from superagent_runtime.config.sources import SourceSpec
from superagent_runtime.config.values import at, matching

PASSWORD = "SUPERAGENT_EMAIL_PASSWORD"
ADDRESS = r"[A-Za-z0-9_.%+'=&#~-]{1,64}@[A-Za-z0-9-]{1,63}(?:\.[A-Za-z0-9-]{1,63}){1,6}"
_TLS_PORTS = {"imap": 993, "smtp": 465}
_STARTTLS_PORTS = {"imap": (143,), "smtp": (587, 25)}


class EmailSettings(Value, frozen=True, kw_only=True):
    address: Name
    imap: Name
    smtp: Name
    user: Name | None = None
    ca_file: Path | None = None
    dns: Listen | None = None
    poll_seconds: Seconds = 60


class Server(NamedTuple):
    host: str
    port: int
    starttls: bool
    """The connection starts in the clear, and must switch to TLS before signing in."""


def server_in(typed: str, protocol: str) -> Server:
    """Reads `HOST`, `HOST:PORT` or a URL. Without a scheme, the port tells how TLS starts."""
    pattern = rf"(?:({protocol}s?)://)?([a-z0-9][a-z0-9.-]*)(?:[:：] ?([0-9]{{1,5}}))?/?"
    if not (found := re.fullmatch(pattern, typed.strip().lower())) or int(found[3] or 0) > 65535:
        raise UserError(f"expected a host, such as {protocol}.example.com, perhaps with a :PORT.")
    scheme, usual = found[1], _STARTTLS_PORTS[protocol]
    port = int(found[3] or (usual[0] if scheme == protocol else _TLS_PORTS[protocol]))
    starttls = port in usual or (scheme == protocol and port != _TLS_PORTS[protocol])
    return Server(found[2], port, starttls)


def address_in(typed: str) -> str:
    """Also reads `Alice <alice@example.com>` and `mailto:`, as copied from a mail program."""
    bare = re.sub(r"\A[^<>]*<([^<>]*)>\Z", r"\1", typed.strip()).lower().removeprefix("mailto:")
    return matching(bare, ADDRESS, "expected one address, such as alice@example.com.")


def pseudonym_of(address: str) -> str:
    """Stands for an address in the log's permanent facts. If this changes, `erase` misses mail."""
    return hashlib.sha256(address.encode()).hexdigest()[:24]


def _mailbox(typed: str) -> str:
    if "@" in typed:
        raise UserError(
            "a mailbox is a folder of the agent's account, such as email:inbox or email:alerts."
            ' For the mail of allowed people, put "direct" in `chats`.'
        )
    return matching(typed.lower(), r'[^"*%\\>]{1,100}', "a mailbox is written email:FOLDER.")


def _normalize(settings: EmailSettings) -> EmailSettings:
    for protocol, typed in (("imap", settings.imap), ("smtp", settings.smtp)):
        with at(f"email.{protocol}"):
            server_in(typed, protocol)
    if settings.dns:
        with at("email.dns"):
            matching(settings.dns, r"([0-9.]+|\[[0-9a-fA-F:]+\]):[0-9]+", "expected an IP address and port.")
    with at("email.address"):
        return replace(settings, address=address_in(settings.address))


SPEC = SourceSpec(
    name="email",
    title="Email",
    kind="chat",
    package="superagent_source_email",
    settings=EmailSettings,
    normalize=_normalize,
    aliases=("mail", "mailto"),
    bare_id=rf"{ADDRESS}|[^<>]*<{ADDRESS}>",
    person=lambda typed, _: address_in(typed),
    pseudonym=pseudonym_of,
    chat_example="FOLDER",
    chat=_mailbox,
    destination=lambda typed: f"@{address_in(typed)}",
)
