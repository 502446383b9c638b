"""Words for the steps of an Assignment."""

import msgspec

from superagent_events import installs, mcp, sub_agents, work
from superagent_events.event import Event
from superagent_views.language import counted, tr, tr_later
from superagent_views.timeline.item import Detail, Parts, fallback_note, item, sentences

OUTCOMES = {
    "passed": tr_later("passed"),
    "failed": tr_later("failed"),
    "could_not_run": tr_later("could not run"),
}


def first_field(json: str, *names: str) -> str:
    """The first of these fields, in what a model wrote as a JSON object."""
    try:
        given = msgspec.json.decode(json, type=dict[str, object])
    except (msgspec.MsgspecError, RecursionError):
        return ""
    return next((str(given[name]) for name in names if given.get(name)), "")


def step_item(event: Event) -> Parts | None:
    match event.facts:
        case work.Prompted(role=role):
            summary = tr(
                "The model was given its instructions."
                if role == "system"
                else "The model was given a message."
            )
            return item(
                "step", summary, Detail("Content", event.facts.Text.of(event.text).content, True), minor=True
            )
        case work.ModelResponded(model=model, instead_of=usual):
            said = Detail("Said", first_field(event.facts.Text.of(event.text).message, "content"))
            return item(
                "step", tr("{model} took a turn.", model=model) + fallback_note(usual), said, minor=True
            )
        case work.Ran(failed=failed):
            ran = event.facts.Text.of(event.text)
            gist = first_field(ran.arguments, "command", "path", "outcome", "action", "query", "id", "name")
            summary = sentences(ran.tool or tr("A tool ran"), " ".join(gist[:800].split())[:200])
            summary = tr("{call} (failed)", call=summary) if failed else summary
            details = Detail("Arguments", ran.arguments, True), Detail("Result", ran.result, True)
            return item("step", summary, *details, tone="bad" if failed else "plain", minor=True)
        case work.Saved(checkpoint=checkpoint):
            return item("step", tr("The files were saved." if checkpoint else "No file changed."), minor=True)
        case mcp.ToolCalled(tool=tool, read_only=read_only, held=held):
            arguments = Detail("Arguments", event.facts.Text.of(event.text).arguments, True)
            summary = tr(
                "A call of {tool} was held for approval." if held else "The tool {tool} was called.",
                tool=tool,
            )
            return item("work", summary, arguments, minor=read_only)
        case sub_agents.Delegated(agents=agents):
            tasks = event.facts.Text.of(event.text).task
            given = (Detail(tr("Sub-agent {n}", n=number), task) for number, task in tasks.items())
            return item(
                "work", tr("The Worker started {agents}.", agents=counted(len(agents), "sub-agent")), *given
            )
        case installs.InstallAsked(held=held):
            summary = tr(
                "The model asked for packages, which a person had to allow first."
                if held
                else "The model asked for packages."
            )
            return item("work", summary, Detail("Entries", event.facts.Text.of(event.text).entries))
        case installs.Installed():
            return item("step", tr("The packages were installed."), minor=True)
        case work.Checked(on=on, outcome=outcome, passed=passed, failed=failed):
            tests = tr(" ({tests} passed, {failed:,} failed)", tests=counted(passed, "test"), failed=failed)
            words = {"outcome": tr(OUTCOMES[outcome]), "tree": tr(on.replace("_", " "))}
            summary = tr(
                "A check {outcome} on the {tree}{tests}.", tests=tests if passed or failed else "", **words
            )
            run = event.facts.Text.of(event.text)
            details = Detail("Command", run.command), Detail("Output", run.output, True)
            return item("step", summary, *details, minor=True)
        case work.Reviewed(model=model, objects=objects, instead_of=usual):
            summary = tr(
                "{model} reviewed the change, and had findings."
                if objects
                else "{model} reviewed the change, and found nothing.",
                model=model,
            )
            review = event.facts.Text.of(event.text)
            details = Detail("Findings", review.findings), Detail("Input", review.input, True)
            return item("step", summary + fallback_note(usual), *details, minor=not objects)
        case work.CallFailed(usage=usage):
            return item(
                "step", tr("A model call failed after about {n:,} tokens.", n=usage.tokens), minor=True
            )
        case work.Compacted(through=through, model=model, instead_of=usual):
            summary = tr("The steps up to event {n} were summarized.", n=through)
            writer = tr("{model} did that.", model=model) + fallback_note(usual) if usual else ""
            detail = Detail("Summary", event.facts.Text.of(event.text).summary, True)
            return item("step", sentences(summary, writer), detail, minor=True)
    return None
