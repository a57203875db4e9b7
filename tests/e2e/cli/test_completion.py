"""Tab completion, in the real shells."""

import pytest

from tests.support.daemon import BUILD, ROOT
from tests.support.tmux import Terminal

SCRIPTS = ROOT / "client/completion"
SET_UP = {
    "bash": ("--norc", f"source {SCRIPTS}/mlstack.bash"),
    "zsh": (
        "-f",
        f"cp {SCRIPTS}/mlstack.zsh _mlstack; fpath+=$PWD; autoload compinit; compinit -u",
    ),
    "fish": ("--no-config", f"source {SCRIPTS}/mlstack.fish"),
}


@pytest.mark.parametrize("shell", SET_UP)
def test_commands_options_components_and_files_are_completed(daemon, folder, shell):
    daemon.component("site-only", "lab", summary="It has a: colon")
    (folder / "crash.log").touch()
    variables = {**daemon.client_env, "HOME": folder, "TERM": "screen"}
    variables["PATH"] += f":{BUILD}/bin"
    option, line = SET_UP[shell]
    words = ["env", "-iC", folder, *(f"{k}={v}" for k, v in variables.items()), shell, option]
    terminal = Terminal(folder / "tmux", words, size=(200, 24))
    try:
        terminal.enter(f"{line}; clear; echo se''t", "set\n")
        terminal.press("mlstack Space inst Tab", "mlstack install")
        terminal.press("site-o Tab", "install site-only")
        terminal.tmux("send-keys", "-l", "--", "--chann")
        terminal.press("Tab", "--channel")
        terminal.press("leg Tab", "site-only --channel legacy")
        terminal.press("C-u mlstack Space explain Space cra Tab", "explain crash.log")
    finally:
        terminal.close()


def test_without_a_daemon_commands_are_still_completed_and_none_is_started(daemon):
    daemon.stop()
    assert daemon.run("--complete", "roll").stdout.startswith("rollback\t")
    assert daemon.run("--complete", "install", "").stdout == ""
