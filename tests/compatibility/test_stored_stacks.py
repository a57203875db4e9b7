"""The stacks that a release built can be read, run and changed. scenario.py describes them."""

import shutil
import subprocess
import venv

import pytest

from tests.compatibility.machine import HOME, STATE, VENV, WWW

needs_recorded_python = pytest.mark.usefixtures("recorded_python")
VERSIONS = (
    "import built, tool, torch; print(torch.__version__, tool.__version__, built.__version__)"
)


def differences(recorded, present, path=""):
    """Yields each recorded value that is missing or changed. New keys are no difference."""
    if isinstance(recorded, dict) and isinstance(present, dict):
        for key, value in recorded.items():
            yield from differences(value, present.get(key), f"{path}.{key}")
    elif isinstance(recorded, list) and isinstance(present, list) and len(recorded) == len(present):
        for index, pair in enumerate(zip(recorded, present, strict=True)):
            yield from differences(*pair, f"{path}[{index}]")
    elif recorded != present:
        yield f"{path} was {recorded!r}, and is {present!r}"


def generations(machine):
    return [each["id"] for each in machine.json("history")["generations"]]


def output_of(machine, *command):
    ran = subprocess.run(command, env=machine.client_env, capture_output=True, text=True)
    assert (ran.returncode, ran.stderr) == (0, "")
    return ran.stdout.strip()


def test_queries_give_the_answers_that_the_release_gave(release, upgraded):
    # The second start reads whatever the first one migrated.
    for _ in range(2):
        for command, recorded in release.answers().items():
            assert list(differences(recorded, upgraded.json(*command.split()))) == [], command
        upgraded.restart()
    assert not list(STATE.glob("*.corrupt-*"))


def test_a_failed_job_keeps_its_log(upgraded):
    [job] = [job for job in upgraded.json("jobs")["jobs"] if job["action"] == "install broken"]
    ran = upgraded.run("attach", job["id"], status=1)
    assert "this check always fails" in ran.stdout + ran.stderr


def test_a_lost_state_db_is_rebuilt_from_the_generations(release, machine):
    release.restore()
    (STATE / "state.db").unlink()
    assert generations(machine.start()) == [1, 2, 3, 4, 5]
    assert machine.json("info", "tool")["version"] == "2.0"


@needs_recorded_python
def test_programs_run_before_and_after_a_rollback(upgraded):
    assert upgraded.python(VERSIONS) == "2.13.0+rocm7.2 2.0 1.0"
    assert upgraded.run("run", "--stack", "second", "--", "tool").stdout == "tool 2.0\n"
    assert upgraded.json("rollback")["generation"]["id"] == 4
    assert upgraded.run("run", "--", "tool").stdout == "tool 1.0\n"
    # The stack hides the integrated GPU.
    assert upgraded.run("run", "--", "printenv", "ROCR_VISIBLE_DEVICES").stdout == "0\n"


@needs_recorded_python
def test_verify_finds_every_file_intact_and_then_a_damaged_one(upgraded):
    result = upgraded.json("verify", "--enhanced")
    assert result["audit"]["files"] > 0 and result["audit"]["damage"] == []
    outcomes = {check["component"]: check["outcome"] for check in result["checks"]}
    assert outcomes == {"pytorch": "pass", "tool": "pass", "built": "pass"}
    (upgraded.current() / "share/tool.txt").write_text("changed")
    damage = upgraded.json("verify", "--full", status=1)["audit"]["damage"]
    assert [each["path"] for each in damage] == ["share/tool.txt"]


def test_repair_rebuilds_the_stack_for_the_python_of_this_machine(upgraded):
    (upgraded.current() / "bin/tool").unlink()
    assert upgraded.json("repair", "-y")["generation"]["id"] == 6
    assert upgraded.run("run", "--", "tool").stdout == "tool 2.0\n"
    assert upgraded.python(VERSIONS) == "2.13.0+rocm7.2 2.0 1.0"


@needs_recorded_python
def test_a_new_generation_reuses_the_stored_packages(upgraded):
    [torch] = upgraded.current().resolve().glob("lib/*/site-packages/torch.py")
    result = upgraded.install("spare")
    assert result["generation"]["id"] == 6 and result["plan"]["download_bytes"] == 0
    assert torch.samefile(next(upgraded.current().glob("lib/*/site-packages/torch.py")))
    assert upgraded.python(f"import spare; {VERSIONS}") == "2.13.0+rocm7.2 2.0 1.0"


@needs_recorded_python
def test_a_pending_update_is_applied_and_the_pin_stays(upgraded):
    upgraded.run("update", "-y")
    assert upgraded.python(VERSIONS) == "2.13.0+rocm7.2 2.1 1.0"
    assert upgraded.json("pin", "tool")["components"] == ["built", "tool"]


def test_gc_keeps_the_leased_generation_until_it_is_released(upgraded):
    assert list(STATE.glob("store/spare-*"))
    upgraded.run("gc", "-y")
    assert generations(upgraded) == [2, 4, 5]
    assert not list(STATE.glob("store/spare-*"))
    upgraded.run("venv", "--release", VENV)
    upgraded.run("gc", "-y")
    assert generations(upgraded) == [4, 5]


@needs_recorded_python
def test_the_venv_runs_after_gc_and_moves_to_the_active_generation(upgraded):
    upgraded.run("gc", "-y")
    # The release's hook in the venv asks this build's client for the GPU settings.
    code = f"{VERSIONS}; import os; print(os.environ['ROCR_VISIBLE_DEVICES'])"
    assert output_of(upgraded, VENV / "bin/python", "-c", code) == "2.13.0+rocm7.2 1.0 1.0\n0"
    # The recording leaves out Python's own activation scripts.
    builder = venv.EnvBuilder()
    builder.setup_scripts(builder.ensure_directories(str(VENV)))
    upgraded.run("venv", "--refresh", VENV)
    assert output_of(upgraded, VENV / "bin/tool") == "tool 2.0"
    assert [lease["generation"] for lease in upgraded.json("venv", "--list")["leases"]] == [5]


@needs_recorded_python
def test_the_env_file_enters_the_stack_and_can_be_removed(upgraded):
    assert output_of(upgraded, "sh", "-c", ". ~/.mlstack_env && tool") == "tool 2.0"
    upgraded.run("env", "--remove")
    env_file = HOME / ".mlstack_env"
    assert not env_file.exists() or "MLSTACK_PREFIX" not in env_file.read_text()


@needs_recorded_python
@pytest.mark.parametrize("file", ["pylock.toml", "bundle.tar"])
def test_an_export_is_imported_on_a_new_machine(release, machine, file):
    release.restore()
    shutil.rmtree(STATE)
    if file == "bundle.tar":
        shutil.rmtree(WWW)
    recipe = machine.start().json("import", "-y", HOME / file)["generation"]["recipe"]
    assert (recipe["channel"], recipe["targets"]) == ("lab", ["gfx1100"])
    assert machine.python(VERSIONS) == "2.13.0+rocm7.2 2.0 1.0"
    assert machine.run("run", "--", "tool").stdout == "tool 2.0\n"


@needs_recorded_python
def test_the_stored_packages_make_a_new_bundle(upgraded):
    shutil.rmtree(WWW)
    upgraded.run("export", "--generation", 2, "--bundle", HOME / "new.tar")
    upgraded.run("import", "-y", "--stack", "copy", HOME / "new.tar")
    assert upgraded.python(VERSIONS, "--stack", "copy") == "2.13.0+rocm7.2 1.0 1.0"
