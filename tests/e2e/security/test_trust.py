"""Who may do what, and what a worker can reach."""

import json
import os
import pwd
import stat
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests.support.daemon import PYTHON, UV
from tests.support.packages import sdist, wheel
from tests.support.sysroot import RENDER_GID, RX7900XTX

STRANGER = {"user": 12345, "group": 12345, "extra_groups": []}
NO_BUS = {"DBUS_SYSTEM_BUS_ADDRESS": "unix:path=/nonexistent"}
# As in a container: root, but without the capability that namespaces take.
NO_NAMESPACES = ["setpriv", "--bounding-set=-sys_admin"]

LOOK_AROUND = """
import json, os, socket, sys
def works(action):
    try:
        action()
    except OSError:
        return False
    return True
status = dict(line.split(":\\t", 1) for line in open("/proc/self/status").read().splitlines())
facts = {{
    "uid": os.getuid(),
    "groups": os.getgroups(),
    "privileged": int(status["CapEff"], 16) != 0 or status["NoNewPrivs"] != "1",
    "network": works(lambda: socket.create_connection(("127.0.0.1", {port}), 2)),
    "daemon": works(lambda: socket.socket(socket.AF_UNIX).connect("{socket}")),
    "outside": works(lambda: open("{outside}/written", "w")),
    "venv": works(lambda: open(sys.prefix + "/written", "w")),
    "home": works(lambda: open(os.path.expanduser("~/written"), "w")),
    "shm": works(lambda: open("/dev/shm/mlstack-test", "w")),
    "gpu": all(works(lambda: open(n, "r+")) for n in ("/dev/kfd", "/dev/dri/renderD128")),
    "secret": "A_SECRET" in os.environ,
}}
print("FACTS", json.dumps(facts))
"""
CONFINED = {"privileged": False, "network": False, "daemon": False, "outside": False}
CONFINED |= {"venv": False, "secret": False, "home": True, "shm": True}


def look_around(daemon, pypi, folder):
    outside = folder / "outside"
    outside.mkdir()
    outside.chmod(0o777)
    port = pypi.origin.rpartition(":")[2]
    return LOOK_AROUND.format(port=port, socket=daemon.config["socket"], outside=outside)


def facts_in(result):
    lines = [line for line in result.stderr.splitlines() if line.startswith("  | FACTS")]
    assert lines, result.stderr
    return [json.loads(line.partition("FACTS")[2]) for line in lines]


def worker_uid(daemon):
    uid = pwd.getpwnam(daemon.json("status")["worker_user"]).pw_uid
    assert uid != 0
    return uid


def test_a_check_reaches_the_card_and_nothing_else(start, pypi, folder):
    daemon = start(RX7900XTX, env={"A_SECRET": "x"})
    daemon.component("spy", "filelock", check=look_around(daemon, pypi, folder))
    [facts] = facts_in(daemon.run("install", "-yv", "spy", "--channel", "pypi"))
    assert facts == {**CONFINED, "uid": worker_uid(daemon), "groups": [RENDER_GID], "gpu": True}


def test_a_source_package_never_runs_with_a_network_or_a_gpu(start, pypi, folder):
    daemon = start(RX7900XTX, env={"A_SECRET": "x"})
    setup = look_around(daemon, pypi, folder) + "\nimport setuptools\n"
    pypi.add(
        sdist("spy", "1.0", {"setup.py": setup + "setuptools.setup(name='spy', version='1.0')"})
    )
    daemon.component("spy", "spy")
    for facts in facts_in(daemon.run("install", "-yv", "spy", "--channel", "pypi")):
        assert facts == {**CONFINED, "uid": worker_uid(daemon), "groups": [], "gpu": False}


def test_the_state_may_lie_where_only_root_can_go(start, folder):
    (folder / "private").mkdir(0o700)
    daemon = start(state_dir=folder / "private/state")
    daemon.component("lock", "filelock", check="import filelock")
    daemon.install("lock")


