"""What a release remembered of GPUs, runs, signatures, upgrades and fixes is still in force."""

import contextlib
import datetime
import json
import re
import shutil
import sqlite3
import subprocess
import time

import pytest

from tests.compatibility import scenario
from tests.compatibility.machine import HOME, STATE, WWW
from tests.compatibility.protobuf_schema import GRPCURL


@pytest.fixture
def unexpired_signatures(release):
    expires = re.search(
        r"# expires: (\S+)", release.toml("stored/www.toml")["catalog.toml"]["text"]
    )
    if datetime.datetime.fromisoformat(expires[1]).timestamp() < time.time():
        pytest.skip(f"the signatures of {release.version} expired at {expires[1]}")


def test_a_gpu_fault_is_remembered_until_it_is_cleared(upgraded):
    # The card's counters are at zero here, so only health.db knows of the errors.
    [gpu] = upgraded.health()["gpus"]
    assert gpu["verdict"] == "fail"
    assert [(each["check"], each["count"]) for each in gpu["faults"]] == [("ecc_uncorrectable", 2)]
    upgraded.run("health", "--clear")
    assert upgraded.health()["verdict"] == "pass"


def test_health_events_and_samples_are_kept(release, machine):
    release.restore()
    # The daemon deletes history after a year at most, so make it as young as when it was recorded.
    age = int(time.time()) - release.toml("release.toml")["recorded"]
    with contextlib.closing(sqlite3.connect(STATE / "health.db")) as database, database:
        for table in ("events", "samples"):
            database.execute(f"UPDATE {table} SET time = time + ?", [age - 3600])
    machine.card.write("hwmon/hwmon2/power1_average", 1_000_000)
    history = machine.start().health("--since", "1d")["history"]
    events = [(event["kind"], event["check"], event.get("pci")) for event in history["events"]]
    assert ("raised", "ecc_uncorrectable", machine.card.pci) in events
    assert history["gpus"][0]["overall"]["peak_power_w"] == 30


@pytest.mark.usefixtures("recorded_python")
def test_a_new_benchmark_is_compared_with_an_old_one(upgraded):
    run = upgraded.json("bench", "tool-speed")["run"]
    [contrast] = upgraded.json("bench", "--compare", "--before", 2)["contrasts"]
    assert (contrast["before"]["run"], contrast["after"]["run"]) == (1, run["id"])
    assert (contrast["trend"], contrast["change_percent"]) == ("better", 100)


def test_the_report_has_the_old_benchmarks_and_diagnostics(upgraded):
    upgraded.run("report", "-o", HOME / "report.html")
    report = (HOME / "report.html").read_text()
    assert "tool-speed" in report and re.search("no.runtime", report)


@pytest.mark.usefixtures("unexpired_signatures")
def test_the_signed_catalog_keeps_its_sequence_tiers_and_rotated_key(upgraded):
    assert upgraded.json("status")["catalog"]["sequence"] == 2
    assert upgraded.json("info", "signed")["tier"] == "experimental"
    # Both of these are signed by the new key, which the configuration does not have.
    shutil.copy(WWW / "catalog-older.toml", WWW / "catalog.toml")
    assert "replayed" in upgraded.refuses("refresh")
    shutil.copy(WWW / "catalog-newer.toml", WWW / "catalog.toml")
    upgraded.run("refresh")
    # The catalog says `validated`, and a tier moves one step at a time from the stored one.
    assert upgraded.json("info", "signed")["tier"] == "candidate"


@pytest.mark.usefixtures("unexpired_signatures")
def test_the_release_list_keeps_its_sequence(upgraded):
    (WWW / "releases.toml").rename(WWW / "accepted.toml")
    shutil.copy(WWW / "releases-older.toml", WWW / "releases.toml")
    assert "replayed" in upgraded.refuses("upgrade", "--dry-run")
    (WWW / "accepted.toml").rename(WWW / "releases.toml")
    assert upgraded.json("upgrade", "--dry-run")["to"] == "999.0"


@pytest.mark.skipif(not GRPCURL.exists(), reason="needs grpcurl, from micromamba")
def test_an_upgrade_that_the_release_began_is_reported(release, upgraded):
    call = [f"unix://{upgraded.config['socket']}", "mlstack.v1.UpkeepService/GetUpgrade"]
    upgrade = json.loads(subprocess.check_output([GRPCURL, "-plaintext", *call]))
    assert (upgrade["from"], upgrade["to"]) == (release.version, "999.0")
    assert upgrade["state"] == "UPGRADE_STATE_FAILED"


def test_doctor_undoes_the_fixes_of_the_release(upgraded):
    assert (HOME / ".bashrc").read_text() != scenario.BASHRC
    assert not scenario.MIOPEN_DATABASE.exists()
    mends = upgraded.json("doctor", "--undo", "-y")["mends"]
    assert {mend["kind"] for mend in mends} == {"disable_line", "add_line", "move_aside"}
    assert (HOME / ".bashrc").read_text() == scenario.BASHRC
    assert scenario.MIOPEN_DATABASE.read_text() == "damaged\n"
