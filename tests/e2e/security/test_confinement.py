"""Workers stay confined on machines that deny the sandbox a part of what it uses."""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.support.daemon import PYTHON, UV, wait_until
from tests.support.packages import sdist
from tests.support.sysroot import RENDER_GID, RX7900XTX

NO_NAMESPACES = ["setpriv", "--bounding-set=-sys_admin"]
SERVICE = {"INVOCATION_ID": "0" * 32}
# As a kernel without Landlock does, it fails the call that has the number 444.
NO_LANDLOCK = [
    PYTHON,
    "-c",
    """
import ctypes, os, struct, sys
rules = [(0x20, 0, 0, 0), (0x15, 0, 1, 444), (6, 0, 0, 0x50026), (6, 0, 0, 0x7FFF0000)]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *rule) for rule in rules))
assert ctypes.CDLL(None).prctl(22, 2, struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execvp(sys.argv[1], sys.argv[1:])
""",
]
CHECK = """
import multiprocessing, os, socket
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
assert os.getuid() != 0
assert "CapEff:\\t0000000000000000" in open("/proc/self/status").read()
assert not works(lambda: socket.create_connection(("127.0.0.1", {tcp}), 0.3))
works(lambda: socket.socket(type=socket.SOCK_DGRAM).sendto(b"out", ("127.0.0.1", {udp})))
assert not works(lambda: open("{outside}/notes")) and not works(lambda: open("{outside}/new", "w"))
with socket.create_server(("127.0.0.1", 0)) as server:
    socket.create_connection(server.getsockname(), 5).sendall(b"own")
    assert server.accept()[0].recv(3) == b"own"
multiprocessing.Lock()
"""


@pytest.fixture
def check(folder, pypi):
    """Code that fails unless it has a loopback of its own, and nothing of this machine's."""
    (outside := folder / "outside").mkdir()
    outside.chmod(0o777)
    (outside / "notes").write_text("mine")
    with socket.socket(type=socket.SOCK_DGRAM | socket.SOCK_NONBLOCK) as udp:
        udp.bind(("127.0.0.1", 0))
        tcp = pypi.origin.rpartition(":")[2]
        yield CHECK.format(tcp=tcp, udp=udp.getsockname()[1], outside=outside)
        with pytest.raises(BlockingIOError):
            udp.recv(3)


@pytest.fixture
def uv(folder):
    """Where a worker without mounts of its own can reach it."""
    return shutil.copy(UV, folder)


def descendants(pid):
    listed = subprocess.run(["pgrep", "-P", str(pid)], capture_output=True).stdout.split()
    return [each for child in map(int, listed) for each in (child, *descendants(child))]


def bubblewrap_through(folder, lines):
    """A wrapper under which `bwrap` is a script, that has the real one as $bwrap."""
    real = shutil.copy(shutil.which("bwrap"), folder / "real-bwrap")
    (script := folder / "bwrap").write_text(f"#!/bin/bash\nbwrap={real}\n{textwrap.dedent(lines)}")
    script.chmod(0o755)
    mount = f'mount --bind {script} {shutil.which("bwrap")} && exec "$@"'
    return ["unshare", "--mount", "sh", "-c", mount, "sh"]


def test_the_sandbox_works_where_bubblewraps_children_get_no_capability(start, folder, check):
    as_under_apparmor = """
        words=()
        while [ "$1" != -- ]; do words+=("$1"); shift; done
        exec $bwrap "${words[@]}" --cap-drop ALL "$@"
    """
    daemon = start(RX7900XTX, wrapper=bubblewrap_through(folder, as_under_apparmor))
    daemon.table("runtimes", stack=[])
    assert daemon.json("status")["workers"] == "sandboxed"
    check += f"assert os.getgroups() == [{RENDER_GID}]; open('/dev/kfd', 'r+')"
    daemon.component("spy", "filelock", check=check)
    daemon.install("spy", "--channel", "pypi")


