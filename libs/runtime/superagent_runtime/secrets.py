"""Secrets come from the environment, and are masked in whatever is logged or sent."""

import os
import re
from collections.abc import Mapping

from superagent_runtime.errors import UserError

MASK = "[secret]"
_SECRET_NAME = re.compile(r"SUPERAGENT_\w*(KEY|TOKEN|SECRET)")
_PASSWORD = re.compile(r"://[^:/]*:([^/]*)@")
_LENGTH_MIN = 8  # Masking a shorter value, such as a local model's key "none", would garble ordinary text.
# Each starts with a plain character, which lets the search skip all text that no shape starts with.
_SHAPES = (
    r"-----BEGIN [A-Z ]{0,30}PRIVATE KEY-----(?:[A-Za-z0-9+/=\s]|\\+[nr]){40,20000}+"
    r"(?:-----END [A-Z ]{0,30}PRIVATE KEY-----)?",
    r"gh[pousr]_[A-Za-z0-9_-]{20,}+(?:\.[A-Za-z0-9_-]++)*+",
    r"github_pat_[A-Za-z0-9_]{20,}",
    r"glpat-[A-Za-z0-9_-]{20,}",
    r"sk-(?:(?<![A-Za-z0-9_-]sk-)|(?<=\\[nt]sk-))[A-Za-z0-9_-]{20,}",
    r"xox[abprs]-[A-Za-z0-9-]{10,}",
    r"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])",
    r"AIza[A-Za-z0-9_-]{35}",
)


class Secrets:
    def __init__(self, environment: Mapping[str, str] = os.environ) -> None:
        self._values = {
            name: value.strip() for name, value in environment.items() if name.startswith("SUPERAGENT_")
        }
        known = {value for name, value in self._values.items() if _SECRET_NAME.fullmatch(name)}
        urls = (value for name, value in self._values.items() if name.endswith("_URL"))
        known |= {password for url in urls for password in _PASSWORD.findall(url)}
        literal = sorted(
            (re.escape(value) for value in known if len(value) >= _LENGTH_MIN), key=len, reverse=True
        )
        self._pattern = re.compile("|".join([*literal, *_SHAPES]))
        self._known = [value.encode() for value in known if len(value) >= _LENGTH_MIN]

    def get(self, name: str) -> str | None:
        return self._values.get(name) or None

    def require(self, name: str, purpose: str) -> str:
        if value := self.get(name):
            return value
        raise UserError(f"Set {name} in the environment: {purpose}.")

    def found_in(self, content: bytes) -> bool:
        """Only the configured secrets count, as a test's fixture may well have the shape of one."""
        return any(value in content for value in self._known)

    def mask(self, text: str) -> str:
        """Also replaces lone surrogates, which JSON can carry in but UTF-8 cannot store."""
        return self._pattern.sub(MASK, text.encode(errors="replace").decode())
