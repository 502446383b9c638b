"""The sandbox driver for the settings in force."""

import asyncio
import logging

from superagent_runtime.errors import UserError
from superagent_runtime.runtime import Runtime
from superagent_runtime.settings import SandboxSettings

from .sandbox.choose import choose
from .sandbox.port import DEFAULT_IMAGE, Driver, Settings

logger = logging.getLogger("superagent")


def settings_for(sandbox: SandboxSettings, installation: str) -> Settings:
    try:
        return Settings(
            installation=installation,
            driver=sandbox.driver,
            image=sandbox.image or DEFAULT_IMAGE,
            memory_mb=sandbox.memory_mb,
            processes=sandbox.processes,
            disk_mb=sandbox.disk_mb,
        )
    except ValueError as error:
        raise UserError(f"{error}.") from None


class Drivers:
    def __init__(self, runtime: Runtime, installation: str) -> None:
        self._runtime, self._installation = runtime, installation
        self._chosen: tuple[SandboxSettings, Driver] | None = None
        self._lock = asyncio.Lock()

    async def current(self) -> Driver:
        async with self._lock:
            wanted = self._runtime.config.sandbox
            if not self._chosen or self._chosen[0] != wanted:
                choice = await choose(settings_for(wanted, self._installation))
                logger.info("%s", choice.reason)
                self._chosen = wanted, choice.driver
            return self._chosen[1]
