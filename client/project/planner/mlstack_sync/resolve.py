"""Resolves a project's dependencies over one stack, and translates them as it meets them."""

from __future__ import annotations

import re
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote, urlsplit

from packaging.requirements import Requirement

from . import uv_failures
from .problem import Problem
from .project import GPU_BUILD, Dependency, Index, Locked, Project, normal, public
from .translate import Demand, Kind, Stack, is_below, left_out, meets, plain
from .uv import PLACEHOLDER_VERSION, Outcome, Request, Uv
from .uv_log import Edge

MOST_ROUNDS = 60
CUDA_BUILD = re.compile(r"\+[\w.]*?cu(da)?\d")


def version_of(package: Dependency) -> str:
    return package.specifier.removeprefix("==")


def asked_range(dependency: Dependency) -> str:
    """A wheel's URL pins the version in its file name."""
    wheel = re.search(r"/[^/-]+-(\d[^/-]*)-[^/]*\.whl$", unquote(urlsplit(dependency.url).path))
    return f"=={wheel[1]}" if wheel else dependency.specifier


class Resolution:
    """uv cannot replace a package, only leave it out. So each round leaves out what the stack has or
    AMD lacks, finds out who asked for those, and adds their substitutes, until nothing new appears.
    """

    def __init__(self, project: Project, stack: Stack, uv: Uv, interpreter: str, site: str) -> None:
        self.project, self.stack, self.uv = project, stack, uv
        self.python = ["--python", interpreter or sys.executable, "--python-version", stack.python]
        self.build_variables = {"MLSTACK_BUILD_SITE": site} if site else {}
        self.demands: dict[tuple[str, str], Demand] = {}
        self.direct: list[Dependency] = []
        self.seen: set[str] = set()
        # By name: the versions that the venv has, which are kept where they fit.
        self.installed: dict[str, str] = {}
        self.tolerates_outage = False
        # Patterns of the packages that exist only for CUDA.
        self.cuda_only: list[str] = []
        # By name: why the project's own range for the package is not kept.
        self.loosened: dict[str, str] = {}
        # By name: the range that overrides every requirement on the package.
        self.forced: dict[str, str] = {}
        # By name: the newest release that works with the stack's torch, or "" if none is needed.
        self.ceilings: dict[str, str] = {}
        self.unreachable_indexes: set[str] = set()
        # Packages whose own dependencies could not be read, and the first failure among them.
        self.unread: list[str] = []
        self.failure: Problem | None = None
        self.outcome = Outcome("", [])
        self.edges: list[Edge] = []

    def run(self) -> None:
        self.take_direct()
        request, read = self.request(), None
        for _ in range(MOST_ROUNDS):
            self.outcome = self.uv.compile(self.project, request, self.python)
            is_new = self.meet_new_names(request)
            if self.outcome.failure:
                if not is_new and not self.mend(request):
                    raise uv_failures.problem_for(
                        self.outcome.failure, "resolve the project's dependencies"
                    )
            elif not is_new:
                if read != self.outcome.packages:
                    self.read_demands(request)
                    read = self.outcome.packages
                self.hold_back()
                if self.still_solves(request, self.request()):
                    return
            request = self.request()
        message = f"the project's dependencies did not settle in {MOST_ROUNDS} rounds"
        raise Problem(message, "leave packages out with --without", "unsolvable")

    def take_direct(self) -> None:
        project, stack = self.project, self.stack
        overridden = {each.name: each for each in project.overrides}
        for dependency in project.dependencies:
            name = dependency.likely_name()
            if name in project.excluded:
                continue
            # A folder of the project's own is built here, whatever its name.
            is_own = dependency.url.startswith("file:") and not dependency.url.endswith(".whl")
            if is_own and not Path(unquote(urlsplit(dependency.url).path)).exists():
                self.skip(dependency, missing_folder(project, dependency))
                continue
            if (
                not stack.fate(name)
                and dependency.url
                and CUDA_BUILD.search(asked_range(dependency))
            ):
                stack.ruled_out[name] = left_out("its wheel is built for CUDA")
            if dependency.name or (stack.fate(name) and not is_own):
                dependency = replace(dependency, name=name)
                asker = overridden.get(name, dependency)
                self.add(Demand(name, asked_range(asker), asker.origin, is_direct=True))
            self.direct.append(with_locked_commit(dependency, project.locked))

    def add(self, demand: Demand, key: str = "") -> None:
        self.demands[demand.name, key or demand.by] = demand
        self.seen.add(demand.name)
        if (fate := self.stack.fate(demand.name)) and fate.get("component"):
            self.stack.wanted.add(fate.get("component"))

    def skip(self, dependency: Dependency, failure: Problem | None) -> None:
        self.unread.append(dependency.name or public(dependency.url))
        self.failure = self.failure or failure

    def demands_on(self, name: str) -> list[Demand]:
        """Those that count: the project's own, its constraints and its lock, and its packages'."""
        found = [each for each in self.demands.values() if each.name == name]
        if overrides := [each for each in self.project.overrides if each.name == name]:
            return [
                Demand(name, asked_range(each), each.origin, True) for each in overrides if found
            ]
        found += [
            Demand(name, each.specifier, each.origin, True)
            for each in self.project.constraints
            if each.name == name and found
        ]
        locked = [
            each.version for each in self.project.locked if each.name == name and each.version
        ]
        fitting = [each for each in locked if all(meets(each, one.specifier) for one in found)]
        if found and fitting:
            version = max(fitting, key=lambda each: ("+rocm" in each, "+cpu" not in each))
            found.append(Demand(name, f"=={version}", "the lock", is_direct=True))
        return found

    def demanded(self) -> list[str]:
        return sorted({each.name for each in self.demands.values()})

    def torch_is_relaxed(self) -> bool:
        torch = self.stack.versions.get("torch")
        return bool(torch) and not all(
            meets(str(torch), each.specifier) for each in self.demands_on("torch")
        )

    def limits(self) -> list[Demand]:
        """The ranges that the stack's packages and the catalog put on the venv's."""
        stack, found = self.stack, []
        fates = [fate for fate in map(stack.fate, self.demanded()) if fate]
        for fate in fates:
            if fate.kind in (Kind.KEPT, Kind.RENAMED) and (versions := stack.range_for(fate)):
                by = f"torch {stack.torch_series()}" if fate.get("with_torch") else "the catalog"
                found.append(Demand(fate.package, versions, by))
        used = list(dict.fromkeys(fate.package for fate in fates if fate.kind == Kind.IN_STACK))
        for name in used:
            for needed in map(Requirement, stack.requirements.get(name, [])):
                other = normal(needed.name)
                if not self.project.applies(needed.marker, name) or other in used:
                    continue
                if (fate := stack.fate(other)) and fate.kind == Kind.IN_STACK:
                    used.append(other)
                elif needed.specifier and not stack.is_removed(other):
                    found.append(
                        Demand(other, str(needed.specifier), f"{name} {stack.versions[name]}")
                    )
        return found

    def root_for(self, dependency: Dependency) -> Dependency:
        name, fate = dependency.name, self.stack.fate(dependency.name)
        if fate and fate.get("follows_torch") and self.torch_is_relaxed():
            self.loosened[name] = "it moves along with torch"
        if fate and fate.get("index"):
            return replace(
                dependency,
                url="",
                index=self.index_of(fate.get("index")),
                specifier=plain(asked_range(dependency)),
            )
        is_gpu_wheel = dependency.url and GPU_BUILD.search(asked_range(dependency))
        if name in self.loosened or (fate and is_gpu_wheel):
            return replace(dependency, specifier="", url="" if is_gpu_wheel else dependency.url)
        return replace(dependency, specifier=plain(dependency.specifier))

    def index_of(self, url: str) -> Index | None:
        return None if url in self.unreachable_indexes else Index(url, explicit=True)

    def request(self) -> Request:
        project, stack = self.project, self.stack
        excluded = stack.removed_names(self.seen) | project.excluded
        roots = [self.root_for(each) for each in self.direct if each.name not in excluded]
        for name in self.demanded():
            fate = stack.fate(name)
            if not fate or fate.kind not in (Kind.KEPT, Kind.RENAMED) or fate.package in excluded:
                continue
            variables = dict(each.split("=", 1) for each in fate.get("build_variables"))
            if variables:
                self.uv.builds.variables.setdefault(fate.package, {}).update(variables)
            index = self.index_of(fate.get("index")) if fate.get("index") else None
            if (fate.kind == Kind.RENAMED or index) and all(
                root.name != fate.package for root in roots
            ):
                keeps = fate.get("keeps_version") and fate.package not in self.loosened
                ranges = [plain(each.specifier) for each in self.demands_on(name) if keeps]
                roots.append(Dependency(fate.package, ",".join(filter(None, ranges)), index=index))
        own = [each for each in project.overrides if each.name not in {*excluded, *self.forced}]
        overrides = [self.root_for(each).line() for each in own]
        overrides += [name + versions for name, versions in sorted(self.forced.items())]
        constraints = [
            self.root_for(each).line()
            for each in project.constraints
            if each.name not in {*excluded, *self.forced}
        ]
        constraints += [each.name + each.specifier for each in self.limits()]
        constraints += [f"{name}<={version}" for name, version in self.ceilings.items() if version]
        preferred = {
            name: [version]
            for name, version in {**stack.versions, **self.installed}.items()
            if version
        }
        for name in {each.name for each in project.locked}:
            preferred[name] = [
                plain(each.version) for each in project.locked if each.name == name and each.version
            ]
        for name in self.loosened:
            if name not in self.installed:
                preferred.pop(name, None)
        return Request(roots, excluded, constraints, overrides, preferred)

    def still_solves(self, old: Request, new: Request) -> bool:
        """Whether the outcome of `old` is one of `new` too, which saves a run of uv."""
        packages = self.outcome.packages
        added = map(Requirement, set(new.constraints) - set(old.constraints))
        return (
            (old.roots, old.overrides) == (new.roots, new.overrides)
            and not new.excluded & set(packages)
            and all(
                meets(version_of(packages[name]) or "0", str(each.specifier))
                for each in added
                if (name := normal(each.name)) in packages
            )
        )

    def meet_new_names(self, request: Request) -> bool:
        """Notes the packages that uv came across and that must be left out."""
        for name, package in self.outcome.packages.items():
            if CUDA_BUILD.search(package.specifier) and not self.stack.is_removed(name):
                self.stack.ruled_out[name] = left_out(f"{version_of(package)} is built for CUDA")
        names = {*self.outcome.packages, *(edge.name for edge in self.outcome.edges)}
        new = set(filter(self.stack.is_removed, names)) - request.excluded
        self.seen |= new
        return bool(new)

    def read_demands(self, request: Request) -> None:
        """uv does not log a requirement on an excluded package. So the same packages are resolved
        again from the cache, with an empty placeholder for each excluded one. A package that rejects
        a placeholder's version has been logged by then, and is left out of the next try.
        """
        packages = self.outcome.packages
        absent = request.excluded - self.project.excluded
        for name in absent:
            self.uv.placeholder(name)
        pinned = [each for each in packages.values() if not each.url]
        commits = {name: each.url for name, each in packages.items() if each.url.startswith("git+")}
        roots = [
            replace(root, url=commits.get(root.name, root.url))
            for root in request.roots
            if root.name or not root.url.startswith("git+")
        ]
        roots += [
            each
            for each in packages.values()
            if each.name not in {root.name for root in roots} and not each.url.startswith("file:")
        ]
        again = replace(
            request,
            roots=roots,
            excluded=set(self.project.excluded),
            constraints=[each.line() for each in pinned],
        )
        edges: dict[Edge, None] = dict.fromkeys(self.outcome.edges)
        while True:
            tried = self.uv.compile(
                self.project,
                again,
                self.python,
                ["--offline", "--find-links", str(self.uv.placeholders)],
            )
            edges.update(
                dict.fromkeys(edge for edge in tried.edges if edge.dependent or edge.name in absent)
            )
            picky = {
                edge.dependent
                for edge in edges
                if edge.name in absent and not meets(PLACEHOLDER_VERSION, edge.specifier)
            }
            if not tried.failure or not (picky := picky - again.excluded - {""}):
                break
            again = replace(
                again,
                excluded=again.excluded | picky,
                roots=[root for root in again.roots if root.name not in picky],
            )
        if tried.failure:
            raise uv_failures.problem_for(tried.failure, "tell which packages ask for CUDA")
        self.edges = [edge for edge in edges if not edge.dependent or is_chosen(edge, self.outcome)]
        for edge in self.edges:
            if edge.name not in self.forced and self.stack.fate(edge.name):
                self.add_edge(edge)

    def add_edge(self, edge: Edge) -> None:
        if edge.dependent:
            by = f"{edge.dependent} {edge.version}"
            self.add(Demand(edge.name, edge.specifier, by), edge.dependent)
        elif edge.name not in self.demanded() and self.stack.is_removed(edge.name):
            self.add(Demand(edge.name, "", "the project", is_direct=True))

    def hold_back(self) -> None:
        """If a package's newest release needs a newer torch, looks for one that does not."""
        torch = self.stack.versions.get("torch")
        locked = {each.name for each in self.project.locked}
        for edge in self.edges:
            name = edge.dependent
            if not torch or edge.name != "torch" or not is_below(torch, edge.specifier):
                continue
            if not name or name in {*self.ceilings, *locked} or self.outcome.packages[name].url:
                continue
            folder = self.uv.folder / f"torch-{torch}"
            folder.mkdir(exist_ok=True)
            stand_in = Dependency("torch", url=self.uv.placeholder("torch", torch, folder).as_uri())
            own = [self.root_for(each) for each in self.direct if each.name == name] or [
                Dependency(name)
            ]
            alone = Request([*own, stand_in], self.stack.removed_names(self.seen) - {"torch"})
            found = self.uv.compile(self.project, alone, self.python).packages.get(name)
            self.ceilings[name] = version_of(found) if found else ""

    def mend(self, request: Request) -> bool:
        """Changes one thing that may make uv succeed. Returns False if there is none."""
        failure = self.outcome.failure
        if uv_failures.mend_build(
            failure, self.uv.builds, self.project.facts, self.build_variables
        ):
            return True
        if uv_failures.is_unsolvable(failure):
            return self.loosen(uv_failures.names_in(failure)) or self.force(request)
        name, url = uv_failures.culprit(failure)
        substitutes = {
            root.index.url for root in request.roots if root.index and self.stack.fate(root.name)
        }
        down = {each for each in substitutes if each.rstrip("/") in failure}
        if down and self.tolerates_outage:
            self.unreachable_indexes |= down
            return True
        waits_for_stack = not self.build_variables and uv_failures.needs_stack(failure)
        if not waits_for_stack and "Git operation failed" not in failure:
            return False
        problem = (
            None
            if waits_for_stack
            else uv_failures.problem_for(failure, f"read {name or public(url)}")
        )
        repository = public(url).partition("#")[0]
        gone = [
            each
            for each in self.direct
            if (name and each.name == name)
            or (repository and public(each.url).startswith(repository))
        ]
        if not gone and (not name or name in self.project.excluded):
            return False
        self.skip(gone[0] if gone else Dependency(name), problem)
        self.direct = [each for each in self.direct if each not in gone]
        self.project.excluded.update([name] if name else [])
        return True

    def loosen(self, named: set[str]) -> bool:
        """Gives up a range that was only worth a try."""
        if held := [name for name in named if self.ceilings.get(name)]:
            self.ceilings.update(dict.fromkeys(held, ""))
            return True
        for name in self.demanded():
            fate = self.stack.fate(name)
            if fate and fate.get("keeps_version") and fate.package in named - set(self.loosened):
                self.loosened[fate.package] = ""
                return True
        failure = self.outcome.failure
        for name in sorted(self.project.from_conda & named):
            if re.search(rf"Because {re.escape(name)} was not found", failure):
                self.stack.ruled_out[name] = left_out("PyPI has no package of this conda name")
            elif name not in self.loosened and re.search(
                rf"(no version of|only) {re.escape(name)}\b", failure
            ):
                self.loosened[name] = "PyPI does not have conda's version"
            else:
                continue
            return True
        return False

    def force(self, request: Request) -> bool:
        """If only the stack's own needs are in the way, overrides the project's ranges with them."""
        limits = self.limits()
        texts = {each.name + each.specifier for each in limits}
        if not texts:
            return False
        free = replace(
            request, constraints=[each for each in request.constraints if each not in texts]
        )
        named = uv_failures.names_in(self.outcome.failure)
        self.outcome = self.uv.compile(self.project, free, self.python)
        if self.outcome.failure:
            return self.meet_new_names(request) or self.mend_without_limits()
        packages = self.outcome.packages
        broken = [
            each
            for each in limits
            if each.name in packages
            and each.name not in self.forced
            and not meets(version_of(packages[each.name]) or "0", each.specifier)
        ]
        for limit in [each for each in broken if each.name in named] or broken:
            self.forced[limit.name] = ",".join(
                each.specifier for each in limits if each.name == limit.name
            )
            self.loosened[limit.name] = f"{limit.by} needs {limit.name}{limit.specifier}"
            for edge in self.outcome.edges:
                if edge.name == limit.name and edge.dependent and is_chosen(edge, self.outcome):
                    self.add_edge(edge)
        return bool(broken)

    def mend_without_limits(self) -> bool:
        failure = self.outcome.failure
        if uv_failures.is_unsolvable(failure):
            return self.loosen(uv_failures.names_in(failure))
        return self.mend(self.request())

    def pythons_with_wheels(self, others: Sequence[str]) -> list[str]:
        """Returns the Pythons with the most wheels for what this one would have to compile, or none
        if this one is as good as any."""
        roots = [
            package
            for name, package in self.outcome.packages.items()
            if name in self.outcome.without_wheel
            and self.installed.get(name) != version_of(package)
        ]
        # With their metadata given, uv needs only the index pages that it has cached.
        known = [{"name": root.name} for root in roots]
        project = replace(
            self.project, settings={**self.project.settings, "dependency-metadata": known}
        )
        counts = {}
        for python in others if roots else []:
            tried = self.uv.compile(
                project, Request(roots), [*self.python[:-1], python], ["--offline"]
            )
            counts[python] = len(tried.packages) - len(tried.without_wheel)
        most = max(counts.values(), default=0)
        return [python for python, count in counts.items() if most and count == most]


def is_chosen(edge: Edge, outcome: Outcome) -> bool:
    """uv also logs the requirements of versions that it tried and gave up."""
    chosen = outcome.packages.get(edge.dependent)
    return chosen is not None and version_of(chosen) in ("", edge.version)


def with_locked_commit(dependency: Dependency, locked: Sequence[Locked]) -> Dependency:
    """A lock's commit counts only while the project still asks for the same revision."""
    address, _, fragment = dependency.url.partition("#")
    for each in locked:
        repository = each.git.rpartition("@")[0]
        if (
            each.name == dependency.name
            and each.git
            and address == "@".join(filter(None, [repository, each.revision]))
        ):
            return replace(dependency, url="#".join(filter(None, [each.git, fragment])))
    return dependency


def missing_folder(project: Project, dependency: Dependency) -> Problem:
    path = project.shown(Path(unquote(urlsplit(dependency.url).path)))
    hint = "if it is a submodule, run `git submodule update --init --recursive`"
    return Problem(f"{dependency.origin}: {path} does not exist", hint)
