"""Mistakes get a cause and a next step, and cost nothing."""

import os
import subprocess

import pytest

from tests.support.daemon import MLSTACKD
from tests.support.packages import wheel


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        (["install", "pytroch"], "did you mean `pytorch`"),
        (["info", "wand"], "did you mean `wandb`"),
        (["remove", "tritn"], "did you mean `triton`"),
        (["install", "pytorch", "--channel", "stabel"], "did you mean `stable`"),
        (["install", "pytorch", "--target", "gfx9999"], "no GPU target named `gfx9999`"),
        (["install", "pytorch", "--channel", "latest"], "--target gfx1100"),
        (["install", "pytorch", "--stack", "../up"], "cannot name a stack"),
        (["install"], "needs a COMPONENT"),
        (["install", "pytroch==2.9"], "did you mean `pytorch`"),
        (["status", "--stack", "nope"], "nothing is installed in stack nope"),
        (["remove", "wandb", "--stack", "nope"], "nothing is installed in stack nope"),
        (["instal", "pytorch"], "did you mean `install`"),
        (["uninstall", "pytorch"], "did you mean `remove`"),
        (["reinstall"], "did you mean `repair`"),
        (["app"], "needs an APP"),
        (["gc", "--keep", "-1"], "--keep: `-1` is not a whole number"),
        (["status", "--frobnicate"], "--frobnicate"),
        (["info", "pytorch", "wandb"], "wandb"),
        (["rollback", "last"], "not the number of a generation"),
        (["run", "--", "python"], "mlstack install pytorch"),
        (["verify"], "nothing is installed"),
        (["env", "--shell", "tcsh"], "bash, zsh or fish"),
        (["health", "--since", "lately"], "is not a time"),
        (["health", "--since", "2999-01-01"], "in the future"),
        (["health", "--watch", "--clear"], "cannot be combined"),
        (["health", "--clear", "0000:99:00.0"], "no GPU is known"),
        (["metrics", "--amd-prefix", "a b"], "cannot begin AMD's names"),
        (["--host", "a", "install", "pytorch"], "cannot be run on other hosts"),
        (["--host=-oProxyCommand=id", "health"], "is not a host"),
        (["--host", "gpu[1-99999]", "health"], "more than 4096 hosts"),
        (["--hosts-file", "/nonexistent", "gpus"], "cannot open /nonexistent"),
        (["--host", "a", "status", "--stack", "x;id"], "is not a name"),
    ],
    ids=lambda value: " ".join(value) if isinstance(value, list) else "",
)
def test_a_mistake_on_the_command_line(daemon, mirror, args, expected):
    if "latest" in args:
        mirror(daemon, "latest")
    assert expected in daemon.refuses(*args, status=2)


def test_an_error_is_json_too(daemon):
    assert "did you mean" in daemon.json("info", "wand", status=2)["error"]["hint"]
    assert "did you mean" in daemon.json("install", "wand", status=2)["error"]["hint"]


def test_a_daemon_that_is_gone_is_named_by_its_socket(daemon):
    daemon.stop()
    assert str(daemon.config["socket"]) in daemon.refuses("status", status=2)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('\nstate_dir = "unclosed\n', ":2: "),
        ('\n\nstat_dir = "x"', ":3: `stat_dir` is not a known key; did you mean `state_dir`?"),
        ('worker_user = "root"', ":1: `worker_user` names root"),
        ("socket = 5", ":1: `socket` must be a string"),
        ('pypi_index = "mirror/simple"', ":1: `pypi_index` is not an http or https URL"),
        ('uv = "/no/such/uv"', ":1: `uv` names /no/such/uv, which does not exist"),
        ("format = 2\nnew_key = 1", ":1: format 2 is newer"),
    ],
)
def test_a_bad_configuration_stops_the_daemon_with_file_line_and_cause(folder, text, expected):
    config = folder / "bad.toml"
    config.write_text(text)
    result = subprocess.run(
        [MLSTACKD, "--config", config], capture_output=True, text=True, timeout=20
    )
    assert result.returncode == 2 and f"{config}{expected}" in result.stderr


