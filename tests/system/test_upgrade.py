"""`mlstack upgrade`, with real systemd and dpkg. The tests of one machine follow on."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import tarfile

import pytest

from tests.support.daemon import BUILD, UV, toml, wait_until
from tests.support.index import Index, make_tls
from tests.support.packages import wheel
from tests.system import container, deb, release
from tests.system.release import with_version

# As a migration might, it changes the state before it fails.
BROKEN_DAEMON = """#!/bin/sh
echo newer >/var/lib/mlstack/state.db
echo newer >/var/lib/mlstack/new.db
echo newer >/var/lib/mlstack/stacks/default/generations/1/generation.json
exit 2
"""
# While the new daemon is being checked, a user pins and makes a venv. Then the check fails.
BUSY_CLIENT = """#!/bin/sh
[ "$1" = list ] || exec mlstack.real "$@"
mlstack.real pin demo && mlstack.real venv /srv/venv
exit 1
"""
PROXY = "http://me:s3kr3t@127.0.0.1:9"


def package(version, daemon=None):
    def edit(tree):
        program = tree / "usr/sbin/mlstackd"
        program.write_bytes(daemon.encode() if daemon else with_version(program, version))

    return deb.repacked(version, edit)


class Site(release.Publisher):
    def __init__(self, box):
        self.box = box
        self.server = box.on_its_network(
            lambda: Index(wheel("demo", "1"), tls=make_tls(box.root / "srv"))
        )
        super().__init__(self.server)
        config = {**self.settings, "pypi_index": self.server.url, "ca_bundle": "/srv/ca.pem"}
        config |= {"proxy": PROXY, "no_proxy": "127.0.0.1,localhost"}
        box.write("/etc/mlstack/mlstackd.toml", toml(config))
        recipes = 'component.demo = {requirements = ["demo"], check = "pass"}\n'
        recipes += (
            'component.slow = {requirements = ["demo"], check = "import time; time.sleep(4)"}'
        )
        box.write("/etc/mlstack/catalog.d/demo.toml", recipes)
        shutil.copy(UV, box.root / "usr/local/bin")
        box.run("systemctl", "enable", "mlstackd")
        box.run("systemctl", "restart", "mlstackd")
        box.run("mlstack", "install", "-y", "demo")

    def json(self, *words, **options):
        return release.ask(self.box, *words, **options)

    def fails(self):
        return self.box.run("mlstack", "upgrade", "--yes", status=1).stderr

    def works(self):
        return self.box.run("mlstack", "run", "python", "-c", "import demo").returncode == 0


@pytest.fixture(scope="module")
def site():
    with deb.without_mlstack() as box:
        box.boot()
        deb.install(box, deb.built())
        with contextlib.closing((site := Site(box)).server):
            yield site


def test_a_forged_replayed_or_changed_release_changes_nothing(site):
    pid = site.json("status")["pid"]
    site.publish("0.0.1", deb.built())
    assert site.json("upgrade")["state"] == "current"
    site.publish("9.0.0", deb.built(), sha256="0" * 64)
    assert site.json("upgrade", "--dry-run")["to"] == "9.0.0"
    assert "wrong hash" in site.fails()
    assert "not authorized" in site.box.run("mlstack", "upgrade", user="daemon", status=2).stderr
    site.serve(site.signed.replace("9.0.0", "9.0.1"))
    assert "no valid signature" in site.fails()
    site.publish("9.0.0", deb.built(), sequence=1)
    assert "replayed" in site.fails()
    assert site.json("status")["pid"] == pid


def test_a_daemon_that_fails_is_replaced_by_the_old_one_with_its_state(site):
    before = site.json("history")
    site.publish("9.0.0", package("9.0.0", BROKEN_DAEMON))
    assert "is back, with its state" in site.fails()
    assert site.json("history") == before and site.works()
    assert not (site.box.root / "var/lib/mlstack/new.db").exists()
    installed = site.box.run("dpkg-query", "-Wf", "${Status} ${Version}", "mlstack").stdout
    assert installed == f"install ok installed {deb.field(deb.built(), 'Version')}"


def test_a_package_whose_script_fails_is_taken_back(site):
    def edit(tree):
        (tree / "DEBIAN/postinst").write_text("#!/bin/sh\necho it broke; exit 1\n")

    site.publish("9.0.0", deb.repacked("9.0.0", edit))
    assert "is back, with its state" in site.fails() and site.works()
    assert site.box.run("dpkg", "--audit").stdout == ""


def test_pins_and_leases_outlast_an_upgrade_that_is_taken_back(site):
    def edit(tree):
        daemon, client = tree / "usr/sbin/mlstackd", tree / "usr/bin/mlstack"
        daemon.write_bytes(with_version(daemon, "9.0.0"))
        client.rename(client.with_suffix(".real"))
        client.write_text(BUSY_CLIENT)
        client.chmod(0o755)

    site.publish("9.0.0", deb.repacked("9.0.0", edit))
    assert "is back, with its state" in site.fails()
    assert site.json("info", "demo")["pinned"]
    assert [lease["holder"] for lease in site.json("venv", "--list")["leases"]] == ["/srv/venv"]


def test_a_switch_is_called_cut_short_only_when_systemd_says_that_it_has_ended(site):
    result = site.box.root / "var/lib/mlstack/upgrade/result.json"
    ended = result.read_text()
    result.write_text(json.dumps({**json.loads(ended), "state": "UPGRADE_STATE_RUNNING"}))
    (killed := site.box.root / "usr/local/bin/systemctl").write_text("#!/bin/sh\nkill $$\n")
    killed.chmod(0o755)
    try:
        refused = site.box.run("mlstack", "install", "-y", "demo", status=2)
    finally:
        killed.unlink()
    assert "is upgrading itself" in refused.stderr
    site.box.run("mlstack", "install", "-y", "demo")
    result.write_text(ended)


def test_a_full_disk_is_found_before_the_daemon_is_stopped(site):
    pid = site.json("status")["pid"]
    site.box.run("sh", "-c", "cp -a /usr/sbin /srv/sbin && mount -t tmpfs -o size=100m t /usr/sbin")
    site.box.run("sh", "-c", "cp -a /srv/sbin/. /usr/sbin")
    try:
        assert "MiB free" in site.fails() and site.json("status")["pid"] == pid
    finally:
        site.box.run("umount", "-l", "/usr/sbin")


def test_it_waits_for_a_job_and_an_older_client_then_works_with_the_new_daemon(site):
    site.publish("9.0.1", package("9.0.1"))
    with subprocess.Popen(site.box.command("mlstack", "install", "-y", "slow")) as job:
        wait_until(lambda: site.json("status")["jobs"])
        assert site.json("upgrade", "--yes")["state"] == "succeeded"
    assert job.returncode == 0 and site.json("status")["version"] == "9.0.1" and site.works()
    assert "upgrade the client" in site.box.run("mlstack", "status").stderr
    assert site.json("upgrade")["state"] == "current"


@pytest.mark.parametrize("cut", ["kill", "power"])
def test_a_switch_that_is_cut_short_is_taken_back(site, cut):
    def edit(tree):
        (tree / "usr/sbin/mlstackd").write_text(BROKEN_DAEMON)
        script = "#!/bin/sh\nmlstackd; echo $https_proxy >/srv/proxy; sleep 600\n"
        (tree / "DEBIAN/postinst").write_text(script)

    box, before = site.box, site.json("history")
    version = site.json("status")["version"]
    (seen := box.root / "srv/proxy").unlink(missing_ok=True)
    site.publish("9.0.2", deb.repacked("9.0.2", edit))
    with subprocess.Popen(box.command("mlstack", "upgrade", "--yes")):
        assert wait_until(lambda: seen.exists() and seen.read_text(), 120).strip() == PROXY
        assert "s3kr3t" not in box.run("systemctl", "show", "mlstack-upgrade", user="daemon").stdout
        if cut == "kill":
            box.run("systemctl", "kill", "--signal=KILL", "mlstack-upgrade")
        else:
            os.kill(int(box.leader), signal.SIGKILL)
    if cut == "power":
        box.nspawn.wait(60)
        box.boot()
    wait_until(lambda: box.run("mlstack", "status", status=None).returncode == 0)
    assert site.json("status")["version"] == version
    assert site.json("history") == before and site.works()
    assert box.run("dpkg", "--audit").stdout == ""
    assert not list((box.root / "etc/systemd/system").rglob("mlstack-upgrade*"))


def test_where_a_repository_owns_the_package_its_command_is_printed(site):
    listing = subprocess.check_output(["dpkg-deb", "--field", deb.built()], text=True)
    site.box.write("/srv/repository/Packages", f"{listing}Filename: a.deb\nSize: 1\n")
    site.box.write("/etc/apt/sources.list", "deb [trusted=yes] copy:/srv/repository ./\n")
    site.box.run("apt-get", "update", "-o", "Dir::Etc::SourceParts=-")
    assert "apt-get install --only-upgrade mlstack" in site.box.run("mlstack", "upgrade").stdout


def test_an_install_from_source_is_upgraded_by_an_archive(folder):
    with container.installed() as box:
        box.boot()
        box.run("systemd-sysusers")
        site = Site(box)
        program = folder / "usr/local/sbin/mlstackd"
        program.parent.mkdir(parents=True)
        (folder / "usr/local/added").touch()
        for version, data in (("8.0.0", "7.0.0"), ("9.0.0", "9.0.0")):
            program.write_bytes(with_version(BUILD / "bin/mlstackd", data))
            program.chmod(0o755)
            with tarfile.open(folder / f"{version}.tar", "w") as archive:
                archive.add(folder / "usr", "usr")
            site.publish(version, folder / f"{version}.tar", kind="archive")
            result = site.json("upgrade", "--yes", status=int(version != data))
            assert result["state"] == ("succeeded" if version == data else "reverted")
            assert (box.root / "usr/local/added").exists() == (version == data) and site.works()
        site.server.close()
