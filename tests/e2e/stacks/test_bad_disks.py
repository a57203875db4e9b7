"""What only reads keeps working while a disk is read-only or full, or a mount is dead."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.daemon import MLSTACKD, ROOT, wait_until

READS = (["health"], ["metrics"], ["status"], ["gpus"], ["history"], ["jobs"])
needs_fuse = pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs /dev/fuse")
# A filesystem whose server never speaks, so that even a stat of its top waits.
DEAD_MOUNT = """if 1:
    import ctypes, os, signal, sys
    options = f"fd={os.open('/dev/fuse', os.O_RDWR)},rootmode=40000,user_id=0,group_id=0"
    assert ctypes.CDLL(None).mount(b"dead", sys.argv[1].encode(), b"fuse", 0, options.encode()) == 0
    print("mounted", flush=True)
    signal.pause()
"""


class Mounts:
    """A mount namespace that outlasts the daemons in it."""

    def __init__(self):
        self.processes = []
        self._hold("unshare", "--mount", "sh", "-c", "echo mounted; exec sleep infinity")
        self.wrapper = ["nsenter", "-t", str(self.processes[0].pid), "--mount"]

    def _hold(self, *command):
        self.processes.append(subprocess.Popen(command, stdout=subprocess.PIPE))
        assert self.processes[-1].stdout.readline() == b"mounted\n"

    def run(self, *command):
        subprocess.run([*self.wrapper, *command], check=True)

    def read_only(self, folder):
        self.run("mount", "--bind", "-o", "ro", folder, folder)

    def writable(self, folder):
        self.run("mount", "-o", "remount,bind,rw", folder)

    def kill_folder(self, folder):
        self._hold(*self.wrapper, sys.executable, "-c", DEAD_MOUNT, folder)

    def hang_reads(self, file):
        self._hold(*self.wrapper, sys.executable, ROOT / "tests/support/stuck_file.py", file)

    def end_servers(self, first=1):
        while len(self.processes) > first:
            self.processes[-1].kill()
            self.processes.pop().communicate()


@pytest.fixture
def mounts(start):
    """It asks for `start`, so that its servers end before the daemons must."""
    mounts = Mounts()
    yield mounts
    mounts.end_servers(0)


def read_everything(daemon):
    for words in READS:
        daemon.run(*words, timeout=20)


def warnings(daemon):
    return "\n".join(daemon.json("status")["warnings"])


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_read_only_state_serves_reads_and_refuses_jobs_until_it_is_writable(
    watch, gpus, mounts, ending
):
    daemon = watch(wrapper=mounts.wrapper)
    daemon.table("runtimes", stack=[])
    daemon.component("filelock", "filelock")
    daemon.install("filelock", "--channel", "pypi")
    gpus[0].aer("nonfatal", 1)
    daemon.becomes("warn")
    # After a kill, the latest of each database is only in its log.
    getattr(daemon, ending)()
    gpus[0].aer("nonfatal", 0)
    mounts.read_only(daemon.state)

    daemon.start()
    read_everything(daemon)
    report = daemon.health("--since", "1h")
    assert report["gpus"][0]["checks"]["pcie_errors"]["verdict"] == "warn"
    assert "pcie_errors" in [event["check"] for event in report["history"]["events"]]
    assert "read-only" in report["checks"][0]["evidence"]
    assert daemon.python("import filelock; print('ok')") == "ok"
    assert "install filelock" in daemon.run("jobs").stdout
    assert "is read-only" in warnings(daemon)
    for job in (["verify"], ["remove", "-y", "filelock"], ["gc", "-y"]):
        assert "is read-only" in daemon.refuses(*job)
    second = [*mounts.wrapper, MLSTACKD, "--config", daemon.config_file]
    assert "is locked" in subprocess.run(second, capture_output=True, text=True, timeout=30).stderr

    mounts.writable(daemon.state)
    daemon.run("verify")
    daemon.run("health", "--clear")
    assert "read-only" not in warnings(daemon)
    daemon.restart()
    assert daemon.health()["verdict"] == "pass" and "verify" in daemon.run("jobs").stdout


@pytest.mark.parametrize(
    ("options", "inner"),
    [
        ("ro", ""),
        ("ro", "missing"),
        ("nr_inodes=1", "missing"),
        ("nr_inodes=3", ""),
        ("size=4k", ""),
    ],
)
def test_a_first_start_needs_no_write(watch, folder, mounts, options, inner):
    (disk := folder / "disk").mkdir()
    mounts.run("mount", "-t", "tmpfs", "-o", f"mode=755,{options}", "none", disk)
    daemon = watch(wrapper=mounts.wrapper, state_dir=disk / inner)
    read_everything(daemon)
    assert daemon.health()["reason"] == "faults cannot be saved"
    assert "nothing is installed" in daemon.run("run", "true", status=2).stderr
    if options == "ro" or inner:
        assert "no job can run" in warnings(daemon)
    daemon.component("filelock", "filelock")
    refusal = daemon.run("install", "-y", "filelock", "--channel", "pypi", status=1).stderr
    assert "read-only or full" in refusal or "space" in refusal


def test_a_restart_on_a_full_disk_remembers_and_can_roll_back(start, folder, mounts):
    (disk := folder / "disk").mkdir()
    mounts.run("mount", "-t", "tmpfs", "-o", "mode=755,size=20m", "none", disk)
    daemon = start(wrapper=mounts.wrapper, state_dir=disk)
    for name in ("filelock", "numpy"):
        daemon.component(name, name)
        daemon.install(name)
    daemon.stop()
    with pytest.raises(OSError, match="No space"):
        Path(f"/proc/{mounts.processes[0].pid}/root{disk}/filler").write_bytes(bytes(21 << 20))
    assert "install numpy" in daemon.start().run("jobs").stdout
    assert daemon.json("rollback")["generation"]["id"] == 1


def test_a_users_daemon_starts_by_itself_in_a_read_only_home(daemon, folder, mounts):
    home = folder / "home"
    (home / ".config/mlstack").mkdir(parents=True)
    (home / ".config/mlstack/mlstackd.toml").write_text(f'sysroot = "{home}"')
    (home / "mlstackd").touch()
    subprocess.run(["chown", "-R", "12345:12345", home], check=True)
    mounts.read_only(home)
    mounts.run("mount", "--bind", MLSTACKD, home / "mlstackd")
    for private in ("/run", "/dev/shm"):
        mounts.run("mount", "-t", "tmpfs", "none", private)
    user = {
        "env": {"MLSTACK_SOCKET": "", "HOME": str(home), "PATH": f"{home}:/usr/bin:/bin"},
        "wrapper": [*mounts.wrapper, "setpriv", "--reuid=12345", "--regid=12345", "--clear-groups"],
    }
    status = daemon.json("status", **user)
    try:
        assert "no job can run" in "\n".join(status["warnings"])
        assert daemon.json("status", **user)["pid"] == status["pid"]
    finally:
        os.kill(status["pid"], 15)


@pytest.mark.parametrize("name", ["x.toml", "check.py"])
def test_a_pipe_in_the_catalog_is_refused_and_never_waited_for(watch, name):
    daemon = watch()
    daemon.table("component.wandb", check_file="check.py")
    if name != "check.py":
        (daemon.catalogs / "check.py").touch()
    os.mkfifo(daemon.catalogs / name)
    daemon.restart()
    read_everything(daemon)
    assert f"{name} is a pipe" in daemon.refuses("install", "-y", "wandb", status=2)


@needs_fuse
@pytest.mark.parametrize("dead", ["the folder", "a script's folder", "a read"])
def test_a_dead_mount_stops_only_what_needs_the_catalog(watch, folder, mounts, dead):
    daemon = watch(wrapper=mounts.wrapper)
    (script := folder / "scripts/check.py").parent.mkdir()
    script.touch()
    daemon.table("component.wandb", check_file=script)
    daemon.run("list")
    if dead == "a read":
        mounts.hang_reads(script)
    else:
        mounts.kill_folder(daemon.catalogs if dead == "the folder" else script.parent)
    daemon.run("health", timeout=20)
    assert "does not return" in daemon.refuses("install", "-y", "wandb")
    threads = Path(f"/proc/{daemon.process.pid}/task")
    before, began = len(list(threads.iterdir())), time.monotonic()
    for _ in range(3):
        read_everything(daemon)
    # To wait again each time would take longer, and leave a thread behind.
    assert time.monotonic() - began < 15
    wait_until(lambda: len(list(threads.iterdir())) <= before + 4, 10)

    if dead != "a read":
        daemon.restart()
        assert "does not return" in warnings(daemon)
    if dead == "the folder":
        mounts.end_servers()
        wait_until(lambda: "not connected" in warnings(daemon))
        mounts.run("umount", "-l", daemon.catalogs)
    else:
        daemon.table("component.wandb", check="pass")
    daemon.run("list")


def test_a_mistake_in_the_catalog_is_read_once_and_any_script_is_read_anew(daemon, folder):
    script = folder / "elsewhere.py"
    daemon.table("component.filelock", requirements=["filelock"], check_file=script)
    for _ in range(3):
        assert "elsewhere.py" in warnings(daemon)
    assert daemon.log.read_text().count("elsewhere.py") == 1
    script.write_text("print('old')")
    daemon.install("filelock")
    script.write_text("exit('new!')")
    assert "new!" in "".join(daemon.popen("verify").communicate())
    script.unlink()
    assert "elsewhere.py" in warnings(daemon)
