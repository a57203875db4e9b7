"""Applies the `variables` and `loader` settings of a stack's components, at each start of Python.

No library is loaded until a program imports a module that needs it.
"""

from __future__ import annotations

import os
import sys

_SITE = os.path.dirname(os.path.abspath(__file__))


def _matches(patterns: list[str]) -> list[str]:
    import glob

    site = glob.escape(_SITE)
    return [path for pattern in patterns for path in sorted(glob.glob(f"{site}/{pattern}"))]


def _preload(module: str, patterns: list[str]) -> None:
    """Loads each library by its path. The dynamic loader then reuses it and searches no further."""
    import ctypes

    for pattern in patterns:
        # Further matches are copies of the same library under longer names.
        for library in _matches([pattern])[:1]:
            try:
                ctypes.CDLL(library)
            except OSError as error:
                raise ImportError(
                    f"{module} needs {library}, which cannot be loaded: {error}. "
                    "Run `mlstack doctor` to find the cause."
                ) from error


def _prepend_to_library_path(folders: list[str]) -> None:
    if folders:
        inherited = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        os.environ["LD_LIBRARY_PATH"] = ":".join(dict.fromkeys([*folders, *inherited]))


class _LibraryFinder:
    """An import hook that prepares for a module, and leaves finding it to the other hooks."""

    def __init__(self) -> None:
        self.pending: list[dict[str, list[str]]] = []

    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        due = [loader for loader in self.pending if name in loader["modules"]]
        for loader in due:
            _preload(name, loader["preload"])
            _prepend_to_library_path(_matches(loader["folders"]))
        if due:
            self.pending = [loader for loader in self.pending if loader not in due]


_finder = _LibraryFinder()


def apply(variables: list[list[str]], loaders: list[dict[str, list[str]]]) -> None:
    for name, value in variables:
        os.environ.setdefault(name, value)
    # Python reads a venv's .pth files twice.
    if loaders and _finder not in sys.meta_path:
        _finder.pending = loaders
        sys.meta_path.insert(0, _finder)
