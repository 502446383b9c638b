"""A small Docker image made of this machine's files, so that no test pulls one.

`sandbox_image()` returns its name. It has sh, git, the common text and file tools, and python3.
"""

import fcntl
import hashlib
import os
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path

from superagent_worker.sandbox.steward_image import libraries
from tests.needs import lacking, program

PROGRAMS = """
    sh git python3 basename cat chmod cmp cp cut date dd df diff dirname du echo env false find grep head id
    ln ls mkdir mkfifo mktemp mv nohup od printf pwd readlink realpath rm rmdir sed seq setsid sha256sum sleep
    sort stat tail tee test timeout touch tr true truncate uname uniq wc whoami xargs yes
"""
UNUSED = {"test", "idlelib", "tkinter", "turtledemo", "lib2to3", "ensurepip"}


def docker(*arguments, **options):
    return subprocess.run([program("docker"), *arguments], capture_output=True, text=True, **options)


def _files():
    """Pairs of a path in the image and one on this machine."""
    found = {name: shutil.which(name, path="/usr/bin:/bin") for name in PROGRAMS.split()}
    if missing := [name for name, path in found.items() if not path]:
        lacking(f"the test image needs {', '.join(missing)} in /usr/bin")
    stdlib = subprocess.check_output([found["python3"], "-Ic", "import os; print(os.__file__)"], text=True)
    git_core = subprocess.check_output([found["git"], "--exec-path"], text=True).strip()
    files = {f"/usr/bin/{name}": os.path.realpath(path) for name, path in found.items()}
    for tree in (Path(stdlib.strip()).parent, Path("/usr/share/git-core/templates")):
        for path in tree.rglob("*"):
            top = path.relative_to(tree).parts[0]
            if path.is_file() and top not in UNUSED and not top.startswith("config-"):
                files[str(path)] = os.path.realpath(path)
    for name in (
        "git",
        "git-remote-http",
        "git-remote-https",
        "git-submodule",
        "git-sh-setup",
        "git-sh-i18n",
    ):
        files[f"{git_core}/{name}"] = os.path.realpath(f"{git_core}/{name}")
    binaries = [path for path in files.values() if path.endswith(".so") or os.access(path, os.X_OK)]
    files |= {path: os.path.realpath(path) for path in libraries(binaries).values()}
    return files | {"/bin/sh": files["/usr/bin/sh"]}


def import_image(name, files, changes=()):
    with tempfile.TemporaryFile() as packed:
        with tarfile.open(fileobj=packed, mode="w", dereference=True) as tar:
            for target, source in files.items():
                tar.add(source, target)
        packed.seek(0)
        docker("import", *(f"--change={change}" for change in changes), "-", name, stdin=packed, check=True)


@cache
def sandbox_image():
    if docker("info").returncode:
        lacking("no Docker engine answers this user")
    name = f"superagent-test:{hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]}"
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if docker("image", "inspect", name).returncode:
            import_image(name, _files())
    return name
