"""Asks uv further questions about a resolution that it has just made."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .project import Dependency, Project
from .translate import meets
from .uv import PLACEHOLDER_VERSION, Interpreter, Outcome, Request, Uv
from .uv_failures import culprit, problem_for
from .uv_log import Edge


def read_edges(
    uv: Uv, project: Project, python: Interpreter, request: Request, outcome: Outcome
) -> list[Edge]:
    """Returns what each of the outcome's packages requires.

    uv does not log a requirement on an excluded package. So the same packages are resolved again
    from the cache, with an empty placeholder for each excluded one. A package that rejects a
    placeholder's version has been logged by then, and is left out of the next try.
    """
    packages, absent = outcome.packages, request.excluded - project.excluded
    for name in absent:
        uv.placeholder(name)
    # Without a network, uv finds a repository only by its commit.
    commits = {name: each.url for name, each in packages.items() if each.url.startswith("git+")}
    roots = [
        replace(root, url=commits.get(root.name, root.url))
        for root in request.roots
        if root.name or not root.url.startswith("git+")
    ]
    named = {root.name for root in roots}
    roots += [
        each
        for name, each in packages.items()
        if name not in named and not each.url.startswith("file:")
    ]
    pins = [each.line() for each in packages.values() if not each.url]
    urls = {name: each.url for name, each in packages.items()}
    overrides = [replace(each, url=urls.get(each.name, each.url)) for each in request.overrides]
    again = Request(roots, set(project.excluded), pins, overrides, request.preferred)
    options = ["--offline", "--find-links", str(uv.placeholders)]
    edges = dict.fromkeys(outcome.edges)
    while True:
        tried = uv.compile(project, again, python, options)
        edges.update(
            dict.fromkeys(edge for edge in tried.edges if edge.dependent or edge.name in absent)
        )
        if not tried.failure:
            return [edge for edge in edges if not edge.dependent or outcome.has(edge)]
        picky = {
            edge.dependent
            for edge in edges
            if edge.name in absent and not meets(PLACEHOLDER_VERSION, edge.specifier)
        }
        # A requirement on an excluded package by its URL cannot be met from the cache either.
        stuck = {culprit(tried.failure)[0]} & absent
        if not (left_out := (picky | stuck) - again.excluded - {""}):
            raise problem_for(tried.failure, "tell which packages ask for CUDA")
        again.excluded |= left_out
        again.roots = [root for root in again.roots if root.name not in left_out]


def newest_for_torch(
    uv: Uv, project: Project, python: Interpreter, request: Request, torch: str
) -> str:
    """Returns the newest version of the request's one package that accepts this torch, or ""."""
    folder = uv.folder / f"torch-{torch}"
    folder.mkdir(exist_ok=True)
    stand_in = Dependency("torch", url=uv.placeholder("torch", torch, folder).as_uri())
    alone = Request([*request.roots, stand_in], request.excluded - {"torch"})
    found = uv.compile(project, alone, python).packages.get(request.roots[0].name)
    return found.version() if found else ""


def pythons_with_wheels(
    uv: Uv, project: Project, pythons: Sequence[Interpreter], packages: list[Dependency]
) -> list[str]:
    """Returns the Pythons that have wheels for the most of these packages, if any has one."""
    # With their metadata given, uv needs only the index pages that it has cached.
    known = [{"name": each.name} for each in packages]
    project = replace(project, settings={**project.settings, "dependency-metadata": known})
    counts = {}
    for python in pythons:
        tried = uv.compile(project, Request(packages), python, ["--offline"])
        counts[python.version] = len(tried.packages) - len(tried.without_wheel)
    most = max(counts.values(), default=0)
    return [version for version, count in counts.items() if most and count == most]