def test_installed_files_are_roots_and_read_only(daemon, pypi):
    pypi.add(wheel("tool", "1.0", scripts={"tool": "tool:main"}))
    daemon.component("tool", "tool")
    daemon.install("tool")
    before = list(daemon.current().rglob("*"))
    daemon.python("import tool")
    assert list(daemon.current().rglob("*")) == before
    paths = [*(daemon.state / "store").rglob("*"), *daemon.current().rglob("*")]
    assert len(paths) > 20
    for info in (path.lstat() for path in paths if not path.is_symlink()):
        forbidden = 0o7022 if stat.S_ISDIR(info.st_mode) else 0o7222
        assert (info.st_uid, info.st_mode & forbidden) == (0, 0)


@pytest.mark.parametrize("wrapper", [[], NO_NAMESPACES], ids=["sandboxed", "confined"])
def test_no_process_outlives_its_worker(start, folder, wrapper):
    uv = folder / "uv"
    uv.write_bytes(UV.read_bytes())
    uv.chmod(0o755)
    daemon = start(wrapper=wrapper, uv=uv)
    assert daemon.json("status")["workers"] == ("confined" if wrapper else "sandboxed")
    check = f"""
        import os, subprocess
        assert os.getuid() != 0
        subprocess.Popen(["{PYTHON}", "-c", "import time; time.sleep(60)", "{folder}/lingers"],
                         start_new_session=True, stdout=-3, stderr=-3)
    """
    daemon.component("lingerer", "filelock", check=textwrap.dedent(check))
    daemon.install("lingerer")
    assert subprocess.run(["pgrep", "-f", f"{folder}/lingers"]).returncode == 1


def test_anyone_may_read_and_run_but_without_polkit_only_root_may_change(start):
    daemon = start(env=NO_BUS)
    daemon.component("lock", "filelock")
    daemon.install("lock")
    for command in (["status"], ["gpus"], ["list"], ["info", "lock"], ["history"], ["env"]):
        daemon.run(*command, **STRANGER)
    assert daemon.python("import filelock, os; print(os.getuid())", **STRANGER) == "12345"
    for command in (["install", "-y", "wandb"], ["remove", "-y", "lock"], ["rollback"], ["verify"]):
        assert "not authorized: uid 12345" in daemon.refuses(*command, status=2, **STRANGER)


def test_what_a_check_prints_cannot_steer_the_terminal(daemon):
    check = r"import sys; sys.stdout.buffer.write(b'\x1b]0;title\x07\x1b[2J\xff\xc2\x9b'); exit(1)"
    daemon.component("noisy", "filelock", check=check, summary="\x1b[2Jclears")
    shown = daemon.refuses("install", "-yv", "noisy") + daemon.run("list").stdout
    assert "title" in shown and not set(shown) & set("\x1b\x07\x9b")


def test_a_users_own_daemon_starts_by_itself(daemon, pypi, folder):
    if Path("/run/mlstack/mlstackd.sock").exists():
        pytest.skip("this machine has a system daemon, which the client would use")
    home = folder / "home"
    settings = home / ".config/mlstack"
    (settings / "catalog.d").mkdir(parents=True)
    (settings / "catalog.d/site.toml").write_text('[component.lock]\nrequirements = ["filelock"]')
    (settings / "mlstackd.toml").write_text(f'pypi_index = "{pypi.url}"\nsysroot = "{home}"')
    (home / "bin").mkdir()
    for program in (UV, daemon.process.args[0]):
        (home / "bin" / program.name).write_bytes(program.read_bytes())
        (home / "bin" / program.name).chmod(0o755)
    subprocess.run(["chown", "-R", "12345:12345", home], check=True)
    env = {"MLSTACK_SOCKET": "", "HOME": str(home), "PATH": f"{home}/bin:/usr/bin:/bin"}
    user = {"env": env, **STRANGER}

    status = daemon.json("status", **user)
    try:
        assert status["state_dir"] == f"{home}/.local/share/mlstack"
        daemon.install("lock", **user)
        assert daemon.json("status", **user)["pid"] == status["pid"]
        write = "import filelock; open(filelock.__path__[0] + '/new.py', 'w')"
        assert (
            "PermissionError" in daemon.run("run", "python", "-c", write, status=1, **user).stderr
        )
    finally:
        os.kill(status["pid"], 15)
