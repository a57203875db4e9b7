"""The release's files on the oldest and the newest Debian. The tests of one machine follow on."""

import contextlib
import json
import re
import subprocess

import pytest

from tests.support import python_downloads
from tests.support.daemon import BUILD, ROOT
from tests.support.tmux import Terminal
from tests.system import bare_machine, deb, release
from tests.system.bare_machine import demo_version

SETUP = "/usr/local/sbin/mlstack-setup"
NO_PYTHON_DOWNLOADS = "UV_PYTHON_INSTALL_MIRROR=file:///nowhere"
NEWER = [pytest.param(suite, marks=pytest.mark.distros) for suite in ("trixie", "sid")]
GLIBC = r"lib(c|m|dl|pthread)\.so\.\d|ld-linux.*"


@pytest.fixture(scope="module")
def top():
    return release.unpack(release.built("archive"), release.scratch())


@pytest.fixture(scope="module", params=["bullseye", *NEWER])
def machine(request):
    archive = release.built("archive")
    with bare_machine.booted(request.param) as box:
        box.archive = bare_machine.copy_in(box, archive)
        box.unpacked = f"/home/dana/{archive.name.removesuffix('.tar.gz')}"
        yield box


def as_dana(machine, *words, **options):
    return machine.run("HOME=/home/dana", "env", "-C", "/home/dana", *words, user="dana", **options)


def leftovers(machine):
    places = ["/etc", "/usr", "/var/lib/polkit-1", "/var/lib/mlstack"]
    found = machine.run("find", *places, "-iname", "*mlstack*", "-prune", status=None)
    return sorted(found.stdout.split())


@contextlib.contextmanager
def moved(machine, script):
    """The script may change /etc/ssl and /usr/bin, which are put back afterwards."""
    machine.run("sh", "-ec", f"cp -al /usr/bin /srv/bin; cp -a /etc/ssl /srv/ssl; {script}")
    try:
        yield
    finally:
        machine.run(
            "sh", "-ec", "cp -aln /srv/bin/. /usr/bin || :; rm -rf /srv/bin /etc/ssl /etc/pki"
        )
        machine.run("mv", "/srv/ssl", "/etc/ssl")


def test_the_archive_is_small_and_has_a_checksum(top):
    archive = release.built("archive")
    assert archive.stat().st_size < 30e6
    assert list(top.parent.iterdir()) == [top] and (top / "bin/mlstack").exists()
    subprocess.run(["sha256sum", "--check", "SHA256SUMS"], cwd=archive.parent, check=True)


def test_the_programs_need_only_glibc_2_31_and_libsystemd(top):
    files = [*top.glob("*bin/*"), top / "libexec/mlstack/bwrap", BUILD / "bin/mlstack-probe"]
    programs = [file for file in files if file.read_bytes().startswith(b"\x7fELF")]
    assert len(programs) == 7
    for program in programs:
        facts = subprocess.check_output(["readelf", "-dV", program], text=True)
        others = {n for n in re.findall(r"library: \[(.*)\]", facts) if not re.fullmatch(GLIBC, n)}
        assert others <= {"libsystemd.so.0"}, program
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", facts))) <= 31, program
        assert max(map(int, re.findall(r"LIBSYSTEMD_(\d+)", facts)), default=0) <= 245, program


def test_every_library_that_is_linked_in_has_its_notice(top):
    commands = ["ninja", "-C", BUILD, "-t", "commands", "-s", "bin/mlstackd", "bin/mlstack-tui"]
    linked = set(re.findall(r"/usr/lib/\S+\.a\b", subprocess.check_output(commands, text=True)))
    owners = subprocess.check_output(["dpkg-query", "--search", *linked], text=True)
    query = ["dpkg-query", "-Wf", "${source:Package}\n", *re.findall(r"(?m)^[^:]+", owners)]
    sources = set(subprocess.check_output(query, text=True).split())
    sources |= {folder.name for folder in (BUILD / "libraries/sources").iterdir()}
    notices = top / "share/doc/mlstack/notices"
    assert {"grpc", "openssl", "curl", "bubblewrap"} <= sources
    assert [name for name in sources if not (notices / f"{name}.copyright").exists()] == []


@pytest.mark.usefixtures("other_python")
def test_without_root_python_or_bubblewrap_a_user_installs_pytorch_and_leaves(machine):
    mlstack = f"{machine.unpacked}/bin/mlstack"
    variables = [f"{name}={url}" for name, url in python_downloads.offer(machine.index).items()]
    bare_machine.configure(machine, "/home/dana/.config/mlstack")
    machine.run("chown", "-R", "dana", "/home/dana")
    as_dana(machine, "tar", "-xf", machine.archive)
    with moved(machine, "rm /usr/bin/python3* /usr/bin/bwrap"):
        installed = as_dana(machine, *variables, mlstack, "install", "-y", "pytorch")
        assert "Installing uv" in installed.stderr and "Installing Python 3.12" in installed.stderr
        as_dana(machine, mlstack, "run", "python", "-c", "import torch")
        status = json.loads(as_dana(machine, mlstack, "status", "--json").stdout)
    assert (status["worker_user"], status["workers"]) == ("dana", "sandboxed"), status

    state = machine.root / "home/dana/.local/share/mlstack"
    as_dana(machine, "sh", "-c", f"mkdir .local/bin && ln -s {mlstack} .local/bin")
    removed = as_dana(machine, f"{machine.unpacked}/sbin/mlstack-setup", "uninstall")
    assert "keeping /home/dana/.local/share/mlstack" in removed.stderr and state.exists()
    machine.run("test", "-e", f"/proc/{status['pid']}/exe", status=1)
    machine.run(
        "test", "-e", machine.unpacked, "-o", "-L", "/home/dana/.local/bin/mlstack", status=1
    )


