"""Imports an installed package by its distribution's name, to show that it loads."""

from __future__ import annotations

import importlib
import importlib.metadata
import re
from pathlib import PurePosixPath

# Folders that a careless wheel installs beside its real module.
_STRAYS = re.compile(r"_.*|tests?|testing|docs?|examples?|benchmarks?|scripts?|tools|setup|build")


def _squeezed(name: str) -> str:
    return re.sub(r"[-_.]", "", name).lower()


def modules_of(distribution: importlib.metadata.Distribution) -> list[str]:
    """Returns its outermost modules, the likeliest first. A namespace package is looked into."""
    found: set[tuple[str, ...]] = set()
    for file in distribution.files or []:
        path = PurePosixPath(file)
        if path.name == "__init__.py":
            found.add(path.parent.parts)
        elif len(path.parts) == 1 and path.suffix in (".py", ".so"):
            found.add((path.name.partition(".")[0],))
    outermost = {
        ".".join(parts)
        for parts in found
        if parts
        and all(part.isidentifier() for part in parts)
        and not _STRAYS.fullmatch(parts[0])
        and not any(parts[:length] in found for length in range(1, len(parts)))
    }
    # An editable install lists no module among its files.
    names = outermost or set((distribution.read_text("top_level.txt") or "").split())
    own = _squeezed(distribution.metadata["Name"])
    exact = [name for name in names if _squeezed(name) == own]
    public = (name for name in names if not _STRAYS.fullmatch(name))
    return exact or sorted(public, key=lambda name: (_squeezed(name) not in own, name))


def import_package(name: str) -> str:
    """Returns the module that was imported, or "" if the package has none.

    If no module is named for the package, any one of them will do. If none loads, this raises the
    error of the likeliest.
    """
    errors = []
    for module in modules_of(importlib.metadata.distribution(name)):
        try:
            importlib.import_module(module)
            return module
        except (Exception, SystemExit) as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return ""


if __name__ == "__main__":
    import os

    package = os.environ["MLSTACK_CHECK_PACKAGE"]
    print(f"{module} imports" if (module := import_package(package)) else "it has no module")
