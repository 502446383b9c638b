import uuid

import pytest

from superagent_worker.sandbox.bubblewrap import BubblewrapDriver
from superagent_worker.sandbox.docker import DockerDriver
from superagent_worker.sandbox.port import Settings
from tests.images import sandbox_image
from tests.needs import program
from tests.sandbox.rig import DISK_MB, MEMORY_MB, PROCESSES, LoopbackInternet, Site


@pytest.fixture(params=["bubblewrap", "docker"])
def settings(request):
    """Small caps, so that a command that misbehaves cannot trouble the machine."""
    return Settings(
        installation=f"test-{uuid.uuid4().hex}",
        driver=request.param,
        image=sandbox_image() if request.param == "docker" else program("bwrap") and "",
        memory_mb=MEMORY_MB,
        processes=PROCESSES,
        disk_mb=DISK_MB,
    )


@pytest.fixture
def internet():
    return LoopbackInternet()


@pytest.fixture
def driver(settings, internet):
    return {"bubblewrap": BubblewrapDriver, "docker": DockerDriver}[settings.driver](settings, internet)


@pytest.fixture
async def start(driver):
    started = []

    async def start(**options):
        started.append(await driver.start("test", **options))
        return started[-1]

    yield start
    for sandbox in started:
        await sandbox.close()


@pytest.fixture
async def sandbox(start):
    return await start()


@pytest.fixture
async def site():
    async with Site() as site:
        yield site
