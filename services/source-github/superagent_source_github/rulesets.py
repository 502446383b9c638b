"""A repository's rulesets: which of their rules the agent would break, and what the team can set."""

import contextlib
import re
from collections.abc import Sequence
from urllib.parse import quote

from superagent_events.base import Value
from superagent_events.branches import own_branch
from superagent_runtime.base.errors import UserError
from superagent_runtime.base.secrets import Secrets
from superagent_runtime.base.signing import SIGNING_KEY, signing_key
from superagent_runtime.config.values import branch_prefix
from superagent_source_github.api import Api, unless_refused
from superagent_source_github.shapes import Repository
from superagent_source_github.spec import GitHubSettings

SAMPLE_KEY = "0123456789ab"
SIGN = (
    f"Put a private SSH key in {SIGNING_KEY} for the Workers, and add its public half as a signing key to "
    "the account that has the commits' email address. docs/github.md has the steps."
)
REWORD = "Say how commit messages must read, here or in AGENTS.md."
SET_EMAIL = 'Add `commit_email = "ADDRESS"` to [github], with an address that the rule admits.'
SET_PREFIX = 'Add `branch_prefix = "PREFIX"` to its [[repos]] entry, with a start that the rule admits.'
BYPASS = (
    "Put the agent on the ruleset's bypass list, or exclude the agent's branches from it. If other branch "
    'names are free of the rule, add `branch_prefix = "PREFIX"` to its [[repos]] entry instead.'
)
_FORBIDDING = {
    "creation": "forbids creating",
    "update": "forbids pushing to",
    "pull_request": "requires a pull request for every push to",
}


class Pattern(Value, frozen=True, kw_only=True):
    """A rule's parameters. A rule of another kind has none of these."""

    operator: str = ""
    pattern: str = ""
    negate: bool = False

    def admits(self, text: str) -> bool:
        # RE2 is GitHub's own dialect, and unlike in `re`, no pattern can make it slow.
        import re2  # type: ignore[import-untyped]

        literal = re2.escape(self.pattern)
        forms = {"starts_with": f"^{literal}", "ends_with": f"{literal}$", "contains": literal}
        try:
            return bool(re2.search(forms.get(self.operator, self.pattern), text)) != self.negate
        except re2.error:
            raise UserError(f"A ruleset's pattern cannot be read: {self.pattern}") from None

    def __str__(self) -> str:
        verbs = {"starts_with": "start with", "ends_with": "end with", "contains": "contain"}
        return f"must {'not ' * self.negate}{verbs.get(self.operator, 'match')} `{self.pattern}`"


class Rule(Value, frozen=True, kw_only=True):
    type: str
    ruleset_id: int
    parameters: Pattern = Pattern()


class _Ruleset(Value, frozen=True, kw_only=True):
    current_user_can_bypass: str = "never"


class _Key(Value, frozen=True, kw_only=True):
    key: str


async def rules_for(api: Api, branch: str) -> list[Rule]:
    """The branch's rules that the agent may not bypass. The branch need not exist."""
    rules: list[Rule] = []
    async with unless_refused(403, 404):  # Gitea, an old Enterprise Server, or a plan without rulesets.
        rules = await api.every(f"rules/branches/{quote(branch)}", Rule)
    for number in {rule.ruleset_id for rule in rules}:
        async with unless_refused(403, 404):
            ruleset = await api.get(f"rulesets/{number}", _Ruleset)
            if ruleset.current_user_can_bypass in ("always", "exempt"):
                rules = [rule for rule in rules if rule.ruleset_id != number]
    return rules


def prefix_advice(rules: Sequence[Rule]) -> str:
    """Suggests a `branch_prefix` built from the patterns' own words, if one satisfies them all."""
    patterns = [rule.parameters for rule in rules if rule.type == "branch_name_pattern"]
    words = [word for each in patterns for word in (each.pattern, *re.findall(r"[A-Za-z]{2,}", each.pattern))]
    words.sort(key=lambda word: not word.startswith(("feat", "fix", "bot")))  # Rather than `release`.
    for typed in (word + rest for rest in ("", "-", "/0-") for word in (*words, "bot")):
        with contextlib.suppress(UserError):
            prefix = branch_prefix(typed)
            if patterns and all(each.admits(own_branch(prefix, SAMPLE_KEY)) for each in patterns):
                return f'Add `branch_prefix = "{prefix}"` to its [[repos]] entry.'
    return SET_PREFIX


async def obstacles(
    api: Api, branch: str, settings: GitHubSettings, secrets: Secrets
) -> list[tuple[str, str | None]]:
    """For `doctor`: what each rule means for a push to such a branch, and the fix if it needs one."""
    rules, unsigned = await rules_for(api, branch), await _why_unsigned(api, settings, secrets)
    found: list[tuple[str, str | None]] = []
    for rule in rules:
        name, pattern = f"The rule {rule.type}", rule.parameters
        if rule.type in _FORBIDDING:
            found.append((f"{name} {_FORBIDDING[rule.type]} a branch such as {branch}.", BYPASS))
        elif rule.type == "branch_name_pattern" and not pattern.admits(branch):
            found.append((f"{name} refuses {branch}: a name {pattern}.", prefix_advice(rules)))
        elif rule.type.endswith("_email_pattern") and not pattern.admits(settings.email):
            found.append((f"{name} refuses {settings.email}: an address {pattern}.", SET_EMAIL))
        elif rule.type == "required_signatures" and unsigned:
            found.append((f"{name} refuses the agent's commits: {unsigned}.", SIGN))
        elif rule.type == "commit_message_pattern":
            found.append((f"A commit message {pattern}. The agent rewords one that is refused.", None))
    if unsigned and all(rule.type != "required_signatures" for rule in rules):
        default = (await api.get("", Repository)).default_branch
        if any(rule.type == "required_signatures" for rule in await rules_for(api, default)):
            found.append((f"{default} takes only signed commits, which can block a merge: {unsigned}.", SIGN))
    return list(dict.fromkeys(found))


async def _why_unsigned(api: Api, settings: GitHubSettings, secrets: Secrets) -> str | None:
    """Why GitHub would not verify the agent's commits. A `commit_email`'s account cannot be looked up."""
    if (key := signing_key(secrets)) is None:
        return f"{SIGNING_KEY} is not set here"
    if settings.commit_email is None and settings.app_id is not None:
        return "an App cannot have a signing key, so `commit_email` must name a machine account that has it"
    if settings.commit_email is None:
        async with unless_refused(403, 404):
            known = await api.every(f"/users/{settings.account}/ssh_signing_keys", _Key)
            if all(each.key.split()[:2] != key.public.split() for each in known):
                return f"the key in {SIGNING_KEY} is not among the signing keys of {settings.account}"
    return None
