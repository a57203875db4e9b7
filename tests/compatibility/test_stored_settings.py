"""A release's configuration and site catalog, with every documented key, are read and obeyed.

An unknown key or a value of the wrong type is an error, so a key cannot be removed, renamed or
given another type without failing these tests.
"""

from tests.compatibility.machine import STATE, TOP
from tests.support.daemon import wait_until


def test_the_configuration_takes_effect(upgraded):
    status = upgraded.json("status")
    assert (status["state_dir"], status["worker_user"]) == (str(STATE), "nobody")
    assert upgraded.json("telemetry")["endpoint"] == "https://127.0.0.1:8443/telemetry"
    assert wait_until(lambda: list(TOP.glob("cdi/*.json")), 10)


def test_the_health_settings_take_effect(release, machine):
    release.restore()
    # This is 15 C below the critical limit: within the configured margin, and outside the default.
    machine.card.heat(95)
    [gpu] = machine.start().health()["gpus"]
    assert gpu["checks"]["temperature"]["verdict"] == "warn"
    assert gpu["checks"]["pcie_link"]["verdict"] == "skipped"


def test_the_site_catalog_takes_effect(upgraded):
    component = upgraded.json("info", "sample")
    assert (component["id"], component["stack"]) == ("example", "example")
    assert (component["tier"], component["conflicts"]) == ("experimental", ["example-app"])
    listed = upgraded.json("list")
    assert "example" in {channel["id"] for channel in listed["channels"]}
    assert "examples" in {each["id"] for each in listed["sets"]}
    [finding] = upgraded.json("explain", input="licence server one refused")["findings"]
    assert (finding["id"], finding["commands"]) == ("example-licence", ["example-get licence"])
