"""A site's signed catalog, from its keys to its machines."""

import subprocess

import pytest

from tests.support.daemon import BUILD
from tests.support.packages import Dist, wheel


def tool(*words, status=0):
    ran = subprocess.run([BUILD / "bin/mlstack-catalog", *words], capture_output=True, text=True)
    assert ran.returncode == status, ran.stderr
    return ran.stderr if status else ran.stdout


class Publisher:
    def __init__(self, folder, server):
        self.folder, self.server = folder, server
        self.keys = {name: tool("keygen", folder / name).strip() for name in ("old", "new")}

    def sign(self, sequence, *words, key="old", tier="candidate", more=""):
        source = self.folder / "catalog.toml"
        source.write_text(f'[component.lab]\nrequirements = ["lab"]\ntier = "{tier}"\n{more}')
        return tool("sign", source, "--key", self.folder / key, f"--sequence={sequence}", *words)

    def serve(self, text):
        self.server.add(Dist("catalog", "catalog.toml", text.encode()))

    def publish(self, *words, **options):
        self.serve(self.sign(*words, **options))


@pytest.fixture
def publisher(folder, serve, tls):
    return Publisher(folder, serve(tls=tls))


@pytest.fixture
def machine(start, publisher, folder, pypi):
    pypi.add(wheel("lab", "1.0"))
    url = f"{publisher.server.origin}/files/catalog.toml"
    remote = {"url": url, "keys": [publisher.keys["old"]]}
    return start(ca_bundle=folder / "ca.pem", remote_catalog=remote)


def state(machine):
    catalog = machine.json("status")["catalog"]
    return catalog["source"], catalog.get("sequence")


def tier(machine):
    return machine.json("info", "lab")["tier"]


def test_it_falls_back_to_the_last_good_copy_and_before_that_to_the_baseline(machine, publisher):
    assert "404" in machine.refuses("refresh")
    assert state(machine) == ("baseline", None) and "404" in machine.run("status").stderr
    publisher.serve("\ufeff" + publisher.sign(1).replace("\n", "\r\n"))
    machine.run("refresh")
    assert state(machine) == ("remote", 1)
    publisher.server.remove("catalog")
    machine.restart()
    machine.install("lab")
    assert "last good copy" in machine.run("update", "-y").stderr
    assert state(machine) == ("cached", 1)


def test_an_install_fetches_it_and_the_admins_files_come_after_it(machine, publisher):
    publisher.publish(1)
    machine.install("lab")
    machine.table("component.lab", tier="experimental")
    assert tier(machine) == "experimental"


def test_a_forged_expired_replayed_or_too_new_one_is_refused_with_the_cause(machine, publisher):
    earlier = publisher.sign(4)
    publisher.publish(5)
    machine.run("refresh")
    machine.restart()
    for text, cause in [
        (publisher.sign(6, key="new"), "no valid signature"),
        (publisher.sign(6).replace('["lab"]', '["evil"]'), "no valid signature"),
        (earlier.replace("sequence: 4", "sequence: 6"), "no valid signature"),
        (earlier, "replayed"),
        (publisher.sign(5, tier="validated"), "replayed"),
        (publisher.sign(6, "--days=0"), "expired"),
        (publisher.sign(6, "--min-version=99"), "needs mlstack 99"),
        ("<html>Please log in</html>", "is not signed"),
        ("#" * (2 << 20), "larger"),
    ]:
        publisher.serve(text)
        assert cause in machine.refuses("refresh")
        assert state(machine) == ("cached", 5) and tier(machine) == "candidate"


def test_a_rotation_trusts_the_new_key_and_retires_the_old(machine, publisher):
    publisher.publish(1, "--trust", publisher.keys["new"])
    machine.run("refresh")
    machine.restart()
    assert state(machine) == ("remote", 1)
    publisher.publish(2)
    assert "no valid signature" in machine.refuses("refresh")
    publisher.publish(2, key="new")
    machine.run("refresh")
    machine.restart()
    assert state(machine) == ("remote", 2)


def test_a_tier_moves_a_step_at_a_time_and_a_block_needs_an_override(machine, publisher):
    steps = [
        ("experimental", "", "experimental"),
        ("validated", "", "candidate"),
        ("validated", "", "validated"),
        ("blocked", "", "blocked"),
        ("candidate", "", "blocked"),
        ("candidate", "unblock = true", "candidate"),
    ]
    for sequence, (wanted, more, expected) in enumerate(steps, 1):
        publisher.publish(sequence, tier=wanted, more=more)
        machine.run("refresh")
        assert tier(machine) == expected


def test_the_signing_tool_checks_what_it_signs_and_never_overwrites_a_key(publisher, folder):
    assert (folder / "old").stat().st_mode & 0o077 == 0
    assert "exist" in tool("keygen", folder / "old", status=1)
    (folder / "signed").write_text(publisher.sign(3))
    assert "sequence 3" in tool("verify", folder / "signed", "--key", publisher.keys["old"])
    assert "forged" in tool("verify", folder / "signed", "--key", publisher.keys["new"], status=1)
    (folder / "typo").write_text("[component.lab]\nrequirments = []\n")
    assert "requirements" in tool("sign", folder / "typo", "--key", folder / "old", status=2)


def test_taking_a_stolen_key_out_undoes_what_it_vouched_for(machine, publisher, folder):
    thief = tool("keygen", folder / "thief").strip()
    publisher.publish(10**18, "--trust", thief, "--trust", publisher.keys["new"])
    machine.run("refresh")
    settings = machine.config_file.read_text()
    machine.config_file.write_text(settings.replace(publisher.keys["old"], publisher.keys["new"]))
    machine.restart()
    assert state(machine) == ("baseline", None)
    publisher.publish(10**18 + 1, key="thief")
    assert "no valid signature" in machine.refuses("refresh")
    publisher.publish(2, key="new")
    machine.run("refresh")


def test_the_baseline_works_without_the_site_components_that_need_the_signed_one(
    machine, publisher
):
    machine.component("local", depends=["lab"])
    assert "local" not in machine.run("list").stdout
    machine.run("info", "pytorch")
    publisher.publish(1)
    machine.install("local")


def test_no_update_runs_as_if_the_site_had_no_bans(machine, publisher, pypi):
    machine.component("lab", "lab")
    machine.install("lab")
    pypi.add(wheel("lab", "1.0.1"))
    assert "bans are not known" in machine.refuses("update", "--all-safe")
    assert "using the baseline" in machine.run("update", "--scan-only").stderr
    ban = '[known_bad.x]\npackage = "lab"\nversions = "==1.0.1"\nreason = "it corrupts"'
    publisher.publish(1, "--days=0", more=ban)
    assert "expired" in machine.run("update", "--all-safe").stderr
    publisher.server.remove("catalog")
    machine.stop()
    (machine.state / "remote-catalog.json").write_text("{")
    machine.start().run("update", "--all-safe")
    assert machine.versions()["lab"] == "1.0"
    publisher.publish(2)
    machine.run("update", "--all-safe")
    assert machine.versions()["lab"] == "1.0.1"
