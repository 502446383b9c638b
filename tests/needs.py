"""Programs that tests need: a missing one skips the test with the reason, except in CI, where it fails."""

import os
import shutil

import pytest


def lacking(reason):
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)


def program(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or lacking(f"{name} is not installed")
