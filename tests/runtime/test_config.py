from pathlib import Path

import pytest

from superagent_runtime.config import load, parse
from superagent_runtime.errors import UserError
from superagent_runtime.prompts import Prompts
from superagent_runtime.secrets import Secrets

CLEAN = """\
[github]
account = "acme-agent"

[[repos]]
name = "acme/shop"
chats = ["feishu:oc_5ad1"]

[policy]
allowed = ["github:alice"]
mode = "observe"

[[policy.rules]]
name = "bugs"
when = '''A concrete bug.
Not a wish.'''
listen = ["github:acme/shop"]
"""


def read(text):
    return parse(text.encode(), Path("/etc/agent"))


@pytest.mark.parametrize(
    ("clean", "typed"),
    [
        ("[github]", "\ufeff[github]"),
        ("\n", "\r\n"),
        ('["github:alice"]', '["@Alice"]'),
        ('["github:alice"]', '["GitHub: @alice "]'),
        ('["github:alice"]', '"alice"'),
        ('["github:alice"]', '["https://github.com/Alice/"]'),
        ('"acme-agent"', '"@Acme-Agent"'),
        ('"acme/shop"', '"https://github.com/Acme/Shop/"'),
        ('"acme/shop"', '"git@github.com:acme/shop.git"'),
        ('"acme/shop"', '"github.com/acme/shop"'),
        ('"github:acme/shop"', '"https://github.com/acme/shop"'),
        ('"feishu:oc_5ad1"', '"oc_5ad1"'),
        ('mode = "observe"', 'Mode = "Observe"'),
        ("[github]", '[model]\nbase_url = "https://api.deepseek.com/"\n[github]'),
    ],
)
def test_a_config_as_people_type_it_reads_like_a_clean_one(clean, typed):
    assert read(CLEAN.replace(clean, typed)) == read(CLEAN)


@pytest.mark.parametrize(
    ("clean", "typed", "error"),
    [
        ("allowed", "alowed", "policy.alowed: unknown key. Did you mean `allowed`?"),
        ("listen", "listens", r"policy.rules\[0\].listens: unknown key. Did you mean `listen`?"),
        ('"observe"', '"observing"', "policy.mode: must be one of .* Did you mean `observe`?"),
        ('"observe"', "true", "policy.mode: Expected `str`, got `bool`"),
        ('"observe"', "observe", "not valid TOML.*line 10"),
        ("[[repos]]", "[[repo]]", "Did you mean `repos`?"),
        ('account = "acme-agent"', "", "github: .*missing required field `account`"),
        ('"acme/shop"', '"shop"', r"repos\[0\].name: expected owner/name"),
        ('"github:acme/shop"', '"github:acme/shoe"', r"listen: names a repository that is not in"),
        ('"github:alice"', '"alice, bob"', "policy.allowed: expected one name each"),
        ('name = "bugs"', 'name = "bugs"\nschedule = "weekly"', "not a cron expression"),
        ("[github]", '[model]\nbase_url = "api.x.com"\n[github]', "model.base_url: expected an http"),
        ("[github]", "[worker]\nslots = 0\n[github]", "worker.slots: Expected `int` >= 1"),
        ("[github]", "[policy.daily]\ncost = 5\n[github]", "needs a `price`"),
        ("[github]", f"x = {'[' * 5000}\n[github]", "nested too deeply"),
        ("[github]", f"#{'x' * 300_000}\n[github]", "larger than 256 KiB"),
    ],
    ids=lambda value: value[:30],
)
def test_a_wrong_config_is_refused_with_its_place(clean, typed, error):
    with pytest.raises(UserError, match=error):
        read(CLEAN.replace(clean, typed, 1))


@pytest.mark.parametrize(
    "text",
    [
        '[model]\napi_key = "hunter2hunter2"',
        '[postgres]\nurl = "postgres://me:hunter2hunter2@db/x"',
        '[[repos]]\nname = "x"\ngit = "https://me:hunter2hunter2@host/x"',
    ],
)
def test_a_secret_in_the_file_is_refused_and_not_repeated(text):
    with pytest.raises(UserError, match=r"secret|password") as raised:
        read(text)
    assert "hunter2" not in str(raised.value)


def test_a_file_in_another_encoding_or_missing_is_named(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        load(tmp_path / "superagent.toml")
    (tmp_path / "superagent.toml").write_text(CLEAN, encoding="utf-16")
    with pytest.raises(UserError, match=r"superagent\.toml: the file is not UTF-8"):
        load(tmp_path / "superagent.toml")


def test_paths_are_relative_to_the_file():
    config = read('prompts = "wording"\n[[repos]]\nname = "Notes"\ngit = "notes"')
    assert (config.prompts, config.repos[0].git) == (Path("/etc/agent/wording"), "/etc/agent/notes")
    assert config.policy.repos[0].place == "local:notes"


def test_a_team_can_replace_a_notice_and_add_to_a_prompt(tmp_path):
    (tmp_path / "notices.en.md").write_bytes(b"\xef\xbb\xbf## @forgotten\r\n\r\n{{ note }} is gone.\r\n")
    (tmp_path / "router.add.md").write_text("We never work on Fridays.")
    prompts = Prompts(tmp_path)

    assert prompts.render("notices.en/forgotten", note="{{ 1 + 1 }}") == "{{ 1 + 1 }} is gone."
    assert prompts.render("notices.en/not_understood") == Prompts().render("notices.en/not_understood")
    assert prompts.render("router") == f"{Prompts().render('router')}\n\nWe never work on Fridays."


@pytest.mark.parametrize(
    ("name", "text", "error"),
    [
        ("rooter.md", "x", "no prompt `rooter`"),
        ("router.md", "{% if %}", "line 1"),
        ("notices.en.md", "## @forgotten\n{{ notes }}", "`notes`"),
    ],
)
def test_wording_that_could_not_be_rendered_is_refused_at_once(tmp_path, name, text, error):
    (tmp_path / name).write_text(text)
    with pytest.raises(UserError, match=error):
        Prompts(tmp_path)


@pytest.mark.parametrize(
    "secret",
    [
        "our-own-configured-key",
        "db-password-1",
        "ghp_" + "a1" * 18,
        "ghs_12345_" + "eyJhbGciOiJSUzI1NiJ9.eyJpc3MiOiIxIn0.c2ln-_" * 2,
        "sk-" + "a1" * 16,
        "-----BEGIN RSA PRIVATE KEY-----\n" + "QUJD" * 20 + "\n-----END RSA PRIVATE KEY-----",
    ],
)
def test_configured_secrets_and_known_shapes_are_masked(secret):
    secrets = Secrets(
        {
            "SUPERAGENT_MODEL_API_KEY": "our-own-configured-key\n",
            "SUPERAGENT_POSTGRES_URL": "postgres://u:db-password-1@h",
        }
    )
    assert secrets.mask(f"key={secret}, then") == "key=[secret], then"
    assert (
        secrets.mask("the task-runner-for-nightly-builds 看下") == "the task-runner-for-nightly-builds 看下"
    )
