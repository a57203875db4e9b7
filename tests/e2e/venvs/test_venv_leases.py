"""A venv keeps its generation wherever it goes, until it is deleted."""

import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.packages import wheel


@pytest.fixture
def stack(daemon, pypi, folder):
    """Its first generation is the active one. `advance()` leaves that one to gc."""
    daemon.client_env["HOME"] = str(folder)
    for name in ("one", "two", "three"):
        pypi.add(wheel(name, "1"))
        daemon.component(name, name)
    daemon.install("one")
    daemon.advance = lambda: [daemon.install(name) for name in ("two", "three")]
    return daemon


def first_survives_gc(stack):
    stack.run("gc", "--keep", 0, "-y")
    return (stack.state / "stacks/default/generations/1").exists()


def holders(stack):
    return sorted(lease["holder"] for lease in stack.json("venv", "--list")["leases"])


def start_python(stack, venv):
    subprocess.run([venv / "bin/python", "-c", "import one"], env=stack.client_env, check=True)


def test_a_renamed_venv_is_kept_unstarted_and_let_go_once_deleted(stack, folder):
    stack.run("venv", folder / "paper/.venv")
    stack.run("venv", folder / "paper/.venv")
    (folder / "paper").rename(folder / "paper-2026")
    stack.advance()
    assert first_survives_gc(stack)
    shutil.rmtree(folder / "paper-2026")
    assert not first_survives_gc(stack) and holders(stack) == []


def test_a_new_venv_at_the_old_path_leaves_the_moved_one_its_generation(stack, folder):
    stack.run("venv", folder / "venv")
    (folder / "venv").rename(folder / "old")
    stack.advance()
    stack.run("venv", folder / "venv")
    assert first_survives_gc(stack)
    start_python(stack, folder / "old")
    assert holders(stack) == [str(folder / "old"), str(folder / "venv")]
    stack.run("venv", folder / "old")
    assert not first_survives_gc(stack)


def test_a_copy_takes_a_lease_of_its_own_when_it_starts(stack, folder):
    stack.run("venv", folder / "venv")
    shutil.copytree(folder / "venv", folder / "copy", symlinks=True)
    start_python(stack, folder / "copy")
    shutil.rmtree(folder / "venv")
    stack.advance()
    assert first_survives_gc(stack) and holders(stack) == [str(folder / "copy")]


def test_a_missing_venv_whose_fate_is_unknown_is_kept_until_it_is_released(stack):
    # No folder for witnesses is on this filesystem.
    with tempfile.TemporaryDirectory(dir="/dev/shm") as elsewhere:
        stack.run("venv", venv := Path(elsewhere, "venv"))
    stack.advance()
    assert first_survives_gc(stack)
    assert f"venv --release '{venv}'" in stack.run("gc", "--dry-run").stderr
    stack.run("venv", "--release", venv)
    assert not first_survives_gc(stack)
