"""A command on a known state, and what must hold however it was cut short."""

import contextlib
import hashlib
import mmap
import shutil
import sqlite3
import subprocess
import time
from pathlib import Path

from tests.support import sysroot
from tests.support.daemon import BUILD, Daemon, wait_until
from tests.support.index import Index
from tests.support.packages import wheel

COMMANDS = ("install", "update", "rollback", "gc", "import")
NEVER = 1 << 40


def contents(top):
    """Every name below it, with its link's target or its file's hash."""

    def describe(path):
        if path.is_symlink():
            return path.readlink()
        # These differ from run to run, but are never empty.
        if path.name == "generation.json":
            return path.read_bytes().rstrip().endswith(b"}")
        return path.is_dir() or hashlib.sha256(path.read_bytes()).hexdigest()

    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


class Scene:
    def __init__(self, folder, disk, command):
        self.folder, self.disk = folder, disk
        folder.mkdir()
        self.index = Index(wheel("app", "1", ["part"]), wheel("part", "1"), wheel("extra", "1"))
        (folder / "tripwire").write_bytes(bytes(8))
        with (folder / "tripwire").open("r+b") as file:
            self.steps_left = memoryview(mmap.mmap(file.fileno(), 8)).cast("q")
        self.state = disk.path / "state"
        self.daemon = Daemon(
            folder,
            env={"LD_PRELOAD": BUILD / "lib/libtripwire.so", "TRIPWIRE": folder / "tripwire"},
            state_dir=self.state,
            sysroot=sysroot.build(folder / "machine", []),
            pypi_index=self.index.url,
        )
        shutil.rmtree(self.state, ignore_errors=True)
        self.words = self._prepare(command)
        self.daemon.stop()
        subprocess.run(["cp", "-a", self.state, folder / "before"], check=True)

        self.reset(NEVER)
        self.old, self.wholes = self.active(), self.parts()
        began = time.monotonic()
        self.daemon.run(*self.words)
        self.seconds, self.steps = time.monotonic() - began, NEVER - self.steps_left[0]
        self.new, self.finished = self.active(), self.parts()
        assert self.finished != self.wholes or self.new != self.old
        self.wholes |= self.finished
        self.daemon.stop()

    def _prepare(self, command):
        daemon, bundle = self.daemon.start(), self.folder / "stack.tar"
        daemon.component("app", "app", check="import app, part")
        daemon.component("extra", "extra", check="import extra")
        daemon.install("app")
        if command == "import":
            daemon.install("extra")
            daemon.run("export", "--bundle", bundle)
            daemon.stop()
            shutil.rmtree(self.state)
            daemon.start().install("app")
        for version in {"rollback": "2", "gc": "234"}.get(command, ""):
            self.index.add(wheel("app", version, ["part"]))
            daemon.run("update", "-y")
        self.index.add(wheel("app", "9", ["part"]))
        return {
            "install": ["install", "-y", "extra"],
            "update": ["update", "-y"],
            "rollback": ["rollback", "1"],
            "gc": ["gc", "--keep", "0"],
            "import": ["import", "-y", bundle],
        }[command]

    def reset(self, steps):
        """Starts the daemon on the state from before. It stops before its change number `steps`."""
        shutil.rmtree(self.state)
        subprocess.run(["cp", "-a", self.folder / "before", self.state], check=True)
        subprocess.run(["sync", "-f", self.state], check=True)
        self.steps_left[0] = 0
        self.daemon.start().run("status")
        self.steps_left[0] = steps

    def active(self):
        return self.daemon.current().readlink()

    def parts(self):
        """Each generation and each stored package."""
        tops = [*self.state.glob("stacks/*/generations/*"), *self.state.glob("store/[!.]*")]
        return {str(top.relative_to(self.state)): contents(top) for top in tops}

    def workers(self):
        """Processes that have the state in their sandbox or on their command line."""
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                mounts = (process / "mountinfo").read_text()
                if f"{self.state}/" in mounts + (process / "cmdline").read_text(errors="replace"):
                    found.append(int(process.name))
        return found

    def check(self, said_done):
        assert self.active() in ([self.new] if said_done else [self.old, self.new])
        parts = self.parts()
        for name, found in parts.items():
            assert found == self.wholes.get(name), f"{name} is not whole"
        assert f"stacks/default/{self.active()}" in parts
        on_disk = sorted(int(name.rpartition("/")[2]) for name in parts if "generations" in name)
        assert [each["id"] for each in self.daemon.json("history")["generations"]] == on_disk
        assert not {job["state"] for job in self.daemon.json("jobs")["jobs"]} & {
            "running",
            "queued",
        }
        wait_until(lambda: not self.workers() and not list((self.state / "tmp").iterdir()), 10)
        return on_disk

    def check_database(self, on_disk):
        uri = f"file:{self.state}/state.db?mode=ro"
        with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            assert (
                sorted(row[0] for row in database.execute("SELECT id FROM generations")) == on_disk
            )
        assert not list(self.state.glob("*.corrupt-*"))

    def finish(self):
        """The same command succeeds, and leaves what it does when nothing goes wrong."""
        self.steps_left[0] = 0
        self.daemon.run(*self.words)
        self.check_database(self.check(said_done=True))
        assert self.parts().keys() == self.finished.keys()
        left = [*self.state.glob("downloads/*"), *self.state.glob("store/.staging*")]
        left += [
            path for name in ("*.new", "building", "switching") for path in self.state.rglob(name)
        ]
        assert not left, left
        self.daemon.stop()

    def close(self):
        if self.daemon.process.poll() is None:
            self.daemon.kill()
        self.index.close()
