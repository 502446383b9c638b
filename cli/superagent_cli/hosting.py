"""`up` and `serve`."""

import contextlib
from collections.abc import AsyncIterator

from superagent_cli.installation import Installation
from superagent_cli.manner import say
from superagent_cli.narration import narrate
from superagent_cli.programs import find
from superagent_cli.servers import reach
from superagent_cli.sessions import connect, run_services, services_for
from superagent_runtime.errors import UserError
from superagent_runtime.runtime import Runtime, Servers
from superagent_runtime.tasks import forever, together


@contextlib.asynccontextmanager
async def hosted(installation: Installation) -> AsyncIterator[Runtime]:
    """As the owner of the state directory."""
    find("git")
    async with (
        reach(installation, as_guest=False) as access,
        connect(installation, access.servers) as runtime,
    ):
        yield runtime


async def up(installation: Installation) -> None:
    async with hosted(installation) as runtime:
        await together(run_services(runtime, services_for(runtime.config)), _report(runtime, installation))


async def _report(runtime: Runtime, installation: Installation) -> None:
    await runtime.ready()
    watched = [repo.name for repo in runtime.config.repos] + (["Feishu"] if runtime.config.feishu else [])
    say(f"superagent is up, for {', '.join(watched) or 'no repository yet'}. Ctrl-C stops it.", bold=True)
    say(f"State: {installation.state_dir}", dim=True)
    await forever("reporting", lambda: narrate(runtime))


async def serve(installation: Installation, name: str) -> None:
    nats_url, postgres_url = installation.own_servers()
    if not (nats_url and postgres_url):
        raise UserError(
            "`serve` needs the team's own servers: set [nats] url and [postgres] url, or"
            " SUPERAGENT_NATS_URL and SUPERAGENT_POSTGRES_URL. `superagent up` starts private ones."
        )
    if name not in services_for(installation.setup.config):
        raise UserError(f"{name} needs a [{name.removeprefix('source-')}] section in the config.")
    async with connect(installation, Servers(nats_url, postgres_url)) as runtime:
        await run_services(runtime, [name])
