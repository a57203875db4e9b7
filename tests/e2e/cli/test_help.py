"""Help needs no daemon, and has one shape everywhere."""

import re
import subprocess

import pytest

from tests.support.daemon import BUILD

PROGRAMS = ["mlstack", "mlstackd", "mlstack-catalog", "mlstack-exporter"]


def help_of(program, *command):
    words = [BUILD / "bin" / program, *command, "--help"]
    return subprocess.check_output(words, text=True, env={"MLSTACK_SOCKET": "/nonexistent"})


def commands_of(program):
    groups = re.findall(r"commands:\n((?:  .*\n)+)", help_of(program), re.I)
    return re.findall(r"^  (\S+)", "".join(groups), re.M)


def test_commands_are_grouped_by_task_and_each_is_listed_once():
    groups = dict(re.findall(r"^(.+) commands:\n((?:  .*\n)+)", help_of("mlstack"), re.M))
    assert "  rollback " in groups["Install"] and "  doctor " in groups["Troubleshooting"]
    commands = commands_of("mlstack")
    assert len(commands) == len(set(commands))


def test_each_command_has_an_example_of_itself():
    commands = commands_of("mlstack")
    assert {"install", "health", "upgrade"} < set(commands)
    for command in commands:
        assert f"mlstack {command}" in help_of("mlstack", command).partition("Example")[2]


@pytest.mark.parametrize("program", [*PROGRAMS, "mlstack-tui", "mlstack-probe"])
def test_help_fits_80_columns(program):
    texts = [help_of(program), *(help_of(program, each) for each in commands_of(program))]
    assert [line for text in texts for line in text.splitlines() if len(line.rstrip()) > 80] == []


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_mistake_has_one_shape_in_every_program(program):
    words = [BUILD / "bin" / program, "--frobnicate"]
    env = {"MLSTACK_SOCKET": "/nonexistent"}
    result = subprocess.run(words, capture_output=True, text=True, env=env)
    assert result.returncode == 2
    assert re.fullmatch(f"error: .+\nhint: see `{program} --help`\n", result.stderr)
