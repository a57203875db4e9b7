"""Reads the [tool.poetry] tables of pyproject.toml."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from .project import Dependency, Index, Project, located, normal


def clause(text: str) -> str:
    """Returns one of Poetry's bounds, such as ^1.2 or ~1.2, in the standard's form."""
    found = re.fullmatch(r"([\^~])(\d+(?:\.\d+)*)([\w.+]*)", text)
    if not found:
        return re.sub(r"^=?(?=\d)", "==", text)
    numbers = [int(number) for number in found[2].split(".")]
    first_nonzero = next((at for at, number in enumerate(numbers) if number), len(numbers) - 1)
    last = first_nonzero if found[1] == "^" else min(1, len(numbers) - 1)
    ceiling = ".".join(map(str, [*numbers[:last], numbers[last] + 1]))
    return f">={found[2]}{found[3].partition('+')[0]},<{ceiling}"


def alternatives(text: str) -> list[str]:
    """The standard has no `||`, so each side is a specifier of its own."""
    sides = (re.findall(r"[\^~<>=!]*\s*\d[\w.*+!-]*", side) for side in re.split(r"\|+", text))
    return [",".join(clause("".join(each.split())) for each in side) for side in sides]


def span(text: str) -> str:
    """Returns the narrowest range of the standard's that holds all of the alternatives."""
    sides = alternatives(text)
    if len(sides) == 1:
        return sides[0]
    floors, ceilings = [], []
    for side in sides:
        closed = re.sub(r"==([\d.]+)\.\*|~=([\d.]+)\.(\d+)", closed_range, side)
        bounds = [(each.operator, each.version) for each in SpecifierSet(closed)]
        below = [(Version(at), f">={at}") for sign, at in bounds if sign in (">", ">=", "==")]
        above = [
            (Version(at), f"{'<' if sign == '<' else '<='}{at}")
            for sign, at in bounds
            if sign in ("<", "<=", "==")
        ]
        floors.append(max(below, default=(Version("0"), "")))
        ceilings.append(min(above, default=(Version("9!0"), "")))
    return ",".join(filter(None, [min(floors)[1], max(ceilings)[1]]))


def closed_range(found: re.Match[str]) -> str:
    """Spells `==1.2.*` or `~=1.2.3` out as a floor and a ceiling."""
    series = found[1] or found[2]
    head, dot, last = series.rpartition(".")
    return f">={series}.{found[3] or 0},<{head}{dot}{int(last) + 1}"


def git_url(source: Mapping[str, Any]) -> str:
    """uv's sources have the same keys as Poetry's."""
    repository = re.sub(r"^(\w+@[\w.-]+):", r"ssh://\1/", source["git"].removeprefix("git+"))
    revision = source.get("rev") or source.get("tag") or source.get("branch")
    folder = f"#subdirectory={source['subdirectory']}" if source.get("subdirectory") else ""
    return f"git+{repository}{f'@{revision}' if revision else ''}{folder}"


class Poetry:
    def __init__(self, project: Project, table: Mapping[str, Any], path: Path) -> None:
        self.project, self.table, self.path = project, table, path
        self.extras = {normal(name): names for name, names in table.get("extras", {}).items()}
        self.groups = {
            normal(name): group.get("dependencies", {})
            for name, group in table.get("group", {}).items()
        }
        if "dev-dependencies" in table:
            self.groups.setdefault("dev", table["dev-dependencies"])
        self.indexes: dict[str, Index] = {}

    def python(self) -> str:
        return span(self.table.get("dependencies", {}).get("python", ""))

    def read_sources(self) -> None:
        for source in self.table.get("source", []):
            if "url" not in source or not self.project.accepts_index(source["url"]):
                continue
            index = Index(source["url"], source["name"])
            self.indexes[source["name"]] = replace(index, explicit=True)
            priority = source.get("priority", "secondary" if source.get("secondary") else "primary")
            self.project.expects_all_indexes = True
            if priority in ("supplemental", "secondary"):
                self.project.spare_indexes.append(index)
            elif priority != "explicit":
                self.project.add_index(index, priority == "default" or source.get("default", False))

    def dependencies(self, extras: Sequence[str]) -> list[Dependency]:
        wanted = {normal(name) for extra in extras for name in self.extras.get(extra, [])}
        return self.read(self.table.get("dependencies", {}), wanted)

    def group(self, name: str) -> list[Dependency]:
        return self.read(self.groups.get(name, {}), set())

    def read(self, table: Mapping[str, Any], wanted: set[str]) -> list[Dependency]:
        found = []
        for name, value in table.items():
            for entry in value if isinstance(value, list) else [value]:
                options = {"version": entry} if isinstance(entry, str) else entry
                if name != "python" and (not options.get("optional") or normal(name) in wanted):
                    found.append(self.dependency(name, options))
        return [each for each in found if each]

    def dependency(self, name: str, options: Mapping[str, Any]) -> Dependency | None:
        project = self.project
        origin, environment = project.shown(self.path), project.environment
        pythons = map(SpecifierSet, alternatives(options.get("python", "")))
        if (
            not any(environment["python_full_version"] in each for each in pythons)
            or options.get("platform", "linux") != "linux"
            or not project.applies(options.get("markers"), origin)
        ):
            return None
        extras = ",".join(options.get("extras", []))
        found = project.parse(f"{name}[{extras}]{span(options.get('version', ''))}", origin)
        place = options.get("url") or options.get("path")
        return found and replace(
            found,
            url=git_url(options)
            if "git" in options
            else located(place, self.path.parent)
            if place
            else "",
            editable="path" in options and options.get("develop", False),
            index=self.indexes.get(options.get("source", "")),
        )
