"""`mlstack install pytorch`, with a real HIP runtime in the wheels and virtual GPUs under it."""

import pytest

from tests.support import hip, rocm, sysroot, virtual_gpu
from tests.support.sysroot import MI300X, RAPHAEL, RX6700XT, RX7900XTX, RX9070XT, STRIX_HALO

# The cards, the channel, the cards that the stack uses, and the targets that torch then sees.
MACHINES = {
    "lone Radeon": ([RX9070XT], "latest", [0], ["gfx1201"]),
    "Radeon beside an iGPU": ([RAPHAEL, RX7900XTX], "latest", [1], ["gfx1100"]),
    "card that needs an override": ([RX6700XT], "stable", [0], ["gfx1030"]),
    "Strix Halo": ([STRIX_HALO], "latest", [0], ["gfx1151"]),
    "two Radeons": ([RX7900XTX, RX9070XT], "stable", [0, 1], ["gfx1100", "gfx1201"]),
    "partitioned Instinct": ([MI300X], "latest", [0], ["gfx942", "gfx942"]),
}
SAY_TARGETS = """
import torch
for index in range(torch.cuda.device_count()):
    print(torch.cuda.get_device_properties(index).gcnArchName.partition(":")[0])
"""


def release(channel, libraries):
    """A release with this runtime, and with rocBLAS's files for the kernel gate to judge."""

    def tensile(folder):
        targets = {gfx for *_, seen in MACHINES.values() for gfx in seen}
        return {path: "" for gfx in targets for path in rocm.tensile_files(folder, gfx)}

    if channel == "stable":
        files = {"torch/lib/librocblas.so": "", **tensile("torch/lib/rocblas/library")}
        return rocm.adding(rocm.stable_release(libraries=libraries), {"torch": files})
    folder = "_rocm_sdk_libraries/lib"
    files = {f"{folder}/librocblas.so.5": "", **tensile(f"{folder}/rocblas/library")}
    dists = rocm.adding(rocm.amd_release("10.1.0"), {"rocm-sdk-libraries": files})
    # The core wheel has the same file name as the usual one, and so takes its place.
    return [*dists, *rocm.plain_packages(), rocm.sdk_core_wheel("10.1.0", libraries)]


def checks_of(result):
    return {check["component"]: check for check in result["checks"]}


@hip.both_runtimes
@pytest.mark.parametrize("machine", MACHINES)
def test_pytorch_passes_the_runtime_gate_in_the_sandbox(start, mirror, runtime, machine):
    cards, channel, used, targets = MACHINES[machine]
    daemon = start(*cards, runtime=runtime)
    mirror(daemon, channel, release(channel, hip.core_libraries(runtime)))
    assert daemon.json("status")["workers"] == "sandboxed"

    checks = checks_of(daemon.install("pytorch", "--channel", channel))
    addresses = [sysroot.pci_address(index) for index in used]
    for name in ("hip-runtime", "pytorch"):
        assert (checks[name]["outcome"], checks[name]["gpus"]) == ("pass", addresses)
    assert checks["hip-runtime"]["detail"].startswith(f"HIP {runtime.major}.")
    assert checks["hip-runtime"]["detail"].endswith(f"correctly on {virtual_gpu.NAME}")
    seen = daemon.python(SAY_TARGETS, wrapper=virtual_gpu.machine_of(daemon, runtime))
    assert seen.split() == targets


@pytest.mark.parametrize("channel", ["latest", "stable"])
def test_wheels_with_all_of_the_runtime_need_no_rocm_on_the_machine(start, mirror, channel):
    daemon = start(RX7900XTX, runtime=None)
    mirror(daemon, channel, release(channel, hip.complete_libraries()))
    # The check of `rocm` has hipRTC compile a kernel, and launches it.
    components = ["pytorch", "rocm"] if channel == "latest" else ["pytorch"]
    checks = checks_of(daemon.install(*components, "--channel", channel))
    assert {name: check["outcome"] for name, check in checks.items()} == dict.fromkeys(
        ["hip-runtime", *components], "pass"
    )
    assert "/generations/1/" in daemon.json("diag")["run"]["runtime"]["path"]


@hip.both_runtimes
def test_a_fault_on_the_second_card_stops_the_install_and_names_that_card(start, mirror, runtime):
    daemon = start(RX7900XTX, RX9070XT, runtime=runtime)
    mirror(daemon, "latest", release("latest", hip.core_libraries(runtime)))
    virtual_gpu.inject(daemon, gpu=1, page_fault="gemm_fp32")
    error = daemon.refuses("install", "-y", "pytorch")
    assert "the check of hip-runtime did not pass: gemm-fp32 on 0000:04:00.0" in error
