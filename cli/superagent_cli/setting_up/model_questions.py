"""`init`'s questions about the model."""

import contextlib
import os
from typing import NamedTuple

import httpx2

from superagent_cli.output import say
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.secrets import Secrets
from superagent_runtime.base.text import one_line
from superagent_runtime.config import values
from superagent_runtime.config.settings import ModelSettings
from superagent_runtime.model.errors import KEY
from superagent_runtime.model.providers import PROVIDERS, api_of, hosted_provider
from superagent_runtime.sources.questions import NONE, Questions

_OTHER_NAMES = {
    "claude": "anthropic",
    "google": "gemini",
    "dashscope": "qwen",
    "moonshot": "kimi",
    "z.ai": "glm",
    "llamacpp": "llama.cpp",
}


class ModelAnswers(NamedTuple):
    settings: dict[str, str | int]
    export: str | None
    """The shell command that sets the key, if it is not set yet."""


def ask_about_model(questions: Questions, secrets: Secrets) -> ModelAnswers:
    usual = ModelSettings()
    if questions.live and "--provider" not in questions.given:
        say(f"  Known by name: {', '.join(PROVIDERS)}", dim=True)
    url = questions.ask("--provider", "The model's provider (a name or a URL)", "deepseek", _address)
    key, export = _key(questions, secrets, url)
    default: str | None = usual.name
    if url != usual.base_url and "--model" not in questions.given:
        offered = _models_at(url, key or NONE) if key or not hosted_provider(url) else []
        default = offered[0] if len(offered) == 1 else None
        if len(offered) > 1:
            say(f"  It offers {one_line(', '.join(offered), 400)}", dim=True)
    name = questions.ask(
        "--model",
        "The model's name",
        default,
        lambda typed: values.matching(typed, r"\S+", "Give one name, with no space."),
    )
    return ModelAnswers({"base_url": url, "name": name}, export)


def _key(questions: Questions, secrets: Secrets, url: str) -> tuple[str | None, str | None]:
    """The key that may be used now, and the command that sets it.

    A provider's usual variable may hold someone's personal key, so it is used only after a yes.
    """
    if key := secrets.get(KEY):
        return key, None
    provider = hosted_provider(url)
    variable = PROVIDERS[provider].key_variable if provider else None
    if variable is None:
        return None, f"export {KEY}=...  # the model's key, or any word if it needs none"
    found = os.environ.get(variable, "").strip()
    if found and questions.confirm(f"{variable} is set. Should the agent use that key?"):
        return found, f'export {KEY}="${variable}"'
    offer = f'; or "${variable}", which is set here' if found and not questions.live else ""
    return None, f"export {KEY}=...  # a key for {provider}{offer}"


def _address(typed: str) -> str:
    if provider := PROVIDERS.get(_OTHER_NAMES.get(typed.lower(), typed.lower())):
        return provider.base_url
    if "://" not in typed:
        raise UserError(f"Give an http:// or https:// URL, or one of: {', '.join(PROVIDERS)}.")
    return values.base_url(typed)


def _models_at(url: str, key: str) -> list[str]:
    headers, root = (
        {"Authorization": f"Bearer {key}"},
        url.removesuffix("/responses").removesuffix("/messages"),
    )
    if api_of(ModelSettings(base_url=url)) == "messages":
        headers, root = headers | {"anthropic-version": "2023-06-01"}, f"{root.removesuffix('/v1')}/v1"
    with contextlib.suppress(httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError):
        answer = httpx2.get(f"{root}/models", headers=headers, timeout=10)
        return [str(each["id"]) for each in answer.json()["data"]]
    return []
