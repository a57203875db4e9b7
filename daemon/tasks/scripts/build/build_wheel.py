"""Builds ./built.whl from a source archive (PEP 517), with no network.

The arguments are the archive and the requirements that this Python has. If the build needs more,
this script reports all that it needs and fails, to be run again in a venv that has them.
"""

import importlib
import json
import os
import sys
import tarfile
import zipfile
from pathlib import Path
from typing import Any

DEFAULT_BUILD_SYSTEM = {
    "requires": ["setuptools>=40.8.0"],
    "build-backend": "setuptools.build_meta:__legacy__",
}

provided = sys.argv[2:]


def need(requirements: list[str]) -> None:
    if set(requirements) <= set(provided):
        return
    for requirement in dict.fromkeys(provided + requirements):
        print("mlstack-report:", json.dumps({"build_requires": requirement}), flush=True)
    sys.exit(1)


def unpack(archive: str, folder: Path) -> Path:
    # A hostile archive is contained by the sandbox, not by this function: its code runs next
    # anyway.
    if zipfile.is_zipfile(archive):
        with zipfile.ZipFile(archive) as zipped:
            zipped.extractall(folder)
    else:
        with tarfile.open(archive) as tar:
            tar.extraction_filter = getattr(tarfile, "tar_filter", None)
            tar.extractall(folder)
    tops = list(folder.iterdir())
    return tops[0] if len(tops) == 1 and tops[0].is_dir() else folder


def read_build_system() -> dict[str, Any]:
    if not Path("pyproject.toml").exists():
        return DEFAULT_BUILD_SYSTEM
    reader = "tomllib" if sys.version_info >= (3, 11) else "tomli"
    if reader == "tomli":
        need([reader])
    project = importlib.import_module(reader).loads(Path("pyproject.toml").read_text("utf-8-sig"))
    return {**DEFAULT_BUILD_SYSTEM, **project.get("build-system", {})}


def load_backend(build_system: dict[str, Any]) -> Any:
    sys.path[:0] = map(os.path.abspath, build_system.get("backend-path", []))
    module, _, attributes = build_system["build-backend"].partition(":")
    backend: Any = importlib.import_module(module)
    for attribute in filter(None, attributes.split(".")):
        backend = getattr(backend, attribute)
    return backend


def build(output: Path, ask: bool = True) -> Path:
    """Builds the current folder's project. With `ask`, first requests its build requirements."""
    build_system = read_build_system()
    need(build_system["requires"] if ask else [])
    backend = load_backend(build_system)
    if ask and hasattr(backend, "get_requires_for_build_wheel"):
        need(list(backend.get_requires_for_build_wheel(None)))
    return output / str(backend.build_wheel(str(output), None, None))


def main() -> None:
    output = Path.cwd()
    os.chdir(unpack(sys.argv[1], output / "source"))
    build(output).rename(output / "built.whl")


if __name__ == "__main__":
    main()
