"""Keeps track of who asks for which package, and of the ranges that the stack imposes in turn."""

from __future__ import annotations

from collections.abc import Collection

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
        # Those of releases that were chosen in an earlier round, and are no longer.
        self.withdrawn: dict[tuple[str, str], Demand] = {}

    def add(self, demand: Demand, asker: str) -> None:
        self.all[demand.name, asker] = demand
        self.want_component(demand.name)

    def want_component(self, name: str) -> None:
        if (fate := self.stack.fate(name)) and fate.get("component"):
            self.stack.wanted.add(fate.get("component"))

    def keep_only(self, edges: list[Edge], names: Collection[str]) -> None:
        """Withdraws the packages' demands that are neither among `edges` nor on one of `names`.

        A demand that comes back stays, since its substitute may be what drove its asker away. So
        does the demand of a package that has itself been translated since.
        """
        kept = {(edge.name, edge.dependent) for edge in edges} | set(self.withdrawn)
        for (name, asker), demand in list(self.all.items()):
            stays = demand.is_direct or name in names or self.stack.is_removed(asker)
            if not stays and (name, asker) not in kept:
                self.withdrawn[name, asker] = self.all.pop((name, asker))
        self.stack.wanted.clear()
        for name, _ in self.all:
            self.want_component(name)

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
