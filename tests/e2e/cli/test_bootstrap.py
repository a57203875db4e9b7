"""What ./bootstrap asks of each distro's package manager. Stand-ins record it, and do nothing.

tests/system/test_other_builds.py runs it for real.
"""

import shutil
import subprocess

import pytest

from tests.support.daemon import ROOT

# Each says that a package is there only if the file `present` lists it.
STAND_IN = """#!/bin/sh
cd "$(dirname "$0")"
case "$(basename "$0") $1" in
  "dpkg-query -W" | "rpm -q" | "pacman -T")
    for package; do :; done
    grep -qxF -e "$package" -e everything present && printf installed
    ;;
  *) echo "$(basename "$0") $*" >>calls && ! grep -qxF "$(basename "$0")" failing ;;
esac
"""
BUILD_ROOT = """#!/bin/sh
shift
echo "build_root $*" >>"$(dirname "$0")/../../bin/calls"
cd "$(mktemp -dp .)" && mkdir -p top/bin top/sbin && touch top/bin/mlstack top/sbin/mlstackd
tar -czf mlstack.tar.gz top && tar -c mlstack.tar.gz
"""
PROGRAMS = ["apt-get", "dpkg-query", "dnf", "zypper", "rpm", "pacman", "cmake", "ninja"]
APT = "apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300"
DNF = "dnf install -y --setopt=install_weak_deps=False"
PACMAN = "pacman -S --needed --noconfirm"
ZYPPER = "zypper --non-interactive install --no-recommends"
ROCKY = 'ID=rocky\nID_LIKE="rhel centos fedora"\nVERSION_ID=9.4'
OTHERS = {
    "ID=debian\nVERSION_ID=11": APT,
    "ID=ubuntu\nID_LIKE=debian\nVERSION_ID=22.04": APT,
    'ID=pop\nID_LIKE="ubuntu debian"': APT,
    "ID=fedora": DNF,
    "ID=arch": PACMAN,
    "ID=cachyos\nID_LIKE=arch": PACMAN,
    'ID="opensuse-tumbleweed"\nID_LIKE="opensuse suse"': ZYPPER,
}


@pytest.fixture
def bootstrap(folder):
    """Runs a copy of the script on a distro, and gives the result and the commands that it ran."""
    shutil.copy(ROOT / "bootstrap", folder)
    shutil.copytree(ROOT / "policy", folder / "policy")
    (folder / "policy/packaging/build_root.sh").write_text(BUILD_ROOT)
    (tools := folder / "bin").mkdir()
    for name in PROGRAMS:
        (tools / name).write_text(STAND_IN)
        (tools / name).chmod(0o755)

    def run(release, command="build", present=(), failing=()):
        (folder / "os-release").write_text(release)
        for name, lines in {"present": present, "failing": failing, "calls": ()}.items():
            (tools / name).write_text("\n".join(lines))
        script = "mount --bind os-release /etc/os-release && mount -t tmpfs none /usr/sbin && "
        script += "exec ./bootstrap $0"
        result = subprocess.run(
            ["unshare", "--mount", "--net", "sh", "-c", script, command],
            cwd=folder,
            env={"PATH": f"{tools}:/usr/bin:/bin"},
            capture_output=True,
            text=True,
        )
        return result, (tools / "calls").read_text().splitlines()

    return run


def asked_for(calls, installer):
    return {
        name
        for call in calls
        if call.startswith(installer)
        for name in call.removeprefix(installer).split()
    }


def programs(calls):
    return [call.split()[0] for call in calls]


@pytest.mark.parametrize(
    "release", ["ID=debian\nVERSION_ID=12", "ID=debian\nVERSION_ID=13", "ID=debian"]
)
def test_debian_is_asked_only_for_what_is_missing_and_builds_natively(bootstrap, release):
    result, calls = bootstrap(release, present=["cmake"])
    assert result.returncode == 0, result.stderr
    assert programs(calls)[-2:] == ["cmake", "ninja"]
    names = asked_for(calls, APT)
    assert names >= {"bubblewrap", "g++", "libsdbus-c++-dev", "python3-venv", "clang-22"}
    assert not names & {"cmake", "zsh", "debhelper", "debootstrap"}
    assert programs(bootstrap(release, present=["everything"])[1]) == ["cmake", "ninja"]


@pytest.mark.parametrize("release", OTHERS)
def test_other_distros_say_first_that_they_use_a_build_root(bootstrap, folder, release):
    result, calls = bootstrap(release)
    assert result.returncode == 0, result.stderr
    assert "in a Debian 12 build root" in result.stderr.splitlines()[0]
    assert asked_for(calls, OTHERS[release]) == {"debootstrap", "ca-certificates"}
    assert calls[-1] == "build_root archive"
    assert (folder / "build/bin/mlstackd").resolve() == folder / "build/release/sbin/mlstackd"


def test_rhel_gets_debootstrap_from_epel(bootstrap):
    assert bootstrap(ROCKY)[1][:2] == [f"{DNF} epel-release", f"{DNF} ca-certificates debootstrap"]
    assert "epel" not in str(bootstrap(ROCKY, present=["epel-release"])[1])
    assert "cannot enable EPEL" in bootstrap(ROCKY, failing=["dnf"])[0].stderr


def test_the_length_of_a_first_build_is_announced(bootstrap, folder):
    assert "the first build takes about" in bootstrap("ID=debian")[0].stderr
    (folder / "build/bin").mkdir(parents=True)
    (folder / "build/bin/mlstackd").touch()
    assert "first build" not in bootstrap("ID=debian")[0].stderr


def test_a_failed_build_fails_the_command(bootstrap):
    assert bootstrap("ID=debian", failing=["ninja"])[0].returncode != 0


@pytest.mark.parametrize("release", ["ID=gentoo", "NAME=Linux"])
def test_an_unknown_distro_is_told_to_install_debootstrap(bootstrap, release):
    result, calls = bootstrap(release)
    assert "equivalents of these yourself: ca-certificates debootstrap" in result.stderr
    assert programs(calls) == ["build_root"]


def test_nothing_is_built_when_the_packages_cannot_be_installed(bootstrap):
    result, calls = bootstrap("ID=fedora", failing=["dnf"])
    assert result.returncode != 0 and programs(calls) == ["dnf"]


def test_a_release_is_built_in_the_root_on_debian_13_too(bootstrap, folder):
    result, calls = bootstrap("ID=debian\nVERSION_ID=13", "dist")
    assert (calls[-1], result.stdout) == (
        "build_root archive deb rpm",
        f"{folder}/build/mlstack.tar.gz\n",
    )
    assert bootstrap("ID=fedora", "deb")[1][-1] == "build_root deb"


@pytest.mark.parametrize(("command", "said"), [("dist zip", "no zip"), ("test", "Debian 12 or")])
def test_what_cannot_be_done_is_refused_before_anything_is_installed(bootstrap, command, said):
    result, calls = bootstrap("ID=fedora", command)
    assert (result.returncode, calls) == (2, []) and said in result.stderr


def test_the_rows_that_other_distros_use_have_every_column():
    lines = (ROOT / "policy/packaging/packages.txt").read_text().splitlines()
    heading, *rows = [line.split() for line in lines if line and not line.startswith("#")]
    for row in rows:
        assert len(row) == (len(heading) if row[0] in ("root", "run", "x86_64", "service") else 2)
