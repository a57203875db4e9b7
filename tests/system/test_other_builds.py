"""The checkout is built on a distro too old to compile it, and on one with the newest libraries."""

import contextlib
import platform
import re
import shutil
import subprocess

import pytest

from tests.support.cache import CACHE, cached, debian_mirror, mmdebstrap
from tests.support.daemon import ROOT, UV, network_env, toml
from tests.support.index import Index
from tests.support.packages import wheel
from tests.system import bare_machine, container

pytestmark = pytest.mark.distros

HOUR = 3600
# Experimental's gRPC is built with sid's Abseil, and not with experimental's.
NEWEST = "libgrpc++-dev libgrpc-dev protobuf-compiler-grpc protobuf-compiler libprotobuf-dev "
NEWEST += "libabsl-dev/sid"
# The tests of Windows and of the HTML report would add a gigabyte, and use no gRPC of their own.
NOT_IN_SID = {"chromium", "wine", "wine64", "g++-mingw-w64-x86-64-posix", "libamdhip64-5"}
NOT_IN_SID |= {"lintian", "systemd-container", "fonts-dejavu-core", "espeak-ng"}


def copy_checkout(folder):
    script = 'git ls-files -z -co --exclude-standard | tar -c --null -T- | tar -x -C "$0"'
    folder.mkdir(parents=True, exist_ok=True)
    subprocess.run(["sh", "-c", script, folder], cwd=ROOT, check=True)


def test_on_debian_11_bootstrap_builds_in_its_own_root_and_installs_a_component():
    packages = ["systemd-sysv", "dbus", "policykit-1", "sudo", "ca-certificates"]
    with (
        container.copy_of(container.image_with(packages, "bullseye")) as box,
        contextlib.closing(Index(wheel("demo", "1.0.0"))) as index,
    ):
        for name in ("resolv.conf", "hosts"):
            shutil.copy(f"/etc/{name}", box.root / "etc")
        shutil.copy(UV, box.root / "usr/local/bin")
        # A container on this machine's network may not make network namespaces.
        config = {"pypi_index": index.url, "allow_unsandboxed": True}
        box.write("/etc/mlstack/mlstackd.toml", toml(config))
        box.write("/etc/mlstack/catalog.d/demo.toml", bare_machine.DEMO)
        box.write("/etc/sudoers.d/alice", "alice ALL=NOPASSWD: ALL\n")
        copy_checkout(box.root / "home/alice/mlstack")
        box.boot(private_network=False)
        box.run("sh", "-ec", "useradd --user-group alice; chown -R alice: /home/alice")
        proxies = [f"{name}={url}" for name, url in network_env().items() if "proxy" in name]
        # This container has a network, and no test may ask GitHub for a Python.
        bootstrap = [
            *proxies,
            "UV_PYTHON_INSTALL_MIRROR=file:///nowhere",
            "/home/alice/mlstack/bootstrap",
        ]

        said = box.run(
            *bootstrap, "install", "demo", "--python=3.9", user="alice", timeout=HOUR
        ).stderr
        assert "in a Debian 12 build root" in said.splitlines()[0]
        assert bare_machine.demo_version(box, "alice") == "1.0.0"
        box.run("/home/alice/mlstack/build/bin/mlstack", "status", user="alice")
        made = box.run(*bootstrap, "dist", user="alice", timeout=HOUR).stdout.split()
        assert [name.rpartition(".")[2] for name in made[:3]] == ["gz", "deb", "rpm"]
        box.run("env", "-C", "/home/alice/mlstack/build", "sha256sum", "--check", "SHA256SUMS")
        assert box.run("find", "/home/alice", "!", "-user", "alice").stdout == ""
        box.run(*bootstrap, "uninstall", "--purge", user="alice")
        assert not list(box.root.glob("usr/local/*bin/mlstack*"))
        assert not (box.root / "var/cache/mlstack-build").exists()


def make_sid(folder):
    rows = [
        line.split() for line in (ROOT / "policy/packaging/packages.txt").read_text().splitlines()
    ]
    groups = ("build", "run", "service", "kernels", "test", platform.machine())
    packages = {row[1] for row in rows if row and row[0] in groups} - NOT_IN_SID
    upgrade = f"apt-get install -y -qq --no-install-recommends -t experimental {NEWEST} >/dev/null"
    mmdebstrap(
        *("--mode=root", "--variant=apt", "--dpkgopt=force-unsafe-io"),
        f"--include={','.join(sorted(packages))}",
        f'--customize-hook=chroot "$1" {upgrade}',
        "sid",
        folder,
        *(f"deb {debian_mirror()} {suite} main" for suite in ("sid", "experimental")),
    )


def test_on_sid_it_builds_with_the_newest_shared_grpc_and_passes_its_tests():
    root = cached("sid-experimental", make_sid)
    # The path is the same inside, since conda-forge's programs know where they are.
    checkout = root / ROOT.relative_to("/")
    copy_checkout(checkout)
    inside = ["bwrap", "--cap-add", "ALL", "--bind", root, "/", "--dev-bind", "/dev", "/dev"]
    inside += ["--proc", "/proc", "--chdir", ROOT, "--setenv", "PATH", "/usr/sbin:/usr/bin"]
    for path in ["/sys", CACHE, *ROOT.glob("build/conda*")]:
        inside += ["--bind", path, path]
    for path in ("/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs/ca-certificates.crt"):
        inside += ["--ro-bind", path, path]

    def run(command):
        subprocess.run([*inside, "sh", "-ec", command], check=True)

    run("cmake --fresh -B build -G Ninja -DMLSTACK_TESTS=ON; ninja -C build -j2")
    loaded = subprocess.check_output([*inside, "ldd", "build/bin/mlstackd"], text=True)
    [minor] = re.findall(r"libgrpc\+\+\.so\.1\.(\d+) =>", loaded)
    assert int(minor) >= 83 and "unsecure" not in loaded and "libelf.so" in loaded
    run("ctest --test-dir build --output-on-failure -j2")
    run("python3 -m venv build/tools; build/tools/bin/pip install -q -r tests/requirements.txt")
    left_out = "--ignore tests/e2e/windows --ignore tests/e2e/probes/test_report.py"
    run(f"build/tools/bin/python -B -m pytest -n 3 --dist loadfile tests/e2e {left_out}")
