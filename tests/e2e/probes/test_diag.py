"""`mlstack diag` on real HIP runtimes and the virtual GPU, with each fault that it tells apart."""

import json
import os
import subprocess
import sys

import pytest

from tests.support import binaries, hip, sysroot, virtual_gpu
from tests.support.daemon import ROOT, wait_until
from tests.support.gpu import metrics_table
from tests.support.probes import PROBE, outcomes, problems
from tests.support.sysroot import MI300X, RAPHAEL, RX6700XT, RX7900XTX, RX9070XT
from tests.support.virtual_gpu import inject

LEVEL_1 = ["host-copy", "vector-add", "device-copy", "memory", "gemm-fp32"]
LEVEL_2 = [*LEVEL_1, "peer-copy", "gemm-fp16", "softmax", "rmsnorm", "attention"]
BRIEFLY = ["--seconds", "1"]


def compute(daemon, gpu=0):
    return daemon.health()["gpus"][gpu]["checks"]["compute"]


@hip.both_runtimes
def test_level_1_passes_feeds_health_and_names_the_device_as_the_runtime_does(probed, runtime):
    daemon = probed(runtime=runtime)
    assert compute(daemon)["verdict"] == "skipped"
    result = daemon.json("diag")
    assert outcomes(result) == {f"03 {name}": "pass" for name in LEVEL_1}
    assert result["run"]["runtime"]["version"].startswith(f"{runtime.major}.")
    assert {trial["device"]["name"] for trial in result["run"]["trials"]} == {virtual_gpu.NAME}
    assert result["run"]["trials"][1]["kernels"] == "built in for gfx1100"
    shown = daemon.run("diag").stdout
    assert virtual_gpu.NAME in shown and "Radeon" not in shown
    daemon.restart()
    assert compute(daemon)["verdict"] == "pass" and "level 1" in compute(daemon)["evidence"]


@hip.both_runtimes
def test_level_2_runs_every_kernel_on_every_partition(probed, runtime):
    daemon = probed(MI300X, RX6700XT, runtime=runtime)
    trials = daemon.json("diag", "--level", "2", *BRIEFLY)["run"]["trials"]
    found = {}
    for trial in trials:
        device = trial["device"]
        found.setdefault((device["pci"], device.get("partition")), {})[trial["name"]] = trial
    assert list(found) == [("0000:03:00.0", None), ("0000:03:00.0", 1), ("0000:04:00.0", None)]
    assert all(sorted(tests) == sorted(LEVEL_2) for tests in found.values())
    assert [(t["name"], t["device"]["gfx"]) for t in trials if t["outcome"] != "pass"] == [
        ("gemm-fp16", "gfx1031")
    ]
    assert found["0000:04:00.0", None]["peer-copy"]["measurements"][0]["name"] == "to 0000:03:00.0"


@pytest.mark.parametrize(
    "fault, place, tests",
    [
        ("flip", "vector_add", ["vector-add"]),
        ("flip", "copy_words", ["device-copy"]),
        ("flip", "write_pattern", ["memory"]),
        ("flip", "gemm_fp32", ["gemm-fp32"]),
        ("flip", "gemm_fp16", ["gemm-fp16"]),
        ("flip", "softmax", ["softmax"]),
        ("flip", "rmsnorm", ["rmsnorm"]),
        ("flip", "attention", ["attention"]),
        ("flip", "peer", ["peer-copy"]),
        ("idle", "check_pattern", ["memory"]),
        ("idle", "copy_words", ["device-copy"]),
        ("unsynced", "gemm_fp32", ["gemm-fp32"]),
    ],
)
def test_a_wrong_bit_is_caught_in_its_own_test_and_gives_no_figure(probed, fault, place, tests):
    cards = [RX7900XTX] * (2 if place == "peer" else 1)
    daemon = inject(probed(*cards), gpu=0, **{fault: place})
    command = ["diag"] if tests == ["memory"] else ["bench", *tests]
    result = daemon.json(*command, status=1)
    assert problems(result) == {f"03 {name}": "wrong_result" for name in tests}
    assert all(not t["measurements"] for t in result["run"]["trials"] if t["outcome"] != "pass")


