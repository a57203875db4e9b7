"""A card of a test sysroot with all that the health checks read, and ways to make it ill."""

import os
import shutil
import struct
import subprocess
import time
import uuid

from tests.support import sysroot
from tests.system import container

AER_ROWS = {"correctable": "COR", "nonfatal": "NONFATAL", "fatal": "FATAL"}
LINK = {"link_width": 16, "link_speed": "16.0 GT/s PCIe"}
# A 16-bit field of gpu_metrics that the chip does not report.
UNSET = 0xFFFF


def metrics_table(limits=0):
    """Version 1.3, with these bits of indep_throttle_status."""
    table = bytearray(b"\xff" * 120)
    struct.pack_into("<HBB", table, 0, 120, 1, 3)
    struct.pack_into("<Q", table, 112, limits)
    return bytes(table)


def tagged_metrics_table(links=(UNSET, *[1] * 7), memory_heat=0):
    """Version 1.9, as an MI300X gives it. `memory_heat` counts the time at the HBM's heat limit."""
    # By id: the struct format of the attribute's type, and its values.
    attributes = {
        0: ("H", [45]),  # Hotspot temperature.
        7: ("Q", [5 << 16]),  # Energy.
        **{residency: ("Q", [0]) for residency in (10, 11, 12, 13)},
        14: ("Q", [memory_heat]),
        27: ("Q", [4]),  # NAKs sent.
        31: ("H", links),
        33: ("H", [2100] * 8),  # Clocks of the compute dies.
    }
    body = b""
    for number, (kind, values) in attributes.items():
        tag = {"H": 2, "Q": 6}[kind] << 20 | number << 10 | len(values)
        body += struct.pack(f"<Q{len(values)}{kind}", tag, *values)
    return struct.pack("<HBBi", 8 + len(body), 1, 9, len(attributes)) + body


class Gpu:
    """Moves the card behind a slot and a switch of its own, as real ones are."""

    def __init__(self, root, index):
        self.pci = sysroot.pci_address(index)
        self.entry = root / "sys/bus/pci/devices" / self.pci
        self.slot = root / f"sys/devices/pci0000:00/0000:00:0{index}.1"
        self.switch = self.slot / f"0000:a{index}:00.0"
        self.folder = self.switch / f"0000:b{index}:00.0" / self.pci
        for bridge in (self.slot, self.switch, self.folder.parent):
            sysroot.write(bridge / "vendor", "0x1022" if bridge == self.slot else "0x1002")
        self.entry.rename(self.folder)
        self.plug()
        for folder in (self.slot, self.switch, self.folder):
            for name, value in LINK.items():
                sysroot.write(folder / f"max_{name}", value)
                sysroot.write(folder / f"current_{name}", value)
        for name, value in {"label": "junction", "input": 50_000, "crit": 110_000}.items():
            self.write(f"hwmon/hwmon2/temp2_{name}", value)
        self.write("hwmon/hwmon2/temp2_emergency", 115_000)
        self.write("hwmon/hwmon2/temp1_crit", 100_000)
        self.write("unique_id", f"{0xABC0 + index:016x}")
        self.write("pcie_replay_count", 3)
        self.write("gpu_metrics", metrics_table())
        self.write("ras/gpu_vram_bad_pages", b"")
        for block in ("umc", "gfx", "xgmi_wafl"):
            self.ecc(block=block)
        for kind in AER_ROWS:
            self.aer(kind, 0)

    def write(self, name, value):
        """In one step, as the daemon may be reading."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        scratch = self.folder / "next"
        scratch.write_bytes(value if isinstance(value, bytes) else f"{value}\n".encode())
        scratch.rename(path)

    def ecc(self, ue=0, ce=0, block="umc"):
        self.write(f"ras/{block}_err_count", f"ue: {ue}\nce: {ce}")

    def aca(self, ue=0, ce=0, de=0, block="umc"):
        """The counts of a driver that uses the Accelerator Check Architecture."""
        self.write(f"ras/aca_{block}", f"ue: {ue}\nce: {ce}\nde: {de}")
        (self.folder / f"ras/{block}_err_count").unlink(missing_ok=True)

    def ras_events(self, fatal=0, consumed=0):
        counts = {"Fatal Error": fatal, "Poison Creation": consumed, "Poison Consumption": consumed}
        rows = (f"{name}: count:{count}, last_seqno:0" for name, count in counts.items())
        self.write("ras/event_state", "\n".join(["current seqno: 0", *rows]))

    def aer(self, kind, total):
        self.write(f"aer_dev_{kind}", f"BadTLP {total}\nTOTAL_ERR_{AER_ROWS[kind]} {total}")

    def pages(self, flags):
        rows = (f"{page:#010x} : 0x00001000 : {flag}" for page, flag in enumerate(flags))
        self.write("ras/gpu_vram_bad_pages", "\n".join(rows))

    def heat(self, celsius):
        self.write("hwmon/hwmon2/temp2_input", celsius * 1000)

    def hang(self, name):
        os.mkfifo(self.folder / "next")
        (self.folder / "next").rename(self.folder / name)

    def plug(self):
        self.entry.symlink_to(os.path.relpath(self.folder, self.entry.parent))

    def unplug(self):
        self.entry.unlink()


class KernelLog:
    """Real journal files below a sysroot, which systemd's own importer writes."""

    def __init__(self, root):
        self.root = root
        self.folder = root / "var/log/journal" / uuid.uuid4().hex
        self.folder.mkdir(parents=True)
        self.clock = 0
        self.reboot()
        self.say("Linux version 6.12.0")

    def reboot(self):
        self.boot = uuid.uuid4()
        sysroot.write(self.root / "proc/sys/kernel/random/boot_id", self.boot)

    def say(self, *lines, ago=0, transport="kernel"):
        entries = []
        for line in lines:
            self.clock += 1
            fields = {
                "__REALTIME_TIMESTAMP": int((time.time() - ago) * 1e6),
                "__MONOTONIC_TIMESTAMP": self.clock,
                "_BOOT_ID": self.boot.hex,
                "_TRANSPORT": transport,
                "MESSAGE": line,
            }
            entries.append("".join(f"{key}={value}\n" for key, value in fields.items()) + "\n")
        scratch = self.root / "import.journal"
        importer = container.tool("lib/systemd/systemd-journal-remote")
        command = [*importer, "--split-mode=none", "--seal=no", "-o", scratch, "-"]
        subprocess.run(command, input="".join(entries).encode(), check=True, capture_output=True)
        shutil.move(scratch, self.folder / f"system@{uuid.uuid4().hex}.journal")
