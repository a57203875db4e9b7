import json
import os
import shutil
import tarfile

import pytest

from tests.support import sysroot
from tests.support.daemon import SHARED_DATA
from tests.support.sysroot import HD7870, MI300X, RAPHAEL, RX7900XTX, Card

MACHINES = SHARED_DATA / "machines.tar.gz"
OS_RELEASES = SHARED_DATA / "os-release"
needs_captures = pytest.mark.skipif(
    not SHARED_DATA.exists(), reason="the captured machines are not beside this checkout"
)

SAME_KEYS = [
    *("pci", "device_id", "gfx", "integrated", "vram_bytes", "driver", "card", "render_minor"),
    *("kfd_nodes", "hip_indices", "compute_units", "unique_id", "busy_percent", "power_cap_w"),
    *("temperature_c", "temperature_sensor", "power_w"),
]


def test_a_card_and_an_igpu_are_told_apart(start):
    daemon = start(RX7900XTX, RAPHAEL, Card(0x2704, None, driver="nvidia", vendor=0x10DE))
    machine = daemon.json("gpus")
    card, igpu = machine["gpus"]
    assert (card["name"], card["gfx"], card["integrated"]) == (
        "Radeon RX 7900 XTX",
        "gfx1100",
        False,
    )
    assert (card["vram_bytes"], card["temperature_c"], card["power_w"]) == (8 << 30, 41.5, 30)
    assert (igpu["gfx"], igpu["integrated"], igpu["hip_indices"]) == ("gfx1036", True, [1])
    assert [other["vendor"] for other in machine["other_gpus"]] == ["NVIDIA"]
    assert "Radeon RX 7900 XTX" in daemon.run("gpus").stdout


def test_partitions_are_one_gpu(start):
    [gpu] = start(MI300X).json("gpus")["gpus"]
    assert (gpu["name"], gpu["kfd_nodes"], gpu["compute_units"]) == ("Instinct MI300X", [1, 2], 304)


def test_the_sensors_of_a_sleeping_card_are_never_opened(start):
    daemon = start(Card(0x7480, 110002, asleep=True))
    device = daemon.config["sysroot"] / "sys/bus/pci/devices" / sysroot.pci_address(0)
    # Opening one of these would block for good.
    for sensor in [device / "gpu_busy_percent", *device.glob("hwmon/*/*_[ia]*")]:
        sensor.unlink()
        os.mkfifo(sensor)
    [gpu] = daemon.json("gpus", timeout=20)["gpus"]
    assert gpu["asleep"] and gpu["vram_bytes"] == 8 << 30
    assert not {"temperature_c", "power_w", "busy_percent"} & gpu.keys()


def test_an_unreadable_value_is_absent_and_not_zero(start):
    daemon = start(RX7900XTX)
    device = daemon.config["sysroot"] / "sys/bus/pci/devices" / sysroot.pci_address(0)
    (device / "mem_info_vram_total").write_text("")
    (device / "gpu_busy_percent").write_bytes(b"\xff\xfe")
    (device / "hwmon/hwmon2/temp1_input").write_text("hot\n")
    [gpu] = daemon.json("gpus")["gpus"]
    assert not {"vram_bytes", "busy_percent", "temperature_c"} & gpu.keys()


def test_what_is_not_known_is_not_guessed(start):
    old, future = start(HD7870, Card(0x7FFF, 130000)).json("gpus")["gpus"]
    assert "gfx" not in old and "radeon driver" in old["problem"]
    assert (future["name"], future["gfx"]) == ("AMD GPU 0x7fff", "gfx1300")
    assert "integrated" not in future


@needs_captures
def test_every_captured_machine(start, folder):
    with tarfile.open(MACHINES) as archive:
        archive.extractall(folder)
    machines = sorted((folder / "machines").glob("*/expected.json"))
    assert len(machines) == 22
    link = folder / "machine"
    link.symlink_to(folder)
    daemon = start(sysroot=link)
    for path in machines:
        link.unlink()
        link.symlink_to(path.parent)
        expected, found = json.loads(path.read_text()), daemon.json("gpus")
        others = [[gpu["pci"] for gpu in each["other_gpus"]] for each in (expected, found)]
        assert others[0] == others[1], path
        for want, got in zip(expected["gpus"], found["gpus"], strict=True):
            assert {k: got.get(k) for k in SAME_KEYS} == {k: want.get(k) for k in SAME_KEYS}, path
            assert got.get("compute_memory_bytes", 0) == sum(want["kfd_memory_bytes"]), path
            assert got["asleep"] == (want["runtime_status"] == "suspended"), path
            # The labels add remarks such as "4GB", so the model's own word is what must agree.
            words = want["name"].split()
            model = next((word for word in words if any(map(str.isdigit, word))), None)
            assert (model or words[-1].replace("iGPU", words[0])) in got["name"], path