def test_the_sandbox_is_tried_again_and_its_failure_is_not_the_packages(start, folder, uv):
    (broken := folder / "broken").touch()
    lines = f'[ ! -e {broken} ] && exec $bwrap "$@"'
    daemon = start(wrapper=bubblewrap_through(folder, lines), uv=uv)
    assert daemon.json("status")["workers"] == "confined"
    broken.unlink()
    daemon.component("lock", "filelock")
    daemon.install("lock")
    assert daemon.json("status")["workers"] == "sandboxed"
    broken.touch()
    assert "starting the sandbox" in daemon.refuses("verify")
    daemon.run("verify")
    assert daemon.json("status")["workers"] == "confined"


def test_without_namespaces_builds_and_checks_have_no_network_or_files(start, pypi, uv, check):
    daemon = start(wrapper=NO_NAMESPACES, uv=uv, env=SERVICE)
    assert daemon.json("status")["workers"] == "confined"
    reach = f"socket.socket(socket.AF_UNIX).connect('{daemon.config['socket']}')"
    setup = f"{check}assert not works(lambda: {reach})\nimport setuptools\n"
    pypi.add(sdist("spy", "1", {"setup.py": setup + "setuptools.setup(name='spy', version='1')"}))
    daemon.component("spy", "spy", check=check)
    assert "unsandboxed" not in daemon.run("install", "-y", "spy").stderr


def test_with_nothing_to_confine_it_the_service_runs_no_downloaded_code(start, uv):
    daemon = start(RX7900XTX, wrapper=NO_LANDLOCK, uv=uv)
    daemon.stop()
    daemon.wrapper = [*daemon.wrapper, *NO_NAMESPACES]
    daemon.start()
    daemon.table("runtimes", stack=[], system=["/usr/lib/os-release"])
    daemon.component("lock", "filelock")
    said = daemon.run("install", "-y", "lock", "--channel", "pypi")
    assert "will run unsandboxed" in said.stdout + said.stderr

    daemon.env |= SERVICE
    daemon.restart()
    daemon.component("more", "filelock")
    for words in (
        ["install", "-y", "more"],
        ["verify"],
        ["diag", "--system"],
        ["bench", "--system"],
    ):
        assert "allow_unsandboxed" in daemon.refuses(*words, status=2)
    assert "allow_unsandboxed" in daemon.run("status").stderr

    daemon.config_file.write_text("allow_unsandboxed = true\n" + daemon.config_file.read_text())
    daemon.restart()
    daemon.run("verify")


@pytest.mark.parametrize("wrapper", [[], NO_NAMESPACES], ids=["sandboxed", "confined"])
def test_a_stopped_worker_is_killed_at_its_deadline(start, uv, wrapper):
    daemon = start(wrapper=wrapper, uv=uv)
    check = "import time; print('asleep'); time.sleep(60)"
    daemon.component("nap", "filelock", check=check, check_timeout_s=2)
    with daemon.popen("install", "-yv", "nap") as client:
        assert any("asleep" in line for line in client.stderr)
        workers = descendants(daemon.process.pid)
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        assert "did not finish" in client.stderr.read()
    wait_until(lambda: not any(Path(f"/proc/{pid}").exists() for pid in workers), 3)


def test_a_git_login_is_on_no_command_line(daemon, forge):
    forge.commit("k", {"README": ""})
    forge.login = "me@lab:s3/kr3t"
    seen = []

    def look(*_):
        for pid in descendants(daemon.process.pid):
            with contextlib.suppress(OSError):
                seen.append(Path(f"/proc/{pid}/cmdline").read_text())
        return True

    forge._server.verify_request = look
    url = forge.url("k").replace("//", "//me%40lab:s3%2Fkr3t@")
    daemon.component("k", "k", build={"git": url, "ref": "main", "version": "1.0"})
    daemon.run("install", "k", "--dry-run")
    assert any("ls-remote" in line for line in seen)
    assert not [line for line in seen if "kr3t" in line]


def test_a_proxys_login_is_in_no_message_or_log(start, forge):
    daemon = start(env={"all_proxy": "http://me:s3kr3t@127.0.0.1:no-port"})
    daemon.component("k", "k", build={"git": forge.url("k"), "ref": "main", "version": "1.0"})
    said = daemon.refuses("install", "k", "--dry-run")
    assert "no-port" in said and "s3kr3t" not in said
    assert subprocess.run(["grep", "-r", "s3kr3t", daemon.state, daemon.log]).returncode == 1
