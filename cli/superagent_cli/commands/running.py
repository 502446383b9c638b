"""Commands that run services."""

import contextlib
import logging
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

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


@app.command(epilog="Example: superagent demo --exit")
def demo(
    exit: Annotated[bool, typer.Option("--exit", help="End after the story; exit 1 if it failed.")] = False,
    state_dir: Annotated[
        Path | None, typer.Option(help="Keep the log in this new folder.", metavar="DIR")
    ] = None,
) -> None:
    """Watch it fix a bug, with no account or key.

    GitHub and Feishu are simulated and the model is scripted. Everything else is real.
    """
    from superagent_cli import demo

    raise typer.Exit(run(demo.demo(state_dir, stay=not exit and sys.stdout.isatty())))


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
