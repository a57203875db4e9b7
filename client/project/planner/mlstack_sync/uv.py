"""Runs uv in a scratch folder, with the user's own settings, logins and cache."""

from __future__ import annotations

import configparser
import json
import os
import pwd
import re
import shutil
import subprocess
import sys
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import tomli

from . import uv_log
from .problem import Problem
from .project import Dependency, Index, Project
from .read_locks import pylock_dependency

# The first with --excludes.
OLDEST_UV = (0, 9, 8)
# These would point uv at another environment, or bring CUDA's torch back.
UNWANTED = re.compile(
    r"VIRTUAL_ENV|PYTHON(PATH|HOME)|UV_(CONSTRAINT|TORCH_BACKEND|PYTHON|SYSTEM_PYTHON|PROJECT|WORKING_DIR\w*|REQUIRE_HASHES|VERBOSE|LOG_CONTEXT)"
)
ROOT_NAME = "mlstack-sync-root"
# Above every real release.
PLACEHOLDER_VERSION = "99999"
# Each isolated build imports this at its start. The stack's packages come after the build's own.
BUILD_HOOK = """import os, site
if os.environ.get("MLSTACK_BUILD_SITE"):
    site.addsitedir(os.environ["MLSTACK_BUILD_SITE"])
"""


class Interpreter(NamedTuple):
    # It runs the builds. It has another version only while the right one is not installed.
    path: str
    version: str


@dataclass
class Request:
    roots: list[Dependency]
    excluded: set[str] = field(default_factory=set)
    constraints: list[str] = field(default_factory=list)
    overrides: list[Dependency] = field(default_factory=list)
    # By name: the versions to choose where they fit.
    preferred: dict[str, list[str]] = field(default_factory=dict)


@dataclass
class Outcome:
    # uv's message, or "" on success.
    failure: str
    edges: list[uv_log.Edge]
    # By name, each at its exact version.
    packages: dict[str, Dependency] = field(default_factory=dict)
    # Those of an index that have no wheel for this Python.
    without_wheel: set[str] = field(default_factory=set)

    def has(self, edge: uv_log.Edge) -> bool:
        """uv also logs the requirements of versions that it tried and gave up."""
        chosen = self.packages.get(edge.dependent)
        return chosen is not None and chosen.version() in ("", edge.version)


@dataclass
class Builds:
    """What source packages have turned out to need for their builds."""

    requirements: dict[str, list[str]] = field(default_factory=dict)
    constraints: list[str] = field(default_factory=list)
    # By package. The name "" stands for every package.
    variables: dict[str, dict[str, str]] = field(default_factory=dict)


def toml_value(value: Any) -> str:
    if isinstance(value, Mapping):
        pairs = (f"{toml_value(key)} = {toml_value(each)}" for key, each in value.items())
        return f"{{ {', '.join(pairs)} }}"
    if isinstance(value, list):
        return f"[{', '.join(map(toml_value, value))}]"
    return json.dumps(value, ensure_ascii=False, default=str)


def toml_text(table: Mapping[str, Any]) -> str:
    return "".join(f"{key} = {toml_value(value)}\n" for key, value in table.items())


def find_uv(daemons: Sequence[str]) -> str:
    for program in filter(None, map(shutil.which, [*daemons, "uv"])):
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        if tuple(map(int, re.findall(r"\d+", said)[:3])) >= OLDEST_UV:
            return program
    oldest = ".".join(map(str, OLDEST_UV))
    message = f"neither the daemon nor your PATH has a uv of {oldest} or later that you may run"
    raise Problem(message, "install uv, as with `pipx install uv`", "unavailable")


def is_writable(path: Path) -> bool:
    return os.access(next(each for each in (path, *path.parents) if os.path.exists(each)), os.W_OK)


def user_variables(scratch: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not UNWANTED.fullmatch(name)}
    # Under sudo, HOME may still be root's.
    homes = [variables.get("HOME"), *(each.pw_dir for each in _own_account()), str(scratch)]
    variables["HOME"] = next(home for home in homes if home and is_writable(Path(home)))
    cache = variables.get("UV_CACHE_DIR") or variables.get("XDG_CACHE_HOME") or variables["HOME"]
    # One sync runs uv several times, and the later runs read what the first has cached.
    if variables.pop("UV_NO_CACHE", "0") not in ("0", "false") or not is_writable(Path(cache)):
        variables["UV_CACHE_DIR"] = str(scratch / "cache")
    elif "UV_CACHE_DIR" in variables:
        variables["UV_CACHE_DIR"] = os.path.abspath(cache)
    variables.setdefault("UV_SYSTEM_CERTS", "1")
    return variables