def test_a_second_daemon_cannot_share_the_state(daemon):
    result = subprocess.run(daemon.process.args, capture_output=True, text=True, timeout=20)
    assert result.returncode == 1 and "another mlstackd is using it" in result.stderr
    daemon.run("status")


def test_a_bad_catalog_stops_only_what_needs_it(daemon):
    for name in ("filelock", "numpy"):
        daemon.component(name, name)
        daemon.install(name)
    broken = daemon.catalogs / "site.toml"
    broken.write_text('[component.x]\nrequirements = ["x"]\ndepends = ["pytorhc"]\n')
    daemon.stop()
    daemon.start()
    for command in (["list"], ["install", "-y", "wandb"]):
        error = daemon.refuses(*command, status=2)
        assert f"{broken}:3: " in error and "did you mean `pytorch`" in error
    assert f"{broken}:3" in daemon.run("status").stderr
    daemon.run("gpus")
    daemon.run("rollback")
    daemon.python("import filelock")
    broken.unlink()
    daemon.run("list")


def test_a_catalog_as_windows_saves_it(daemon):
    text = '[Component.Demo]\r\nTier = " Validated"\r\nRequirements = [" FileLock >= 3 "]\r\n'
    text += 'check = """\r\nif True:\r\n    import filelock\r\n"""\r\n'
    (daemon.catalogs / "SITE.TOML").write_bytes(text.encode("utf-8-sig"))
    assert daemon.install("demo")["checks"][0]["outcome"] == "pass"
    assert daemon.json("info", "demo")["tier"] == "validated"


def test_an_unmet_requirement_names_who_asked_and_why(daemon, pypi):
    pypi.add(wheel("numpy", "1.26.0"))
    daemon.component("old", "numpy<2")
    daemon.component("new", "numpy>=2")
    error = daemon.refuses("install", "old", "new")
    assert "component old -> numpy<2" in error and "component new -> numpy>=2" in error
    daemon.table("known_bad.eats", package="numpy", versions=">=2", reason="it eats data")
    assert "it eats data" in daemon.refuses("install", "new")


def test_a_blocked_component_is_not_installed(daemon):
    daemon.table("component.wandb", tier="blocked")
    assert "is blocked in the catalog" in daemon.refuses("install", "-y", "wandb")


@pytest.fixture
def small_disk(start, folder):
    """A daemon whose state is on 20 MB that only it has mounted."""
    state = folder / "small"
    state.mkdir()
    mount = f'mount -t tmpfs -o size=20m tmpfs {state} && exec "$@"'
    daemon = start(state_dir=state, wrapper=["unshare", "--mount", "sh", "-c", mount, "sh"])
    daemon.state = type(state)(f"/proc/{daemon.process.pid}/root{state}")
    for name in ("filelock", "numpy"):
        daemon.component(name, name)
        daemon.install(name)
    return daemon


def test_a_plan_that_does_not_fit_is_refused_before_the_download(small_disk, pypi):
    pypi.add(wheel("big", "1.0", files={"big.bin": os.urandom(12 << 20)}))
    small_disk.component("big", "big")
    assert "not enough disk space" in small_disk.refuses("install", "-y", "big")
    assert pypi.bytes_sent["big"] < 100_000


def test_a_disk_that_fills_up_later_loses_nothing(small_disk, pypi):
    # It serves no ranges, so the plan can only estimate what this unpacks to.
    pypi.ranges, pypi.metadata_files = False, True
    pypi.add(wheel("big", "1.0", files={"big.bin": bytes(40 << 20)}))
    small_disk.component("big", "big")
    assert "No space left on device" in small_disk.refuses("install", "-y", "big")

    filler = small_disk.state / "filler"
    with pytest.raises(OSError, match="No space"):
        filler.write_bytes(bytes(21 << 20))
    small_disk.component("sympy", "sympy")
    assert "free some disk space" in small_disk.refuses("install", "-y", "sympy")
    assert small_disk.json("rollback")["generation"]["id"] == 1
    filler.unlink()
    small_disk.install("sympy")