@pytest.mark.usefixtures("other_python")
def test_an_archive_in_dot_local_spares_the_stacks_and_a_purge_spares_the_apps(machine):
    unpack = ["tar", "-xf", machine.archive, "-C", ".local", "--strip-components=1"]
    as_dana(machine, "install", "-D", "/dev/null", ".local/share/mlstack/apps/comfyui/model")
    as_dana(machine, *unpack)
    as_dana(machine, ".local/sbin/mlstack-setup", "uninstall")
    as_dana(machine, *unpack)
    as_dana(machine, ".local/bin/mlstack", "run", "python", "-c", "import torch")
    purged = as_dana(machine, ".local/sbin/mlstack-setup", "uninstall", "--purge")
    assert "keeping /home/dana/.local/share/mlstack/apps" in purged.stderr
    left = as_dana(machine, "find", ".local", ".config", "!", "-type", "d").stdout
    assert left == ".local/share/mlstack/apps/comfyui/model\n"


def test_root_removes_an_archive_that_it_has_used_in_place(machine):
    machine.run(
        "sh", "-c", f"mkdir /opt/m && tar -xf {machine.archive} -C /opt/m --strip-components=1"
    )
    pid = json.loads(machine.run("/opt/m/bin/mlstack", "status", "--json").stdout)["pid"]
    assert "from /opt/m" in machine.run("/opt/m/sbin/mlstack-setup", "uninstall", "--purge").stderr
    machine.run("test", "-e", f"/proc/{pid}/exe", "-o", "-e", "/opt/m", status=1)


def test_one_command_makes_the_archive_a_service_that_the_group_may_use(machine):
    bare_machine.configure(machine)
    as_dana(machine, "tar", "-xf", machine.archive)
    setup = f"{machine.unpacked}/sbin/mlstack-setup"
    assert "needs root" in as_dana(machine, setup, "install", status=2).stderr
    assert "Started mlstackd" in machine.run(f"{machine.unpacked}/bin/mlstack", "status").stderr
    said = as_dana(machine, "sudo", NO_PYTHON_DOWNLOADS, setup, "install").stderr
    assert "adding dana to the mlstack group" in said
    status = release.ask(machine, "status", user="bob")
    assert (status["worker_user"], status["workers"]) == ("mlstack-worker", "sandboxed"), status
    assert as_dana(machine, "sudo", setup, "install").stderr == ""
    assert release.ask(machine, "status")["pid"] == status["pid"]
    assert machine.run("find", "/usr/local", "!", "-user", "root").stdout == ""
    lost = f"cd {machine.unpacked}; find -type f | while read -r f; do "
    lost += 'test -e "/usr/local/$f" -o -e "/usr/$f" || echo "$f"; done'
    assert machine.run("sh", "-c", lost).stdout == ""
    as_dana(machine, "mkdir", "-p", ".local/share/mlstack/stacks/own")
    assert "To use your own" in as_dana(machine, "mlstack", "status").stderr

    machine.run("mlstack", "install", "-y", "demo", "--python", machine.python, user="dana")
    bare_machine.a_member_updates_polls_and_rolls_back(machine, "1.1.0")


def test_python_3_9_is_the_last_choice_and_none_without_distutils(machine):
    if machine.python != "3.9":
        pytest.skip("needs Debian 11's Python")
    install = ["mlstack", "install", "--dry-run", "demo", "--stack", "other"]
    tried = machine.run(*install, status=1).stderr
    assert "Installing Python 3.12" in tried and "/nowhere" in tried
    machine.run("mv", "/usr/lib/python3.9/distutils", "/srv")
    machine.run("touch", "/usr/bin/python3.9")
    refused = machine.run(*install, "--python", "3.9", status=None)
    machine.run("mv", "/srv/distutils", "/usr/lib/python3.9")
    assert refused.returncode != 0 and "lacks distutils" in refused.stderr


def test_systemd_takes_every_line_of_the_units(machine):
    units = [path.name for path in (machine.root / "usr/local/lib/systemd/system").iterdir()]
    verified = machine.run("systemd-analyze", "verify", *units)
    assert [line for line in verified.stderr.splitlines() if "mlstack" in line] == []
    machine.run("systemctl", "start", "mlstack-exporter", "mlstack-update")


def test_the_screens_find_the_distros_terminal_descriptions(machine, folder):
    command = machine.command("TERM=screen", "mlstack", user="dana")
    with contextlib.closing(Terminal(folder / "tmux", command)) as terminal:
        terminal.shows("demo")


