"""Checks the parts of a Policy, and puts them into their canonical form."""

import re
from datetime import UTC, datetime

from cronsim import CronSim, CronSimError
from msgspec.structs import replace

from superagent_events.policy import PROTECTED, Limits, Person, Rule, Viewers, is_group
from superagent_events.triggers import OPERATOR, place_of
from superagent_runtime.base.errors import UserError
from superagent_runtime.config.names import (
    account,
    destination,
    person,
    place_named,
    repo_named,
    split_source,
)
from superagent_runtime.config.settings import Config
from superagent_runtime.config.sign_in import is_sign_in_name, role_holders
from superagent_runtime.config.values import at, check_unique


def checked_rule(rule: Rule, config: Config, where: str) -> Rule:
    rule = replace(
        rule,
        listen=tuple(place_named(name, config, f"{where}.listen") for name in rule.listen),
        bots=tuple(person(name, config, f"{where}.bots") for name in rule.bots),
        repo=rule.repo and repo_named(rule.repo, config, f"{where}.repo"),
    )
    if not rule.when or not (rule.listen or rule.schedule or rule.watch):
        raise UserError(f"{where}: a rule needs `when`, and `listen` or `schedule` or `watch`.")
    if rule.watch or rule.report_to is not None:
        rule = _watching(rule, config, where)
    if rule.schedule is None:
        return rule
    if rule.repo is None and len(config.repos) != 1:
        raise UserError(f"{where}: a rule with a `schedule` needs a `repo`.")
    try:
        CronSim(rule.schedule, datetime.now(UTC))
    except CronSimError as error:
        raise UserError(f"{where}.schedule: not a cron expression such as '0 9 * * 1': {error}.") from None
    return rule


def _watching(rule: Rule, config: Config, where: str) -> Rule:
    if not (rule.watch and rule.report_to):
        raise UserError(f"{where}: `watch` and `report_to` need each other.")
    thread = destination(rule.report_to, config, f"{where}.report_to")
    place = place_of(thread)
    homes = [
        repo.name
        for repo in config.repos
        if not repo.git and rule.repo in (None, repo.name) and place in (f"github:{repo.name}", *repo.chats)
    ]
    if len(homes) > 1:
        raise UserError(f"{where}: several repositories list {place}, so the rule needs a `repo`.")
    if not homes:
        raise UserError(
            f"{where}.report_to: must be in the GitHub repository for the rule's work,"
            " or a chat that it lists in `chats`."
        )
    watch = []
    for typed in rule.watch:
        with at(f"{where}.watch"):
            spec, name = split_source(typed, config)
            if spec.name != "github" or not spec.repo:
                raise UserError("expected a repository on GitHub, as owner/name.")
            if config.repo(name := spec.repo(name, spec.required_in(config))):
                raise UserError(f"{name} is in [[repos]]. Use `listen` for the team's own repositories.")
            watch.append(f"{spec.name}:{name}")
    return replace(rule, watch=tuple(dict.fromkeys(watch)), report_to=thread, repo=homes[0])


def checked_people(config: Config) -> tuple[Person, ...]:
    check_unique([each.name.lower() for each in config.policy.people], "policy.people")
    people, owners = [], dict[str, str]()
    for index, each in enumerate(config.policy.people):
        where = f"policy.people[{index}].accounts"
        if not (each.name and each.accounts):
            raise UserError(f"policy.people[{index}]: a person needs a `name`, and `accounts`.")
        accounts = tuple(dict.fromkeys(account(name, config, where) for name in each.accounts))
        for typed in (name for name in each.accounts if not is_sign_in_name(name)):
            if split_source(typed, config)[1] == typed and split_source(typed, config)[0].kind == "forge":
                raise UserError(f"{where}: put the Source in front of each login, as in github:alice.")
        for name in accounts:
            if is_group(name):
                raise UserError(f"{where}: {name} is a group. Name one person's own accounts.")
            if owners.setdefault(name, each.name) != each.name:
                raise UserError(f"{where}: {name} belongs to {owners[name]} already.")
        people.append(replace(each, accounts=accounts))
    return tuple(people)


def checked_viewers(viewers: Viewers, people: tuple[Person, ...], config: Config, where: str) -> Viewers:
    if not viewers.places:
        raise UserError(f'{where}.places: is empty. Name repositories and chats, or "*" for everything.')
    places = []
    for typed in viewers.places:
        if (repo := config.repo(typed.lower().removeprefix("local:"))) and repo.git:
            raise UserError(f'{where}.places: nobody asks in a plain repository. Name its chats, or "*".')
        places.append(OPERATOR if typed in ("*", "＊") else place_named(typed, config, f"{where}.places"))
    with at(f"{where}.who"):
        return Viewers(who=role_holders(viewers.who, people), places=tuple(places))


def checked_limits(limits: Limits) -> Limits:
    """A team's protected paths add to the defaults. Only `unprotected` takes a default away."""
    defaults = {path.lower(): path for path in PROTECTED}
    named = [typed.lower().removeprefix("./").strip("/") for typed in limits.unprotected]
    if not defaults.keys() >= set(named):
        raise UserError(f"policy.limits.unprotected: expected some of the defaults: {', '.join(PROTECTED)}.")
    lifted = tuple(defaults[name] for name in named)
    added = [_pattern(typed) for typed in limits.protected if typed not in PROTECTED]
    paths = dict.fromkeys((*PROTECTED, *added))
    return replace(limits, protected=tuple(path for path in paths if path not in lifted), unprotected=lifted)


def _pattern(typed: str) -> str:
    """Refuses what gitignore would read as something else, and so would protect nothing."""
    from pathspec import GitIgnoreSpec  # Slow to import, and most configs add no path.

    if re.search(r"[,，、;]|/\s", typed):
        raise UserError(
            'policy.limits.protected: expected a list, such as ["deploy/", "*.tf"]. ? stands for a comma.'
        )
    if re.search(r"\A[!#]|\\(?![][*?!# ])|(\A|/)\.\.(/|\Z)|\[[^]]*\Z", typed.replace("\\[", "")):
        raise UserError(
            "policy.limits.protected: expected paths such as deploy/ or *.tf, with / between folders,"
            " no .. or open [, and no ! or # in front."
        )
    pattern = re.sub(r"\A\./", "/", typed)
    try:
        guards = GitIgnoreSpec.from_lines([pattern]).patterns[0].include
    except (ValueError, re.error):
        guards = False
    if not guards:
        raise UserError("policy.limits.protected: one of these matches no path.")
    return pattern
