"""Turns the model's `report` call into a Report, by checking its claims and measuring its change."""

import json
from datetime import UTC, datetime

from msgspec.structs import replace

from superagent_events.event import Draft
from superagent_events.holds import is_held
from superagent_events.mandate import Check, breach_of
from superagent_events.work import Reported
from superagent_runtime.base.signing import signing_key
from superagent_runtime.base.text import spelled_out
from superagent_runtime.log.conversation import shorten
from superagent_runtime.model.client import Model
from superagent_worker.briefing.briefing import is_conflict, result_was_withdrawn
from superagent_worker.briefing.instructions import unread_folders
from superagent_worker.repo.conventions import Conventions
from superagent_worker.report import change, description
from superagent_worker.report.change import Measured
from superagent_worker.report.evidence import Checker, Evidence, can_hide_failure, output_of
from superagent_worker.report.findings import Findings
from superagent_worker.report.privacy import keep_chat_out_of_change
from superagent_worker.report.replies import fixed_in, keep_chat_private, replies_in
from superagent_worker.report.request import Report
from superagent_worker.report.review import review
from superagent_worker.report.screenshots import Attacher
from superagent_worker.report.sent_back import must_read_first
from superagent_worker.report.test_files import TestEdits
from superagent_worker.state import budget
from superagent_worker.state.assignment import Assignment
from superagent_worker.state.errors import HaltError, MistakeError
from superagent_worker.state.text import code
from superagent_worker.workspace import scripts
from superagent_worker.workspace.checks import required_checks
from superagent_worker.workspace.commands import check_output
from superagent_worker.workspace.sandboxes import authorship
from superagent_worker.workspace.workspace import Workspace

REJECTIONS_MAX = 4
"""The Assignment fails when a report is rejected this many times for the same reason."""
CHECK_ROUNDS = 3
"""How often a change that makes a check worse goes back to the model. After that it is a draft."""
_DIFF_CHARACTERS = 8_000
_NOTE_CHARACTERS = 500
_UNMEASURED = dict.fromkeys(("files", "lines", "commit", "dependencies", "failures", "disputed"), "")
"""For a Report of release 0.1.0, which kept only its evidence."""


def reported(assignment: Assignment, facts: Reported, text: Reported.Text) -> Draft:
    """Drafts the Report, and adds the blocked hosts and unread attachments that people must be told of."""
    hosts = dict.fromkeys((*assignment.history.blocked_hosts, *facts.blocked_hosts))
    if text.message and (unseen := assignment.history.unseen_files):
        notice = assignment.wording.notice("unseen", names=list(map(code, unseen[:5])))
        text = replace(text, message=f"{text.message}\n\n{notice}")
    return assignment.writer.draft(replace(facts, blocked_hosts=tuple(hosts)[:20]), text)


