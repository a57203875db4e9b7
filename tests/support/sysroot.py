"""Builds the sysfs and /dev of a machine with the given GPUs."""

import os
from dataclasses import dataclass
from pathlib import Path

RENDER_GID = 4242


@dataclass
class Card:
    device: int
    # gfx_target_version, or None for a card that KFD does not list.
    target: int | None
    compute_units: int = 32
    driver: str = "amdgpu"
    vendor: int = 0x1002
    asleep: bool = False
    partitions: int = 1


RX6700XT = Card(0x73DF, 100301, 40)
RX7900XTX = Card(0x744C, 110000, 96)
RAPHAEL = Card(0x164E, 100306, 2)
STRIX_HALO = Card(0x1586, 110501, 40)
RX9070XT = Card(0x7550, 120001, 64)
MI300X = Card(0x74A1, 90402, 152, partitions=2)
RADEON_VII = Card(0x66AF, 90006, 60)
RX580 = Card(0x67DF, 80003, 36)
HD7870 = Card(0x6818, None, driver="radeon")


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"{text}\n")


def give_to_render_group(path):
    """As distros make a GPU's device nodes: only root and the render group may open them."""
    os.chown(path, 0, RENDER_GID)
    path.chmod(0o660)


def pci_address(index):
    return f"0000:{index + 3:02x}:00.0"


def add_pci_device(root, card, index):
    device = root / "sys/bus/pci/devices" / pci_address(index)
    files = {
        "class": "0x030000",
        "vendor": f"{card.vendor:#06x}",
        "device": f"{card.device:#06x}",
        "power/runtime_status": "suspended" if card.asleep else "active",
        "mem_info_vram_total": 8 << 30,
        "gpu_busy_percent": 7,
        "hwmon/hwmon2/temp1_label": "edge",
        "hwmon/hwmon2/temp1_input": 41500,
        "hwmon/hwmon2/power1_average": 30_000_000,
    }
    for name, value in files.items():
        write(device / name, value)
    if card.driver:
        (device / "driver").symlink_to(f"../../drivers/{card.driver}")


def build(root: Path, cards):
    write(root / "etc/os-release", 'ID=debian\nVERSION_ID="12"\nPRETTY_NAME="Debian 12"')
    nodes = root / "sys/class/kfd/kfd/topology/nodes"
    write(nodes / "0/properties", "cpu_cores_count 8\nsimd_count 0")
    number = 0
    for index, card in enumerate(cards):
        add_pci_device(root, card, index)
        for partition in range(card.partitions if card.target else 0):
            number += 1
            properties = {
                "simd_count": card.compute_units * 2,
                "simd_per_cu": 2,
                "gfx_target_version": card.target,
                "location_id": ((index + 3) << 8) + partition,
                "domain": 0,
                "drm_render_minor": 127 + number,
            }
            text = "\n".join(f"{key} {value}" for key, value in properties.items())
            write(nodes / f"{number}/properties", text)
            for node in (root / f"dev/dri/renderD{127 + number}", root / "dev/kfd"):
                write(node, "")
                give_to_render_group(node)
    return root
