"""The Debian package, other versions of it, and a container to install them in."""

import contextlib
import functools
import hashlib
import re
import shutil
import subprocess

from tests.system import container, release

APT = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-y", "--allow-downgrades"]
APT += ["--no-install-recommends"]


def built():
    return release.built("deb")


def field(package, name):
    return subprocess.check_output(["dpkg-deb", "--field", package, name], text=True).strip()


@functools.cache
def _unpacked():
    tree = release.scratch() / "tree"
    subprocess.run(["dpkg-deb", "--raw-extract", built(), tree], check=True)
    return tree


def repacked(version, edit=lambda tree: None):
    """The package under another version, after `edit` has had the folder of its files.

    The maintainer scripts are in DEBIAN there. The programs still report the version of the build.
    """
    folder = release.scratch()
    tree = shutil.copytree(_unpacked(), folder / "tree", symlinks=True)
    control = tree / "DEBIAN/control"
    control.write_text(re.sub(r"(?m)^Version: .*", f"Version: {version}", control.read_text()))
    edit(tree)
    files = [path for path in tree.rglob("*") if path.is_file() and path.parent != control.parent]
    sums = (f"{hashlib.md5(f.read_bytes()).hexdigest()}  {f.relative_to(tree)}\n" for f in files)
    (tree / "DEBIAN/md5sums").write_text("".join(sums))
    package = folder / f"mlstack_{version}_{field(built(), 'Architecture')}.deb"
    subprocess.run(["dpkg-deb", "-Znone", "-b", tree, package], check=True, capture_output=True)
    shutil.rmtree(tree)
    return package


@contextlib.contextmanager
def without_mlstack():
    """A container, yet to be booted, with only systemd, polkit and Python."""
    packages = ["systemd-sysv", "passwd", "dbus", "polkitd", "python3"]
    with container.copy_of(container.image_with(packages)) as box:
        yield box


def install(box, package):
    """Installs, upgrades or downgrades with apt, in a booted container."""
    shutil.copy(package, box.root / "srv")
    return box.run(*APT, "install", f"/srv/{package.name}")
