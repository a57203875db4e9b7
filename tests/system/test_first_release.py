"""Release 0.1.0, built from its commit, is upgraded to this build's files."""

import os
import shutil
import subprocess

import pytest

from tests.support.cache import cached
from tests.support.daemon import ROOT, UV
from tests.support.packages import wheel
from tests.system import bare_machine, deb, release
from tests.system.bare_machine import demo_version

pytestmark = pytest.mark.distros

COMMIT = "733eba6"


def build_first_release(folder):
    """Leaves its deb, and in `tree` what its `./bootstrap` installs."""
    (source := folder / "source").mkdir()
    subprocess.run(
        ["sh", "-c", f'git archive {COMMIT} | tar -x -C "$0"', source], cwd=ROOT, check=True
    )
    subprocess.run([source / "bootstrap", "deb"], check=True)
    install = ["cmake", "--install", source / "build"]
    subprocess.check_output(install, env={**os.environ, "DESTDIR": str(folder / "tree")})
    [package] = source.glob("build/*.deb")
    package.rename(folder / "first.deb")
    shutil.rmtree(source)


@pytest.fixture(scope="module")
def first():
    release.built("archive")
    return cached(f"release-{COMMIT}", build_first_release)


@pytest.fixture
def machine(first):
    depends = [each.split()[0] for each in deb.field(first / "first.deb", "Depends").split(",")]
    with bare_machine.booted("bookworm", *depends) as box:
        bare_machine.configure(box)
        shutil.copy(UV, box.root / "usr/local/bin")
        yield box


def fill(machine):
    """Makes two generations, a pin and a venv. Returns what must outlast the upgrade."""
    machine.run("systemctl", "enable", "--now", "mlstackd")
    machine.run("gpasswd", "--add", "dana", "mlstack")
    machine.run("mlstack", "install", "-y", "demo")
    machine.index.add(wheel("demo", "1.0.1"))
    machine.run("mlstack", "update", "-y", "demo")
    machine.run("mlstack", "venv", "/srv/venv")
    assert release.ask(machine, "status")["version"] == "0.1.0"
    return generations(machine)


def generations(machine):
    return [(each["id"], each["action"]) for each in release.ask(machine, "history")["generations"]]


def check(machine, before):
    assert release.ask(machine, "status")["version"] == release.version()
    assert generations(machine) == before and demo_version(machine) == "1.0.1"
    machine.run("/srv/venv/bin/python", "-c", "import demo")
    machine.run("mlstack", "verify")
    machine.run("mlstack", "rollback", user="dana")
    assert demo_version(machine) == "1.0.0"
    bare_machine.a_member_updates_polls_and_rolls_back(machine, "1.1.0")


def test_its_own_upgrade_command_takes_the_deb(machine, first):
    deb.install(machine, first / "first.deb")
    before = fill(machine)
    machine.publisher.publish(release.version(), deb.built(), system="debian-12")
    assert release.ask(machine, "upgrade", "--yes")["state"] == "succeeded"
    check(machine, before)


def test_the_archive_replaces_its_install_from_a_checkout_and_then_removes_all(machine, first):
    subprocess.run(["cp", "-r", first / "tree/usr", machine.root], check=True)
    machine.run("sh", "-ec", "systemd-sysusers; systemctl daemon-reload; systemctl reload dbus")
    before = fill(machine)
    top = release.unpack(release.built("archive"), machine.root / "srv")
    machine.run(f"/srv/{top.name}/sbin/mlstack-setup", "install")
    check(machine, before)
    machine.run("/usr/local/sbin/mlstack-setup", "uninstall", "--purge")
    assert machine.run("find", "/etc", "/usr", "/var/lib", "-name", "*mlstack*").stdout == ""
