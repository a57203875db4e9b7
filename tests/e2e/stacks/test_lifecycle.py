"""Install, remove, roll back and run."""

import fcntl
import os
import signal
import sqlite3
import subprocess
import tomllib

import pexpect
import pytest

from tests.support.daemon import MLSTACK, PLAIN_ENV, PYTHON, UV, wait_until
from tests.support.packages import wheel

TOOL = "import sys\ndef main():\n    print(sys.prefix)\n    return 3\n"


@pytest.fixture
def site(daemon, pypi):
    """A daemon whose catalog has `alpha`, and `beta`, which depends on it."""
    pypi.add(wheel("alpha", "1.0", ["shared"]), wheel("shared", "1.0"))
    pypi.add(wheel("beta", "1.0", files={"beta.py": TOOL}, scripts={"beta-tool": "beta:main"}))
    daemon.component("alpha", "alpha", check="import alpha, shared")
    daemon.component("beta", "beta", depends=["alpha"], check="import beta")
    return daemon


def active(daemon, *args):
    [generation] = [g["id"] for g in daemon.json("history", *args)["generations"] if g["active"]]
    return generation


def test_install_brings_dependencies_and_remove_takes_them_away(site, pypi):
    site.install("beta")
    assert site.versions() == {"alpha": "1.0", "beta": "1.0", "shared": "1.0"}
    assert "beta needs it" in site.refuses("remove", "-y", "alpha")
    site.run("remove", "-y", "beta")
    assert site.versions() == {}
    assert "not installed" in site.run("remove", "-y", "beta").stderr
    assert active(site) == 2


def test_remove_and_rollback_need_no_network(site, pypi):
    site.install("alpha")
    site.install("beta")
    pypi.requests.clear()
    site.run("remove", "-y", "beta")
    assert site.versions() == {"alpha": "1.0", "shared": "1.0"}
    site.run("rollback")
    assert site.python("import beta; print('here')") == "here"
    assert pypi.requests == []


def test_installing_what_is_there_changes_nothing(site, pypi):
    site.install("beta")
    pypi.add(wheel("alpha", "2.0"))
    pypi.requests.clear()
    before = site.snapshot()
    for name in ("beta", "alpha", " Beta "):
        assert "already installed" in site.run("install", name).stderr
    assert site.snapshot() == before and pypi.requests == []
    site.run("remove", "-y", "beta")
    assert "alpha" in site.versions()


def test_rollback_goes_to_what_was_active_before(site):
    site.install("alpha")
    site.install("beta")
    site.run("rollback")
    site.component("gamma", "shared")
    site.install("gamma")
    assert active(site) == 3
    site.run("rollback")
    assert active(site) == 1
    assert "nothing came before generation 1" in site.refuses("rollback")
    assert "no generation 9" in site.refuses("rollback", "9", status=2)
    assert site.json("rollback", "2")["generation"]["id"] == 2


def test_a_changed_requirement_is_installed(site, pypi):
    site.install("alpha")
    pypi.add(wheel("alpha", "2.0", ["shared"]), wheel("shared", "2.0"))
    site.component("alpha", "alpha>=2")
    changes = site.install("alpha")["plan"]["changes"]
    assert changes == [{"name": "alpha", "from": "1.0", "to": "2.0"}]


def test_stacks_are_independent_and_share_files(site, pypi):
    site.install("alpha")
    pypi.bytes_sent.clear()
    site.install("beta", "--stack", "other")
    assert "beta" not in site.versions() and "alpha" not in pypi.bytes_sent
    one, two = (next(site.current(s).glob("lib/*/*/alpha/*.py")) for s in ("default", "other"))
    assert one.samefile(two)
    assert list(one.parent.glob("__pycache__/__init__.*.pyc"))
    assert "did you mean `other`" in site.refuses("run", "--stack", "othr", "--", "true", status=2)


def test_a_failed_or_hung_check_leaves_the_old_generation(site):
    site.install("alpha")
    site.component("beta", "beta", check="assert 1 == 2, 'the answer is wrong'")
    error = site.refuses("install", "-y", "beta")
    assert "the answer is wrong" in error and "generation 1 is still active" in error
    site.component("beta", "beta", check="import time; time.sleep(99)", check_timeout_s=1)
    assert "did not finish within 1s" in site.refuses("install", "-y", "beta")
    assert [job["state"] for job in site.json("history")["jobs"]] == ["succeeded"] + 2 * ["failed"]


def test_the_plan_is_shown_and_confirmed_first(site):
    assert "add -y" in site.refuses("install", "alpha", status=2)
    assert "declined" in site.run("install", "alpha", input="n\n", status=1).stderr
    assert not site.current().exists()
    shown = site.run("install", "alpha", input="y\n").stderr
    assert shown.count("Plan for stack default") == 1 and "Download: " in shown
    assert "alpha" in site.versions()


def test_only_the_plan_that_was_shown_is_applied(site, pypi):
    client = pexpect.spawn(str(MLSTACK), ["install", "alpha"], env=site.client_env)
    client.expect_exact("Go ahead?")
    pypi.add(wheel("alpha", "2.0"))
    client.sendline("")
    client.expect_exact("the plan has changed")
    client.expect(pexpect.EOF)
    assert not site.current().exists()


