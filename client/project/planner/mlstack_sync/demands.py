"""Keeps track of who asks for which package, and of the ranges that the stack imposes in turn."""

from __future__ import annotations

from packaging.requirements import Requirement

from .project import Project, normal
from .translate import Demand, Fate, Kind, Stack, meets
from .uv_log import Edge


class Demands:
    """Holds the project's own requirements, and its packages' requirements on translated ones."""

    def __init__(self, project: Project, stack: Stack) -> None:
        self.project, self.stack = project, stack
        # By the package and by who asks for it.
        self.all: dict[tuple[str, str], Demand] = {}

    def add(self, demand: Demand, asker: str) -> None:
        self.all[demand.name, asker] = demand
        if (fate := self.stack.fate(demand.name)) and fate.get("component"):
            self.stack.wanted.add(fate.get("component"))

    def add_edge(self, edge: Edge) -> None:
        if edge.dependent:
            self.add(
                Demand(edge.name, edge.specifier, f"{edge.dependent} {edge.version}"),
                edge.dependent,
            )
        elif edge.name not in self.names() and self.stack.is_removed(edge.name):
            self.add(Demand(edge.name, "", "the project", is_direct=True), "")

    def names(self) -> list[str]:
        return sorted({name for name, _ in self.all})

    def fates(self) -> dict[str, Fate]:
        """Of the packages that are asked for and translated."""
        return {name: fate for name in self.names() if (fate := self.stack.fate(name))}

    def on(self, name: str) -> list[Demand]:
        """Adds the project's constraints and its lock. An override of its own replaces all."""
        project = self.project
        found = [each for each in self.all.values() if each.name == name]
        if not found:
            return []
        if overrides := [each for each in project.overrides if each.name == name]:
            return [Demand(name, each.asked_range(), each.origin, True) for each in overrides]
        constraints = (each for each in project.constraints if each.name == name)
        found += [Demand(name, each.specifier, each.origin, True) for each in constraints]
        locked = (each.version for each in project.locked if each.name == name and each.version)
        if fitting := [each for each in locked if all(meets(each, one.specifier) for one in found)]:
            version = max(fitting, key=lambda each: ("+rocm" in each, "+cpu" not in each))
            found.append(Demand(name, f"=={version}", "the lock", is_direct=True))
        return found

    def torch_is_relaxed(self) -> bool:
        torch = self.stack.versions.get("torch", "")
        return bool(torch) and not all(meets(torch, each.specifier) for each in self.on("torch"))

    def limits(self) -> list[Demand]:
        """The ranges that the catalog, and the stack's packages in use, put on the venv's."""
        stack, fates, found = self.stack, self.fates().values(), []
        for fate in fates:
            if fate.kind in (Kind.KEPT, Kind.RENAMED) and (versions := stack.range_for(fate)):
                by = f"torch {stack.torch_series()}" if fate.get("with_torch") else "its use on AMD"
                found.append(Demand(fate.package, versions, by))
        used = list(dict.fromkeys(fate.package for fate in fates if fate.kind == Kind.IN_STACK))
        for name in used:
            for needed in map(Requirement, stack.requirements.get(name, [])):
                other = normal(needed.name)
                if other in used or not self.project.applies(needed.marker, name):
                    continue
                if (inner := stack.fate(other)) and inner.kind == Kind.IN_STACK:
                    used.append(other)
                elif needed.specifier and not stack.is_removed(other):
                    found.append(
                        Demand(other, str(needed.specifier), f"{name} {stack.versions[name]}")
                    )
        return found
