"""Faults that only the kernel's log tells of."""

import json
import re

import pytest

from tests.support.daemon import SHARED_DATA
from tests.support.gpu import KernelLog

FIRST, SECOND = "amdgpu 0000:03:00.0: amdgpu: ", "amdgpu 0000:04:00.0: amdgpu: "
TIMEOUT = "ring gfx_0.0.0 timeout, signaled seq=41, emitted seq=43"
PUBLIC_EXCERPTS = SHARED_DATA / "kernel-lines.json"


@pytest.fixture
def log(folder, gpus):
    return KernelLog(folder / "server")


def faults(report):
    return [{fault["id"]: fault["count"] for fault in gpu["faults"]} for gpu in report["gpus"]]


def test_each_line_counts_once_across_restarts(watch, log):
    log.say(SECOND + TIMEOUT)
    daemon = watch()
    report = daemon.health()
    assert report["gpus"][0]["checks"]["ring_timeouts"]["verdict"] == "pass"
    assert TIMEOUT in report["gpus"][1]["checks"]["ring_timeouts"]["evidence"]
    log.say(SECOND + TIMEOUT, SECOND + "GPU reset begin!", SECOND + "GPU reset(1) succeeded!")
    log.say(FIRST + "[gfxhub] page fault (src_id:0 ring:24 vmid:8 pasid:32770)")
    expected = [{"log/page-fault": 1}, {"log/ring-timeout": 2, "log/reset": 1}]
    assert faults(daemon.health()) == expected
    daemon.restart()
    assert faults(daemon.becomes("warn")) == expected
    daemon.run("health", "--clear")
    daemon.kill()
    assert daemon.start().health()["verdict"] == "pass"


def test_a_failed_reset_fails_until_a_reboot(watch, log):
    daemon = watch()
    log.say(FIRST + "GPU reset(2) failed")
    assert "a reset of the GPU failed" in daemon.becomes("fail")["reason"]
    log.reboot()
    events = daemon.becomes("pass", "--since", "5m")["history"]["events"]
    assert "ended by a reboot" in events[-1]["text"]


@pytest.mark.parametrize(
    "recovery",
    [
        FIRST + "SMU is resumed successfully!",
        FIRST + "GPU reset(1) succeeded!",
        "[drm] Initialized amdgpu 3.61.0 for 0000:03:00.0 on minor 0",
    ],
)
def test_a_gpu_that_failed_to_resume_fails_until_it_works_again(watch, log, recovery):
    log.say(FIRST + "SMC is not ready", FIRST + "resume of IP block <smu> failed -5")
    daemon = watch()
    log.say(recovery.replace("0000:03:00.0", "0000:04:00.0"))
    assert daemon.health()["reason"] == "0000:03:00.0: the GPU failed to resume"
    log.say(recovery)
    assert daemon.health()["verdict"] == "pass"


def test_the_failure_of_an_ignored_gpu_does_not_fail_the_machine(watch, log):
    log.say(
        "[drm:amdgpu_device_init [amdgpu]] *ERROR* hw_init of IP block <psp> failed -22",
        SECOND + "Fatal error during GPU init",
        "DMAR: [DMA Read NO_PASID] Request device [00:1f.6] fault addr 0x1000",
    )
    assert watch(health={"ignore_gpus": ["04:00.0"]}).health()["verdict"] == "pass"


def test_queue_resets_warn_however_many_a_program_causes(watch, log):
    log.say(*[FIRST + "queue id 0x2 at pasid 4121 is reset"] * 10)
    checks = watch().health()["gpus"][0]["checks"]
    assert (checks["ring_timeouts"]["verdict"], checks["resets"]["verdict"]) == ("warn", "warn")


def test_repeated_resets_fail(watch, log):
    daemon = watch(health={"resets_per_hour": 2})
    log.say(*[FIRST + "GPU reset begin!"] * 2)
    assert daemon.health()["verdict"] == "warn"
    log.say(FIRST + "GPU reset begin!")
    assert "reset 3 times within an hour" in daemon.health()["reason"]