def test_the_distros_python_runs_the_shipped_scripts(machine):
    scripts = [
        path for top in ("client", "common", "daemon") for path in (ROOT / top).rglob("*.py")
    ]
    subprocess.run(
        ["cp", "--parents", *scripts, release_scripts := machine.root / "mnt"], check=True
    )
    assert len(list(release_scripts.rglob("*.py"))) > 40
    machine.run("python3", "-m", "compileall", "-q", "/mnt")

    project = '[project]\nname = "p"\nversion = "1"\ndependencies = ["demo", "numpy"]\n'
    machine.write("/home/dana/p/pyproject.toml", project)
    machine.run("chown", "-R", "dana", "/home/dana/p")
    as_dana(machine, "SSL_CERT_FILE=/srv/ca.pem", "mlstack", "sync", "-y", "--stack=default", "p")
    as_dana(machine, "p/.venv/bin/python", "-c", "import demo, numpy")


@pytest.mark.parametrize(
    "layout",
    [
        "install -D /srv/ca.pem /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
        "install -D /srv/ca.pem /var/lib/ca/all; ln -s /var/lib/ca/all /etc/ssl/ca-bundle.pem",
        "true",
    ],
    ids=["fedora", "suse", "none"],
)
def test_each_distros_ca_store_is_trusted_and_nothing_else(machine, layout):
    machine.publisher.publish("0.0.1", release.built("archive"), "archive")
    with moved(machine, f"rm -r /etc/ssl/certs; {layout}"):
        result = machine.run("mlstack", "upgrade", "--dry-run", status=None)
    assert (result.returncode == 0) == (layout != "true"), result.stderr
    assert ("install the distro's ca-certificates" in result.stderr) == (layout == "true")


def test_upgrade_takes_the_archive(machine):
    machine.publisher.publish("9.0.0", release.archive_of_version("9.0.0"), "archive")
    assert release.ask(machine, "upgrade", "--yes")["state"] == "succeeded"
    assert release.ask(machine, "status")["version"] == "9.0.0" and demo_version(machine) == "1.0.0"
    assert not list(machine.root.glob("mlstack*"))


def test_uninstalling_leaves_only_what_it_says(machine):
    machine.run("systemctl", "enable", "--now", "mlstack-update.timer")
    assert "is not yours" in as_dana(machine, SETUP, "uninstall", status=2).stderr
    removed = as_dana(machine, "sudo", SETUP, "uninstall")
    kept = sorted(re.findall(r"keeping (/\S+):", removed.stderr))
    assert leftovers(machine) == kept == ["/etc/mlstack", "/var/lib/mlstack"]
    assert machine.run("systemctl", "list-units", "--plain", "--no-legend", "mlstack*").stdout == ""


def test_the_deb_takes_over_the_stacks_and_the_archive_will_not_hide_it(machine):
    deb.install(machine, deb.built())
    machine.run("systemctl", "enable", "--now", "mlstackd")
    bare_machine.a_member_updates_polls_and_rolls_back(machine, "1.2.0")
    for command in ("install", "uninstall"):
        refused = machine.run(f"{machine.unpacked}/sbin/mlstack-setup", command, status=2)
        assert "sudo apt remove mlstack" in refused.stderr


def test_purging_the_deb_spares_an_install_from_the_archive(machine):
    machine.run(*deb.APT, "remove", "mlstack")
    machine.run(f"{machine.unpacked}/sbin/mlstack-setup", "install")
    assert "keeping the stacks" in machine.run(*deb.APT, "purge", "mlstack").stdout
    machine.run("systemctl", "is-enabled", "mlstackd")
    bare_machine.a_member_updates_polls_and_rolls_back(machine, "1.2.1")


def test_purging_deletes_the_stacks_unless_something_is_mounted_in_them(machine):
    purge = [f"{machine.unpacked}/sbin/mlstack-setup", "uninstall", "--purge"]
    machine.run("sh", "-c", "mkdir /var/lib/mlstack/m && mount --bind /srv /var/lib/mlstack/m")
    assert "something is mounted at /var/lib/mlstack/m" in machine.run(*purge).stderr
    machine.run("umount", "/var/lib/mlstack/m")
    assert "deleting /var/lib/mlstack" in machine.run(*purge).stderr
    assert leftovers(machine) == [] and (machine.root / "srv/ca.pem").exists()


def test_with_a_read_only_usr_the_policies_go_to_etc(machine):
    if int(machine.run("pkaction", "--version").stdout.split()[-1].rpartition(".")[2]) < 126:
        pytest.skip("needs polkit 126, which reads actions from /etc")
    bare_machine.configure(machine)
    machine.run("mount", "--bind", "-o", "ro", "/usr/share", "/usr/share")
    machine.run(f"{machine.unpacked}/sbin/mlstack-setup", "install")
    machine.run("mlstack", "install", "-y", "demo==1.0.0", user="dana")
    bare_machine.a_member_updates_polls_and_rolls_back(machine, "1.3.0")
    machine.run(SETUP, "uninstall", "--purge")
    assert leftovers(machine) == []
