"""One Eval: a short exchange with the model, in which code sends back every call that cannot stand."""

from collections.abc import Sequence

import msgspec

from superagent_events.base import Text
from superagent_events.decisions import Evaluated, Proposal
from superagent_events.event import Draft
from superagent_events.mandate import Usage
from superagent_events.world import Pending, World
from superagent_router.core.intake import TITLE_MAX
from superagent_router.core.proposals import basis_of, fault_in, repos_open_to
from superagent_router.evals.briefing import Briefing
from superagent_router.evals.tools import (
    TOOLS,
    Accept,
    Answer,
    Attach,
    Decide,
    Forget,
    Recall,
    Remember,
    Stop,
)
from superagent_runtime.model import Call, Message, Model, lighter
from superagent_runtime.runtime import Runtime, fresh_id
from superagent_runtime.tools import BadCallError, Toolbox, name_of

ROUNDS_MAX = 5
CALLS_MAX = 40


class Evaluation:
    def __init__(
        self,
        runtime: Runtime,
        model: Model,
        batch: Sequence[Pending],
        world: World,
        *,
        shrink: int,
        usage: Usage,
    ) -> None:
        """`shrink` divides the room for people's words. `usage` is what failed attempts have cost."""
        self._runtime, self._model, self._world = runtime, model, world
        self._batch = {each.heard.id: each for each in batch}
        self._settings = lighter(runtime.config.model)
        self._characters = min(self._settings.context_tokens // 2, 60_000) // shrink
        self._toolbox = Toolbox(TOOLS, runtime.prompts, "router-tools")
        self._proposals: list[Proposal] = []
        self._text: Text = {}
        self.usage = usage

    async def run(self) -> Draft:
        """Asks the model and has no other effect; the Draft is what to log."""
        prompts, batch = self._runtime.prompts, list(self._batch.values())
        policy = self._world.policy_number
        briefing = await Briefing.load(self._runtime.log, self._world, batch)
        asked: list[Message] = [
            {"role": "system", "content": prompts.render("router")},
            {
                "role": "user",
                "content": prompts.render("router-batch/batch", **briefing.values(self._characters)),
            },
        ]
        exchange: list[Message] = []
        for _ in range(ROUNDS_MAX):
            turn = await self._model.complete(self._settings, asked + exchange, self._toolbox.specs)
            self.usage += turn.usage
            exchange.append(turn.message)
            for call in turn.calls:
                exchange.append(
                    {"role": "tool", "tool_call_id": call.id, "content": await self._use(call, briefing)}
                )
            if not (undecided := self._undecided()):
                break
            exchange.append(
                {"role": "user", "content": prompts.render("router-batch/undecided", numbers=undecided)}
            )
        facts = Evaluated(
            triggers=tuple(self._batch),
            policy=policy,
            model=self._settings.name,
            usage=self.usage,
            proposals=tuple(self._proposals),
            tickets_seen=briefing.tickets_seen,
            quotes=tuple(sorted(briefing.quotes)),
            outsider=briefing.outsider,
        )
        record = {
            "input": msgspec.json.encode(asked).decode(),
            "output": msgspec.json.encode(exchange).decode(),
        }
        heard = batch[0].heard
        return Draft(
            id=fresh_id("eval"), facts=facts, text=self._text | record, thread=heard.thread, cause=heard.id
        )

    def _undecided(self) -> list[int]:
        cited = {name for proposal in self._proposals for name in proposal.triggers}
        return [number for number, name in enumerate(self._batch, 1) if name not in cited]

    async def _use(self, call: Call, briefing: Briefing) -> str:
        try:
            tool = self._toolbox.read(call)
            if isinstance(tool, Recall):
                return await briefing.recall(tool.id, self._characters // 4) or "Nothing was found."
            self._propose(tool, briefing)
        except BadCallError as error:
            return f"Not done. {error}"
        return "Done."

    def _propose(self, tool: Decide, briefing: Briefing) -> None:
        if len(self._proposals) >= CALLS_MAX:
            raise BadCallError("That is too many decisions for one batch.")
        proposal = self._proposal(tool)
        if fault := fault_in(self._world, self._batch, proposal, self._proposals):
            raise BadCallError(fault)
        first, words = basis_of(proposal, self._batch)[0], {"reason": tool.reason}
        match tool:
            case Accept() if not first.explicit and briefing.hidden_twin(
                proposal.repo, tool.keywords or tool.title
            ):
                proposal = Proposal(action="ignore", triggers=proposal.triggers, repo=proposal.repo)
                words["reason"] = "Work on the same thing, from another audience, is already going on."
            case Accept():
                title = " ".join(tool.title.split())[: 2 * TITLE_MAX]
                words |= {"title": title, "words": tool.scope, "keywords": tool.keywords}
            case Answer():
                words["words"] = tool.text
            case Remember():  # The person's own words, so that nothing else that the model read can slip in.
                said = next(each for each in briefing.new if each.id == first.heard.id)
                if said.standing != "allowed":
                    raise BadCallError("An outsider's words cannot become a note.")
                words["words"] = said.body
        self._text |= {f"{len(self._proposals)}.{name}": value for name, value in words.items()}
        self._proposals.append(proposal)

    def _proposal(self, tool: Decide) -> Proposal:
        """What has only one possible value may be left out."""
        names = dict(enumerate(self._batch, 1))
        numbers = tool.messages or ([1] if len(names) == 1 else [])
        repos = [repo.name for repo in repos_open_to(self._world, self._batch[names[1]].heard)]
        fields: dict[str, object] = {
            "action": name_of(type(tool)),
            "triggers": [names.get(n, "") for n in numbers],
        }
        if isinstance(tool, Accept | Remember):
            name = tool.repo.lower().rpartition(":")[2]  # Models also give the place, `github:acme/shop`.
            fields["repo"] = name or (repos[0] if len(repos) == 1 else None)
        if isinstance(tool, Accept):
            fields |= {"rule": tool.rule or None, "change_code": tool.change_code, "avoid": tool.avoid}
        if isinstance(tool, Attach | Stop | Forget):
            fields["target"] = (tool.note if isinstance(tool, Forget) else tool.ticket).upper()
        return msgspec.convert(fields, Proposal)
