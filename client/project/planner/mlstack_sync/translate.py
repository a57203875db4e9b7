"""Decides what becomes of each package on one stack, by the catalog's substitutes."""

from __future__ import annotations

import enum
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .project import GPU_BUILD, matches


class Demand(NamedTuple):
    """One requirement on a package."""

    name: str
    specifier: str
    # A line of the project, or a package and its version.
    by: str
    is_direct: bool = False

    def __str__(self) -> str:
        return f"{self.by} asks for {self.name}{self.specifier}"

    def as_need(self) -> str:
        return f"{self.by} needs {self.name}{self.specifier}"


class Kind(enum.Enum):
    # The stack has it, or a package that does its job.
    IN_STACK = enum.auto()
    # Another package takes its place in the venv.
    RENAMED = enum.auto()
    # It goes into the venv, perhaps from another index or within a range of versions.
    KEPT = enum.auto()
    LEFT_OUT = enum.auto()


@dataclass(frozen=True)
class Fate:
    kind: Kind
    # The package that does the job, or "".
    package: str
    row: Mapping[str, Any]

    def get(self, key: str) -> Any:
        return self.row.get(key) or ""


def left_out(reason: str, action: str = "unavailable") -> Fate:
    return Fate(Kind.LEFT_OUT, "", {"action": action, "reason": reason})


def plain(specifier: str) -> str:
    """Returns the range without any build's label, such as +cu124."""
    return GPU_BUILD.sub("", specifier)


def meets(version: str, specifier: str) -> bool:
    """Any build of a version meets a pin on that version, and so does its post-release."""
    allowed, parsed = SpecifierSet(plain(specifier)), Version(version)
    forms = [parsed, Version(parsed.public), Version(parsed.base_version)]
    return any(allowed.contains(each, prereleases=True) for each in forms)


def overlap(*specifiers: str) -> bool:
    """Whether one version could meet them all. If any does, one at or just above a bound does."""
    bounds = [
        each.version.rstrip(".*") for text in specifiers for each in SpecifierSet(plain(text))
    ]
    samples = ["0", *bounds, *(f"{Version(each).base_version}.0.0.1" for each in bounds)]
    return any(all(meets(sample, text) for text in specifiers) for sample in samples)


def is_below(version: str, specifier: str) -> bool:
    floors = (
        each.version.rstrip(".*")
        for each in SpecifierSet(plain(specifier))
        if each.operator in (">", ">=", "==", "~=")
    )
    return not meets(version, specifier) and any(
        Version(version) < Version(each) for each in floors
    )


@dataclass
class Stack:
    python: str
    # By name. For a stack that is not planned yet, only those of PyTorch.
    versions: dict[str, str]
    # By name: what each package requires.
    requirements: dict[str, list[str]]
    components: set[str]
    substitutes: list[Mapping[str, Any]]
    # Packages that the user, or their files, have ruled out.
    ruled_out: dict[str, Fate] = field(default_factory=dict)
    # Components that the project needs, and that the stack would have to get.
    wanted: set[str] = field(default_factory=set)
    can_change: bool = True
    # Its site-packages, or "" while it does not exist.
    site: str = ""
    # By name: the substitutes whose patterns match it, as far as they have been looked up.
    rows: dict[str, list[Mapping[str, Any]]] = field(default_factory=dict)

    def torch_series(self) -> str:
        return ".".join(self.versions.get("torch", "").split(".")[:2])

    def applies(self, row: Mapping[str, Any], name: str) -> bool:
        if row["torch"] and not (
            "torch" in self.versions and meets(self.versions["torch"], row["torch"])
        ):
            return False
        if row["component"]:
            return not row["if_installed"] or row["component"] in self.components | self.wanted
        return not row["if_installed"] or name in self.versions

    def fate(self, name: str) -> Fate | None:
        """Returns None for a package that needs no translation."""
        if name in self.ruled_out:
            return self.ruled_out[name]
        if name not in self.rows:
            self.rows[name] = [row for row in self.substitutes if matches(name, row["names"])]
        row = next((row for row in self.rows[name] if self.applies(row, name)), None)
        if row is None:
            return None
        component = row["component"]
        is_missing = bool(component) and component not in self.components
        if is_missing and not self.can_change:
            return left_out(f"the stack lacks it: add it with `mlstack install {component}`")
        if row["keeps_name"] or row["package"] == name:
            return Fate(Kind.KEPT, name, row)
        if row["package"]:
            return Fate(Kind.RENAMED, row["package"], row)
        if not component and not row["if_installed"]:
            return Fate(Kind.LEFT_OUT, "", row)
        present = [each for each in (name, *row["provides"]) if each in self.versions]
        if present or is_missing:
            return Fate(Kind.IN_STACK, (present or row["provides"] or [name])[0], row)
        return left_out("the stack's channel has no build of it for this torch")

    def is_removed(self, name: str) -> bool:
        """Whether the package must not be installed in the venv."""
        fate = self.fate(name)
        return fate is not None and fate.kind != Kind.KEPT

    def removed_names(self, more: Iterable[str]) -> set[str]:
        """uv takes no patterns, so `more` adds the names that have been met so far."""
        names = {
            name for row in self.substitutes for name in row["names"] if not set(name) & set("*?[")
        }
        return set(filter(self.is_removed, {*names, *self.versions, *self.ruled_out, *more}))

    def range_for(self, fate: Fate) -> str:
        """The versions that the substitute may have beside this torch."""
        pairs = {each["key"]: each["value"] for each in fate.get("with_torch")}
        return str(pairs.get(self.torch_series(), fate.get("versions")))