def test_a_wrong_result_fails_the_gpu_until_it_is_cleared(probed):
    daemon = inject(probed(RX7900XTX, RX9070XT), gpu=1, flip="host")
    assert problems(daemon.json("diag", status=1))["04 host-copy"] == "wrong_result"
    inject(daemon).restart()
    daemon.run("diag")
    health = daemon.health()
    assert [gpu["verdict"] for gpu in health["gpus"]] == ["pass", "fail"]
    assert "0000:04:00.0: wrong result in the" in health["reason"]
    daemon.run("health", "--clear")
    assert daemon.health()["verdict"] == "pass"


@pytest.mark.parametrize(
    "runtime, fault, outcome, detail",
    [
        (hip.HIP6, "page_fault", "crash", "killed by SIGABRT: Memory access fault"),
        (hip.HIP6, "illegal", "crash", "HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION"),
        (hip.HIP6, "exit", "crash", "ended with status 0"),
        (hip.HIP6, "hang", "hang", "no answer for 5 s"),
        # HIP 7 lives on, and repeats the error in every later call on every GPU.
        (hip.HIP7, "page_fault", "error", "hipErrorIllegalAddress (700)"),
        (hip.HIP7, "illegal", "error", "hipErrorLaunchFailure (719)"),
        (hip.HIP7, "hang", "hang", "no answer for 5 s"),
    ],
    ids=str,
)
def test_a_fault_blames_one_gpu_and_one_test_and_the_next_gpu_is_still_tested(
    probed, runtime, fault, outcome, detail
):
    patience = {"hang_s": 5} if fault == "hang" else {}
    daemon = probed(RX7900XTX, RX9070XT, runtime=runtime, probes=patience)
    result = inject(daemon, gpu=0, **{fault: "vector_add"}).json("diag", status=1)
    assert problems(result) == {"03 vector-add": outcome}
    assert all(outcomes(result)[f"04 {name}"] == "pass" for name in LEVEL_1)
    assert detail in result["error"]["message"] and result["error"]["hint"]
    assert [gpu["verdict"] for gpu in daemon.health()["gpus"]] == ["fail", "pass"]
    assert "in the vector-add test" in compute(daemon)["evidence"]
    inject(daemon).run("diag", "--gpu", "03:00.0")
    assert daemon.health()["verdict"] == "pass"


@hip.both_runtimes
def test_a_fault_under_load_blames_only_its_own_card(probed, runtime):
    daemon = probed(RX7900XTX, RX9070XT, runtime=runtime)
    # No other test launches this kernel.
    inject(daemon, gpu=0, page_fault="compare_words")
    result = daemon.json("diag", "--level", "3", *BRIEFLY, status=1)
    assert list(problems(result)) == ["03 stress"] and outcomes(result)["04 stress"] == "pass"
    assert [gpu["verdict"] for gpu in daemon.health()["gpus"]] == ["fail", "pass"]


@hip.both_runtimes
def test_cards_on_both_sides_of_a_faulty_one_still_copy_to_each_other(probed, runtime):
    daemon = inject(probed(*[RX7900XTX] * 3, runtime=runtime), gpu=1, page_fault="vector_add")
    result = daemon.json("bench", "vector-add", "peer-copy", status=1)
    assert list(problems(result)) == ["04 vector-add"]
    assert outcomes(result)["03 peer-copy"] == outcomes(result)["05 peer-copy"] == "pass"


@hip.both_runtimes
def test_a_card_with_little_free_memory_never_crashes_the_runtime(probed, runtime):
    daemon = probed(runtime=runtime)
    # At 2 and 8 MiB, a test's buffer fits and leaves nothing for the runtime's own needs.
    for free in (0, 2, 8, 26, 32):
        result = inject(daemon, free_mib=free).json("diag", status=2)
        assert set(problems(result).values()) == {"no_memory"}, free
    assert daemon.health()["verdict"] == "pass"


