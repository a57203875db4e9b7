"""Instinct cards under current drivers: ACA counters, RAS events, gpu_metrics 1.9 and XGMI."""

import pytest

from tests.support import sysroot
from tests.support.gpu import UNSET, tagged_metrics_table

UP, DOWN, NOT_AVAILABLE = 1, 0, 2


@pytest.fixture
def cards(gpus):
    for gpu in gpus:
        gpu.write("gpu_metrics", tagged_metrics_table())
        gpu.ras_events()
        for block in ("umc", "gfx", "xgmi_wafl"):
            gpu.aca(block=block)
    return gpus


@pytest.fixture
def hive(cards):
    for gpu in cards:
        gpu.write("xgmi_hive_info/xgmi_hive_id", 77)
    return cards


def check(daemon, name):
    """The verdict and the evidence of the first GPU's check."""
    result = daemon.health()["gpus"][0]["checks"][name]
    return result["verdict"], result["evidence"]


def verdicts(daemon):
    return [gpu["verdict"] for gpu in daemon.health()["gpus"]]


def test_a_healthy_card_is_checked_for_ecc_throttling_and_xgmi(watch, cards):
    cards[0].aca(ce=7)
    daemon = watch()
    assert check(daemon, "ecc_uncorrectable") == ("pass", "none in gfx, umc")
    assert check(daemon, "throttling") == ("pass", "not slowed by heat")
    assert check(daemon, "xgmi") == ("pass", "no new link errors, 7 links up")
    metrics = daemon.run("metrics", "--amd-names").stdout.splitlines()
    gpu = f'pci="{cards[0].pci}"'
    assert f'mlstack_gpu_ecc_errors_total{{{gpu},block="umc",kind="correctable"}} 7' in metrics
    assert f'mlstack_gpu_ecc_errors_total{{{gpu},block="umc",kind="deferred"}} 0' in metrics
    assert f"mlstack_gpu_energy_joules_total{{{gpu}}} 5" in metrics
    assert any(row.startswith("pcie_nack_sent_count{") and row.endswith(" 4") for row in metrics)


CASES = {
    "1 uncorrectable ECC error in memory": ("ecc_uncorrectable", "fail", lambda g: g.aca(ue=1)),
    "1 deferred ECC error in memory": ("ecc_uncorrectable", "warn", lambda g: g.aca(de=1)),
    "101 corrected ECC errors": ("ecc_correctable", "warn", lambda g: g.aca(ce=101)),
    "1 uncorrectable XGMI error": ("xgmi", "fail", lambda g: g.aca(ue=1, block="xgmi_wafl")),
    "1 read of corrupt": ("ecc_uncorrectable", "fail", lambda g: g.ras_events(consumed=1)),
    "1 fatal hardware error": ("ecc_uncorrectable", "fail", lambda g: g.ras_events(fatal=1)),
    "RAS events cannot be read": (
        "ecc_uncorrectable",
        "unknown",
        lambda g: g.write("ras/event_state", "current seqno: 0"),
    ),
    "slowed down by heat (memory)": (
        "throttling",
        "warn",
        lambda g: g.write("gpu_metrics", tagged_metrics_table(memory_heat=40)),
    ),
    "XGMI links cannot be read": (
        "xgmi",
        "unknown",
        lambda g: g.write("gpu_metrics", tagged_metrics_table()[:-1]),
    ),
}


@pytest.mark.parametrize("evidence", CASES)
def test_what_a_reading_of_a_current_driver_means(watch, cards, evidence):
    name, expected, injure = CASES[evidence]
    daemon = watch()
    assert verdicts(daemon) == ["pass", "pass"]
    injure(cards[0])
    verdict, found = check(daemon, name)
    assert verdict == expected and evidence in found, found


def test_a_hives_count_of_consumed_poison_fails_only_the_gpu_that_had_it(watch, hive):
    daemon = watch()
    assert verdicts(daemon) == ["pass", "pass"]
    for gpu in hive:
        gpu.write("ras/aca_umc", "Query currently inaccessible")
        gpu.ras_events(consumed=1)
    assert verdicts(daemon) == ["unknown", "unknown"]
    hive[0].aca(de=1)
    hive[1].aca()
    assert verdicts(daemon) == ["fail", "warn"]
    hive[0].aca()
    for gpu in hive:
        gpu.ras_events(consumed=2)
    assert verdicts(daemon) == ["fail", "warn"]


def test_a_hives_count_of_fatal_errors_fails_no_gpu_by_itself(watch, hive):
    for gpu in hive:
        gpu.ras_events(fatal=1)
    hive[0].aca(ue=1)
    assert verdicts(watch()) == ["fail", "warn"]


def test_a_link_that_was_never_seen_up_fails_even_after_clearing(watch, cards):
    cards[0].write("gpu_metrics", tagged_metrics_table(links=[UNSET, DOWN, *[UP] * 6]))
    daemon = watch()
    assert daemon.health()["reason"] == "0000:03:00.0: only 6 of 7 XGMI links are up"
    assert daemon.json("health", "--clear")["health"]["verdict"] == "fail"
    cards[0].write("gpu_metrics", tagged_metrics_table())
    assert daemon.health()["verdict"] == "pass"


@pytest.mark.parametrize(
    ("device", "state", "verdict"),
    [
        pytest.param("0x74a1", UNSET, "pass", id="disabled"),
        pytest.param("0x74a1", DOWN, "warn", id="down"),
        pytest.param("0x74b5", NOT_AVAILABLE, "pass", id="virtual function"),
        pytest.param("0x74b5", DOWN, "pass", id="virtual function under an older driver"),
    ],
)
def test_a_card_with_no_link_up(watch, cards, device, state, verdict):
    cards[0].write("device", device)
    cards[0].write("gpu_metrics", tagged_metrics_table(links=[state] * 8))
    assert check(watch(), "xgmi")[0] == verdict


def test_a_virtual_function_without_a_link_width_is_not_unknown(watch, cards):
    cards[0].write("device", "0x74b5")
    for gpu in cards:
        sysroot.write(gpu.switch / "current_link_width", 0)
    assert verdicts(watch()) == ["pass", "unknown"]


def test_the_limit_of_bad_pages_is_the_drivers_unless_one_is_configured(watch, cards):
    for name, value in {"major": 13, "minor": 0, "revision": 14}.items():
        cards[0].write(f"ip_discovery/die/0/MP0/0/{name}", value)
    for gpu in cards:
        gpu.pages("R" * 200)
    assert verdicts(watch()) == ["warn", "fail"]
    assert verdicts(watch(health={"retired_pages_fail": 512})) == ["warn", "warn"]
