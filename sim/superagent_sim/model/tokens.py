"""A rough count of tokens, at four bytes each, and a provider's prefix cache."""

import hashlib
import json

from superagent_sim.model.script import Chat, parts_of

TOKEN_BYTES = 4
IMAGE_TOKENS = 256


def count(data: bytes) -> int:
    return -(-len(data) // TOKEN_BYTES)


def prompt_of(chat: Chat) -> bytes:
    """The request as a chat template would lay it out: tools first, then each message."""
    pieces = [json.dumps(tool, ensure_ascii=False) for tool in chat.body.get("tools") or []]
    for message in chat.messages:
        pieces += [f"<{message['role']}>", message.get("reasoning_content") or ""]
        pieces += [
            part["text"] if part["type"] == "text" else _image(part["image_url"]["url"])
            for part in parts_of(message)
        ]
        pieces += [
            c["function"]["name"] + c["function"]["arguments"] for c in message.get("tool_calls") or []
        ]
    return "".join(pieces).encode()


def _image(url: str) -> str:
    return hashlib.shake_128(url.encode()).hexdigest(IMAGE_TOKENS * TOKEN_BYTES // 2)


class PrefixCache:
    def __init__(self, block_tokens: int, min_tokens: int) -> None:
        self._block_tokens = block_tokens
        self._min_tokens = min_tokens
        self._prefixes: set[int] = set()

    def admit(self, model: str, prompt: bytes) -> int:
        """Remember the prompt, and say how many of its leading tokens were known already."""
        size, prefix, cached = self._block_tokens * TOKEN_BYTES, hash(model), 0
        for end in range(size, len(prompt) + 1, size):
            prefix = hash((prefix, prompt[end - size : end]))
            if prefix in self._prefixes:
                cached += self._block_tokens
            self._prefixes.add(prefix)
        return cached if cached >= self._min_tokens else 0