def test_a_bad_peer_copy_only_warns_and_a_bad_card_is_no_peer(probed):
    daemon = inject(probed(RX7900XTX, RX9070XT), gpu=0, flip="peer")
    result = daemon.json("diag", "--level", "3", *BRIEFLY, status=1)
    assert problems(result) == {"03 peer-copy": "wrong_result"}
    assert (
        outcomes(result)["03 stress"] == "pass" and "at 0000:04:00.0" in result["error"]["message"]
    )
    assert [gpu["verdict"] for gpu in daemon.health()["gpus"]] == ["warn", "pass"]

    inject(daemon, gpu=1, flip="vector_add")
    result = daemon.json("bench", "vector-add", "peer-copy", status=1)
    assert outcomes(result)["03 peer-copy"] == "skipped"
    assert compute(daemon, 1)["verdict"] == "fail"


def test_a_lower_level_does_not_end_a_higher_levels_fault(probed):
    daemon = inject(probed(), page_fault="attention")
    daemon.run("diag", "--level", "2", *BRIEFLY, status=1)
    daemon.run("diag")
    assert "diag --level 2" in compute(daemon)["next_step"]
    inject(daemon, flip="gemm_fp32").run("diag", "--level", "2", *BRIEFLY, status=1)
    inject(daemon).run("diag")
    daemon.run("report", "-o", daemon.folder / "r.html")
    assert "diag: gemm-fp32" in (daemon.folder / "r.html").read_text()


def test_a_crash_as_the_runtime_starts_is_one_result_for_each_gpu(probed, folder):
    daemon = probed(RX7900XTX, RX9070XT)
    crashing = "__attribute__((constructor)) void start() { __builtin_trap(); }"
    daemon.table("runtimes", system=[binaries.library(folder / "rocm/hip.so", code=crashing)])
    result = daemon.json("diag", status=1)
    assert outcomes(result) == {"03 runtime": "crash", "04 runtime": "crash"}


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs /dev/fuse")
def test_the_daemon_outlives_a_probe_that_cannot_be_killed_and_starts_no_second(probed, folder):
    root = sysroot.build(folder / "machine", [RX7900XTX])
    (file := root / "sys/wedged").touch()
    script = [sys.executable, ROOT / "tests/support/stuck_file.py", file]
    stuck = subprocess.Popen(["unshare", "--mount", *script], stdout=subprocess.PIPE)
    try:
        assert stuck.stdout.readline() == b"mounted\n"
        inside = ["nsenter", "-t", str(stuck.pid), "--mount"]
        daemon = inject(
            probed(sysroot=root, wrapper=inside, probes={"hang_s": 5}), stuck="/sys/wedged"
        )
        assert "hang: no answer for 5 s, and it cannot be killed" in daemon.refuses("diag")
        assert "still stuck" in daemon.refuses("diag")
        assert daemon.health()["verdict"] == "fail"
    finally:
        stuck.kill()
        stuck.communicate()
    inject(daemon)
    wait_until(lambda: daemon.popen("diag").communicate()[1].endswith("Level 1 passed.\n"))


def test_what_cannot_be_tried_exits_2_and_says_which_it_is(probed, daemon):
    assert "no AMD GPU" in daemon.refuses("diag", status=2)
    daemon = probed()

    def tried():
        return set(problems(daemon.json("diag", status=2)).values())

    sysroot.write(daemon.folder / "rocm/libamdhip64.so.7", "not a library")
    daemon.table("runtimes", system=[daemon.folder / "rocm/libamdhip64.so.7"])
    assert tried() == {"no_runtime"}
    daemon.table("runtimes", system=[])
    assert tried() == {"no_runtime"}
    daemon.table("runtimes", system=[hip.HIP6.library])
    (daemon.config["sysroot"] / "dev/dri/renderD128").chmod(0o600)
    assert tried() == {"no_permission"}
    assert compute(daemon)["verdict"] == "skipped"


def test_a_card_that_is_newer_than_the_runtime_warns_and_the_other_is_tested(probed):
    daemon = probed(sysroot.Card(0x75A0, 90500, 256), RX7900XTX)
    assert problems(daemon.json("diag", status=2)) == {"03 runtime": "no_device"}
    assert [compute(daemon, gpu)["verdict"] for gpu in (0, 1)] == ["warn", "pass"]


