"""Records the built programs as a release: python -m tests.compatibility.record"""

import contextlib
import json
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.compatibility import interface, protobuf_schema, scenario, session, snapshot
from tests.compatibility.machine import HOME, STATE, example_machine
from tests.compatibility.release import STORED_FOLDERS, Release
from tests.support.bus import Bus
from tests.support.daemon import BUILD, MLSTACK, PYTHON, ROOT, toml

LEFT_OUT = {
    # pip and the activation scripts are other projects' code.
    HOME: r"project/venv/(bin/([Aa]ctivate.*|pip3?)|lib/.*/(pip|pip-.*|__pycache__)(/.*)?)",
    # These are copies of mlstack's own programs, which only the release that wrote them runs.
    STATE: r"upgrade/.*\.py",
}
# Each command, with the keys of its output that come from stored data.
QUERIES = {
    "status": ["stacks", "pending_updates"],
    "history": ["generations", "jobs"],
    "history --stack second": ["generations", "jobs"],
    "jobs": ["jobs"],
    "diff 2 5": ["changes"],
    "info built": ["installed", "version", "pinned", "tier"],
    "venv --list": ["leases"],
    "bench --compare": ["contrasts"],
    "telemetry": ["enabled"],
}
# A migration may raise a format number, and an explanation may be reworded.
FREE_KEYS = {"format", "reason"}
# The messages of the JSON output that the client makes itself, and that no RPC returns.
CLIENT_MESSAGES = [
    "Adoption",
    "Environment",
    "ErrorReport",
    "Findings",
    "FleetReport",
    "SyncResult",
    "Inspection",
    "FileFixes",
    "SavedReport",
]


def ask(machine, command, keys):
    answer = json.loads(
        machine.run(*command.split(), "--json").stdout,
        object_hook=lambda found: {key: found[key] for key in found if key not in FREE_KEYS},
    )
    return {key: answer[key] for key in keys}


def record_stored_data(release):
    with example_machine() as machine:
        scenario.run(machine)
        answers = {command: ask(machine, command, keys) for command, keys in QUERIES.items()}
        machine.stop()
        for folder in STORED_FOLDERS:
            text = snapshot.save(folder, LEFT_OUT.get(folder, ""))
            assert str(ROOT) not in text and str(BUILD) not in text, f"{folder} names the checkout"
            release.snapshot_of(folder).write_text(text)
    (release.folder / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


def record_session(release):
    tables = []
    with example_machine() as machine:
        session.start(release, machine)
        for row in (scenario.INPUTS / "session.txt").read_text().splitlines():
            if row.startswith("#"):
                continue
            status, line = row.split(" ", 1)
            ran, keys = session.run(machine, line)
            assert ran.returncode == int(status), f"{line}: {ran.returncode}\n{ran.stderr}"
            objects = {f'json."{path}"': " ".join(sorted(keys[path])) for path in sorted(keys)}
            tables.append(f"[[command]]\n{toml({'line': line, 'status': int(status), **objects})}")
    (release.folder / "session.toml").write_text("\n".join(tables))


def record_interface(release, scratch):
    lists = {"commands": interface.options(interface.all_commands())}
    with example_machine() as machine:
        release.restore()
        lists["metrics"] = interface.metrics(machine)
        lists["grpc"] = protobuf_schema.served(machine)
    messages = [f"mlstack.v1.{name}" for name in CLIENT_MESSAGES]
    lists["json"] = protobuf_schema.published(scratch, messages) - lists["grpc"]
    with contextlib.ExitStack() as cleanup:
        bus = Bus(scratch)
        bus.start()
        cleanup.callback(bus.stop)
        machine = cleanup.enter_context(example_machine())
        release.restore()
        lists["dbus"] = interface.bus_members(machine, bus)
    for name, lines in lists.items():
        (release.folder / f"{name}.txt").write_text("".join(f"{each}\n" for each in sorted(lines)))


def main():
    release = Release(subprocess.check_output([MLSTACK, "--version"], text=True).split()[-1])
    if release.folder.exists():
        sys.exit(f"error: {release.version} is recorded already\nhint: raise the version first")
    (release.folder / "stored").mkdir(parents=True)
    facts = {
        "recorded": int(time.time()),
        "python": Path(PYTHON).resolve(),
        "arch": platform.machine(),
    }
    try:
        (release.folder / "release.toml").write_text(toml(facts))
        record_stored_data(release)
        record_session(release)
        with tempfile.TemporaryDirectory() as scratch:
            record_interface(release, Path(scratch))
    except BaseException:
        shutil.rmtree(release.folder)
        raise
    print(f"Recorded {release.folder.relative_to(ROOT)}")


if __name__ == "__main__":
    main()
