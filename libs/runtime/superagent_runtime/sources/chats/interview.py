"""What `superagent init` asks about any chat Source, once it knows the groups and their members."""

from superagent_runtime.config.values import matching
from superagent_runtime.sources.questions import NONE, Answers, Questions, output_of

Names = dict[str, str]
"""Display names, by id as a config spells it."""


def ask_where_and_who(
    questions: Questions,
    answers: Answers,
    groups: Names,
    members: dict[str, Names],
    *,
    chat_prefix: str,
    person_prefix: str,
) -> None:
    """Reads the flags --SOURCE-chat, --SOURCE-allow and --SOURCE-direct. A prefix is how ids start."""
    source, _, start = person_prefix.partition(":")
    if groups or f"--{source}-chat" in questions.given:
        only = next(iter(groups.values())) if len(groups) == 1 else None
        question = "Groups that may read and change this repository"
        answers.chats |= questions.pick(f"--{source}-chat", question, groups, only or NONE, chat_prefix)
    chosen_first = sorted(members, key=lambda group: group not in answers.chats)
    people = {person: name for group in chosen_first for person, name in members[group].items()}
    mine = output_of("git", "config", "user.name")
    default = mine if list(people.values()).count(mine) == 1 else None
    question = f"Who may ask there ({'you' if people else f'your {start} id, or none for now'})"
    answers.allowed |= questions.pick(f"--{source}-allow", question, people, default, person_prefix)
    question = "May they also ask about it in direct messages (yes or no)"
    if questions.ask(f"--{source}-direct", question, "yes", yes_or_no):
        answers.allow_direct()
    hint = "Then write to the bot in a chat that `chats` lists, and say what you want done."
    answers.how_to_ask = answers.how_to_ask or hint


def yes_or_no(typed: str) -> bool:
    return matching(typed.lower(), "y|yes|n|no|none", "Say yes or no.").startswith("y")
