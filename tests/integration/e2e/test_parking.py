"""A bug in the Router's core holds one Thread. GitHub is simulated, and the model scripted."""

import json

from superagent_events.triggers import Trigger
from superagent_events.work import Assigned, Reported
from superagent_sim.demo.story import AGENT
from tests.integration.e2e.team import SHOP, gathered
from tests.poison import poisoned


async def test_a_message_that_the_router_fails_on_holds_only_its_thread_until_the_bug_is_gone(
    rig, tmp_path, caplog
):
    bug = tmp_path / "bug"
    bug.write_text("nightshade")
    with poisoned(bug):
        async with gathered(rig) as team:
            may_work = team.hold_work()
            await team.start()
            await team.hears(held := team.ask(), 1)
            await rig.logged(Assigned)
            held.comment("alice", f"@{AGENT} mind the nightshade")
            await rig.until(lambda _: "Could not decide" in caplog.text)
            held.comment("alice", f"@{AGENT} stop")
            await team.hears(other := team.ask(), 1)
            may_work.set()

            await rig.logged(Reported, 2)
            await team.hears(other, 2)
            assert (len(team.said(held)), len(team.repo.pulls), len(team.repo.branches)) == (1, 1, 2)
            [alert] = json.loads((await rig.cli("status", "--json")).stdout)["parked"]
            assert f"#{held.number} (RuntimeError at poison.py:" in alert

            await rig.stop("router")
            bug.unlink()
            await rig.start("router")
            assert (await team.hears(held, 2))[1] == "Stopped T1. Nothing was pushed."
            await rig.at_rest()

            logged = await rig.events(Trigger, thread=f"{SHOP}#{held.number}")
            asked = [each.text["body"] for each in logged if each.facts.addressed == "agent"]
            assert asked == [f"@{AGENT} {words}" for words in ("fix this", "mind the nightshade", "stop")]
            assert (len(team.repo.branches), rig.world.parked) == (2, {})
            assert (await rig.cli("verify")).returncode == 0
