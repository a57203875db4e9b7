"""What ./bootstrap asks of each distro's package manager. Stand-ins record it, and do nothing."""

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
PROGRAMS = ["apt-get", "dpkg-query", "dnf", "zypper", "rpm", "pacman", "cmake", "ninja"]
APT = "apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300"
DNF = "dnf install -y --setopt=install_weak_deps=False"
PACMAN = "pacman -S --needed --noconfirm"
ZYPPER = "zypper --non-interactive install --no-recommends"
DISTROS = {
    "ID=debian": (APT, {"g++", "libsdbus-c++-dev", "python3-venv", "clang-22"}),
    "ID=ubuntu\nID_LIKE=debian": (APT, {"g++", "libsdbus-c++-dev", "clang-20"}),
    'ID=pop\nID_LIKE="ubuntu debian"': (APT, {"g++", "clang-20"}),
    "ID=fedora": (DNF, {"gcc-c++", "libstdc++-static", "grpc-plugins", "json-devel", "clang"}),
    "ID=arch": (PACMAN, {"gcc", "ninja", "sdbus-cpp", "python", "clang"}),
    "ID=cachyos\nID_LIKE=arch": (PACMAN, {"gcc"}),
    'ID="opensuse-tumbleweed"\nID_LIKE="opensuse suse"': (ZYPPER, {"sqlite3-devel", "gpg2"}),
}


@pytest.fixture
def bootstrap(folder):
    """Runs a copy of the script on a distro, and gives the result and the commands that it ran."""
    shutil.copy(ROOT / "bootstrap", folder)
    shutil.copytree(ROOT / "policy", folder / "policy")
    (tools := folder / "bin").mkdir()
    for name in PROGRAMS:
        (tools / name).write_text(STAND_IN)
        (tools / name).chmod(0o755)

    def run(release, command="build", present=(), failing=()):
        (folder / "os-release").write_text(release)
        for name, lines in {"present": present, "failing": failing, "calls": ()}.items():
            (tools / name).write_text("\n".join(lines))
        script = 'mount --bind os-release /etc/os-release && exec ./bootstrap "$0"'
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


@pytest.mark.parametrize("release", DISTROS)
def test_each_distro_is_asked_for_its_own_names_and_only_for_what_is_missing(bootstrap, release):
    installer, expected = DISTROS[release]
    result, calls = bootstrap(release, present=["cmake"])
    assert result.returncode == 0, result.stderr
    assert programs(calls)[-2:] == ["cmake", "ninja"]
    assert set(programs(calls)[:-2]) == {installer.split()[0]}
    names = asked_for(calls, installer)
    assert names >= {"bubblewrap", *expected}
    assert not names & {"cmake", "zsh", "debhelper"}
    assert all(name[0].isalpha() for name in names)
    assert installer == APT or not [name for name in names if name.endswith("-dev")]

    assert programs(bootstrap(release, present=["everything"])[1]) == ["cmake", "ninja"]


def test_the_length_of_a_first_build_is_announced(bootstrap, folder):
    assert "the first build takes about" in bootstrap("ID=debian")[0].stderr
    (folder / "build/bin").mkdir(parents=True)
    (folder / "build/bin/mlstackd").touch()
    assert "first build" not in bootstrap("ID=debian")[0].stderr


def test_a_failed_build_fails_the_command(bootstrap):
    assert bootstrap("ID=debian", failing=["ninja"])[0].returncode != 0


def test_a_package_that_the_distro_lacks_is_left_to_the_user(bootstrap):
    result, calls = bootstrap("ID=arch")
    assert "prometheus-cpp is not in this distro's own repositories" in result.stderr
    assert "prometheus-cpp" not in asked_for(calls, PACMAN)
    assert "prometheus-cpp" not in bootstrap("ID=arch", present=["prometheus-cpp"])[0].stderr


@pytest.mark.parametrize("release", ["ID=gentoo", "NAME=Linux"])
def test_an_unknown_distro_is_told_debians_names_and_still_builds(bootstrap, release):
    result, calls = bootstrap(release)
    assert "equivalents of these yourself" in result.stderr and "libgrpc++-dev" in result.stderr
    assert programs(calls) == ["cmake", "ninja"]


def test_nothing_is_built_when_the_packages_cannot_be_installed(bootstrap):
    result, calls = bootstrap("ID=fedora", failing=["dnf"])
    assert result.returncode != 0 and programs(calls) == ["dnf"]


def test_a_deb_is_refused_on_other_distros_before_anything_is_built(bootstrap):
    result, calls = bootstrap("ID=fedora", "deb")
    assert (result.returncode, calls) == (2, [])
    assert "only on Debian or Ubuntu" in result.stderr


def test_every_row_of_the_table_has_every_column():
    lines = (ROOT / "policy/packaging/packages.txt").read_text().splitlines()
    heading, *rows = [line.split() for line in lines if line and not line.startswith("#")]
    assert [row for row in rows if len(row) != len(heading)] == []


def test_the_packages_that_an_installed_mlstack_needs_include_a_compiler():
    """The .deb depends on the group `run`, and not on `build`."""
    rows = [
        line.split() for line in (ROOT / "policy/packaging/packages.txt").read_text().splitlines()
    ]
    assert {"g++", "python3-dev"} <= {row[1] for row in rows if row[:1] == ["run"]}
