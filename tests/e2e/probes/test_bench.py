"""`mlstack bench`: what it runs, what it counts, and what it keeps."""

import sqlite3
import statistics

import pytest

from tests.support import virtual_gpu
from tests.support.packages import wheel
from tests.support.probes import events, outcomes
from tests.support.sysroot import RAPHAEL, RX7900XTX, RX9070XT
from tests.support.virtual_gpu import inject

BUFFER = 8 << 20


def speed(*samples):
    return {"measurement": {"name": "speed", "unit": "GB/s", "samples": samples}}


PASS = {"trial": {"outcome": "PROBE_OUTCOME_PASS", "device": {"name": "Card"}}}
SAY_WHERE = """
import json, os
mask = os.environ.get("ROCR_VISIBLE_DEVICES", "all")
device = os.getenv("MLSTACK_BENCH_DEVICE")
trial = {"outcome": "PROBE_OUTCOME_PASS", "detail": f"{device} of {mask}"}
print("mlstack-report:", json.dumps({"trial": trial}))
"""


@pytest.fixture
def stack(daemon, pypi):
    pypi.add(wheel("small", "1"))
    daemon.component("small", "small")
    daemon.install("small")
    return daemon


def test_the_list_says_what_each_needs(probed, daemon):
    listed = {each["name"]: each for each in probed().json("bench", "--list")["benchmarks"]}
    assert listed["gemm-fp16"]["available"] and listed["gemm-fp16"]["kind"] == "probe"
    assert listed["flash-attention"]["obstacle"] == "it needs torch and flash-attn"
    assert listed["llama-cpp"]["obstacle"] == "it needs llama-bench"
    assert "no: it needs an AMD GPU" in daemon.run("bench", "--list").stdout
    assert "nothing to measure" in daemon.refuses("bench", "--all", status=2)
    assert "cannot run vllm: it needs vllm" in daemon.refuses("bench", "vllm", status=2)
    assert "did you mean `gemm`" in daemon.refuses("bench", "gem", status=2)


def test_the_probes_count_their_bytes_and_operations(probed):
    run = probed(RX7900XTX, RX9070XT).json("bench", "--rocm")["run"]
    measured = {
        (trial["name"], each["name"]): each
        for trial in run["trials"]
        for each in trial["measurements"]
        if trial["device"]["pci"] == "0000:03:00.0"
    }
    # A virtual GPU has 64 MiB and one processor: buffers of 8 MiB, matrices of 256 and two heads.
    assert {key: each["work"] for key, each in measured.items()} == {
        ("vector-add", "add"): 3 * BUFFER,
        ("device-copy", "by a kernel"): 2 * BUFFER,
        ("device-copy", "by the runtime"): 2 * BUFFER,
        ("host-copy", "to the device, pageable"): BUFFER,
        ("host-copy", "to the host, pageable"): BUFFER,
        ("host-copy", "to the device, pinned"): BUFFER,
        ("host-copy", "to the host, pinned"): BUFFER,
        ("peer-copy", "to 0000:04:00.0"): BUFFER,
        ("gemm-fp32", "fp32 256"): 2 * 256**3,
        ("gemm-fp16", "fp16 256"): 2 * 256**3,
        ("softmax", "rows of 4096"): 2 * BUFFER,
        ("rmsnorm", "rows of 4096"): 2 * BUFFER,
        ("attention", "length 512"): 2 * 2 * 2 * 512 * 512 * 64,
    }
    for each in measured.values():
        assert len(each["samples"]) >= 3
        assert each["median"] == pytest.approx(statistics.median(each["samples"]), rel=1e-4)


def test_no_copy_is_reported_as_faster_than_it_was(probed):
    run = inject(probed(), copy_mb_s=200).json("bench", "HOST-copy ")["run"]
    assert max(run["trials"][0]["measurements"][0]["samples"]) <= 0.2001


def test_results_outlast_a_restart_and_are_compared_by_device(probed):
    daemon = probed(RX7900XTX, RX9070XT)
    assert "two results" in daemon.refuses("bench", "--compare", status=2)
    daemon.run("bench", "gpu-capability", "softmax")
    daemon.restart()
    inject(daemon, gpu=1, flip="vector_add").run("bench", "vector-add", status=1)
    first, second = daemon.json("bench", "--compare")["contrasts"]
    assert (first["device"]["pci"], first["before"]["run"], first["after"]["run"]) == (
        "0000:03:00.0",
        1,
        2,
    )
    assert second["trend"] == "failed" and "measurement" not in second["after"]
    assert virtual_gpu.NAME in daemon.run("bench", "--compare").stdout


