"""One pull request answers 502. GitHub is simulated, and the model scripted."""

from superagent_events.work import Assigned, Reported
from superagent_sim.demo.story import AGENT
from tests.integration.e2e.team import SHOP, gathered


async def test_a_stop_on_an_unreadable_pull_request_holds_its_ticket_while_other_work_goes_on(rig):
    async with gathered(rig) as team:
        may_work = team.hold_work()
        await team.start()
        await team.hears(stopped := team.ask(), 1)
        await rig.logged(Assigned)
        fault = team.github.inject("GET", "*/pulls/2", status=502, times=None)
        broken = team.repo.open_pull("bob", "Docs", files={"NOTES.md": "Tea\n"})
        broken.comment("alice", f"@{AGENT} stop T1")
        await team.hears(other := team.ask(), 1)
        may_work.set()

        await rig.logged(Reported, 2)
        await team.hears(other, 2)
        branches = set(team.repo.branches)
        assert (len(team.said(stopped)), len(team.repo.pulls), len(branches)) == (1, 2, 3)
        assert f"until they can be read again: {SHOP}#2" in (await rig.cli("status")).stdout

        fault.clear()
        assert await team.hears(broken, 1) == ["Stopped T1. Nothing was pushed."]
        await rig.at_rest()
        assert (set(team.repo.branches), rig.world.places[SHOP].unread) == (branches, ())
