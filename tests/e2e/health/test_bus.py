"""The D-Bus interface, on a real bus."""

import json
import signal
import subprocess
import xml.etree.ElementTree as ET

import pytest

from tests.support.bus import NAME, PATH, Bus
from tests.support.daemon import ROOT, wait_until

SECOND = f"{PATH}/gpus/0000_04_00_0"


@pytest.fixture
def bus(folder):
    bus = Bus(folder)
    bus.start()
    yield bus
    bus.stop()


@pytest.fixture
def daemon(watch, bus):
    daemon = watch(env=bus.env, health={"interval_s": 1})
    assert wait_until(lambda: bus.get("Health")) == "pass"
    return daemon


def test_the_shipped_xml_is_what_the_daemon_serves(daemon, bus):
    def members(xml):
        return {
            (
                interface.get("name"),
                member.tag,
                *map(member.get, ("name", "type", "access")),
                *((a.get("name"), a.get("type")) for a in member.iter("arg")),
            )
            for interface in ET.fromstring(xml).iter("interface")
            for member in interface
            if interface.get("name").startswith("org.mlstack")
        }

    served = set()
    for path in (PATH, SECOND):
        served |= members(
            subprocess.check_output(bus.busctl("introspect", "--xml-interface", NAME, path))
        )
    assert served == members((ROOT / f"policy/dbus/{NAME}.xml").read_bytes())


def test_a_fault_is_signalled_without_anyone_polling(daemon, bus, gpus):
    with bus.signals() as wait_for:
        gpus[1].ecc(ue=1)
        assert wait_for("PropertiesChanged", "fail")[1]["Health"]["data"] == "fail"
        assert wait_for("FaultRaised")[:3] == [gpus[1].pci, "ecc_uncorrectable", "fail"]
        assert bus.get("Checks", SECOND, "org.mlstack.Gpu1")["ecc_uncorrectable"] == "fail"
        daemon.run("health", "--clear")
        assert wait_for("FaultEnded")[2] == "cleared"
        assert bus.get("Health") == "pass"


def test_gpus_come_and_go_under_the_object_manager(daemon, bus, gpus):
    call = bus.busctl("call", NAME, PATH, "org.freedesktop.DBus.ObjectManager", "GetManagedObjects")
    [objects] = json.loads(subprocess.check_output(call))["data"]
    gpu = objects[SECOND]["org.mlstack.Gpu1"]
    assert (gpu["Gfx"]["data"], gpu["Readings"]["data"]["temperature_c"]) == ("gfx1100", 41.5)
    assert "power_cap_w" not in gpu["Readings"]["data"]
    with bus.signals() as wait_for:
        gpus[1].unplug()
        wait_for("FaultRaised", "gone")
        assert bus.get("Present", SECOND, "org.mlstack.Gpu1") is False
        daemon.run("health", "--clear")
        assert wait_for("InterfacesRemoved")[0] == SECOND
        gpus[1].plug()
        assert wait_for("InterfacesAdded")[0] == SECOND


def test_jobs_and_stacks(daemon, bus):
    daemon.component("slow", "filelock", check="import time; time.sleep(1)")
    assert (bus.get("Stacks"), bus.get("ActiveGeneration"), bus.get("RunningJob")) == ([], 0, "")
    with bus.signals() as wait_for:
        daemon.install("slow", "--channel", "pypi")
        assert wait_for("PropertiesChanged", "RunningJob")[1]["RunningJobId"]["data"] == 1
        assert wait_for("JobFinished") == [1, "default", "install slow --channel pypi", "succeeded"]
    assert (bus.get("Generations"), bus.get("RunningJob")) == ({"default": 1}, "")


def test_the_daemon_survives_the_bus(daemon, bus, gpus):
    for _ in range(2):
        bus.stop()
        assert daemon.health()["verdict"] == "pass"
        bus.start()
        assert wait_until(lambda: bus.get("Health")) == "pass"
    bus.process.send_signal(signal.SIGSTOP)
    gpus[0].unplug()
    assert daemon.health()["verdict"] == "fail"
    bus.process.send_signal(signal.SIGCONT)
    wait_until(lambda: bus.get("Health") == "fail")


def test_hostile_text_does_not_break_a_property(daemon, bus, gpus):
    gpus[1].write("hwmon/hwmon2/temp2_label", b"\xff\xef\xbf\xbf\x1b[2J\n")
    gpus[1].heat(120)
    assert "\ufffd" in wait_until(lambda: "past" in (text := bus.get("HealthReason")) and text)
