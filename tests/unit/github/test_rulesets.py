import pytest

from superagent_events.branches import is_own, key_in, own_branch
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.values import branch_prefix
from superagent_source_github.rulesets import Pattern, Rule, prefix_advice

KEY = "9f2c01ab77de"


@pytest.mark.parametrize(
    ("operator", "pattern", "prefix"),
    [
        ("starts_with", "team/bots/", "team/bots/"),
        ("regex", r"^(main|(docs|fix)/[1-9][0-9]*-[a-z0-9-]+|feat/[0-9]+-.+)$", "feat/0-"),
        ("regex", r"^([a-z0-9]+-?)*$", "bot-"),
        ("regex", r"^[A-Z]+-\d+$", "PREFIX"),
    ],
)
def test_the_advice_names_a_prefix_that_the_pattern_admits(operator, pattern, prefix):
    parameters = Pattern(operator=operator, pattern=pattern)
    advice = prefix_advice([Rule(type="branch_name_pattern", ruleset_id=1, parameters=parameters)])
    assert f'branch_prefix = "{prefix}"' in advice


@pytest.mark.parametrize("typed", ["feature", "feature/", " feature/* ", "refs/heads/feature/**"])
def test_a_prefix_is_read_as_people_type_it(typed):
    assert branch_prefix(typed) == "feature/"


@pytest.mark.parametrize("typed", ["/a", "-a", "a b/", "a//", "a../", "a/.b", "a.lock", "^feat/", "*"])
def test_a_prefix_that_git_would_refuse_is_an_error(typed):
    with pytest.raises(UserError, match="feature/"):
        branch_prefix(typed)


@pytest.mark.parametrize("prefix", ["", "feature/", "superagent/", "fix/0-"])
def test_the_agents_branches_are_told_from_peoples_under_any_prefix(prefix):
    assert key_in(own_branch(prefix, KEY)) == KEY
    assert not any(map(is_own, ("feature/login", f"feature/{KEY}", "fix/superagent-config", None)))