def test_a_slow_copy_fails_and_warns(probed):
    daemon = inject(probed(probes={"host_copy_floor_mb_s": 100}), copy_mb_s=20)
    result = daemon.json("diag", status=1)
    assert problems(result) == {"03 host-copy": "too_slow"}
    assert "host_copy_floor_mb_s is 100" in result["error"]["message"]
    assert compute(daemon)["verdict"] == "warn"


def test_a_busy_gpu_is_refused_unless_forced_or_left_out(probed):
    daemon = probed(RX7900XTX, RAPHAEL)
    device = daemon.config["sysroot"] / "sys/bus/pci/devices/0000:03:00.0"
    sysroot.write(device / "gpu_busy_percent", 97)
    assert "0000:03:00.0) is 97% busy" in daemon.refuses("diag", status=2)
    assert {key[:2] for key in outcomes(daemon.json("diag", "--gpu", "04:00.0"))} == {"04"}
    assert {key[:2] for key in outcomes(daemon.json("diag", "--force"))} == {"03", "04"}


@pytest.mark.parametrize(
    "words, complaint",
    [
        ("--level 4", "no level 4"),
        ("--level 0", "no level 0"),
        ("--seconds 5", "for levels 2 and 3"),
        ("--level 3 --seconds 3601", "from 1 to 3600"),
        ("--gpu 09:00.0", "no AMD GPU at `09:00.0`"),
        ("--stack defualt", "defualt"),
    ],
)
def test_bad_options_are_refused(probed, words, complaint):
    assert complaint in probed().refuses("diag", *words.split(), status=2)


def under_load(daemon, seconds):
    client = daemon.popen(
        "diag", "--level", "3", "--gpu", "04:00.0", "--seconds", seconds, "--json"
    )
    while "under load" not in client.stderr.readline():
        assert client.poll() is None
    return client


def test_the_stress_run_follows_heat_power_and_throttling(probed, folder, gpus):
    daemon = probed(sysroot=folder / "server")
    client = under_load(daemon, 4)
    gpus[1].heat(109)
    gpus[1].write("gpu_metrics", metrics_table(limits=1 << 36))
    out, err = client.communicate(timeout=60)
    run = json.loads(out)["run"]
    assert client.returncode == 0 and "heat slowed 0000:04:00.0 down" in err
    assert run["trials"][-1]["name"] == "stress" and run["trials"][-1]["seconds"] >= 4
    [load] = run["loads"]
    assert (load["peak_temperature_c"], load["peak_power_w"], load["throttled"]) == (109, 30, True)
    assert load["samples"][-1]["busy_percent"] == 7


def test_the_stress_run_stops_at_the_cards_emergency_limit(probed, folder, gpus):
    daemon = probed(sysroot=folder / "server")
    client = under_load(daemon, 3)
    gpus[1].heat(116)
    result = json.loads(client.communicate(timeout=60)[0])
    assert list(problems(result).values()) == ["too_hot"] and client.returncode == 1
    assert "junction at 116 C" in result["error"]["message"]


def test_a_card_that_stays_above_its_critical_limit_stops_level_2(probed, folder, gpus):
    daemon = probed(sysroot=folder / "server")
    gpus[1].heat(114)
    result = daemon.json("diag", "--level", "2", "--seconds", "600", status=1)
    assert list(problems(result).values()) == ["too_hot"]
    assert "0000:04:00.0: too hot: stopped: junction at 114 C" in result["error"]["message"]
    assert compute(daemon, 0)["verdict"] == "skipped"


def test_a_bit_that_flips_only_under_load_is_caught(probed):
    daemon = inject(probed(), flip="gemm_fp32", after=1)
    command = [PROBE, "--runtime", hip.HIP6.library, "--test", "stress", "--seconds", "5"]
    probe = subprocess.run(
        [*virtual_gpu.machine_of(daemon), *command], capture_output=True, text=True
    )
    assert probe.returncode == 1 and "product changed under load" in probe.stdout


def test_a_cancelled_run_passes_no_level(probed):
    daemon = probed()
    client = daemon.popen("diag", "--level", "2", "--seconds", "600")
    while "attention" not in client.stdout.readline():
        assert client.poll() is None
    daemon.run("cancel", "1")
    assert "cancelled" in client.communicate(timeout=30)[1]
    assert compute(daemon)["verdict"] == "skipped"