@needs_captures
def test_no_captured_machine_raises_a_false_alarm(start, folder):
    with tarfile.open(MACHINES) as archive:
        archive.extractall(folder)
    # These have no sensor in their captures, or another driver.
    unknown = ["hd7870-radeon-driver", "mi350x", "triple-radeonvii-w7500-rx6650xt"]
    unknown += ["vega10-old-kernel"]
    for path in (folder / "machines").glob("*/expected.json"):
        expected, daemon = json.loads(path.read_text()), start(sysroot=path.parent)
        wanted = "unknown" if path.parent.name in unknown else "pass"
        verdicts = {gpu["pci"]: gpu["verdict"] for gpu in daemon.health()["gpus"]}
        assert verdicts == {gpu["pci"]: wanted for gpu in expected["gpus"]}, path

        series = {
            (family["name"], *(label["value"] for label in each["labels"])): each["value"]
            for family in daemon.json("metrics")["families"]
            for each in family["series"]
        }
        for gpu in expected["gpus"]:
            pci, table = gpu["pci"], gpu.get("gpu_metrics") or {}
            lanes = (gpu.get("pcie") or {}).get("slot_width", table.get("pcie_link_width"))
            assert lanes in (None, series.get(("mlstack_gpu_pcie_lanes", pci))), path
            if clock := table.get("current_uclk_mhz"):
                assert series["mlstack_gpu_clock_hertz", pci, "memory"] == clock * 1e6, path
            corrected = series.get(("mlstack_gpu_ecc_errors_total", pci, "umc", "correctable"))
            assert corrected == (gpu.get("ras") or {}).get("correctable"), path

        keys = ("pid", "vram_bytes", "gtt_bytes")
        assert {
            (gpu["pci"], use["name"], use["compute"], *map(use.get, keys))
            for gpu in daemon.json("gpus", "--processes")["gpus"]
            for use in gpu["processes"]
        } == {(p["pci"], p["comm"], p["kfd"], *map(p.get, keys)) for p in expected["processes"]}
        daemon.stop()


def test_other_users_processes_are_only_summed_up(start):
    daemon = start(RX7900XTX)
    pci = sysroot.pci_address(0)
    for pid, uid, name in [(10, 1001, "mine"), (11, 1002, "secret\x1b[2J"), (12, 1003, "other")]:
        process = daemon.config["sysroot"] / f"proc/{pid}"
        sysroot.write(process / "comm", name)
        sysroot.write(process / "status", f"Name:\tx\nUid:\t{uid}\t{uid}\t{uid}\t{uid}")
        (process / "fd").mkdir()
        for fd in ("3", "4"):
            (process / "fd" / fd).symlink_to("/dev/dri/renderD128")
            fields = f"drm-pdev:\t{pci}\ndrm-client-id:\t{pid}\ndrm-memory-vram:\t{pid} MiB"
            sysroot.write(process / "fdinfo" / fd, fields)
    assert "processes" not in daemon.json("gpus")["gpus"][0]
    everyone = daemon.json("gpus", "--processes")["gpus"][0]["processes"]
    assert [(use["pid"], use["uid"]) for use in everyone] == [(12, 1003), (11, 1002), (10, 1001)]
    assert "\x1b" not in daemon.run("gpus", "--processes").stdout

    own, others = daemon.json("gpus", "--processes", user=1001)["gpus"][0]["processes"]
    assert (own["name"], own["vram_bytes"]) == ("mine", 10 << 20)
    assert others == {"count": 2, "compute": False, "vram_bytes": 23 << 20}


@needs_captures
def test_every_captured_distribution(daemon):
    managers = {
        "apt": ["debian", "linuxmint", "pop", "ubuntu"],
        "dnf": ["almalinux", "fedora", "nobara", "rhel", "rocky"],
        "zypper": ["opensuse-leap", "opensuse-tumbleweed", "sles"],
        "pacman": ["arch", "cachyos", "manjaro", "steamos"],
        "emerge": ["gentoo"],
        "nix": ["nixos"],
    }
    files = [path for path in OS_RELEASES.iterdir() if path.suffix != ".md"]
    assert len(files) == 23
    for path in files:
        shutil.copyfile(path, daemon.config["sysroot"] / "etc/os-release")
        distro = daemon.json("status")["distro"]
        assert distro["id"] in managers[distro["package_manager"]], path
        assert distro["immutable"] == (distro["id"] in ("nixos", "steamos")), path
        named_version = path.name.removeprefix(distro["id"]).removeprefix("-")
        if named_version:
            assert distro["version"].startswith(named_version), path
        else:
            assert ("version" in distro) == (distro["id"] == "nixos"), path
