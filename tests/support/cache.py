"""Folders that take long to make, and so are kept from one run of the tests to the next."""

import fcntl
import subprocess
import tempfile
from pathlib import Path

CACHE = Path("/var/cache/mlstack-tests")


def cached(name, fill):
    """Returns the folder of that name. The first process to ask calls `fill` on an empty one."""
    path = CACHE / name
    CACHE.mkdir(exist_ok=True)
    with (CACHE / f"{name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not path.exists():
            partial = Path(tempfile.mkdtemp(dir=CACHE))
            fill(partial)
            partial.chmod(0o755)
            partial.rename(path)
    return path


def mmdebstrap(*arguments):
    options = ["--quiet", '--aptopt=Acquire::Check-Valid-Until "false"']
    subprocess.run(["mmdebstrap", *options, *arguments], check=True)


def debian_mirror():
    query = ["apt-get", "indextargets", "--format", "$(REPO_URI)", "Label: Debian"]
    mirrors = subprocess.check_output(query, text=True).split()
    if not mirrors:
        raise FileNotFoundError("apt knows no mirror of Debian")
    return mirrors[0]
