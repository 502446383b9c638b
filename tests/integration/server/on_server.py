"""The steps for one server in docs/operations.md, with a real Gitea and a scripted model.

`make test-server` runs these, since they build images.
"""

import asyncio
import contextlib
import json
import os
import secrets
import shutil
import subprocess
import time
from pathlib import Path

import httpx2
import pytest

from superagent_cli.daemons import free_port
from superagent_sim.demo import shop
from superagent_sim.demo.script import FIX
from superagent_sim.demo.story import AGENT
from superagent_sim.model import Model, call
from tests.gitea import running_gitea
from tests.images import sandbox_image
from tests.integration.e2e.team import working
from tests.needs import program
from tests.source import copy_of_source

BASE, WITH_SYSTEMD = "superagent-test/server-base", "superagent-test/systemd"


async def sh(command, *, check=True, **options):
    done = await asyncio.to_thread(
        subprocess.run, command, shell=isinstance(command, str), capture_output=True, text=True, **options
    )
    assert done.returncode == 0 or not check, f"{command}\n{done.stdout[-4000:]}{done.stderr[-4000:]}"
    return done.stdout


async def until(holds):
    deadline = time.monotonic() + 180
    while not (found := await holds()):
        assert time.monotonic() < deadline, "It did not happen."
        await asyncio.sleep(0.5)
    return found


@pytest.fixture(scope="module")
def base():
    """Debian with the wheels, in place of the public base image."""
    cache, docker = Path(os.environ["TEST_BASE_CACHE"]), program("docker")
    if subprocess.run([docker, "image", "inspect", "superagent-test/debian"], capture_output=True).returncode:
        subprocess.run([docker, "import", cache / "base.tar", "superagent-test/debian"], check=True)
    recipe = "FROM superagent-test/debian\nCOPY . /wheels\nENV PIP_NO_INDEX=1 PIP_FIND_LINKS=/wheels"
    subprocess.run([docker, "build", "-t", BASE, "-f-", cache / "wheels"], input=recipe.encode(), check=True)
    return BASE


class Team:
    """What is around the server, and the two files that the team brings to it."""

    def __init__(self, gitea, model, folder):
        self.gitea, self.model, self.folder, self.panel_port = gitea, model, folder, free_port()
        self.secrets = {"GITHUB_TOKEN": gitea.user(AGENT), "MODEL_API_KEY": model.key}
        folder.mkdir()
        lines = (f"SUPERAGENT_{name}={value}\n" for name, value in self.secrets.items())
        (folder / "secrets.env").write_text("".join(lines) + "SUPERAGENT_MIRRORS=off\n")
        (folder / "superagent.toml").write_text(f"""
            model = {{ base_url = "{model.url}", name = "{model.name}" }}
            github = {{ account = "{AGENT}", api_url = "{gitea.api_url}", poll_seconds = 1 }}
            repos = [{{ name = "{shop.NAME}" }}]
            policy.allowed = ["alice"]
            sandbox.image = "{sandbox_image()}"
            panel.listen = "127.0.0.1:{self.panel_port}"
        """)

    async def panel_asks_to_sign_in(self):
        with contextlib.suppress(httpx2.TransportError):
            async with httpx2.AsyncClient(trust_env=False) as client:
                return (await client.get(f"http://127.0.0.1:{self.panel_port}")).status_code == 401

    async def gets_a_pull_request(self, *, meanwhile):
        """`meanwhile` runs before the first edit, since the script would not redo one that a crash undoes."""
        gitea, path, under_way, go_on = self.gitea, f"/repos/{shop.NAME}", asyncio.Event(), asyncio.Event()
        look_around = f"""
            id; env; grep CapEff /proc/self/status; echo interfaces: $(grep -c : /proc/net/dev)
            for each in /etc/superagent /var/lib/superagent/state /run/superagent /var/run/docker.sock; do
                [ -e $each ] && echo "sees $each"
            done
            python3 -c 'import socket; socket.create_connection(("127.0.0.1", {self.model.port}))'
        """

        async def wait_here(chat):
            under_way.set()
            await go_on.wait()
            return FIX[0]

        async def pulls():
            return gitea.call("alice", "GET", f"{path}/pulls")

        self.model.script = working(call("shell", command=look_around), wait_here, *FIX[1:])
        gitea.call("alice", "POST", f"{path}/issues", title="The total is wrong", body=f"@{AGENT} fix this")
        await asyncio.wait_for(under_way.wait(), 180)
        seen = self.model.chats[-1].calls[0].result
        await meanwhile()
        go_on.set()
        [pull] = await until(pulls)

        assert "failed before the change and passes after it" in pull["body"], self.model.chats[-1].text
        changed = gitea.call("alice", "GET", f"{path}/pulls/{pull['number']}/files")
        assert {each["filename"] for each in changed} == {"cart.py", "test_cart.py"}
        for words in ("uid=1000(", "CapEff:\t0000000000000000", "interfaces: 1\n", "ConnectionRefusedError"):
            assert words in seen
        assert not any(words in seen for words in ("sees /", "SUPERAGENT", "[secret]")), seen

    def check_log(self, log, panel_token, driver):
        assert f"Sandboxes use {driver}" in log and "Overlays do not work" not in log
        assert len(panel_token) == 40 and "Traceback" not in log
        assert not any(secret in log for secret in (panel_token, *self.secrets.values()))


