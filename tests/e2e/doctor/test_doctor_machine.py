"""doctor on the machine, its variables and its drift."""

import json
import shutil
import subprocess

import pytest

from tests.bench.measure import captured
from tests.support import hip, rocm, sysroot
from tests.support.daemon import PLAIN_ENV
from tests.support.sysroot import RAPHAEL, RX6700XT, RX7900XTX, RX9070XT, STRIX_HALO, Card

UNBOUND = Card(0x744C, None, driver=None)
DEVICE = "sys/bus/pci/devices/0000:03:00.0"
LINK = "sys/class/kfd/kfd/topology/nodes/1/io_links/0/properties"
KERNEL = "proc/sys/kernel/osrelease"
SECURE_BOOT = "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c"
APU = {"proc/meminfo": f"MemTotal: {128 << 20} kB", f"{DEVICE}/mem_info_gtt_total": 64 << 30}
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def machine(start, cards, files):
    daemon = start(*cards)
    for name, text in files.items():
        path = daemon.config["sysroot"] / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink() if text is None else path.write_text(str(text))
    return daemon


@pytest.mark.parametrize(
    ("cards", "files", "kind", "said"),
    [
        ([UNBOUND], {"proc/cmdline": "ro nomodeset"}, "amdgpu-not-loaded", "s/nomodeset//"),
        (
            [UNBOUND],
            {"proc/cmdline": "nomodeset", "etc/os-release": "ID=fedora"},
            "amdgpu-not-loaded",
            'grubby --update-kernel=ALL --remove-args="nomodeset"',
        ),
        (
            [UNBOUND],
            {"etc/modprobe.d/a.conf": "# blacklist amdgpu\r\nblacklist amdgpu\r\n"},
            "amdgpu-not-loaded",
            "/etc/modprobe.d/a.conf:2",
        ),
        (
            [UNBOUND],
            {SECURE_BOOT: "\6\0\0\0\1", KERNEL: "6.8", "var/lib/dkms/amdgpu/kernel-6.8-x86_64": ""},
            "amdgpu-not-loaded",
            "mokutil",
        ),
        (
            [RX7900XTX],
            {"var/lib/dkms/amdgpu/kernel-6.8-x86_64": "", "lib/modules/6.14/kernel/a": ""},
            "dkms-build-failure",
            "kernel 6.14, whose headers",
        ),
        (
            [UNBOUND],
            {"proc/cmdline": "modprobe.blacklist=nouveau,amdgpu"},
            "amdgpu-not-loaded",
            "&modprobe.blacklist=nouveau /",
        ),
        ([RX7900XTX], {".dockerenv": "", "dev/kfd": None}, "container-without-devices", "--device"),
        ([], {KERNEL: "5.15-microsoft-standard-WSL2"}, "wsl-runtime", "/dev/dxg"),
        ([RX7900XTX], {LINK: "flags 13"}, "pcie-atomics", "0000:03:00.0"),
        ([RX7900XTX] * 2, {LINK: "flags 13"}, "rccl-hostcall-atomics", "0000:03:00.0"),
        ([RX7900XTX] * 2, {f"{DEVICE}/iommu_group/type": "DMA-FQ"}, "iommu-p2p", "&iommu=pt "),
        ([RX9070XT], {KERNEL: "6.8.0-51-generic"}, "gpu-hang-reset", "RDNA4 needs 6.12"),
        (
            [STRIX_HALO],
            {f"{DEVICE}/fw_version/mes_fw_version": "0x00000083"},
            "firmware-regression",
            "firmware-amd-graphics",
        ),
        (
            [STRIX_HALO],
            {**APU, "proc/cmdline": "ttm.pages_limit=31457280", "sys/module/amdttm/refcnt": 1},
            "apu-memory-limit",
            "amdttm.pages_limit=31457280",
        ),
    ],
)
def test_a_fault_of_the_machine_is_found_with_its_fix(start, cards, files, kind, said):
    [finding] = machine(start, cards, files).doctor()
    assert finding["id"] == kind and said in finding["evidence"] + finding["fix"]


