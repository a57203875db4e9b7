"""What a generation must pass before it is active: level 1, and with --bench the benchmarks."""

import pytest

from tests.support import binaries, hip, rocm, sysroot, virtual_gpu
from tests.support.packages import wheel
from tests.support.probes import outcomes
from tests.support.sysroot import RAPHAEL, RX7900XTX
from tests.support.virtual_gpu import inject

FLOOR = {"host_copy_floor_mb_s": 50}


@pytest.fixture
def lab(probed, serve):
    """A daemon with the component `hip`, in a ROCm channel whose index the test fills."""

    def make(*cards, **config):
        daemon, index = (
            probed(*cards, **config),
            serve(rocm.sdk_core_wheel("1"), wheel("small", "1")),
        )
        daemon.table("channel.lab", rocm="10.1.0", index=index.url, owns=["rocm*", "small"])
        daemon.component("hip", "rocm-sdk-core")
        daemon.component("small", "small")
        return daemon, index

    return make


def checks(result):
    return {check["component"]: check for check in result["checks"]}


def test_a_generation_with_a_runtime_is_probed_on_its_own_gpus_once(lab):
    daemon, index = lab(RAPHAEL, RX7900XTX)
    check = checks(daemon.install("hip", "small", "--channel", "lab"))["hip-runtime"]
    assert (check["outcome"], check["gpus"]) == ("pass", ["0000:04:00.0"])
    assert virtual_gpu.NAME in check["detail"]
    index.add(wheel("small", "2"))
    assert list(checks(daemon.json("update", "-y", "small"))) == ["hip", "small"]
    assert "hip-runtime" in checks(daemon.json("verify"))

    run = daemon.json("diag")["run"]
    assert "/generations/2/" in run["runtime"]["path"] and run["generation"] == 2
    assert {trial["device"]["pci"] for trial in run["trials"]} == {"0000:04:00.0"}
    assert set(outcomes(daemon.json("diag", "--gpu", "03:00.0")).values()) == {"pass"}
    assert "generation" not in daemon.json("diag", "--system")["run"]


@pytest.mark.parametrize(
    "fault, complaint",
    [
        ({"copy_mb_s": 20}, "too slow"),
        ({"flip": "gemm_fp32"}, "wrong result"),
        ({"page_fault": "vector_add"}, "Memory access fault"),
        ({"free_mib": 8}, "no memory"),
    ],
)
def test_a_runtime_that_fails_level_1_is_never_activated_or_held_against_the_gpu(
    lab, fault, complaint
):
    daemon, index = lab(probes=FLOOR)
    daemon.install("hip", "--channel", "lab")
    index.add(rocm.sdk_core_wheel("2"))
    inject(daemon, **fault)
    error = daemon.refuses("update", "-y", "hip")
    assert "the check of hip-runtime did not pass" in error and complaint in error
    assert daemon.versions() == {"rocm-sdk-core": "1"}
    assert daemon.health()["verdict"] == "pass"


def test_a_wheel_that_lacks_a_library_of_its_runtime_is_never_activated(lab):
    daemon, index = lab()
    name = hip.HIP6.library.name
    missing = binaries.library(daemon.folder / "libhsa-gone.so.1")
    broken = binaries.library(daemon.folder / name, needs=[missing])
    index.add(rocm.sdk_core_wheel("2", {name: broken.read_bytes()}))
    error = daemon.refuses("install", "-y", "hip", "--channel", "lab")
    assert "no runtime" in error and "libhsa-gone.so.1" in error


@pytest.mark.parametrize("fault", [{"copy_mb_s": 20}, {"free_mib": 8}])
def test_a_gpu_that_is_busy_leaves_the_runtime_unverified(lab, fault):
    daemon = inject(lab(probes=FLOOR)[0], **fault)
    device = daemon.config["sysroot"] / "sys/bus/pci/devices/0000:03:00.0"
    sysroot.write(device / "gpu_busy_percent", 99)
    check = checks(daemon.install("hip", "--channel", "lab"))["hip-runtime"]
    assert check["outcome"] == "unverified" and check["detail"].startswith("not verified on a GPU")


def test_another_gpu_that_is_busy_is_no_excuse(lab):
    daemon = inject(lab(RX7900XTX, RX7900XTX, probes=FLOOR)[0], gpu=0, copy_mb_s=20)
    device = daemon.config["sysroot"] / "sys/bus/pci/devices/0000:04:00.0"
    sysroot.write(device / "gpu_busy_percent", 99)
    assert "too slow" in daemon.refuses("install", "-y", "hip", "--channel", "lab")


def test_a_stack_for_a_gpu_that_is_not_here_is_not_probed(lab):
    result = lab()[0].install("hip", "--channel", "lab", "--target", "gfx942")
    assert list(checks(result)) == ["hip"]


# Its speed is a hundred over the package's version.
SCRIPT = """
import json, small
speed = 100 / int(small.__version__)
def say(**event):
    print("mlstack-report:", json.dumps(event))
assert speed > 1, "far too slow"
say(measurement={"name": "speed", "unit": "GB/s", "samples": [speed, speed * 1.001, speed]})
say(trial={"outcome": "PROBE_OUTCOME_PASS"})
"""


@pytest.fixture
def timed(daemon, pypi):
    pypi.add(wheel("small", "10"))
    daemon.component("small", "small")
    daemon.table("benchmark.small", needs=["small"], script=SCRIPT)
    daemon.install("small")
    return daemon


def test_an_update_that_is_slower_than_the_limit_is_refused(timed, pypi):
    pypi.add(wheel("small", "12"))
    error = timed.refuses("update", "-y", "--bench")
    assert "small on CPU is 16.7% slower (speed: 10.0 to 8.33 GB/s)" in error
    assert timed.run("attach", status=1).stdout.count("Benchmarking generation 2") == 3
    assert "never benchmarked" in timed.refuses("bench", "--after", "2", status=2)

    result = timed.json("update", "-y", "small", "--max-slowdown", "20")
    [contrast] = result["comparison"]["contrasts"]
    assert result["changed"] and contrast["trend"] == "worse"
    [stored] = timed.json("bench", "--compare")["contrasts"]
    assert stored["change_percent"] == contrast["change_percent"]
    assert (stored["before"]["generation"], stored["after"]["generation"]) == (1, 2)


def test_an_update_whose_benchmark_fails_is_refused(timed, pypi):
    pypi.add(wheel("small", "200"))
    assert "far too slow" in timed.refuses("update", "-y", "--bench")
    assert timed.json("update", "-y", "small")["changed"]


# Workers' folders are numbered, and the new generation's first two runs follow each other.
@pytest.mark.parametrize("fails_on", [0, 1])
def test_an_update_that_fails_and_is_slow_by_turns_is_refused(timed, pypi, fails_on):
    turn = "import os; turn = int(os.getcwd().rpartition('-')[2])"
    flaky = f"{turn}\nassert small.__version__ == '10' or turn % 2 != {fails_on}\nsay(measurement="
    timed.table(
        "benchmark.small", needs=["small"], script=SCRIPT.replace("say(measurement=", flaky)
    )
    pypi.add(wheel("small", "50"))
    assert "refused: small on CPU" in timed.refuses("update", "-y", "--bench")


def test_an_update_with_nothing_to_measure_says_so(timed, pypi):
    (timed.catalogs / "benchmark.small.toml").unlink()
    pypi.add(wheel("small", "12"))
    assert "speeds were not compared" in timed.run("update", "-y", "--bench").stderr
