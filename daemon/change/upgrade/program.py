"""Puts one release of mlstack in the place of another, in a way that can be taken back.

All that `revert` needs is on disk after `prepare`, so that a later process can go back.
"""

from __future__ import annotations

import abc
import json
import os
import re
import shutil
import subprocess
import tarfile
import time
from pathlib import Path


class Failure(Exception):
    pass


def run(*command: str | Path, timeout: float | None = None) -> str:
    environment = {**os.environ, "DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C.UTF-8"}
    words = [str(word) for word in command]
    done = subprocess.run(words, env=environment, capture_output=True, timeout=timeout)
    output, errors = (text.decode(errors="replace") for text in (done.stdout, done.stderr))
    if done.returncode != 0:
        raise Failure(f"`{' '.join(words[:2])}` failed: {(errors or output).strip()[-600:]}")
    return output


def run_when_unlocked(busy: str, *command: str | Path) -> None:
    """Runs dpkg or rpm, which do not wait for their locks. `busy` is a part of that complaint."""
    deadline = time.monotonic() + 600
    while True:
        try:
            run(*command)
            return
        except Failure as error:
            if busy not in str(error) or time.monotonic() > deadline:
                raise
            time.sleep(1)


def put(source: Path, target: Path) -> None:
    """Copies a file with an atomic rename, since the target may be a running program."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.new")
    partial.unlink(missing_ok=True)
    # copy2 would also copy the state folder's SELinux label, which systemd refuses to run.
    shutil.copy(source, partial, follow_symlinks=False)
    times = source.lstat()
    os.utime(partial, ns=(times.st_atime_ns, times.st_mtime_ns), follow_symlinks=False)
    partial.replace(target)


def write(target: Path, text: str, mode: int = 0o600) -> None:
    """Writes a file atomically: after a power cut it has the old text, or all of the new."""
    partial = target.with_name(f".{target.name}.new")
    with partial.open("w") as file:
        os.fchmod(file.fileno(), mode & 0o777)
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(target)
    folder = os.open(target.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


def files_below(top: Path) -> list[Path]:
    return [each.relative_to(top) for each in top.rglob("*") if each.is_symlink() or each.is_file()]


class Release(abc.ABC):
    @abc.abstractmethod
    def prepare(self, daemon: Path) -> None:
        """Checks the download and saves what `revert` needs. It changes nothing installed."""

    @abc.abstractmethod
    def install(self) -> None: ...

    @abc.abstractmethod
    def revert(self) -> None: ...

    def confirm(self) -> None:  # noqa: B027  # Most kinds have nothing left to do.
        """Runs once the new daemon has passed its checks. There is then no going back."""


class Deb(Release):
    """A .deb release. The installed package is repacked for `revert`, as its file may be gone."""

    def __init__(self, folder: Path) -> None:
        self.new, self.old = folder / "new.deb", folder / "old.deb"
        self.status = folder / "old.status"

    def prepare(self, _daemon: Path) -> None:
        if run("dpkg-deb", "--field", self.new, "Package").strip() != "mlstack":
            raise Failure("the release is not a package of mlstack")
        tree = self.old.with_name("old")
        for line in run("dpkg-query", "--listfiles", "mlstack").splitlines():
            if line.startswith("/") and os.path.lexists(line) and not os.path.isdir(line):
                put(Path(line), tree / line[1:])
        (tree / "DEBIAN").mkdir()
        status = run("dpkg-query", "--status", "mlstack")
        self.status.write_text(status)
        fields = re.sub(r"(?m)^(Status|Conffiles|Config-Version):.*\n( .*\n)*", "", status)
        (tree / "DEBIAN/control").write_text(fields)
        for name in run("dpkg-query", "--control-list", "mlstack").split():
            (tree / "DEBIAN" / name).write_text(
                run("dpkg-query", "--control-show", "mlstack", name)
            )
            (tree / "DEBIAN" / name).chmod(0o755)
        run("dpkg-deb", "-Znone", "--build", tree, self.old)
        shutil.rmtree(tree)

    def install(self) -> None:
        options = ["-oDPkg::Lock::Timeout=600", "-oDpkg::Options::=--force-confold"]
        run("apt-get", "install", "-y", "--no-remove", *options, self.new)

    def revert(self) -> None:
        # Use dpkg, since apt refuses to act beside a half-configured package.
        if run("dpkg-query", "--status", "mlstack") != self.status.read_text():
            run_when_unlocked("locked by another", "dpkg", "--force-confold", "--install", self.old)


class Archive(Release):
    """The archive of a release, or a tar of what `cmake --install` puts below DESTDIR."""

    def __init__(self, folder: Path) -> None:
        self.new, self.old = folder / "new", folder / "old"
        self.download, self.listing = folder / "new.archive", folder / "files.json"

    def unpack(self) -> None:
        """Fills `new` with the files as they will lie below the root folder."""
        with tarfile.open(self.download) as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(self.new)
        for setup in list(self.new.glob("mlstack-*/sbin/mlstack-setup")):
            top = setup.parent.parent.rename(self.new.with_name("new.top"))
            run("env", f"DESTDIR={self.new}", "bash", top / "sbin/mlstack-setup", "install")
            shutil.rmtree(top)

    def prepare(self, daemon: Path) -> None:
        self.unpack()
        self.listing.write_text(json.dumps([str(file) for file in files_below(self.new)]))
        # /usr/local is a link on immutable distros, and /usr/sbin on Fedora.
        if daemon not in [("/" / file).resolve() for file in self.files()]:
            raise Failure(f"the release has no {daemon}: it was built for another prefix")
        for file in self.files():
            if os.path.lexists("/" / file):
                put("/" / file, self.old / file)

    def files(self) -> list[Path]:
        return [Path(name) for name in json.loads(self.listing.read_bytes())]

    def install(self) -> None:
        for file in self.files():
            put(self.new / file, "/" / file)

    def revert(self) -> None:
        for file in self.files():
            if os.path.lexists(self.old / file):
                put(self.old / file, "/" / file)
            else:
                ("/" / file).unlink(missing_ok=True)
                ("/" / file).with_name(f".{file.name}.new").unlink(missing_ok=True)


class Rpm(Archive):
    """An .rpm release. rpm cannot repack what is installed, so it could not go back.

    The files are therefore switched as an archive's are, and rpm is told once they work.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__(folder)
        self.package = folder / "new.rpm"

    def unpack(self) -> None:
        if run("rpm", "--query", "--package", "--qf=%{NAME}", self.package) != "mlstack":
            raise Failure("the release is not a package of mlstack")
        run("rpm", "--upgrade", "--test", self.package)
        only_files = ["--nodeps", "--noscripts", "--noplugins", "--dbpath=/database"]
        self.new.mkdir()
        run("rpm", "--install", f"--root={self.new}", *only_files, self.package)
        shutil.rmtree(self.new / "database")

    def confirm(self) -> None:
        try:
            run_when_unlocked("transaction lock", "rpm", "--upgrade", self.package)
        except Failure as error:
            raise Failure(
                f"the new daemon is running, but rpm has not recorded it: {error}. "
                f"Run `sudo rpm --upgrade {self.package}`"
            ) from None