def _own_account() -> list[pwd.struct_passwd]:
    try:
        return [pwd.getpwuid(os.geteuid())]
    except KeyError:
        return []


def fallback_index(variables: Mapping[str, str], daemons: str) -> str:
    """Returns pip's index, else the daemon's, or "" if the user has told uv which to use."""
    home = Path(variables["HOME"])
    settings = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
    files = [variables.get("UV_CONFIG_FILE"), settings / "uv/uv.toml", "/etc/uv/uv.toml"]
    for file in (Path(each) for each in files if each and os.access(each, os.R_OK)):
        if re.search(
            r"(?m)^\s*(index-url\s*=|default\s*=\s*true)", file.read_text(errors="replace")
        ):
            return ""
    if "UV_DEFAULT_INDEX" in variables or "UV_INDEX_URL" in variables:
        return ""
    pip = configparser.ConfigParser(interpolation=None, strict=False)
    pip.read([home / ".pip/pip.conf", settings / "pip/pip.conf"])
    return variables.get("PIP_INDEX_URL") or pip.get("global", "index-url", fallback=daemons)


class Uv:
    def __init__(self, program: str, scratch: Path, index: str, verbose: bool) -> None:
        self.program, self.folder, self.verbose = program, scratch / "uv", verbose
        self.folder.mkdir()
        self.placeholders = scratch / "placeholders"
        self.placeholders.mkdir()
        (scratch / "hook").mkdir()
        (scratch / "hook/sitecustomize.py").write_text(BUILD_HOOK)
        self.variables = user_variables(scratch)
        if fallback := fallback_index(self.variables, index):
            self.variables["UV_DEFAULT_INDEX"] = fallback
        self.variables.update(
            NO_COLOR="1",
            UV_NO_WRAP="1",
            UV_PYTHON_DOWNLOADS="never",
            GIT_TERMINAL_PROMPT="0",
            PYTHONPATH=str(scratch / "hook"),
            PYTHONDONTWRITEBYTECODE="1",
            MLSTACK_SYNCING="1",
        )
        self.builds = Builds()

    def placeholder(
        self, name: str, version: str = PLACEHOLDER_VERSION, folder: Path | None = None
    ) -> Path:
        """Makes a wheel with no module. Only the resolver and isolated builds ever see one."""
        stem = f"{name.replace('-', '_')}-{version}"
        path = (folder or self.placeholders) / f"{stem}-py3-none-any.whl"
        files = {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "RECORD": "",
        }
        if not path.exists():
            with zipfile.ZipFile(path, "w") as wheel:
                for file, text in files.items():
                    wheel.writestr(f"{stem}.dist-info/{file}", text)
        return path

    def write(self, name: str, lines: Iterable[str]) -> str:
        (self.folder / name).write_text("".join(f"{line}\n" for line in lines), "utf-8")
        return name

    def write_pyproject(
        self, project: Project, roots: list[Dependency], overrides: list[Dependency]
    ) -> None:
        """It holds uv's settings, and the requirements that are tied to an index."""
        tied = {each.name: each.index for each in [*roots, *overrides] if each.index}
        names: dict[Index, str] = {}
        for index in dict.fromkeys([*project.indexes, *tied.values()]):
            taken = not index.name or index.name in names.values()
            names[index] = f"index-{len(names)}" if taken else index.name
        settings = {
            **project.settings,
            "index": [{**asdict(index), "name": name} for index, name in names.items()],
            "sources": {package: {"index": names[index]} for package, index in tied.items()},
            "override-dependencies": [each.line() for each in overrides],
        }
        builds = {
            "extra-build-dependencies": self.builds.requirements,
            "extra-build-variables": self.builds.variables,
        }
        for key, more in builds.items():
            settings[key] = {**settings.get(key, {}), **more}
            settings[key].pop("", None)
        own = {"name": ROOT_NAME, "version": "0", "dependencies": [each.line() for each in roots]}
        self.write("pyproject.toml", [toml_text({"project": own, "tool": {"uv": settings}})])

    def write_request(self, project: Project, request: Request) -> list[str]:
        """Writes pyproject.toml and requirements.in, and returns the options that go with them."""

        def is_tied(each: Dependency) -> bool:
            return bool(each.index and not each.url)

        self.write_pyproject(
            project, list(filter(is_tied, request.roots)), list(filter(is_tied, request.overrides))
        )
        self.write("requirements.in", (each.line() for each in request.roots if not is_tied(each)))
        # A build that declares torch must not download CUDA's. If it imports torch, it fails, and
        # is then given the stack's.
        torch = f"torch @ {self.placeholder('torch').as_uri()}"
        files = {
            "build-constraints": [torch, *self.builds.constraints],
            "excludes": sorted(request.excluded),
            "constraints": request.constraints,
            "overrides": [each.line() for each in request.overrides if not is_tied(each)],
        }
        return [
            f"--{name}={self.write(f'{name}.txt', lines)}" for name, lines in files.items() if lines
        ]

    def run(
        self, project: Project, words: Sequence[str], shows_progress: bool = False
    ) -> tuple[int, str]:
        variables = {**self.variables, **self.builds.variables.get("", {})}
        if project.default_index:
            index = project.default_index
            variables["UV_DEFAULT_INDEX"] = f"{index.name}={index.url}" if index.name else index.url
        variables["RUST_LOG"] = uv_log.LEVEL if "compile" in words else ""
        with subprocess.Popen(
            [self.program, "pip", *words],
            cwd=self.folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        ) as process:
            lines = []
            for line in process.stderr or []:
                lines.append(line)
                is_step = shows_progress and re.match(r"Downloading |\s*Building ", line)
                if is_step or (self.verbose and uv_log.without_log(line)):
                    print(json.dumps({"log": line.strip()}), file=sys.stdout, flush=True)
        return process.returncode, "".join(lines)

    def compile(
        self, project: Project, request: Request, python: Interpreter, options: Sequence[str] = ()
    ) -> Outcome:
        if not request.roots:
            return Outcome("", [])
        words = ["compile", "pyproject.toml", "requirements.in", "--output-file", "pylock.toml"]
        words += ["--python", python.path, "--python-version", python.version]
        words += self.write_request(project, request)
        # uv keeps the versions that it finds in its output file, where it can.
        preferred = [
            {"name": name, "version": each}
            for name, versions in request.preferred.items()
            for each in versions
        ]
        self.write(
            "pylock.toml",
            [toml_text({"lock-version": "1.0", "created-by": "uv", "packages": preferred})],
        )
        status, output = self.run(project, [*words, *options])
        outcome = Outcome(
            uv_log.without_log(output) or "uv was killed" if status else "", uv_log.edges_in(output)
        )
        for package in (
            []
            if status
            else tomli.loads((self.folder / "pylock.toml").read_text("utf-8")).get("packages", [])
        ):
            found = pylock_dependency(package, self.folder, "")
            outcome.packages[found.name] = found
            if "sdist" in package and not package.get("wheels"):
                outcome.without_wheel.add(found.name)
        if outcome.packages and not outcome.edges:
            message = f"{self.program} does not log its resolution in the form that mlstack reads"
            raise Problem(
                message,
                "upgrade mlstack, or name an older uv in the daemon's configuration",
                "failed",
            )
        return outcome

    def install(self, project: Project, packages: Sequence[Dependency], python: Path) -> str:
        """Installs exactly these packages, and returns uv's message if it fails."""
        words = ["install", "--no-deps", "-r", "pyproject.toml", "-r", "requirements.in"]
        hashed = [" --hash=".join([each.line(), *each.hashes]) for each in packages if each.hashes]
        words += self.write_request(project, Request(list(packages), constraints=hashed))
        status, output = self.run(project, [*words, "--python", str(python)], shows_progress=True)
        return output.strip() or "uv was killed" if status else ""

    def uninstall(self, project: Project, names: Sequence[str], python: Path) -> str:
        status, output = self.run(project, ["uninstall", "--python", str(python), *names])
        return output.strip() or "uv was killed" if status else ""
