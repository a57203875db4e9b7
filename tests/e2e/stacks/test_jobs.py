"""Listing, following and cancelling jobs."""

import signal

import pytest

from tests.support.daemon import wait_until
from tests.support.packages import wheel

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def jobs(daemon):
    return [(job["action"], job["state"]) for job in daemon.json("jobs")["jobs"]]


@pytest.fixture
def busy(daemon, pypi):
    """Job 1 is in a check that does not end, and its client has gone."""
    pypi.add(wheel("slow", "1.0"), wheel("quick", "1.0"))
    check = "import time; print('warming up', flush=True); time.sleep(600)"
    daemon.component("slow", "slow", check=check)
    daemon.component("quick", "quick", check="print('all is well')")
    client = daemon.popen("install", "-y", "-v", "slow")
    assert any("warming up" in line for line in client.stderr)
    client.send_signal(signal.SIGHUP)
    client.communicate()
    return daemon


def test_a_change_waits_for_the_running_one_and_reads_do_not(busy):
    second = busy.popen("install", "-y", "quick")
    wait_until(lambda: jobs(busy) == [("install slow", "running"), ("install quick", "queued")])
    for command in ("status", "history", "list", "gpus"):
        busy.run(command, timeout=10)
    follower = busy.popen("attach")
    assert any("warming up" in line for line in follower.stdout)
    busy.run("cancel", 1)
    assert "cancelled" in follower.communicate()[1] and follower.returncode == 1
    second.communicate()
    assert jobs(busy) == [("install slow", "cancelled"), ("install quick", "succeeded")]
    assert busy.versions() == {"quick": "1.0"}
    busy.restart()
    assert "all is well" in busy.run("attach", 2).stdout


def test_ctrl_c_while_attached_leaves_the_job_running(busy):
    follower = busy.popen("attach", 1)
    assert any("warming up" in line for line in follower.stdout)
    follower.send_signal(signal.SIGINT)
    follower.communicate()
    assert jobs(busy) == [("install slow", "running")]


def test_another_user_sees_a_job_but_can_neither_read_nor_cancel_it(busy):
    assert len(busy.json("jobs", **NOBODY)["jobs"]) == 1
    for command in ("attach", "cancel"):
        assert "another user's" in busy.run(command, 1, status=2, **NOBODY).stderr
        assert "job 99" in busy.run(command, 99, status=2).stderr
    assert jobs(busy) == [("install slow", "running")]


def test_a_job_that_a_crash_ended_says_so_and_keeps_its_log(busy):
    busy.kill()
    busy.start()
    assert jobs(busy) == [("install slow", "interrupted")]
    assert "warming up" in busy.run("attach", 1, status=1).stdout
