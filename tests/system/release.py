"""The files of a release, as `./bootstrap dist` makes them, and a site that publishes them."""

import atexit
import functools
import hashlib
import json
import os
import platform
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from tests.support.daemon import BUILD, ROOT, toml
from tests.support.packages import Dist


def scratch():
    folder = Path(tempfile.mkdtemp(prefix="mlstack-release-"))
    folder.chmod(0o755)
    atexit.register(shutil.rmtree, folder)
    return folder


@functools.cache
def version():
    return subprocess.check_output([BUILD / "bin/mlstackd", "--version"], text=True).split()[1]


@functools.cache
def built(kind):
    """The archive, the deb or the rpm. The packages are not compressed."""
    if not (BUILD / "policy/packaging/notices").exists():
        pytest.skip("needs a release, which ./bootstrap test builds only on Debian 12")
    env = {key: value for key, value in os.environ.items() if not key.startswith("DEB")}
    command = [ROOT / "policy/packaging/release/pack.sh", BUILD, scratch(), kind]
    paths = subprocess.check_output(command, env={**env, "MLSTACK_COMPRESSION": "0"}, text=True)
    return Path(paths.splitlines()[0])


def with_version(program, new):
    """Returns the program's bytes with another version, which is one string in it."""
    data = program.read_bytes()
    assert f"{version()}\0".encode() in data
    return data.replace(f"{version()}\0".encode(), f"{new}\0".encode())


def unpack(archive, folder):
    subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
    return folder / archive.name.removesuffix(".tar.gz")


def archive_of_version(new):
    top = unpack(built("archive"), scratch())
    (top / "sbin/mlstackd").write_bytes(with_version(top / "sbin/mlstackd", new))
    subprocess.run(["tar", "-cf", "new.tar", top.name], cwd=top.parent, check=True)
    return top.parent / "new.tar"


class Publisher:
    """Serves a signed release list, and its files, from an index that has TLS."""

    def __init__(self, index):
        self.index, self.folder = index, scratch()
        key = self.tool("keygen", self.folder / "key").strip()
        self.settings = {"upgrade": {"url": f"{index.origin}/files/releases.toml", "keys": [key]}}

    @staticmethod
    def tool(*words):
        return subprocess.check_output([BUILD / "bin/mlstack-catalog", *words], text=True)

    def publish(self, version, file, kind="deb", sha256=None, sequence=None, system="linux"):
        data = file.read_bytes()
        row = {"url": file.name, "sha256": sha256 or hashlib.sha256(data).hexdigest()}
        (source := self.folder / "list").write_text(
            f'[release."{version}".{kind}.{system}-{platform.machine()}]\n{toml(row)}'
        )
        options = ["--key", self.folder / "key", f"--sequence={sequence or time.time_ns()}"]
        self.signed = self.tool("sign", "--releases", source, *options)
        self.index.add(Dist("mlstack", file.name, data))
        self.serve(self.signed)

    def serve(self, text):
        self.index.add(Dist("list", "releases.toml", text.encode()))


def ask(box, *words, **options):
    return json.loads(box.run("mlstack", *words, "--json", **options).stdout)