class Reporting:
    def __init__(
        self, assignment: Assignment, model: Model, workspace: Workspace, conventions: Conventions
    ) -> None:
        self._assignment, self._model, self._workspace = assignment, model, workspace
        self._history, self._wording, self._conventions = assignment.history, assignment.wording, conventions
        self._start, self._repo = workspace.starting_point, workspace.sandboxes.repo
        self.pull_review = Findings(assignment, self._start)
        """For a Ticket that reviews a pull request."""
        self._checker = Checker(assignment, workspace)
        self._describer = description.Describer(self._history, self._wording, conventions)
        self._findings: str | None = None
        """The findings of this Assignment's review. None until there has been one."""

    async def aclose(self) -> None:
        await self._checker.aclose()

    async def draft(self, report: Report) -> tuple[Draft, str | None]:
        """Returns the Report and a checkpoint at its commit. Raises MistakeError if the model must fix it."""
        if must_read_first(self._history, report):
            raise MistakeError("read_first")
        try:
            return await self._draft(description.stripped(report))
        except MistakeError as mistake:
            if len(self._history.mistakes(mistake.name)) + 1 >= REJECTIONS_MAX:
                # The text of a `chat_leak` holds the very quotation that must not get out.
                cause = "" if mistake.name == "chat_leak" else self._wording.explain(mistake)
                raise HaltError("failed", "unsound_report", cause=cause) from None
            raise

    async def _draft(self, report: Report) -> tuple[Draft, str | None]:
        snapshot, parents = "", list[str]()
        reviews = self._history.ticket.mandate.reviews
        if report.outcome == "ready" and not reviews:  # A reviewer's files are only scratch work.
            await self._refuse_edited_submodules()
            snapshot = await self._workspace.checkpoints.snapshot()
            parents = await change.parents_for(self._start, snapshot) or self._unproposed()
            await self._require_merge(snapshot)
        if parents:
            report = description.with_rejected_fields(self._history, report)
        text = await replies_in(self._history, report)
        if report.note and not (self._history.ticket.outsider or self._history.ticket.foreign):
            text = replace(text, note={"0": report.note[:_NOTE_CHARACTERS]})
        attacher = Attacher(self._assignment, self._workspace)
        screenshots = await attacher.attach(report, snapshot, parents)
        if attacher.notice and text.message:
            text = replace(text, message=f"{text.message}\n\n{attacher.notice}")
        facts = Reported(assignment=self._assignment.number, outcome=report.outcome, screenshots=screenshots)
        if parents:
            return await self._with_change(report, facts, text, snapshot, parents)
        if report.outcome == "ready":
            if reviews:
                facts, text = await self.pull_review.added_to(facts, text)
            return await self._without_change(report, facts, text), None
        if not text.message and report.outcome != "dropped":
            raise MistakeError("no_message")
        return reported(self._assignment, facts, text), None

    async def _require_merge(self, snapshot: str) -> None:
        """Requires the base to be merged after a conflict or a refused push, which would otherwise remain."""
        woken = any(is_conflict(each) or each.remedy == "merge_base" for each in self._history.ticket.read)
        if woken and not await self._start.repository.contains(snapshot, self._start.base.commit):
            raise MistakeError("unmerged", base=self._history.ticket.mandate.base)

    def _unproposed(self) -> list[str]:
        """A branch that was pushed but never got its pull request is delivered again, by an empty commit."""
        head = self._start.head
        return [head] if head and self._history.ticket.pull is None and not self._repo.git else []

    async def _without_change(self, report: Report, facts: Reported, text: Reported.Text) -> Draft:
        answers = text.message or text.inline
        if self._history.ticket.pull and (draft := await self._redescribed(report, facts, text)):
            return draft
        if not answers and await result_was_withdrawn(self._assignment):
            raise MistakeError("undelivered")
        earlier = {step.facts.outcome for step in self._history.own_steps if isinstance(step.facts, Reported)}
        if not answers and "ready" not in earlier:
            if "question" not in earlier:
                raise MistakeError("nothing")
            facts = replace(facts, outcome="question")  # Its earlier question is still open.
        if self._history.ticket.mandate.branch is None:
            return reported(self._assignment, facts, text)
        if (report.title or report.change) and "ready" not in earlier:
            if not self._history.mistakes("unchanged"):
                raise MistakeError("unchanged")
            raise HaltError("failed", "claimed_change")
        notice = f"\n\n{self._wording.notice('unchanged')}"
        inline = {id: words + notice for id, words in text.inline.items()}
        text = replace(text, message=text.message and text.message + notice, inline=inline)
        return reported(self._assignment, facts, text)

    async def _redescribed(self, report: Report, facts: Reported, text: Reported.Text) -> Draft | None:
        """A Report that only rewords the pull request. None if it would read as it does now."""
        last = next(
            (each for each in reversed(self._history.reports) if Reported.Text.of(each.text).body), None
        )
        if not (report.title or report.background or report.change or report.unfinished):
            return None
        if not last or not isinstance(last.facts, Reported):
            raise MistakeError("not_described")
        whole = await self._completed(report)
        facts = replace(
            facts,
            checks=last.facts.checks,
            unfinished=bool(whole.unfinished),
            redescribed=True,
            retitled=bool(report.title),
        )
        was = Reported.Text.of(last.text)
        measured = _UNMEASURED | {"evidence": was.evidence} | json.loads(was.measured or "{}")
        text = self._describer.with_pull_request(text, whole, facts, measured)
        same = (text.title, text.body) == (was.title, was.body)
        return None if same else reported(self._assignment, facts, text)

    async def _with_change(
        self, report: Report, facts: Reported, text: Reported.Text, snapshot: str, parents: list[str]
    ) -> tuple[Draft, str]:
        workspace = self._workspace
        ticket, whole = self._history.ticket, await self._completed(report)
        asked = any(each.kind == "person" for each in ticket.read)
        if whole.unfinished and not report.unfinished and asked and self._may_send_back("still_unfinished"):
            raise MistakeError("still_unfinished", unfinished=whole.unfinished)
        required = required_checks(self._history, workspace.sandboxes.recipe.check)
        if whole.check not in required and can_hide_failure(whole.check):
            if report.check and not self._history.mistakes("blind_check"):
                raise MistakeError("blind_check")
            whole = replace(whole, check="")
        measured = await self._commit(report, whole, snapshot, parents)
        made, evidence, dependencies = measured.change, Evidence([], TestEdits(), ""), list[str]()
        if breach := breach_of(made, ticket.mandate, self._history.world.policy.limits):
            if not self._history.mistakes("breach"):
                raise MistakeError("breach", breach=breach)
        else:
            folders = unread_folders(self._history, self._conventions, measured.paths)
            if folders and self._may_send_back("unread_instructions"):
                raise MistakeError("unread_instructions", folders=folders)
            dependencies = await workspace.installs.dependencies(measured.start, made.commit, measured.paths)
            evidence = await self._checker.gather(measured, required, whole.check)
            self._send_back_if_harmful(evidence)
            await self._review(whole, measured, evidence)
        checks = tuple(each.found.check for each in evidence.results if each.counts)
        if ticket.mandate.quiet and self._findings != "":  # Only a review can say why a test failed.
            checks = tuple(replace(each, proves=False) for each in checks)
        evidence_text = description.describe_evidence(self._wording, evidence)
        if (packages := workspace.installs.by_name) and evidence.results:
            evidence_text += f"\n- {self._wording.notice('install/by_name', names=map(code, packages))}"
        if (machine := ticket.mandate.machine) and evidence.results:
            evidence_text += f"\n- {self._wording.notice('machines/evidence', machine=machine)}"
        if ticket.has_check and not self._history.opened.check:
            checks += (Check(before="could_not_run", after="could_not_run", harm="fails", proves=False),)
            evidence_text = f"- {self._wording.notice('check_erased')}\n{evidence_text}"
        facts = replace(
            facts,
            change=made,
            checks=checks,
            blocked_hosts=tuple(host for each in evidence.results for host in each.runs.after.blocked_hosts),
            unfinished=bool(whole.unfinished),
            retitled=bool(report.title and ticket.head),
        )
        measured_values = {
            "files": made.files,
            "lines": made.lines,
            "commit": made.commit[:12],
            "dependencies": [code(each) for each in dependencies],
            "evidence": evidence_text,
            "failures": description.failures_in(self._wording, evidence),
            "disputed": evidence.tree in self._history.mistakes("review_findings"),
        }
        text = self._describer.with_pull_request(text, whole, facts, measured_values)
        # People approve a held push from this diff. Invisible characters are spelled out, as Sources drop
        # them.
        diff = self._wording.mask(measured.patch.decode(errors="replace")).replace("\r\n", "\n")
        paths = "\n".join(made.paths) if len(diff) > _DIFF_CHARACTERS else ""
        unsent, unsent_fixed = self._unsent()
        fixed = {*unsent_fixed} - text.inline.keys() | fixed_in(report, text)
        facts = replace(facts, fixed=tuple(sorted(fixed)))
        text = replace(
            text,
            message=text.message or unsent.message or ("" if ticket.head else whole.title),
            inline={**unsent.inline, **text.inline},
            diff=spelled_out(shorten(diff, _DIFF_CHARACTERS)),
            diff_paths=spelled_out(shorten(paths, _DIFF_CHARACTERS // 4)),
        )
        return reported(self._assignment, facts, text), await workspace.checkpoints.store_at(made.commit)

    async def _completed(self, report: Report) -> Report:
        whole = self._describer.completed(report)
        public = (whole.title, whole.background, whole.change, whole.check, whole.unfinished)
        await keep_chat_private(self._history, *public)
        return whole

    async def _commit(self, report: Report, whole: Report, snapshot: str, parents: list[str]) -> Measured:
        history, start, sandboxes = self._history, self._start, self._workspace.sandboxes
        author = authorship(self._assignment.config, self._repo)
        message = self._describer.commit_message(report, whole, author)
        # It is signed before it is measured, so a held push is approved by the id that will be pushed.
        key = signing_key(self._assignment.secrets)
        new = await start.repository.commit(
            await start.repository.tree(snapshot), parents, message, author, key
        )
        await change.validate(self._assignment.secrets, start, sandboxes.submodules, new)
        await keep_chat_out_of_change(history, start, new)
        earlier = [each.change.commit for each in history.facts(Reported) if each.change]
        held = is_held(history.world, history.ticket)
        return await change.measure(history.blobs, start, new, earlier, held=held)

    def _may_send_back(self, mistake: str, rounds: int = 1) -> bool:
        """Work is not sent back near the end of the budget, where that could leave it undelivered."""
        low = budget.running_low(self._history.ticket, self._history.world, datetime.now(UTC))
        return not low and len(self._history.mistakes(mistake)) < rounds

    def _send_back_if_harmful(self, evidence: Evidence) -> None:
        """Sends the change back if it makes a check worse, unless the model reports the same files again."""
        harmed = [each for each in evidence.results if each.found.check.harm != "none"]
        told = evidence.tree in self._history.mistakes("check_broken")
        if harmed and not told and self._may_send_back("check_broken", CHECK_ROUNDS):
            characters = min(12_000, self._assignment.config.model.context_tokens // 4) // len(harmed)
            results = [
                (
                    description.describe_result(self._wording, each),
                    description.failure_of(self._wording, each, characters),
                )
                for each in harmed
            ]
            raise MistakeError("check_broken", evidence.tree, results=results)

    async def _review(self, whole: Report, measured: Measured, evidence: Evidence) -> None:
        """Reviews requested work once, but no repair of CI or a conflict. Quiet work must pass a review."""
        ticket = self._history.ticket
        evidence_text = description.describe_evidence(self._wording, evidence)
        if ticket.mandate.quiet and not ticket.reports:
            due = any(each.found.check.proves for each in evidence.results)
            if not due and self._may_send_back("unproven"):
                raise MistakeError("unproven", evidence=evidence_text)
            due = due and evidence.tree not in self._history.mistakes("review_findings")
        else:
            asked = not ticket.head or any(each.kind == "person" for each in ticket.read)
            due = asked and self._findings is None and self._may_send_back("review_findings")
        if not due or not measured.paths:
            return
        before = (
            output_of(self._wording, each.runs.before, 3_000, each.found.fixed) for each in evidence.results
        )
        self._findings = await review(
            self._assignment,
            self._model,
            self._start.repository,
            measured,
            instructions=self._conventions.instructions,
            description="\n\n".join(
                filter(None, (whole.title, whole.background, whole.change, whole.unfinished))
            ),
            message=whole.message,
            evidence=evidence_text,
            failures="\n\n".join(before),
        )
        if self._findings and self._may_send_back("review_findings"):
            raise MistakeError("review_findings", evidence.tree, findings=self._findings)

    def _unsent(self) -> tuple[Reported.Text, tuple[str, ...]]:
        """The replies that were withdrawn with a push that lost a race or was sent back, and its `fixed`."""
        reports = self._history.reports
        if reports and any(each.kind == "moved" for each in self._history.ticket.read):
            return Reported.Text.of(reports[-1].text), self._history.facts(Reported)[-1].fixed
        return Reported.Text.of({}), ()

    async def _refuse_edited_submodules(self) -> None:
        if paths := [each.path for each in self._workspace.sandboxes.submodules if each.repository]:
            edited = await check_output(await self._workspace.sandbox(), scripts.edited_submodules(paths))
            if edited:
                raise MistakeError("submodule", path=edited.decode(errors="replace").splitlines()[0][:200])
