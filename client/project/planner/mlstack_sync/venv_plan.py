"""Works out what to install in the venv and what to remove, and has uv do it."""

from __future__ import annotations

import hashlib
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from . import uv_failures
from .project import Dependency, matches, normal
from .resolve import Resolution
from .translate import Kind, plain

MOST_BUILD_RETRIES = 20


def installed_in(venv: Path) -> dict[str, str]:
    """Returns the versions of the venv's own packages, which leaves out the stack's."""
    infos = venv.glob("lib/python*/site-packages/*.dist-info")
    parts = (info.stem.rpartition("-") for info in infos if not (info / "mlstack-copy").exists())
    return {normal(name): version for name, _, version in parts}


def folder_of(package: Dependency) -> Path | None:
    return path if (path := package.path()) and path.is_dir() else None


def metadata_files(package: Dependency) -> list[Path]:
    """The files that say what a local package requires."""
    folder = folder_of(package)
    names = ("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt")
    return [folder / name for name in names] if folder else []


def identity(package: Dependency) -> str:
    """If this changes, the package is installed again. A digest hides a login in its URL."""
    digest = hashlib.sha256(repr((package.line(), package.index and package.index.url)).encode())
    for file in filter(Path.is_file, metadata_files(package)):
        digest.update(file.read_bytes())
    return digest.hexdigest()[:16]


@dataclass
class VenvPlan:
    # By name: all that the project needs beyond the stack's packages.
    own: dict[str, Dependency]
    to_install: list[Dependency] = field(default_factory=list)
    to_remove: list[str] = field(default_factory=list)


def own_packages(resolution: Resolution) -> dict[str, Dependency]:
    project, stack = resolution.project, resolution.stack
    roots = {root.name: root for root in resolution.request().roots}
    own = {}
    for name, package in resolution.outcome.packages.items():
        version, root = package.version(), roots.get(name, Dependency(name))
        if not package.url and not root.index and stack.versions.get(name) == version:
            continue
        same = [each for each in project.locked if each.name == name and each.version == version]
        is_as_pinned = (
            plain(root.specifier) == root.specifier
            and name not in resolution.loosened
            and not stack.fate(name)
        )
        hashes = (
            *(root.hashes if is_as_pinned else ()),
            *(digest for each in same for digest in each.hashes),
        )
        # uv drops the login from a URL that it writes.
        url = root.url if root.url.startswith("http") else package.url
        own[name] = replace(
            package, url=url, index=root.index, hashes=() if url.startswith("git+") else hashes
        )
    if project.itself and project.itself.name not in own:
        own[project.itself.name] = project.itself
    return own


def plan_venv(resolution: Resolution, earlier: Mapping[str, str]) -> VenvPlan:
    """`earlier` has the identity of each package that the last sync installed. Any other package is
    the user's, and stays unless it is one that the venv must not have."""
    stack, installed = resolution.stack, resolution.installed
    plan = VenvPlan(own_packages(resolution))
    for name, package in plan.own.items():
        same_version = name in installed and package.version() in ("", installed[name])
        was = earlier.get(name, "" if package.url else identity(package))
        if not same_version or was not in (identity(package), built_identity(package, resolution)):
            plan.to_install.append(package)
    replaced = {package.name for package in plan.to_install}
    for name in sorted(installed):
        fate = stack.fate(name)
        is_barred = (
            fate is not None and fate.kind != Kind.KEPT and not is_tolerated(name, resolution)
        )
        hides_stack = name in resolution.outcome.packages and name not in plan.own
        if name in replaced or (
            name not in plan.own and (name in earlier or is_barred or hides_stack)
        ):
            plan.to_remove.append(name)
    return plan


def is_tolerated(name: str, resolution: Resolution) -> bool:
    """The user may have built for ROCm what no index has. The check finds it if it is for CUDA."""
    fate = None if name in resolution.stack.ruled_out else resolution.stack.fate(name)
    return (
        fate is not None
        and fate.kind == Kind.LEFT_OUT
        and not matches(name, resolution.project.facts["cuda_packages"])
    )


def built_identity(package: Dependency, resolution: Resolution) -> str:
    """The identity of a package that was built against the stack's torch."""
    return f"{identity(package)} {resolution.stack.versions.get('torch', '')}"


def apply(
    plan: VenvPlan, resolution: Resolution, venv: Path, earlier: Mapping[str, str]
) -> dict[str, str]:
    """Returns the identities of the venv's own packages."""
    uv, project, python = resolution.uv, resolution.project, venv / "bin/python"
    if plan.to_remove and (failure := uv.uninstall(project, plan.to_remove, python)):
        raise uv_failures.problem_for(failure, "remove packages from the venv")
    failure = ""
    for _ in range(MOST_BUILD_RETRIES if plan.to_install else 0):
        failure = uv.install(project, plan.to_install, python)
        if not failure or not uv_failures.mend_build(
            failure, uv.builds, project.facts, resolution.stack.site
        ):
            break
    if failure:
        raise uv_failures.problem_for(failure, "install the project's packages")
    identities = {name: earlier.get(name) or identity(each) for name, each in plan.own.items()}
    for package in plan.to_install:
        variables = {
            **uv.builds.variables.get(package.name, {}),
            **(uv.builds.variables.get("", {}) if package.url else {}),
        }
        against_stack = "MLSTACK_BUILD_SITE" in variables
        identities[package.name] = (
            built_identity(package, resolution) if against_stack else identity(package)
        )
    return identities


class Leftovers:
    """Removes the .egg-info folders that setuptools leaves beside a local package's source."""

    def __init__(self, packages: list[Dependency]) -> None:
        self.folders = list(filter(None, map(folder_of, packages)))
        self.before = self.found()

    def found(self) -> set[Path]:
        patterns = ("*.egg-info", "*/*.egg-info")
        return {path for folder in self.folders for each in patterns for path in folder.glob(each)}

    def remove(self) -> None:
        for path in self.found() - self.before:
            shutil.rmtree(path, ignore_errors=True)