def test_run_passes_on_arguments_input_and_exit_status(site):
    site.install("beta")
    generation = str(site.current().resolve())
    assert site.run("run", "--", "beta-tool", status=3).stdout.strip() == generation
    echo = "import sys; print(sys.argv[1:], input())"
    result = site.run("run", "python", "-c", echo, "--stack", "--", "a b", input="typed\n")
    assert result.stdout == "['--stack', '--', 'a b'] typed\n"
    assert "pip cannot change" in site.run("run", "pip", "install", "x", status=1).stderr
    assert site.python("print(1)", env={"PYTHONHOME": "/nowhere"}) == "1"
    assert "cannot run nonesuch" in site.run("run", "--", "nonesuch", status=127).stderr
    shell = site.run("shell", env={"SHELL": "/bin/sh"}, input="command -v python; exit 7", status=7)
    assert shell.stdout == f"{generation}/bin/python\n"


@pytest.mark.parametrize("how", ["run", "link", "isolated"])
def test_a_running_program_keeps_its_generation(site, how):
    site.install("alpha")
    site.install("beta")
    generation = site.current().resolve()
    code = (
        "import subprocess, sys; print(flush=True); input(); import beta; print(beta.__file__);"
        "subprocess.run([sys.executable, '-c', 'import beta'], check=True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    if how == "run":
        program = site.popen("run", "--", "python", "-c", code, **pipes)
    else:
        flags = ["-I"] if how == "isolated" else []
        python = site.current() / "bin/python"
        program = subprocess.Popen([python, *flags, "-c", code], text=True, **pipes)
    program.stdout.readline()
    site.run("rollback")
    folder = os.open(generation, os.O_RDONLY)
    with pytest.raises(BlockingIOError):
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    assert program.communicate("\n")[0].startswith(f"{generation}/")
    assert program.returncode == 0
    fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)


def test_the_children_of_a_script_keep_its_generation(site, pypi):
    tool = "import shutil\ndef main():\n    print(shutil.which('python'))\n"
    pypi.add(wheel("beta", "1.0", files={"beta.py": tool}, scripts={"beta-tool": "beta:main"}))
    site.install("beta")
    found = subprocess.check_output(["beta-tool"], env={"PATH": f"{site.current()}/bin"}, text=True)
    assert found == f"{site.current().resolve()}/bin/python\n"


@pytest.mark.parametrize("shell", ["bash", "zsh", "fish"])
def test_env_works_in_each_shell_whatever_the_path_holds(start, pypi, folder, shell):
    daemon = start(state_dir=folder / "it's a $(touch pwned) `dir`")
    pypi.add(wheel("beta", "1.0", files={"beta.py": TOOL}, scripts={"beta-tool": "beta:main"}))
    daemon.component("beta", "beta")
    daemon.install("beta")
    code = daemon.run("env", "--shell", shell).stdout
    result = subprocess.run(
        [shell, "-c", f"{code}\nbeta-tool"], cwd=folder, capture_output=True, text=True
    )
    assert (result.stdout.strip(), result.returncode) == (str(daemon.current().resolve()), 3)
    assert not (folder / "pwned").exists()


def test_uv_installs_the_same_packages_from_the_lock(site, folder):
    site.install("beta")
    lock = site.current() / "pylock.toml"
    components = tomllib.loads(lock.read_text())["tool"]["mlstack"]["components"]
    assert [component["id"] for component in components] == ["alpha", "beta"]
    command = [UV, "pip", "install", "-q", "--no-cache", "--python", PYTHON, "-r", lock]
    subprocess.run([*command, "--target", folder / "copy"], env=PLAIN_ENV, check=True)
    assert len(list((folder / "copy").glob("*.dist-info"))) == 3


def start_slow_install(site):
    site.component("slow", "shared", check="import time; print('begun'); time.sleep(2)")
    client = site.popen("install", "-y", "-v", "slow")
    while "begun" not in (line := client.stderr.readline()):
        assert line
    return client


def test_ctrl_c_cancels_and_reads_do_not_wait(site):
    site.install("alpha")
    before = site.snapshot()
    client = start_slow_install(site)
    assert [job["state"] for job in site.json("status")["jobs"]] == ["running"]
    client.send_signal(signal.SIGINT)
    assert client.wait() == 1
    assert site.snapshot() == before


def test_a_job_outlives_its_client_and_the_next_one_queues(site):
    start_slow_install(site).kill()
    assert "Waiting for 1 earlier job" in site.run("install", "-y", "alpha").stderr
    [stack] = site.json("status")["stacks"]
    assert [component["id"] for component in stack["recipe"]["components"]] == ["alpha", "slow"]


def test_a_daemon_that_is_killed_comes_back_clean(site):
    site.install("alpha")
    before = site.snapshot()
    client = start_slow_install(site)
    site.kill()
    assert client.wait() == 2
    site.start()
    assert site.snapshot() == before
    assert site.json("history")["jobs"][-1]["state"] == "interrupted"
    site.install("beta")


def test_a_lost_database_is_rebuilt_and_a_newer_one_refused(site):
    site.install("alpha")
    site.install("beta")
    site.stop()
    database = site.state / "state.db"
    database.unlink()
    site.start()
    assert [generation["id"] for generation in site.json("history")["generations"]] == [1, 2]
    site.stop()
    connection = sqlite3.connect(database)
    assert connection.execute("PRAGMA journal_mode").fetchone() == ("wal",)
    connection.execute("PRAGMA user_version = 99")
    connection.close()
    contents = database.read_bytes()
    with pytest.raises(AssertionError, match="written by a newer mlstack"):
        site.start()
    wait_until(lambda: site.process.poll() == 1)
    assert database.read_bytes() == contents
