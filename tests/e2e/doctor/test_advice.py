"""Advice does no harm. These logs are composed, in the programs' wording."""

import json
import re

import pytest

from tests.e2e.doctor.test_explain import NO_MEMORY, explain, ids
from tests.support import binaries, sysroot
from tests.support.daemon import SHARED_DATA
from tests.support.environment import Environment

DRASTIC = re.compile(r"reboot|grub|pages_limit|uninstall|initramfs|firmware-amd|linux-image")
AMD_CURE = re.compile(r"ROCR_|HSA_|HIP_|ROCM|mlstack (install|gpus)|uninstall|reboot")
NO_IMAGE = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
CUDA_OOM = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
NO_DRIVER = "RuntimeError: CUDA driver version is insufficient for CUDA runtime version"


def fixes(findings):
    return "\n".join(finding["fix"] for finding in findings)


def add_nvidia_card(root):
    device = root / "sys/bus/pci/devices/0000:c1:00.0"
    for name, text in {"vendor": "0x10de", "device": "0x2684", "class": "0x030000"}.items():
        sysroot.write(device / name, text)


def test_an_nvidia_cards_log_gets_no_amd_cure(start):
    daemon = start(sysroot.RAPHAEL, sysroot.RX7900XTX, driver=False)
    for log, expected in [
        (f"{NO_IMAGE}\nFor debugging consider passing CUDA_LAUNCH_BLOCKING=1", []),
        ("Device: cuda:0 NVIDIA GeForce RTX 4070\nTorch not compiled with CUDA enabled", []),
        ("Tesla T4\nCUDA error: invalid device ordinal", []),
        (f"ROCR_VISIBLE_DEVICES: rocm_v7\nNVIDIA A100-SXM4\n{CUDA_OOM}", ["gpu-out-of-memory"]),
        ("NVIDIA H100\nOSError: [Errno 28] No space left on device", ["tmp-disk-full"]),
    ]:
        found = explain(daemon, log)
        assert [finding["id"] for finding in found] == expected, log
        assert not AMD_CURE.search(fixes(found))
    # ROCm's own words outweigh a card that is only listed, and "CUDA" alone decides nothing.
    assert "HIP_ALLOC" in fixes(explain(daemon, f"GeForce GT 710\n{NO_MEMORY}"))
    assert "no-code-object-for-gfx" in ids(daemon, NO_IMAGE)


def test_cuda_means_nvidia_where_that_is_the_only_card(start, folder):
    root = sysroot.build(folder / "desktop", [sysroot.RAPHAEL])
    add_nvidia_card(root)
    daemon = start(sysroot=root)
    assert ids(daemon, NO_IMAGE) == ids(daemon, NO_DRIVER) == []
    assert not AMD_CURE.search(fixes(explain(daemon, CUDA_OOM)))
    assert ids(daemon, NO_IMAGE, "--elsewhere") and ids(
        daemon, "HIP error: invalid device function"
    )


def test_a_cuda_package_beside_rocms_torch_is_not_blamed_on_torch(start, folder):
    daemon = start(sysroot.RX7900XTX, driver=False)
    missing = "ImportError: libcudart.so.12: cannot open shared object file"
    for log in (NO_DRIVER, f'File "cupy/_core/__init__.py"\n{missing}', f"torchcodec\n{missing}"):
        found = explain(daemon, log)
        assert found[0]["id"] == "cuda-only-package" and "-y torch" not in fixes(found), log
    assert ids(daemon, f'File "torch/__init__.py"\n{missing}')[0] == "cuda-torch-on-amd"
    assert "-y torch" not in fixes(
        explain(daemon, "torch 2.9+rocm6.4\nTorch is not able to use GPU")
    )

    env = Environment(folder / "venv").torch().add("nvidia-ml-py", "13").add("torchcodec", "0.9")
    assert "-y torch" not in fixes(explain(daemon, "Found no NVIDIA driver", "--python", env.path))
    assert daemon.doctor("--python", env.path) == []
    runtime = binaries.library(folder / "libcudart.so.13")
    env.library("torchcodec/libtorchcodec_core7.so", needs=[runtime])
    env.add("cupy-cuda12x", "14").add("xformers", "0.0.33+cu128")
    [finding] = daemon.doctor("--python", env.path)
    assert finding["fix"].endswith("uninstall -y cupy-cuda12x torchcodec xformers")


def test_a_cause_that_is_only_possible_gets_no_drastic_cure(start):
    for card in (sysroot.RX7900XTX, sysroot.STRIX_HALO):
        daemon = start(card, driver=False)
        for log in (
            "Memory access fault by GPU node-2 on address 0x7f00.",
            "Watchdog caught collective operation timeout\nNCCL WARN timeout",
            "HIP error: unspecified launch failure",
            "No CUDA GPUs are available",
        ):
            found = explain(daemon, log)
            assert found and not DRASTIC.search(fixes(found)), log
        assert not DRASTIC.search(fixes(explain(daemon, NO_MEMORY, "--elsewhere")))
    assert "reboot" in fixes(explain(daemon, "amdgpu 0000:43:00.0: AMD-Vi: IO_PAGE_FAULT"))


def test_fixes_name_the_sites_mirror_without_its_login(start, folder):
    daemon = start(sysroot.RX7900XTX, driver=False)
    for channel in ("latest", "legacy"):
        daemon.table(f"channel.{channel}", index=f"http://me:sekret@127.0.0.1:9/{channel}/")
    cuda = Environment(folder / "cuda").torch("2.16.0", hip=None, cuda="13.0")
    mixed = Environment(folder / "mixed").torch().add("torchaudio", "2.9.1")
    for env, channel in ((cuda, "latest"), (mixed, "legacy")):
        text = fixes(daemon.doctor("--python", env.path))
        assert f"--index-url http://127.0.0.1:9/{channel}/ " in text and "sekret" not in text


@pytest.mark.skipif(not SHARED_DATA.exists(), reason="needs the collected reports")
def test_no_collected_report_gets_harmful_advice(daemon):
    for report in json.loads((SHARED_DATA / "fault-reports-2.json").read_text()):
        found = explain(daemon, report["log"])
        unsure = [finding for finding in found if finding["confidence"] == "possible"]
        assert not DRASTIC.search(fixes(unsure)), report["url"]
        if report["kind"] == "nvidia":
            assert not AMD_CURE.search(fixes(found)), report["url"]
        if report["kind"] == "cuda-only-package":
            assert found[0]["id"] == report["kind"] and "-y torch" not in fixes(found)
