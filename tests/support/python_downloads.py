"""Serves conda-forge's Python in the place of those that uv downloads."""

import io
import json
import platform
import subprocess
import tarfile

from tests.support.daemon import CONDA
from tests.support.packages import Dist

SKIPPED = ("/site-packages/", "/test/", "/idlelib/", "/config-3", "/__pycache__")
LIBRARIES = ("bz2", "crypto", "expat", "ffi", "lzma", "ssl", "uuid", "z")


def version():
    code = "import platform; print(platform.python_version())"
    return subprocess.check_output([CONDA / "bin/python3.12", "-c", code], text=True).strip()


def offer(index):
    """Adds the download to the index, and returns the variable that makes uv take it."""
    libraries = [path for name in LIBRARIES for path in CONDA.glob(f"lib/lib{name}.so.*")]
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w:gz", compresslevel=0) as tar:
        for path in [CONDA / "bin/python3.12", CONDA / "lib/python3.12", *libraries]:
            tar.add(
                path,
                f"python/{path.relative_to(CONDA)}",
                filter=lambda entry: None if any(s in entry.name for s in SKIPPED) else entry,
            )
    entry = {
        **{"name": "cpython", "os": "linux", "libc": "gnu", "prerelease": "", "variant": None},
        **dict(zip(["major", "minor", "patch"], map(int, version().split(".")), strict=True)),
        "arch": {"family": platform.machine(), "variant": None},
        "url": f"{index.origin}/files/python.tar.gz",
        "sha256": None,
    }
    listing = json.dumps({f"cpython-{version()}-linux-{platform.machine()}-gnu": entry})
    index.add(Dist("python", "python.tar.gz", data.getvalue()))
    index.add(Dist("list", "list.json", listing.encode()))
    return {"UV_PYTHON_DOWNLOADS_JSON_URL": f"{index.origin}/files/list.json"}
