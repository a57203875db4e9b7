"""The probe's kernels: built in, compiled by real hipRTC, and run on any NVIDIA GPU here."""

import json
import os
import re
import subprocess
import tomllib

import pytest

from tests.support import binaries, hip, virtual_gpu
from tests.support.daemon import BUILD, ROOT
from tests.support.probes import HIP_ON_NVIDIA, PROBE, outcomes, problems
from tests.support.sysroot import Card

# The catalog lacks this target, so no code object is built in for it.
VEGA_12 = Card(0x69AF, 90004, 20)
RX6900XT = Card(0x73BF, 100300, 80)
no_amd_gpu = pytest.mark.skipif(os.path.exists("/dev/kfd"), reason="this machine has an AMD GPU")
KERNELS = {"vector_add", "copy_words", "write_pattern", "check_pattern", "compare_words"}
KERNELS |= {"gemm_fp32", "softmax", "rmsnorm", "attention"}


def disassembled(path):
    return subprocess.check_output(["llvm-objdump-22", "-d", path], text=True)


def kernels_in(text):
    return set(re.findall(r"^[0-9a-f]+ <([a-z_0-9]+)>:", text, re.MULTILINE))


def test_every_catalog_target_has_a_code_object_with_its_matrix_instruction():
    catalog = tomllib.loads((ROOT / "daemon/catalog/builtin/targets.toml").read_text())["target"]
    program = PROBE.read_bytes()
    for gfx, target in catalog.items():
        path = BUILD / f"gpu/probe/{gfx}_v5.co"
        assert path.read_bytes() in program, gfx
        text = disassembled(path)
        generation = target["generation"]
        expected = {"v_mfma"} if re.match(r"CDNA\d", generation) else set()
        expected |= {"v_wmma"} if re.match(r"RDNA[34]", generation) else set()
        assert set(re.findall(r"v_mfma|v_wmma", text)) == expected, gfx
        assert kernels_in(text) == KERNELS | ({"gemm_fp16"} if expected else set()), gfx


def test_the_probe_loads_no_cxx_library_that_could_be_too_old_for_a_runtime():
    needed = subprocess.check_output(["readelf", "-d", PROBE], text=True)
    assert "libc.so" in needed and "libstdc++" not in needed and "libgcc" not in needed


@no_amd_gpu
@pytest.mark.parametrize("runtime", [hip.HIP5, hip.HIP6], ids=str)
def test_a_real_runtime_without_a_driver_loads_and_reports_no_device(probed, runtime):
    runtime.layer()
    daemon = probed(runtime=runtime, driver=False)
    if runtime is hip.HIP5:
        (daemon.catalogs / "runtimes.toml").unlink()
    result = daemon.json("diag", status=2)
    assert outcomes(result) == {"03 runtime": "no_device"}
    assert "hipErrorNoDevice (100)" in result["error"]["message"]
    assert result["run"]["runtime"]["path"] == str(runtime.library.resolve())


@pytest.mark.parametrize(
    "runtime, gfx, matrix",
    [
        (hip.HIP5, "gfx90a", "v_mfma"),
        (hip.HIP6, "gfx1100", "v_wmma"),
        (hip.HIP6, "gfx942", "v_mfma"),
        (hip.HIP7, "gfx1201", "v_wmma"),
    ],
    ids=str,
)
def test_real_hiprtc_compiles_the_kernels(folder, runtime, gfx, matrix):
    compiling = ["--runtime", runtime.library, "--compile", gfx, "--output", folder / "out"]
    subprocess.run([*virtual_gpu.wrapper(runtime), PROBE, *compiling], check=True)
    text = disassembled(folder / "out")
    assert kernels_in(text) >= KERNELS | {"gemm_fp16"} and matrix in text


@pytest.mark.parametrize(
    "runtime, card, kernels",
    [
        (hip.HIP5, RX6900XT, "built in for gfx1030"),
        (hip.HIP6, RX6900XT, "built in for gfx1030"),
        (hip.HIP7, RX6900XT, "built in for gfx1030"),
        (hip.HIP7, VEGA_12, "built in for gfx9-generic"),
    ],
    ids=["hip5", "hip6", "hip7", "hip7-generic"],
)
def test_each_runtime_describes_its_device_and_gets_code_that_it_loads(
    probed, runtime, card, kernels
):
    result = probed(card, runtime=runtime).json("diag")
    trial = result["run"]["trials"][1]
    assert not problems(result) and trial["kernels"] == kernels
    assert (trial["device"]["name"], trial["device"]["memory_bytes"]) == (
        virtual_gpu.NAME,
        64 << 20,
    )


def test_a_gpu_without_a_built_in_object_gets_hiprtc_and_then_the_cache(probed):
    daemon = probed(VEGA_12)

    def counters():
        run = daemon.json("bench", "vector-add", "gemm-fp32")["run"]
        return {key: n for key, n in run["kernel_cache"].items() if n}, run["trials"][0]

    assert counters()[0] == {"compiled": 1}
    daemon.restart()
    counted, trial = counters()
    assert counted == {"hits": 1} and trial["kernels"] == "compiled by hipRTC earlier"
    [cached] = (daemon.state / "kernels").iterdir()
    assert cached.stat().st_uid == 0
    os.truncate(cached, 5000)
    assert counters()[0] == {"compiled": 1}


def test_hip_6_3_is_offered_no_generic_object_and_a_crash_of_hiprtc_is_survived(probed, folder):
    # The probe finds this function first, and all others in the real runtime behind it.
    crashing = "int hiprtcCreateProgram() { return *(volatile int*)0; }"
    (folder / "rocm").mkdir()
    for name, data in hip.core_libraries().items():
        (folder / "rocm" / name).write_bytes(data)
    link = [folder / "rocm" / hip.HIP6.library.name, "-Wl,-rpath,$ORIGIN"]
    front = binaries.library(folder / "rocm/front.so", code=crashing, needs=link)
    daemon = probed(VEGA_12)
    daemon.table("runtimes", system=[front])
    run = daemon.json("bench", "vector-add", status=2)["run"]
    assert run["kernel_cache"]["failures"] == 1 and run["trials"][0]["outcome"] == "no_kernel"
    assert "none is built in, and hipRTC was killed by SIGSEGV" in run["trials"][0]["detail"]


@pytest.mark.skipif(
    not (HIP_ON_NVIDIA.exists() and os.path.exists("/dev/nvidiactl")),
    reason="needs nvcc and an NVIDIA GPU",
)
def test_the_kernels_are_right_on_an_nvidia_gpu():
    tests = "host-copy,vector-add,device-copy,memory,gemm-fp32,gemm-fp16,softmax,rmsnorm,attention"
    command = [PROBE, "--runtime", HIP_ON_NVIDIA, "--test", f"{tests},stress", "--seconds", "3"]
    lines = subprocess.check_output(command, text=True).split("mlstack-report: ")[1:]
    events = [json.loads(line) for line in lines]
    ended = {e["trial"]["name"]: e["trial"]["outcome"] for e in events if "trial" in e}
    assert ended == dict.fromkeys([*tests.split(","), "stress"], "PROBE_OUTCOME_PASS")