@pytest.mark.parametrize(
    ("cards", "files"),
    [
        ([], {}),
        ([RX7900XTX, Card(0x164E, None, driver=None)], {}),
        ([RAPHAEL, RX7900XTX], {f"{DEVICE}/iommu_group/type": "DMA", LINK: "flags 13"}),
        ([STRIX_HALO], {**APU, KERNEL: "6.14.0-1018-oem", "dev/accel/accel0": ""}),
        ([RX9070XT], {KERNEL: "6.8.0", "sys/module/amdgpu/version": "6.12.12"}),
    ],
)
def test_a_healthy_machine_has_no_finding(start, cards, files):
    assert machine(start, cards, files).doctor() == []


def test_of_the_captured_machines_only_those_with_a_known_fault_have_findings(start, folder):
    if not (machines := captured(folder)):
        pytest.skip("needs the captured machines")
    found = {top.name: start(sysroot=top).doctor() for top in machines.glob("*/")}
    assert {name: [each["id"] for each in all] for name, all in found.items() if all} == {
        "apu-strixhalo-8060s": ["gpu-hang-reset"],
        "hd7870-radeon-driver": ["amdgpu-not-loaded"],
    }


def test_access_is_judged_as_the_caller_and_a_pending_login_is_told_apart(start):
    daemon = machine(start, [RX7900XTX], {"etc/group": f"render:x:{sysroot.RENDER_GID}:"})
    assert daemon.doctor(**NOBODY)[0]["commands"] == ["sudo usermod -aG render nobody"]
    sysroot.write(daemon.config["sysroot"] / "etc/group", f"render:x:{sysroot.RENDER_GID}:nobody")
    assert daemon.doctor(**NOBODY)[0]["commands"] == ["newgrp render"]
    assert daemon.doctor(**{**NOBODY, "extra_groups": [sysroot.RENDER_GID]}) == []


def test_each_variable_is_judged_against_the_gpus(start):
    daemon = start(RAPHAEL, RX6700XT)
    for setting, kind in {
        "HSA_OVERRIDE_GFX_VERSION=10.3.0": None,
        "HSA_OVERRIDE_GFX_VERSION_2=10.3.0": None,
        "ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=0": None,
        "HSA_OVERRIDE_GFX_VERSION=": "wrong-hsa-override",
        "HSA_OVERRIDE_GFX_VERSION=gfx1030": "wrong-hsa-override",
        "HSA_OVERRIDE_GFX_VERSION=11.0.0": "wrong-hsa-override",
        "HSA_OVERRIDE_GFX_VERSION_0=10.3.0": "wrong-hsa-override",
        "ROCR_VISIBLE_DEVICES=1 CUDA_VISIBLE_DEVICES=1": "visible-devices-conflict",
        "HIP_VISIBLE_DEVICES=": "visible-devices-conflict",
        "ROCR_VISIBLE_DEVICES=2": "visible-devices-conflict",
        "HIP_VISIBLE_DEVICES=0": "igpu-selected",
        "ROCM_PATH=/opt/rocm-5.7": "harmful-variable",
        "PYTORCH_ROCM_ARCH=gfx906": "harmful-variable",
        "PYTORCH_HIP_ALLOC_CONF=a PYTORCH_CUDA_ALLOC_CONF=b": "harmful-variable",
        "HSA_TOOLS_LIB=1": "harmful-variable",
        "LD_LIBRARY_PATH=/nowhere:": "harmful-variable",
        "HSA_ENABLE_IPC_MODE_LEGACY=1": "rccl-ipc-handle",
    }.items():
        found = daemon.doctor(env=dict(word.split("=") for word in setting.split()))
        assert [finding["id"] for finding in found] == ([kind] if kind else []), setting


@pytest.mark.parametrize(
    "mask, value, left",
    [("HIP", "0, 1", "1 GPU"), ("CUDA", "00,01", "0 GPUs"), ("ROCR", "0,,1", "0 GPUs")],
)
def test_a_mask_that_the_runtime_misreads_is_given_as_it_should_be(start, mask, value, left):
    daemon, name = start(RX7900XTX, RX9070XT), f"{mask}_VISIBLE_DEVICES"
    [finding] = daemon.doctor(env={name: value})
    assert f"it leaves {left}, and 0,1 would leave 2" in finding["evidence"]
    assert finding["commands"] == [f"export {name}=0,1"]
    assert daemon.doctor(env={"ROCR_VISIBLE_DEVICES": "0, 1"}) == []


