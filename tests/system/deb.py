"""The Debian package, other versions of it, and a container to install them in."""

import atexit
import contextlib
import functools
import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support.daemon import BUILD, ROOT
from tests.system import container

APT = ["env", "DEBIAN_FRONTEND=noninteractive", "apt-get", "-y", "--allow-downgrades"]


def scratch():
    folder = Path(tempfile.mkdtemp(prefix="mlstack-deb-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def built():
    """The package as `./bootstrap deb` makes it, but less compressed."""
    container.debian_release()
    env = {key: value for key, value in os.environ.items() if not key.startswith("DEB")}
    env["DPKG_DEB_COMPRESSOR_LEVEL"] = "0"
    command = [ROOT / "policy/packaging/debian/build.sh", BUILD, scratch()]
    return Path(subprocess.check_output(command, env=env, text=True).strip())


def field(package, name):
    return subprocess.check_output(["dpkg-deb", "--field", package, name], text=True).strip()


@functools.cache
def _unpacked():
    tree = scratch() / "tree"
    subprocess.run(["dpkg-deb", "--raw-extract", built(), tree], check=True)
    return tree


def repacked(version, edit=lambda tree: None):
    """The package under another version, after `edit` has had the folder of its files.

    The maintainer scripts are in DEBIAN there. The programs still report the version of the build.
    """
    folder = scratch()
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
    """A container, yet to be booted, with only systemd and what the package depends on."""
    depends = [each.split()[0] for each in field(built(), "Depends").split(",")]
    with container.copy_of(container.image_with(["systemd-sysv", "passwd", *depends])) as box:
        yield box


def install(box, package):
    """Installs, upgrades or downgrades with apt, in a booted container."""
    shutil.copy(package, box.root / "srv")
    return box.run(*APT, "install", f"/srv/{package.name}")
