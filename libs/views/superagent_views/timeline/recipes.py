"""Words for a recipe, and the search for one."""

from collections.abc import Mapping

from superagent_events import (
    recipes,
)
from superagent_events.event import Event
from superagent_views.language import tr, tr_later
from superagent_views.timeline.item import Detail, Parts, item


def parts_in_words(origins: Mapping[str, recipes.Origin], text: recipes.RecipeUsed.Text) -> dict[str, str]:
    """Each part of a recipe with where it came from, by the part's name."""
    sources = {
        "config": tr("from the config"),
        "files": tr("detected from {files}", files=text.files or tr("the files")),
        "model": tr("worked out by the model"),
    }
    return {
        part: f"{getattr(text, part, '') or tr('none')} ({sources[origin]})"
        for part, origin in origins.items()
    }


def recipe_item(event: Event) -> Parts | None:
    match event.facts:
        case recipes.RecipeUsed(origins=origins, assignment=number):
            parts = {} if event.erased else parts_in_words(origins, event.facts.Text.of(event.text))
            details = (Detail(part.capitalize(), words) for part, words in parts.items())
            return item("work", tr("Assignment {n} used this recipe.", n=number), *details)
        case recipes.SearchStarted(repo=repo):
            return item(
                "work", tr("It needed a check that runs on the base of {repo}.", repo=repo), minor=True
            )
        case recipes.SearchStep(step=step):
            details = (Detail(field.capitalize(), words, True) for field, words in event.text.items())
            return item(
                "step", tr("A step in the search for a recipe ({step}).", step=step), *details, minor=True
            )
        case recipes.RecipeSettled(repo=repo, outcome=outcome):
            summary = {
                "detected": tr_later("The detected check runs on the base of {repo}."),
                "found": tr_later("The model worked out a recipe for {repo}, and it ran in a fresh sandbox."),
                "none": tr_later("No check was found that runs on the base of {repo}."),
            }[outcome]
            reason = Detail("Reason", event.facts.Text.of(event.text).reason)
            return item("work", tr(summary, repo=repo), reason, tone="bad" if outcome == "none" else "plain")
    return None
