"""Plans for the system's packages. Every command here is a dry run."""

import pytest

from tests.support import sysroot

UBUNTU = 'ID=ubuntu\nID_LIKE=debian\nVERSION_ID="24.04"'
ROCKY = 'ID=rocky\nID_LIKE="rhel centos fedora"\nVERSION_ID="9.4"'
SLES = 'ID=sles\nID_LIKE=suse\nVERSION_ID="15.6"'
STABLE = ["rocm", "--channel", "stable"]
FINGERPRINT = "0123456789ABCDEF" * 2 + "01234567"
UNBOUND = sysroot.Card(sysroot.RX9070XT.device, None, driver="")


@pytest.fixture
def host(start, folder):
    """Starts a daemon on that distro, which looks for a system ROCm only in the folder."""

    def make(release=UBUNTU, cards=(sysroot.RAPHAEL, sysroot.RX7900XTX), wsl=False):
        root = sysroot.build(folder / "machine", cards)
        sysroot.write(root / "etc/os-release", release)
        sysroot.write(root / "proc/sys/kernel/osrelease", "6.8.0-45-generic")
        if wsl:
            sysroot.write(root / "dev/dxg", "")
        daemon = start(sysroot=root)
        daemon.table("runtimes", sdks=[folder / "opt/rocm*"])
        return daemon

    return make


def plan(daemon, *args, **options):
    return daemon.json("install", "--dry-run", *args, **options)["system"]


def steps(daemon, *args, **options):
    return "\n".join(plan(daemon, *args, **options)["steps"])


def refusal(daemon, *args, **options):
    return daemon.refuses("install", "--dry-run", *args, **options)


def choice(value):
    return {"INSTALL_ROCM_PRESEEDED_CHOICE": value}


def test_a_plan_is_guarded_and_says_that_rollback_does_not_cover_it(host):
    daemon = host()
    planned = plan(daemon, *STABLE)
    assert (planned["risk"], planned["components"]) == ("guarded", ["rocm"])
    assert any("rollback" in notice for notice in planned["notices"])
    shown = daemon.run("install", "--dry-run", *STABLE)
    assert "guarded" in shown.stdout and "rollback" in shown.stderr
    assert all(step in shown.stdout for step in planned["steps"])
    assert "CA8BB4727A47B4D09B4EE8969386B48A1A693C5C" in planned["steps"][0]


@pytest.mark.parametrize(
    ("release", "words"),
    [
        (UBUNTU, ["apt/7.2.4 noble main", "signed-by=", "Pin-Priority", "apt-get"]),
        (ROCKY, ["el9/7.2.4", "gpgcheck=1", "dnf -y"]),
        (SLES, ["zyp/7.2.4", "gpgcheck=1", "zypper --non-interactive"]),
        ("ID=arch", ["pacman -S --needed"]),
    ],
    ids=["apt", "dnf", "zypper", "pacman"],
)
def test_each_distro_gets_its_own_repository_and_package_manager(host, release, words):
    planned = steps(host(release), *STABLE)
    assert all(word in planned for word in words) and planned.endswith(" rocm-hip-sdk"), planned


def test_the_preseeded_choice_picks_the_channel_unless_one_is_given(host):
    daemon = host()
    daemon.table("repository.rocm-10", fingerprints=[FINGERPRINT])
    for value, word in {"1": "apt/6.4.3", "2": "apt/7.2.4", "3": "amdrocm10"}.items():
        assert word in steps(daemon, "rocm-system", env=choice(value))
    assert "apt/6.4.3" in steps(daemon, "rocm", env=choice("1"))
    assert "apt/7.2.4" in steps(daemon, *STABLE, env=choice("1"))


@pytest.mark.parametrize("value", ["0", "4", "stable"])
def test_a_preseeded_choice_that_is_not_on_the_menu_is_refused(host, value):
    daemon = host()
    error = refusal(daemon, "rocm", env=choice(value), status=2)
    assert f"INSTALL_ROCM_PRESEEDED_CHOICE is `{value}`" in error and "2 (stable)" in error
    assert "openmpi" in steps(daemon, "mpi-system", env=choice(value))


def test_rocm_10_needs_a_fingerprint_from_the_site(host):
    daemon = host()
    error = refusal(daemon, "rocm-system", "--channel", "latest")
    assert "no fingerprint" in error and "repository.rocm-10.fingerprints" in error
    daemon.table("repository.rocm-10", fingerprints=[FINGERPRINT.lower()])
    planned = steps(daemon, "rocm-system")
    assert FINGERPRINT in planned and "-gfx1100" in planned and "gfx1036" not in planned
    assert "-gfx942" in steps(daemon, "rocm-system", "--target", "gfx942")


def test_a_rocm_that_is_there_is_used_if_it_is_the_channels(host, folder):
    daemon = host()
    sysroot.write(folder / "opt/rocm-7.2.1/.info/version", "7.2.1-43")
    sysroot.write(folder / "opt/rocm-7.2.1/bin/hipcc", "")
    assert plan(daemon, *STABLE)["steps"] == []
    legacy = ["rocm", "--channel", "legacy"]
    assert "another release of ROCm" in refusal(daemon, *legacy)
    assert "apt/6.4.3" in steps(daemon, *legacy, "--force")


def test_a_driver_that_works_is_kept_unless_forced(host):
    daemon = host()
    said = daemon.run("install", "--dry-run", "amdgpu-driver").stderr
    assert "the kernel's driver serves every GPU" in said and "--force" in said
    assert plan(daemon, "amdgpu-driver")["steps"] == []
    assert "amdgpu-dkms linux-headers-6.8.0-45-generic" in steps(daemon, "amdgpu-driver", "--force")


def test_a_card_without_a_driver_gets_one(host):
    assert "amdgpu-dkms" in steps(host(cards=[UNBOUND]), "amdgpu-drivers")


def test_wsl2_gets_no_kernel_driver_even_by_force(host):
    daemon = host(cards=[], wsl=True)
    for flags in ([], ["--force"]):
        error = refusal(daemon, "amdgpu-driver", *flags)
        assert "WSL2" in error and "Windows" in error
    assert "dkms" not in steps(daemon, *STABLE)


@pytest.mark.parametrize(
    "release", ["ID=nixos", "ID=steamos\nID_LIKE=arch", "ID=fedora\nOSTREE_VERSION=41.1"]
)
def test_an_immutable_distro_gets_advice(host, release):
    error = refusal(host(release), *STABLE)
    assert "not meant to have its packages changed" in error and "container" in error


@pytest.mark.parametrize("release", ["ID=homemade", 'ID=ubuntu\nVERSION_ID="18.04"'])
def test_a_distro_that_the_catalog_lacks_is_refused(host, release):
    error = refusal(host(f"{release}\nPRETTY_NAME=Mine"), *STABLE)
    assert "no packages of it for Mine" in error and "site catalog" in error
