"""~/.mlstack_env and fish's file."""

import subprocess

import pytest

from tests.support import sysroot
from tests.support.daemon import PLAIN_ENV
from tests.support.packages import wheel


def variables(shell, home, **env):
    code = "env" if shell == "fish" else ". ~/.mlstack_env; . ~/.mlstack_env; env"
    output = subprocess.check_output([shell, "-c", code], env={**PLAIN_ENV, "HOME": home, **env})
    return dict(line.split("=", 1) for line in output.decode().splitlines())


def test_the_users_own_lines_stay_and_a_second_write_changes_nothing(daemon, pypi, folder):
    pypi.add(wheel("one", "1"))
    daemon.component("one", "one")
    daemon.install("one")
    file, env = folder / ".mlstack_env", {"HOME": str(folder)}
    file.write_bytes(b"export MINE=caf\xe9\r\n")
    daemon.run("env", "--write", env=env)
    assert b"HSA_" not in file.read_bytes() and b"VISIBLE" not in file.read_bytes()
    file.write_bytes(written := file.read_bytes() + b"export LATER=1\n")
    assert str(daemon.current()) in str(daemon.json("env", "--write", env=env))
    assert file.read_bytes() == written
    assert not any(daemon.json("env", "--remove", env=env).values())
    assert file.read_bytes() == b"export MINE=caf\xe9\r\nexport LATER=1\n"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_each_shell_gets_what_the_card_needs_unless_the_user_chose(start, mirror, folder, shell):
    daemon = start(sysroot.RX6700XT)
    mirror(daemon, "stable")
    daemon.install("pytorch", "--channel", "stable")
    daemon.run("env", "--write", env={"HOME": str(folder)})

    def overrides(**env):
        return [v for k, v in variables(shell, folder, **env).items() if k.startswith("HSA_")]

    assert variables(shell, folder)["PATH"].split(":").count(f"{daemon.current()}/bin") == 1
    assert overrides() == ["10.3.0"]
    assert overrides(HSA_OVERRIDE_GFX_VERSION="9.0.0") == ["9.0.0"]
