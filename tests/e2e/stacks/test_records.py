"""A check that shows as passed did pass, on the files that are there now."""

import os
import subprocess

import pytest

from tests.support.packages import wheel


@pytest.fixture
def stack(daemon, pypi):
    """`app` uses `extra` only if that is installed, and `top` depends on `app`."""
    optional = "import importlib.util\nif importlib.util.find_spec('extra'):\n from extra import f"
    pypi.add(wheel("app", "1.0.0", files={"app/main.py": optional}), wheel("top", "1.0.0"))
    pypi.add(wheel("extra", "1.0.0", files={"extra/__init__.py": "f = 1"}))
    daemon.component("app", "app", check="import app.main", tier="validated")
    daemon.component("extra", "extra", check="import extra", tier="validated")
    daemon.component("top", "top", depends=["app"])
    daemon.install("top", "extra")
    return daemon


def outcomes(daemon):
    [active] = daemon.json("status")["stacks"]
    return {check["component"]: check["outcome"] for check in active["checks"]}


def test_an_update_that_breaks_an_optional_import_is_refused(stack, pypi):
    pypi.add(wheel("extra", "1.0.1"))
    result = stack.json("update", "--all-safe", status=1)
    assert result["error"]["reason"] == "check_failed" and stack.versions()["extra"] == "1.0.0"


def test_results_and_requests_outlast_the_database(stack):
    stack.install("app")
    stack.component("extra", "extra", check="assert False")
    stack.run("verify", status=1)
    stack.component("extra", "extra")
    stack.stop()
    for path in stack.state.glob("state.db*"):
        path.unlink()
    assert outcomes(stack.start())["extra"] == "fail"
    stack.run("remove", "-y", "top")
    assert "app" in stack.versions()


def test_a_damaged_record_shows_no_pass(stack):
    (stack.state / "stacks/default/records/1.json").write_text("{")
    assert set(outcomes(stack).values()) == {"unverified"}
    stack.run("verify")
    assert set(outcomes(stack).values()) == {"pass"}


WRITES = {
    "added": lambda site: (site / "stray.py").write_text(""),
    "removed": lambda site: (site / "top/__init__.py").unlink(),
    "edited in place": lambda site: (site / "extra/__init__.py").write_text("f = 2"),
}


@pytest.mark.parametrize("write", WRITES)
def test_status_and_verify_notice_a_generation_that_was_written_into(stack, write):
    stack.run("run", "--", "python", "-O", "-c", "import app.main")
    assert set(outcomes(stack).values()) == {"pass"}
    WRITES[write](next(stack.current().glob("lib/*/site-packages")))
    assert set(outcomes(stack).values()) == {"unverified"}
    assert "written into generation 1" in stack.json("status")["warnings"][-1]
    assert "damaged file" in stack.refuses("verify")
    stack.run("repair")
    assert set(outcomes(stack).values()) == {"pass"}


def test_a_file_that_was_only_touched_is_cleared_by_verify(stack):
    os.utime(next(stack.current().glob("lib/*/site-packages/top/__init__.py")))
    assert set(outcomes(stack).values()) == {"unverified"}
    stack.run("verify")
    assert set(outcomes(stack).values()) == {"pass"}


def test_a_failed_flush_after_the_switch_reports_the_new_generation(stack):
    inject = ["-e", "trace=fsync", "-e", "inject=fsync:error=EIO", "-o", os.devnull]
    stack.run("remove", "-y", "extra")
    target = ["-f", "-p", str(stack.process.pid), "-P", stack.state / "stacks/default"]
    with subprocess.Popen(["strace", *inject, *target], stderr=subprocess.PIPE) as tracer:
        assert b"attached" in tracer.stderr.readline()
        result = stack.json("rollback", status=1)
        tracer.terminate()
    assert result["changed"] and "generation 1 is active" in result["error"]["message"]


def test_a_new_generation_does_not_take_over_a_file_that_was_edited(stack):
    WRITES["edited in place"](next(stack.current().glob("lib/*/site-packages")))
    words = ["install", "-y", "extra", "--stack", "other"]
    assert "written into the stored copy of extra" in stack.refuses(*words)
    stack.run(*words)
    assert stack.python("import extra; print(extra.f)", "--stack", "other") == "1"
