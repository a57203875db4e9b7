"""Watching a card neither keeps it awake nor hangs with it."""

import contextlib
import ctypes
import itertools
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.support.daemon import ROOT, wait_until

POLLS = [("health",), ("gpus", "--processes"), ("metrics", "--amd-names"), ("status",)]
WAKING = ["gpu_busy_percent", "gpu_metrics", "hwmon/hwmon2/temp1_input", "ras/umc_err_count"]


@contextlib.contextmanager
def opens(*paths):
    """Gives a function that says whether any of the files was opened since it was last called."""
    in_open, libc = 0x20, ctypes.CDLL(None)
    with open(libc.inotify_init1(os.O_NONBLOCK), "rb", buffering=0) as events:
        for path in paths:
            assert libc.inotify_add_watch(events.fileno(), os.fsencode(path), in_open) > 0
        yield lambda: bool(events.read(65536))


def test_a_sleeping_card_is_healthy_and_never_touched(watch, gpus):
    gpu = gpus[1]
    gpu.write("power/runtime_status", "suspended")
    waking = [gpu.folder / name for name in WAKING] + [gpu.switch / "current_link_speed"]
    with opens(*waking) as opened:
        daemon = watch()
        for command in POLLS:
            daemon.run(*command)
        report = daemon.health()["gpus"][1]
        assert (report["verdict"], report["asleep"]) == ("pass", True)
        assert report["checks"]["temperature"]["verdict"] == "skipped"
        assert not opened()
        gpu.write("power/runtime_status", "active")
        assert daemon.health()["gpus"][1]["checks"]["temperature"]["verdict"] == "pass"
        assert opened()


def test_polling_leaves_an_idle_card_time_to_fall_asleep(watch, gpus):
    gpu = gpus[1]
    gpu.write("power/control", "auto")
    gpu.write("power/autosuspend_delay_ms", 1000)
    with opens(*(gpu.folder / name for name in WAKING)) as opened:
        daemon = watch()
        daemon.health()
        assert opened()
        touched = time.monotonic()
        for command in itertools.cycle(POLLS):
            daemon.run(*command)
            if opened():
                break
    assert time.monotonic() - touched > 1.25


@pytest.mark.parametrize("name", [*WAKING, "vendor", "mem_info_vram_used", "power/runtime_status"])
def test_a_read_that_hangs_makes_only_that_gpu_unknown(watch, gpus, name):
    gpus[0].write("mem_info_vram_used", 1)
    contents = (gpus[0].folder / name).read_bytes()
    daemon = watch(health={"read_timeout_ms": 300})
    daemon.health()
    gpus[0].hang(name)
    gpus[1].heat(106)
    for _ in range(3):
        hung, other = daemon.health()["gpus"]
        assert (hung["verdict"], other["verdict"]) == ("unknown", "warn")
        assert Path(name).name in hung["reason"] and hung["name"] == "Instinct MI300X"
    assert ["temperature_c" in gpu for gpu in daemon.json("gpus")["gpus"]] == [False, True]
    daemon.run("status")
    daemon.run("metrics")
    threads = Path(f"/proc/{daemon.process.pid}/task").glob("*/wchan")
    # cat goes on past a thread that has ended meanwhile.
    waits = subprocess.run(["cat", *threads], capture_output=True, text=True).stdout
    assert waits.count("wait_for_partner") <= 1

    gpus[0].write(name, contents)
    assert daemon.becomes("warn")["gpus"][0]["verdict"] == "pass"


def test_a_topology_that_hangs_is_unknown_too(watch, folder):
    properties = folder / "server/sys/class/kfd/kfd/topology/nodes/1/properties"
    properties.unlink()
    os.mkfifo(properties)
    assert "(KFD) topology does" in watch(health={"read_timeout_ms": 300}).health()["reason"]


@pytest.mark.skipif(not os.path.exists("/dev/fuse"), reason="needs /dev/fuse")
def test_a_read_that_no_signal_ends_does_not_keep_the_next_daemon_out(watch, gpus):
    script = [sys.executable, ROOT / "tests/support/stuck_file.py", gpus[0].folder / "gpu_metrics"]
    stuck = subprocess.Popen(["unshare", "--mount", *script], stdout=subprocess.PIPE)
    try:
        assert stuck.stdout.readline() == b"mounted\n"
        daemon = watch(wrapper=["nsenter", "-t", str(stuck.pid), "--mount"])
        assert [gpu["verdict"] for gpu in daemon.health()["gpus"]] == ["unknown", "pass"]
        first = daemon.process
        first.kill()
        threads = Path(f"/proc/{first.pid}/task")
        wait_until(lambda: len(list(threads.iterdir())) == 2)
        assert [gpu["verdict"] for gpu in daemon.start().health()["gpus"]] == ["unknown", "pass"]
        assert first.poll() is None
    finally:
        stuck.kill()
        stuck.communicate()
    first.wait()


def test_the_kernels_notice_of_a_hot_plug_needs_no_poll(watch, gpus):
    daemon = watch(wrapper=["unshare", "--net"], health={"interval_s": 3600})
    daemon.health()
    gpus[1].unplug()
    notify = r"""if 1:
        import socket, struct
        notice = b"remove@/devices/x\0ACTION=remove\0SUBSYSTEM=pci\0"
        header = struct.pack("=IHHII", 16 + len(notice), 16, 1, 0, 0)
        socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, 15).sendto(header + notice, (0, 0))
    """
    # The kernel passes it on only within the daemon's own network namespace.
    inside = ["nsenter", "-t", str(daemon.process.pid), "--net"]
    subprocess.run([*inside, sys.executable, "-c", notify], check=True)
    wait_until(lambda: "gone from the PCI bus" in daemon.log.read_text(), 20)
