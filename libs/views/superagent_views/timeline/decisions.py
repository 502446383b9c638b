"""Words for the Gate's verdicts, Evals and Decisions."""

from superagent_events import decisions
from superagent_events.event import Event
from superagent_views.language import counted, tr, tr_later, tr_logged
from superagent_views.timeline.item import Detail, Parts, fallback_note, item, sentences
from superagent_views.timeline.triggers import operator_of

_DECIDED = {
    "accept": tr_later("{who} decided to accept it as {ticket}."),
    "would-accept": tr_later("{who} decided to accept it, but the rule only observes, so nothing was done."),
    "attach": tr_later("{who} decided to pass it to {ticket}."),
    "answer": tr_later("{who} decided to answer it."),
    "stop": tr_later("{who} decided to stop {ticket}."),
    "ignore": tr_later("{who} decided to ignore it."),
}


def reason_of(decided: Event) -> str:
    """A Decision's reason. The model's stays in the language that it was written in."""
    reason = decisions.Decided.Text.of(decided.text).reason
    return reason if getattr(decided.facts, "by", "") == "model" else tr_logged(reason)


def decision_item(event: Event) -> Parts | None:
    match event.facts:
        case decisions.Judged(verdict=verdict, reason=reason, policy=policy, route=route):
            ignored = verdict == "ignored"
            found = {
                "command": tr("took it as a command"),
                "pass-through": tr("woke no Ticket" if ignored else "passed it straight on"),
                "gate": tr("ignored it") if ignored else tr("admitted it as {verdict}", verdict=tr(verdict)),
            }
            summary = tr("Under Policy {n}, the Gate {found}.", n=policy, found=found[route])
            return item("gate", sentences(summary, tr_logged(reason)))
        case decisions.Evaluated(model=model, triggers=batch, policy=policy, instead_of=usual):
            read = counted(len(batch), "new message")
            summary = tr(
                "The model {model} read {messages} under Policy {n}.", model=model, messages=read, n=policy
            )
            asked = event.facts.Text.of(event.text)
            details = Detail("Input", asked.input, True), Detail("Output", asked.output, True)
            return item("eval", summary + fallback_note(usual), *details)
        case decisions.EvalFailed(triggers=()):
            return item("eval", tr("An Eval did not finish. Its model calls count all the same."))
        case decisions.EvalFailed(cause=cause):
            why = tr(cause.replace("_", " "))
            summary = tr("The model could not be asked ({why}), so the message waited.", why=why)
            return item("eval", summary, Detail("Error", event.facts.Text.of(event.text).error), tone="bad")
        case decisions.Decided(decision=decision, rule=rule, by=by):
            who = tr("The model" if by == "model" else "The Router")
            summary = tr(_DECIDED[decision], who=who, ticket=event.ticket or tr("the work"))
            title = Detail("Title", event.facts.Text.of(event.text).title)
            return item(
                "decision", summary, Detail("Rule", rule or ""), title, Detail("Reason", reason_of(event))
            )
        case decisions.Reconsider(heard=heard):
            return item(
                "gate",
                tr("{who} sent {message} through the Gate again.", who=operator_of(event), message=heard.id),
            )
    return None
