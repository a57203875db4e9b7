"""Replaces the running mlstack, and goes back if the new one does not work.

It runs as root from STATE/upgrade, and keeps result.json there up to date. The arguments are the
kind of release, its download, and the daemon's path. If it is killed or the power fails, systemd
starts it again with the same arguments, and it then goes back.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import saved_state
from program import Archive, Deb, Failure, Release, Rpm, run, write

HERE = Path(__file__).parent
STATE, BACKUP = HERE.parent, HERE / "state"
RESULT = json.loads((HERE / "result.json").read_bytes())
KIND, DOWNLOAD, DAEMON = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
UNITS = ("mlstackd.service", "mlstackd.socket")
PROGRAM: Release = {"archive": Archive(HERE), "deb": Deb(HERE), "rpm": Rpm(HERE)}[KIND]
# While this file exists, the backups are whole, and the installed program and its state may not be.
SWITCHING = HERE / "switching"
AT_BOOT = Path("/etc/systemd/system/mlstack-upgrade-recovery.service")
AT_BOOT_TEXT = """[Unit]
Description=Take back an upgrade of mlstack that was cut short
Before=mlstackd.service
RequiresMountsFor={folder}

[Service]
Type=oneshot
ExecStart=:{command}

[Install]
WantedBy=multi-user.target
"""
TROUBLE = (Failure, OSError, ValueError, KeyError, subprocess.TimeoutExpired, tarfile.TarError)


def report(state: str, detail: str) -> None:
    """Writes result.json if it can: a full disk must not keep the old daemon from coming back."""
    print(detail, flush=True)
    result = {**RESULT, "state": f"UPGRADE_STATE_{state}", "detail": detail}
    with contextlib.suppress(OSError):
        write(HERE / "result.json", json.dumps(result))


def ask(command: str) -> Any:
    return json.loads(run(DAEMON.parent.parent / "bin/mlstack", command, "--json", timeout=90))


def active(status: Any) -> list[tuple[str, int]]:
    return [(stack["stack"], stack["id"]) for stack in status["stacks"]]


def take_download() -> int:
    """Copies the download and returns its size. A worker wrote it, so it is hashed again here."""
    with open(os.open(DOWNLOAD, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        data = file.read()
    if hashlib.sha256(data).hexdigest() != RESULT["sha256"]:
        raise Failure("the download has changed since it was checked")
    (HERE / f"new.{KIND}").write_bytes(data)
    DOWNLOAD.unlink()
    return len(data)


def wait_for_jobs() -> Any:
    while (status := ask("status"))["jobs"]:
        report("RUNNING", f"Waiting for job {status['jobs'][0]['id']}")
        time.sleep(0.5)
    return status


@contextlib.contextmanager
def stopped() -> Iterator[None]:
    """Stops the daemon, and masks it so that no client starts it again. A reboot lifts the mask."""
    run("systemctl", "mask", "--runtime", *UNITS)
    try:
        run("systemctl", "stop", *UNITS)
        yield
    finally:
        os.sync()
        run("systemctl", "unmask", "--runtime", *UNITS)


def start(*options: str) -> None:
    subprocess.call(["systemctl", "reset-failed", *UNITS], stderr=subprocess.DEVNULL)
    run("systemctl", "start", *options, *UNITS)


def quoted(*words: str | Path) -> str:
    """Quotes the words for a unit file."""
    return " ".join(json.dumps(str(word), ensure_ascii=False) for word in words).replace("%", "%%")


def begin() -> None:
    """Arms the recovery: from here on, whatever cuts the switch short is followed by `go_back`."""
    command = quoted(sys.executable, "-Es", *sys.argv)
    write(AT_BOOT, AT_BOOT_TEXT.format(folder=quoted(HERE), command=command), 0o644)
    run("systemctl", "enable", "--no-reload", AT_BOOT.name)
    os.sync()
    write(SWITCHING, "")


def end() -> None:
    """Disarms the recovery. Once the daemon takes jobs again, the backups are too old to use."""
    SWITCHING.unlink(missing_ok=True)
    if AT_BOOT.exists():
        subprocess.call(["systemctl", "disable", "--quiet", "--no-reload", AT_BOOT.name])
        AT_BOOT.unlink()
        os.sync()


def check(before: Any) -> None:
    status = ask("status")
    if status["version"] != RESULT["to"]:
        raise Failure(f"the new daemon says that it is {status['version']}")
    if active(status) != active(before):
        raise Failure("the new daemon does not have the same generations active")
    ask("list")
    ask("history")
    time.sleep(2)
    if ask("status")["pid"] != status["pid"]:
        raise Failure("the new daemon does not stay up")


def go_back() -> None:
    # Delete the new release first, to free disk space.
    for path in HERE.glob("new*"):
        shutil.rmtree(path) if path.is_dir() else path.unlink()
    report("RUNNING", f"Going back to mlstack {RESULT['from']}")
    with stopped():
        try:
            PROGRAM.revert()
        finally:
            saved_state.restore(STATE, BACKUP)


def switch() -> None:
    # Room for the unpacked release, and for two copies of the old one.
    needed = 8 * max(take_download(), DAEMON.stat().st_size) + 2 * saved_state.size_of(STATE)
    if min(shutil.disk_usage(place).free for place in (STATE, DAEMON)) < needed:
        raise Failure(f"it needs {needed >> 20} MiB free for {STATE} and for {DAEMON}")
    PROGRAM.prepare(DAEMON)
    ask("list")
    before = wait_for_jobs()
    report("RUNNING", f"Installing mlstack {RESULT['to']}")
    try:
        with stopped():
            saved_state.save(STATE, BACKUP)
            begin()
            PROGRAM.install()
        report("RUNNING", "Checking the new daemon")
        start()
        check(before)
    except TROUBLE as error:
        if SWITCHING.exists():
            go_back()
        report("REVERTED", str(error))
    else:
        # A crash during `confirm` must not bring back files that rpm no longer knows.
        end()
        PROGRAM.confirm()
        report("SUCCEEDED", f"mlstack {RESULT['to']} is running")
        subprocess.call(["systemctl", "try-restart", "mlstack-exporter.service"])


def resume() -> None:
    """Recovers from an interrupted switch. A result other than `running` is final, and is kept."""
    run("systemctl", "unmask", "--runtime", *UNITS)
    if RESULT["state"] != "UPGRADE_STATE_RUNNING":
        return
    if SWITCHING.exists():
        go_back()
    report("REVERTED", "it was cut short")


def main() -> int:
    again = (HERE / "begun").exists()
    try:
        write(HERE / "begun", "")
        resume() if again else switch()
    except TROUBLE as failure:
        cause = None if failure.__suppress_context__ else failure.__context__
        first = f"{cause}; then " if cause else ""
        report("FAILED", f"{first}{failure}")
        return 1
    finally:
        end()
        # At boot, the daemon waits for this program to end.
        start("--no-block") if again else start()
    return 0


if __name__ == "__main__":
    sys.exit(main())