@pytest.fixture
async def team(tmp_path):
    with running_gitea() as gitea:
        gitea.repository(shop.NAME, shop.FILES, writers=["alice", AGENT])
        async with Model(working(*FIX), key=secrets.token_hex(16)) as model:
            yield Team(gitea, model, tmp_path / "my-superagent")


async def test_compose_takes_a_ticket_to_a_pull_request_across_a_crash_and_a_restore(base, team, tmp_path):
    assert "Docker Compose" in await sh("docker-compose version"), "Put Compose 2 or newer first on PATH."
    folder, name = copy_of_source(tmp_path / "source") / "deploy/compose", f"test-{secrets.token_hex(4)}"
    override = {"build": {"args": {"BASE": base}}, "image": "superagent-test/server", "pull_policy": "never"}
    (folder / "compose.override.yaml").write_text(json.dumps({"services": {"superagent": override}}))
    env = os.environ | {"COMPOSE_PROJECT_NAME": name, "HOME": str(tmp_path)}

    async def run(command, **options):
        command = command.replace("docker compose", program("docker-compose"))
        return await sh(command, cwd=folder, env=env, **options)

    async def crash():
        pid = int(await run("docker inspect -f '{{.State.Pid}}' $(docker compose ps -q)"))
        assert pid > 1
        os.kill(pid, 9)

    await run("install -D -m 644 ~/my-superagent/superagent.toml config/superagent.toml")
    await run("install -m 600 ~/my-superagent/secrets.env .")
    await run('echo "DOCKER_GID=$(stat -c %g /var/run/docker.sock)" >.env')
    inside = "docker compose exec superagent"
    try:
        assert "All is well" in await run("docker compose run --rm --build superagent doctor --rehearse")
        await run("docker compose up --detach")
        await until(lambda: run("docker compose logs | grep 'superagent is up'", check=False))
        await team.gets_a_pull_request(meanwhile=crash)
        token = await run(f"{inside} cat state/cache/panel-token")
        await run(f"{inside} sh -c 'mkdir -p backups && superagent backup backups/latest.dump'")
        await run("docker compose cp superagent:/var/lib/superagent/backups ~")
        await run("docker compose stop")
        assert await run("docker inspect -f '{{.State.ExitCode}}' $(docker compose ps -aq)") == "0\n"
        team.check_log(await run("docker compose logs"), token, "docker")

        await run("docker compose down")
        assert "T1" in await run("docker compose run --rm superagent status")

        await run("docker compose down --volumes && docker compose create --build")
        await run("tar -C ~ -c backups | docker compose run --rm -T --entrypoint tar superagent -x")
        await run("docker compose run --rm superagent restore backups/latest.dump")
        await run("docker compose up --detach")
        await until(team.panel_asks_to_sign_in)
        assert "alice" in await run(f"{inside} superagent why T1")
    finally:
        print(await run("docker compose logs", check=False))
        await run("docker compose down --volumes", check=False)
        store = f"label=superagent.store={name}:/var/lib/superagent/state/cache/worker/sandboxes/layers"
        await run(f"docker volume ls -q --filter {store} | xargs -r docker volume rm", check=False)


