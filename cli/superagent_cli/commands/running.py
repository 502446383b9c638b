"""Commands that run services."""

import contextlib
import logging
from enum import StrEnum

import typer

from superagent_cli.manner import ConfigOption, StateOption, run

app = typer.Typer()


class Service(StrEnum):
    ROUTER = "router"
    SOURCE_GITHUB = "source-github"
    SOURCE_FEISHU = "source-feishu"
    SOURCE_LOCAL = "source-local"
    WORKER = "worker"
    WATCHDOG = "watchdog"


@app.command(epilog="Example: SUPERAGENT_MODEL_API_KEY=... superagent up --config team.toml")
def up(config: ConfigOption = None, state_dir: StateOption = None) -> None:
    """Run every service in one process, until Ctrl-C.

    With no [nats] or [postgres] section in the config, it also runs private ones.
    """
    from superagent_cli import hosting
    from superagent_cli.installation import configured

    installation = configured(config, state_dir)
    with contextlib.suppress(typer.Exit):  # Being told to stop is the normal end.
        run(hosting.up(installation), level=logging.INFO)


@app.command(epilog="Example: superagent serve worker")
def serve(name: Service, config: ConfigOption = None, state_dir: StateOption = None) -> None:
    """Run one service, on the team's own NATS and Postgres."""
    from superagent_cli import hosting
    from superagent_cli.installation import configured

    installation = configured(config, state_dir)
    with contextlib.suppress(typer.Exit):
        run(hosting.serve(installation, name), level=logging.INFO)