@pytest.mark.parametrize(
    "after, trend, change",
    [
        ((101, 102, 103), "same", 2),
        ((79, 80, 81), "worse", -20),
        ((119, 120, 121), "better", 20),
        ((60, 80, 100), "same", -20),
    ],
)
def test_a_change_counts_only_beyond_the_noise(stack, after, trend, change):
    for samples in ((99, 100, 101), after):
        stack.table("benchmark.mine", script=events(speed(*samples), PASS))
        stack.run("bench", "mine")
    [contrast] = stack.json("bench", "--compare", "mine")["contrasts"]
    assert (contrast["trend"], round(contrast["change_percent"])) == (trend, change)
    assert contrast["device"] == {"name": "CPU", "cpu": True}


@pytest.mark.parametrize(
    "script, outcome, detail",
    [
        (events(speed(0, 0), PASS), "error", "finite and above 0"),
        (events(speed(1, float("nan")), speed(1), PASS), "error", "finite and above 0"),
        (events(speed(), PASS), "error", "finite and above 0"),
        (events(*[speed(1)] * 70, PASS), "error", "up to 64"),
        (events(PASS), "error", "one result with measurements"),
        ("pass", "error", "one result with measurements"),
        (events(speed(1), PASS) + "raise ValueError('late')", "error", "ValueError: late"),
        (events(speed(1)) + "import os; os.abort()", "crash", "SIGABRT"),
        ("import time; time.sleep(600)", "hang", "did not finish within 2s"),
    ],
)
def test_a_failed_benchmark_is_a_failure_and_the_next_still_runs(stack, script, outcome, detail):
    stack.table("benchmark.bad", script=script, timeout_s=2 if outcome == "hang" else 60)
    stack.table("benchmark.good", script=events(speed(1), PASS))
    result = stack.json("bench", "--all", status=1)
    assert outcomes(result) == {"cpu bad": outcome, "cpu good": "pass"}
    bad = result["run"]["trials"][0]
    assert detail in bad["detail"] and bad["measurements"] == []


def test_a_workload_gets_the_stacks_gpu_and_the_cpu_is_never_shown_as_one(probed, serve):
    daemon, index = probed(RAPHAEL, RX7900XTX, RX7900XTX), serve(wheel("small", "1"))
    daemon.table("channel.lab", rocm="10.1.0", index=index.url, owns=["small"])
    daemon.component("small", "small")
    daemon.install("small", "--channel", "lab")
    daemon.table("benchmark.mine", script=events(speed(1)) + SAY_WHERE)

    def places(*options):
        trials = daemon.json("bench", "mine", *options)["run"]["trials"]
        return [(trial["device"].get("pci"), trial["detail"]) for trial in trials]

    assert places() == [("0000:04:00.0", "0 of 1,2")]
    assert places("--gpu", "05:00.0") == [("0000:05:00.0", "2 of all")]
    on_cpu = {"trial": {"outcome": "PROBE_OUTCOME_PASS", "device": {"name": "x", "cpu": True}}}
    daemon.table("benchmark.mine", script=events(speed(1), on_cpu))
    assert daemon.json("bench", "mine")["run"]["trials"][0]["device"] == {
        "name": "CPU",
        "cpu": True,
    }


def test_results_from_a_newer_mlstack_are_left_untouched(stack):
    stack.table("benchmark.mine", script=events(speed(1), PASS))
    with sqlite3.connect(stack.state / "runs.db") as database:
        database.execute("PRAGMA user_version = 99")
    before = (stack.state / "runs.db").read_bytes()
    result = stack.run("bench", "mine")
    assert "1.00 GB/s" in result.stdout and "the results are not stored" in result.stderr
    assert (stack.state / "runs.db").read_bytes() == before


@pytest.mark.parametrize(
    "row, complaint",
    [
        ({"summary": "x"}, "has no script"),
        ({"probe": True}, "only for the built-in probes"),
        ({"script_file": "gone.py"}, "benchmark.mine.script_file"),
    ],
)
def test_a_wrong_row_in_a_site_catalog_is_named(daemon, row, complaint):
    daemon.table("benchmark.mine", **row)
    assert complaint in daemon.refuses("bench", "--list", status=2)