SYSTEMD_IMAGE = f"""
FROM {BASE}
RUN apt-get update && apt-get install -y --no-install-recommends systemd nats-server postgresql bubblewrap
# The container shares this machine's network and kernel, so it starts nothing that would change either.
RUN systemctl mask nats-server postgresql postgresql@ timers.target \
    systemd-binfmt proc-sys-fs-binfmt_misc.automount
"""
BOOT = """
for each in $(findmnt -Rlno TARGET /sys/fs/cgroup); do mount -o remount,bind,rw $each; done
mount --bind -o ro /proc/sys /proc/sys
exec /lib/systemd/systemd --unit=basic.target
"""


async def test_the_unit_takes_a_ticket_to_a_pull_request_across_a_crash_and_an_upgrade(base, team, tmp_path):
    await sh(["docker", "build", "--force-rm", "-t", WITH_SYSTEMD, "-"], input=SYSTEMD_IMAGE)
    shutil.copytree(team.folder, copy_of_source(tmp_path / "source") / "mine")
    container = await sh(
        [
            *("docker", "run", "--detach", "--network=host", "--cgroupns=private", "--cap-add=SYS_ADMIN"),
            *(f"--security-opt={each}=unconfined" for each in ("seccomp", "apparmor", "systempaths")),
            *("--env=container=docker", "--tmpfs=/run", "--tmpfs=/opt:exec", "--volume=/var/lib/superagent"),
            *(f"--volume={tmp_path}/source:/source:ro", "--workdir=/source", WITH_SYSTEMD, "sh", "-ec", BOOT),
        ]
    )

    async def run(command, **options):
        return await sh(["docker", "exec", container.strip(), "sh", "-ec", command], **options)

    async def crash_and_upgrade():
        await run("systemctl kill --kill-whom=main --signal=KILL superagent")
        await until(
            lambda: run("systemctl show superagent -P NRestarts | grep -v ^0", check=False),
        )
        await until(team.panel_asks_to_sign_in)
        await run("systemctl stop superagent")
        assert await run("systemctl show superagent -P Result -P ExecMainStatus") == "success\n0\n"
        await run("sh deploy/systemd/install.sh && systemctl start superagent")

    try:
        await until(lambda: run("systemctl is-active basic.target | grep ^active", check=False))
        await run("umount --lazy /proc/sys")  # It kept systemd from tuning the kernel as it started.
        await run("sh deploy/systemd/install.sh")
        await run("install -m 640 -g superagent mine/superagent.toml mine/secrets.env /etc/superagent")
        assert "All is well" in await run("superagent doctor --rehearse")
        await run("systemctl enable --now superagent")
        await until(lambda: run("journalctl -u superagent | grep 'superagent is up'", check=False))
        await team.gets_a_pull_request(meanwhile=crash_and_upgrade)
        token = await run("cat /var/lib/superagent/state/cache/panel-token")
        await run("superagent backup latest.dump && systemctl stop superagent")
        team.check_log(await run("journalctl -u superagent"), token, "bubblewrap")

        await run("rm -r /var/lib/superagent/state && superagent restore latest.dump")
        assert "alice" in await run("superagent why T1")
    finally:
        print(await run("journalctl -n 100", check=False))
        await sh(["docker", "rm", "--force", "--volumes", container.strip()])
