"""Characters that a reader cannot see, but a model can."""

import re

_UNSEEN = (
    "\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f"
    "\u202a-\u202e\u2060-\u206f\u3164\ud800-\udfff\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufffb"
    "\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_SEEN = f"[^\x00-\x7f{_UNSEEN}]"
_FLAGS = "|".join("".join(chr(0xE0000 + ord(c)) for c in name) for name in ("gbeng", "gbsct", "gbwls"))
# One selector or joiner shapes an emoji or a word in Persian. A run of them only carries hidden data.
_PATTERN = re.compile(
    f"((?<=\U0001f3f4)(?:{_FLAGS})\U000e007f"
    f"|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?<={_SEEN})(?:\ufe0f?[\u200c\u200d](?={_SEEN})|[\ufe0e\ufe0f]))"
    f"|[{_UNSEEN}]"
)


def without_invisible(text: str) -> str:
    return _PATTERN.sub(r"\1", text)
