"""`gc` keeps what is in use, and what it cannot read."""

import json
import subprocess
from pathlib import Path

import pytest

from tests.support.packages import wheel


@pytest.fixture
def stack(daemon, pypi):
    """Generation 1 has a native program, and would be collected."""
    program = {"one-1.data/scripts/server": Path("/bin/sleep").read_bytes()}
    pypi.add(wheel("one", "1", files=program))
    daemon.component("one", "one")
    daemon.install("one")
    for version in "23":
        pypi.add(wheel("one", version))
        daemon.run("update", "-y")
    return daemon


def first(daemon):
    return daemon.json("gc", "--keep", "0")["collection"]["generations"][0]


def test_a_native_program_keeps_its_generation(stack):
    with subprocess.Popen(
        [stack.state / "stacks/default/generations/1/bin/server", "60"]
    ) as server:
        kept = first(stack)
        server.kill()
    assert kept["reason"] == "a program is running in it" and first(stack)["removed"]


def test_a_damaged_lease_keeps_every_generation_until_it_is_removed(stack):
    (lease := stack.state / "leases/0-a.json").write_text('{"format": 1, "st')
    stack.restart()
    assert str(lease) in first(stack)["reason"]
    lease.unlink()
    assert first(stack)["removed"]


@pytest.mark.parametrize("manifest", ["{", json.dumps({"format": 2})])
def test_a_generation_that_cannot_be_read_keeps_its_packages(stack, manifest):
    stack.stop()
    (stack.state / "stacks/default/generations/1/generation.json").write_text(manifest)
    for path in stack.state.glob("state.db*"):
        path.unlink()
    assert not first(stack.start())["removed"]
    assert list(stack.state.glob("store/one-1-*"))


def test_a_stack_that_lost_its_current_link_keeps_everything(stack):
    stack.current().unlink()
    assert not first(stack)["removed"] and len(list(stack.state.glob("store/one-*"))) == 3
