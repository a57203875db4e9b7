"""The rpm, with real rpm, dnf and zypper on Debian 13. The tests follow on from each other."""

import fcntl
import subprocess

import pytest

from tests.support.daemon import ROOT, wait_until
from tests.system import bare_machine, release
from tests.system.bare_machine import demo_version

pytestmark = pytest.mark.distros

DNF = ["dnf", "-y", "--releasever=1", "--setopt=install_weak_deps=False"]
# rpm's database is empty on Debian. This package tells it what the machine's own libraries provide.
BASE_SPEC = """
Name: base
Version: 1
Release: 1
Summary: The libraries of this machine
License: none
Provides: /bin/sh /bin/bash /usr/bin/env /usr/bin/bash rtld(GNU_HASH)
Provides: %(dpkg -L libc6 libsystemd0 | grep -F .so. | /usr/lib/rpm/elfdeps --provides | xargs)
%description
%files
"""


@pytest.fixture(scope="module")
def machine():
    package = release.built("rpm")
    with bare_machine.booted("trixie", "dnf", "zypper", "rpm") as box:
        # Debian's rpm would keep its database in the home folder.
        box.write("/etc/rpm/macros", "%_dbpath /var/lib/rpm\n")
        box.package = bare_machine.copy_in(box, package)
        bare_machine.configure(box)
        yield box


def rpm_of_version(version, daemon=None):
    """Packs the files of the built rpm again, with another daemon."""
    folder = release.scratch()
    unpack = 'mkdir tree && rpm2archive - <"$0" | tar -xz -C tree && gunzip tree/usr/share/man/*/*'
    subprocess.run(["sh", "-c", unpack, release.built("rpm")], cwd=folder, check=True)
    usr = folder / "tree/usr"
    (usr / "share/zsh/site-functions").rename(usr / "share/zsh/vendor-completions")
    for name in ("sbin/mlstack-setup", "share/man/man8/mlstack-setup.8"):
        (usr / name).touch()
    (usr / "share/mlstack/org.mlstack.pkla").touch()
    program = usr / "sbin/mlstackd"
    program.write_bytes(daemon or release.with_version(program, version))
    macros = {"_topdir": folder, "_dbpath": folder / "db", "_binary_payload": "w0.gzdio"}
    macros |= {"mlstack_version": version, "mlstack_tree": usr.parent}
    options = [f"--define={name} {value}" for name, value in macros.items()]
    spec = ROOT / "policy/packaging/rpm/mlstack.spec"
    subprocess.run(["rpmbuild", "-bb", "--quiet", *options, spec], check=True)
    [package] = folder.glob("RPMS/*/*.rpm")
    return package


def installed_version(machine):
    machine.run("rpm", "--verify", "mlstack")
    return machine.run("rpm", "--query", "--qf=%{VERSION}", "mlstack").stdout


def test_dnf_installs_it_once_the_machine_has_glibc_and_libsystemd(machine):
    assert "libc.so.6" in machine.run(*DNF, "install", machine.package, status=1).stderr
    machine.write("/srv/base.spec", BASE_SPEC)
    machine.run("rpmbuild", "-bb", "--define=_topdir /srv/base", "/srv/base.spec")
    machine.run("sh", "-c", "rpm --install /srv/base/RPMS/*/*.rpm")
    machine.run(*DNF, "install", machine.package)
    machine.run("systemctl", "enable", "--now", "mlstackd")
    machine.run("gpasswd", "--add", "dana", "mlstack")
    machine.run("mlstack", "install", "-y", "demo", user="dana")
    bare_machine.a_member_updates_polls_and_rolls_back(machine, "1.1.0")


def test_an_upgrade_to_a_daemon_that_fails_is_taken_back(machine):
    machine.publisher.publish("9.0.0", rpm_of_version("9.0.0", b"#!/bin/sh\nexit 2\n"), "rpm")
    assert release.ask(machine, "upgrade", "--yes", status=1)["state"] == "reverted"
    assert (installed_version(machine), demo_version(machine)) == (release.version(), "1.0.0")


def test_upgrade_takes_the_rpm_and_waits_for_rpms_lock(machine):
    machine.publisher.publish("9.0.0", rpm_of_version("9.0.0"), "rpm")
    with (machine.root / "var/lib/rpm/.rpm.lock").open("w") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX)
        upgrade = subprocess.Popen(machine.command("mlstack", "upgrade", "--yes"))
        wait_until(
            lambda: '"9.0.0"' in machine.run("mlstack", "status", "--json", status=None).stdout
        )
        with pytest.raises(subprocess.TimeoutExpired):
            upgrade.wait(6)
    assert upgrade.wait(60) == 0
    assert installed_version(machine) == release.ask(machine, "status")["version"] == "9.0.0"
    assert demo_version(machine) == "1.0.0"


def test_removing_stops_the_service_and_keeps_the_stacks(machine):
    removed = machine.run(*DNF, "remove", "mlstack")
    assert "keeping the stacks in /var/lib/mlstack" in removed.stdout + removed.stderr
    assert machine.run("find", "/usr", "/etc/systemd", "-name", "*mlstack*").stdout == ""
    machine.run("systemctl", "is-active", "mlstackd", "mlstackd.socket", status=4)


def test_zypper_installs_it_and_without_a_release_list_dnf_is_named_for_upgrades(machine):
    options = ["--allow-unsigned-rpm", "--no-recommends"]
    machine.run("zypper", "--non-interactive", "install", *options, machine.package)
    machine.write("/etc/mlstack/mlstackd.toml", "")
    machine.run("systemctl", "start", "mlstackd")
    assert demo_version(machine) == "1.0.0"
    assert "sudo dnf upgrade mlstack" in machine.run("mlstack", "upgrade").stdout
