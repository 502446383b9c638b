"""Where the servers that call themselves OpenAI-compatible differ."""

from dataclasses import dataclass

from superagent_sim.model.script import Failure
from superagent_sim.server import Json


@dataclass(frozen=True)
class Dialect:
    name: str
    models: tuple[str, ...]
    context_tokens: int
    cap_fields: tuple[str, ...]  # The fields that cap the output; any other is ignored or refused.
    reasoning_field: str | None
    cache_block_tokens: int
    cache_min_tokens: int = 0
    cap_counts_as_context: bool = False

    def wrong_key(self) -> Failure:
        if self.name == "openai":
            return Failure(401, "Incorrect API key provided.", code="invalid_api_key")
        message = "Invalid API Key"
        if self.name == "deepseek":
            message = "Authentication Fails, Your api key is invalid"
        return Failure(401, message, "authentication_error")

    def unknown_model(self, model: str) -> Failure:
        if self.name == "deepseek":
            return Failure(400, "Model Not Exist")
        return Failure(404, f"The model `{model}` does not exist.", code="model_not_found")

    def empty_balance(self) -> Failure:
        if self.name == "openai":
            return Failure(
                429, "You exceeded your current quota.", "insufficient_quota", "insufficient_quota"
            )
        return Failure(402, "Insufficient Balance", "unknown_error")

    def cannot_see(self) -> Failure:
        return {
            "deepseek": Failure(400, "Failed to deserialize: unknown variant `image_url`, expected `text`"),
            "openai": Failure(400, "Invalid content type. image_url is only supported by certain models."),
            "vllm": Failure(400, "This model is not a multimodal model"),
            "llamacpp": Failure(500, "image input is not supported", "server_error"),
        }[self.name]

    def overflow(self, prompt: int, cap: int, context: int) -> Failure | None:
        output = cap if self.cap_counts_as_context else 0
        if prompt + output <= context:
            return None
        if self.name == "llamacpp":
            message = f"request ({prompt} tokens) exceeds the available context size ({context} tokens)"
            details = {"n_prompt_tokens": prompt, "n_ctx": context}
            return Failure(400, message, "exceed_context_size_error", details=details)
        message = (
            f"This model's maximum context length is {context} tokens. However, you requested "
            f"{prompt + output} tokens ({prompt} in the messages, {output} in the completion)."
        )
        return Failure(400, message, code="context_length_exceeded" if self.name == "openai" else None)

    def error_body(self, failure: Failure) -> Json:
        codes = {"deepseek": failure.code or "invalid_request_error", "openai": failure.code}
        code = codes.get(self.name, failure.status)
        error = {"message": failure.message, "type": failure.type, "param": None, "code": code}
        return {"error": error | failure.details}

    def usage(self, prompt: int, cached: int, completion: int) -> Json:
        usage = {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        }
        if self.name == "deepseek":
            return usage | {"prompt_cache_hit_tokens": cached, "prompt_cache_miss_tokens": prompt - cached}
        return {**usage, "prompt_tokens_details": {"cached_tokens": cached}}


_BOTH = ("max_completion_tokens", "max_tokens")
_DEEPSEEK_MODELS = ("deepseek-flash", "deepseek-v4-pro", "deepseek-v4-flash")

DIALECTS = {
    dialect.name: dialect
    for dialect in (
        Dialect("deepseek", _DEEPSEEK_MODELS, 1_048_576, ("max_tokens",), "reasoning_content", 64, 0, True),
        Dialect("openai", ("gpt-5",), 400_000, ("max_completion_tokens",), None, 128, 1024),
        Dialect("vllm", ("local-model",), 32_768, _BOTH, "reasoning", 16, 0, True),
        Dialect("llamacpp", ("local-model",), 32_768, ("max_tokens",), "reasoning_content", 16),
    )
}