def test_fix_previews_asks_disables_the_line_that_it_named_and_undoes_only_that(start, folder):
    daemon = start(RX9070XT)
    rc, sourced = folder / ".bashrc", folder / "rocm env"
    rc.write_bytes(b"# caf\xe9\r\n[ -f ~/.rocm ] && . ~/.rocm\nexport A=1 HSA_TOOLS_LIB=1\n")
    setting = "  export HSA_OVERRIDE_GFX_VERSION"
    before = f"if true; then\n{setting}=11.0.0\nelse\n{setting}=10.3.0\nfi\n"
    sourced.write_text(before)
    (folder / ".rocm").symlink_to(sourced)
    env = {"HOME": str(folder), "HSA_OVERRIDE_GFX_VERSION": "11.0.0", "HSA_TOOLS_LIB": "1"}
    override, tools = daemon.doctor(env=env)
    assert f"{folder}/.rocm:2" in override["evidence"] and f"{rc}:3" in tools["evidence"]
    assert len(override["mends"]) == 1, "the other line did not run"
    assert tools["mends"] == [], "its line does more than that"
    for words in (["--dry-run"], []):
        said = daemon.run("doctor", "--fix", *words, env=env, input="n\n", status=1).stderr
        assert "disable:" in said and sourced.read_text() == before

    daemon.run("doctor", "--fix", env=env, input="y\n", status=1)
    code = f". '{sourced}' && echo ${{HSA_OVERRIDE_GFX_VERSION-unset}}"
    assert subprocess.check_output(["sh", "-c", code], env=PLAIN_ENV) == b"unset\n"
    sourced.write_text("# mine\n" + sourced.read_text())
    daemon.run("doctor", "--undo", "-y", env=env)
    assert sourced.read_text() == "# mine\n" + before and (folder / ".rocm").is_symlink()
    assert "no fix to undo" in daemon.refuses("doctor", "--undo", env=env, status=2)

    subprocess.run(["sh", "-c", override["commands"][0].replace("'2s", "'3s")], check=True)
    assert subprocess.check_output(["sh", "-c", code], env=PLAIN_ENV) == b"unset\n"


def test_a_report_has_the_findings_and_nothing_of_the_person(start):
    env = {
        "HOME": "/home/ada",
        "HSA_TOOLS_LIB": "1",
        "LD_LIBRARY_PATH": "/home/ada/lib:/home/grace/lib",
        "ROCR_VISIBLE_DEVICES": "0,GPU-0123456789abcdef",
        "NCCL_SOCKET_PEER": "a 10.1.2.3",
        "TRITON_REDIS_PWD": "hunter2",
        "TORCH_INDEX": "https://ada:hunter2@mirror.example/simple",
        "HF_TOKEN": "swordfish",
        "AMD_API_KEY": "swordfish",
    }
    report = start(RX7900XTX).run("doctor", "--report", env=env, status=1).stdout
    assert "gfx1100" in report and "harmful-variable" in report and "~/lib" in report
    for secret in ("ada", "grace", "0123456789", "10.1.2.3", "hunter2", "swordfish"):
        assert secret not in report


def test_a_report_replaces_only_a_report(daemon, folder):
    for _ in range(2):
        daemon.run("doctor", "--report", folder / "report.txt")
    (folder / "train.py").write_text("import torch")
    assert "no report" in daemon.refuses("doctor", "--report", folder / "train.py", status=2)


def test_a_healthy_stack_has_no_finding_until_the_machine_changes_under_it(start, mirror, folder):
    daemon = machine(start, [RAPHAEL, RX7900XTX], {KERNEL: "6.14.0"})
    mirror(daemon, "latest").add(rocm.sdk_core_wheel("10.2.0", hip.complete_libraries()))
    daemon.install("pytorch")
    daemon.run("venv", folder / "venv")
    assert daemon.doctor() == daemon.doctor("--python", folder / "venv") == []
    assert "2.15.0+rocm10.2.0, for ROCm" in json.dumps(daemon.json("doctor")["facts"])
    root = daemon.config["sysroot"]
    sysroot.write(root / KERNEL, "6.17.0")
    sysroot.write(root / DEVICE / "fw_version/mec_fw_version", "0x2")
    [drift] = daemon.doctor()
    assert drift["id"] == "stack-drift" and "was 6.14.0, and is 6.17.0" in drift["evidence"]
    assert "mec firmware" in drift["evidence"]
    daemon.run("verify")
    assert daemon.doctor() == []
    shutil.rmtree(root / DEVICE)
    assert "and is absent" in daemon.doctor()[-1]["evidence"]