def test_old_lines_have_aged_out_but_are_history(watch, log):
    log.say(FIRST + TIMEOUT, ago=3 * 3600)
    report = watch(health={"fault_hours": 2}).health("--since", "4h")
    kinds = [e["kind"] for e in report["history"]["events"] if e["check"] == "ring_timeouts"]
    assert (report["verdict"], kinds) == ("pass", ["raised", "expired"])


def test_a_line_that_names_no_gpu_is_the_machines(watch, log):
    log.say("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* " + TIMEOUT)
    report = watch().health()
    assert (report["verdict"], report["checks"][0]["id"]) == ("warn", "ring_timeouts")
    assert faults(report) == [{}, {}]


def test_a_reset_that_succeeds_ends_a_failure_that_named_no_gpu(watch, log):
    log.say("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* GPU Recovery Failed: -62")
    daemon = watch()
    assert 'mlstack_machine_check_status{check="resets"} 3' in daemon.run("metrics").stdout
    log.say(SECOND + "GPU reset(1) succeeded!")
    assert daemon.health()["verdict"] == "fail"
    log.say(FIRST + "GPU reset begin!", FIRST + "GPU reset(3) succeeded!")
    assert daemon.health()["verdict"] == "warn"


@pytest.mark.parametrize("order", [1, -1])
def test_a_failure_that_spans_two_reads_is_the_named_gpus(watch, log, order):
    daemon = watch()
    lines = [
        "[drm:amdgpu_device_init [amdgpu]] *ERROR* hw_init of IP block <psp> failed -22",
        SECOND + "GPU reset(2) failed",
    ]
    for line in lines[::order]:
        log.say(line)
        report = daemon.becomes("fail")
    assert faults(report) == [{}, {"log/init-failed": 1, "log/reset-failed": 1}]
    assert report["checks"] == []


def test_the_lines_of_an_unplugged_egpu_do_not_fail_the_gpu_that_stays(watch, log, gpus):
    gpus[1].write("removable", "removable")
    daemon = watch()
    daemon.health()
    daemon.stop()
    gpus[1].unplug()
    log.say("[drm:amdgpu_job_timedout [amdgpu]] *ERROR* GPU Recovery Failed: -19")
    report = daemon.start().health()
    assert (report["verdict"], len(report["gpus"])) == ("pass", 1)


def test_users_cannot_make_a_gpu_fail(watch, log):
    log.say(FIRST + "device lost from bus!", transport="syslog")
    log.say(f"amdgpu: x[77]: segfault at 0 ip 0 sp 0 error 4 in {FIRST}device lost from bus[1+2]")
    log.say(FIRST + " for process GPU reset(1) failed pid 7")
    assert watch().health()["verdict"] == "pass"


def test_a_storm_is_one_fault_and_few_events(watch, log):
    daemon = watch()
    log.say(*[FIRST + "[mmhub0] no-retry page fault (src_id:0 ring:0 vmid:3 pasid:1)"] * 5000)
    log.say(SECOND + "device lost from bus!")
    report = daemon.becomes("fail", "--since", "1h")
    assert faults(report)[0] == {"log/page-fault": 5000}
    assert len(report["history"]["events"]) < 10


# A built-in rule matches the second line too, and comes first by its id.
@pytest.mark.parametrize("line", ["SMU is wedged", "VRAM is lost"])
def test_a_site_adds_a_rule(watch, log, line):
    daemon = watch()
    rule = {"pattern": line, "check": "driver", "verdict": "FAIL", "summary": "stuck"}
    daemon.table("kernel_fault.zone-policy", **rule)
    log.say(FIRST + line)
    assert daemon.health()["reason"] == "0000:03:00.0: stuck"


@pytest.mark.skipif(
    not PUBLIC_EXCERPTS.exists(),
    reason="the public kernel log excerpts are not beside this checkout",
)
def test_public_excerpts_get_their_model_labelled_verdicts(watch, log):
    daemon = watch()
    for excerpt in json.loads(PUBLIC_EXCERPTS.read_text()):
        log.say(*re.sub(r"\w{4}:\w\w:\w\w\.\d", "0000:03:00.0", excerpt["lines"]).splitlines())
        assert daemon.health()["verdict"] == excerpt["should_be"], excerpt["url"]
        daemon.run("health", "--clear")
