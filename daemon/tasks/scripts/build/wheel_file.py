"""Writes a wheel under the name, the version and the requirements that the plan was made with."""

from __future__ import annotations

import email.parser
import shutil
import zipfile
from pathlib import Path
from typing import IO


class Wheel:
    def __init__(self, path: Path, name: str, version: str, requires: list[str]) -> None:
        self.module = name.replace("-", "_")
        self.requires = list(requires)
        self.scripts: dict[str, str] = {}
        self.headers = [("Metadata-Version", "2.1"), ("Name", name), ("Version", version)]
        self._stem = f"{self.module}-{version}"
        self._zip = zipfile.ZipFile(path, "w")

    def __enter__(self) -> Wheel:
        return self

    def __exit__(self, *_: object) -> None:
        info = f"{self._stem}.dist-info"
        headers = self.headers + [("Requires-Dist", each) for each in self.requires]
        self.add(f"{info}/METADATA", "".join(f"{k}: {v}\n" for k, v in headers).encode())
        if f"{info}/WHEEL" not in self._zip.namelist():
            self.add(
                f"{info}/WHEEL", b"Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-any\n"
            )
        if lines := "".join(f"{name} = {target}\n" for name, target in self.scripts.items()):
            self.add(f"{info}/entry_points.txt", f"[console_scripts]\n{lines}".encode())
        self.add(f"{info}/RECORD", b"")
        self._zip.close()

    def add(self, name: str, data: bytes) -> None:
        self._zip.writestr(zipfile.ZipInfo(name), data)

    def add_file(self, name: str, path: Path) -> None:
        with path.open("rb") as file:
            self._copy(name, file, path.stat().st_mode)

    def add_wheel(self, path: Path) -> None:
        """Copies in another wheel's contents, except for its version and requirements."""
        with zipfile.ZipFile(path) as built:
            for entry in built.infolist():
                top, _, rest = entry.filename.partition("/")
                name = entry.filename
                if top.endswith((".dist-info", ".data")):
                    name = f"{self._stem}.{top.rpartition('.')[2]}/{rest}"
                if top.endswith(".dist-info") and rest == "METADATA":
                    said = email.parser.BytesHeaderParser().parsebytes(built.read(entry))
                    kept = ("Summary", "Requires-Python", "License-Expression")
                    self.headers += [(key, str(said[key])) for key in kept if said[key]]
                elif not entry.is_dir() and not (top.endswith(".dist-info") and rest == "RECORD"):
                    with built.open(entry) as file:
                        self._copy(name, file, entry.external_attr >> 16)

    def _copy(self, name: str, file: IO[bytes], mode: int) -> None:
        entry = zipfile.ZipInfo(name)
        entry.external_attr = (0o100755 if mode & 0o100 else 0o100644) << 16
        with self._zip.open(entry, "w", force_zip64=True) as target:
            shutil.copyfileobj(file, target, 1 << 20)
