"""Checks a new venv, in processes of its own Python."""

from __future__ import annotations

import json
import pkgutil
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .changes import TORCH_SET
from .resolve import Resolution
from .translate import Kind

DEADLINE_S = 900
LINES_KEPT = 8
GPU = ":gpu"


def direct_packages(resolution: Resolution) -> list[str]:
    """Of the stack's packages, only torch's are checked again, since NumPy may differ here."""
    stack, packages = resolution.stack, resolution.outcome.packages
    names = [each.name for each in resolution.direct if each.name]
    names += [edge.name for edge in resolution.outcome.edges if not edge.dependent]
    if resolution.project.is_flat:
        required = {edge.name for edge in resolution.edges if edge.dependent}
        names = [name for name in names if name not in required]
    found = []
    for name in names:
        fate = stack.fate(name)
        package = fate.package if fate else name
        if package in packages or (package in TORCH_SET and package in stack.versions):
            found.append(package)
    return list(dict.fromkeys(found))


def lacking(resolution: Resolution, name: str, error: str) -> list[str]:
    """Returns the packages that the plan leaves out, that `name` needs directly or not, and that
    its import has failed for. A module or a library has a word of its package's name in its own."""
    names = [name] if error.startswith(("ImportError", "ModuleNotFound")) else []
    said = error.partition(":")[2].lower()
    for each in names:
        names += [
            edge.name
            for edge in resolution.edges
            if edge.dependent == each and edge.name not in names
        ]
    return [
        each
        for each in dict.fromkeys(names)
        if (fate := resolution.stack.fate(each)) and fate.kind == Kind.LEFT_OUT
        if any(word in said for word in re.findall(r"[a-z]{3,}", each) if word != "torch")
    ]


class Checker:
    def __init__(
        self, venv: Path, scratch: Path, variables: Mapping[str, str], expects_gpu: bool
    ) -> None:
        self.python, self.folder, self.expects_gpu = (
            venv / "bin/python",
            scratch / "check",
            expects_gpu,
        )
        self.variables = variables
        self.folder.mkdir(exist_ok=True)
        for name in ("mlstack_imports.py", "mlstack_venv_check.py"):
            (self.folder / name).write_bytes(pkgutil.get_data(__package__, name) or b"")

    def run(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Returns a result for each name, up to the one at which the process ended."""
        results, output = self.folder / "results", self.folder / "output"
        results.write_text("")
        command = [
            str(self.python),
            "-B",
            "mlstack_venv_check.py",
            str(results),
            str(int(self.expects_gpu)),
            *names,
        ]
        with output.open("w") as log:
            try:
                status = subprocess.call(
                    command,
                    cwd=self.folder,
                    env=self.variables,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=DEADLINE_S,
                )
                ending = (
                    f"was ended by signal {-status}"
                    if status < 0
                    else f"exited with status {status}"
                )
            except subprocess.TimeoutExpired:
                ending = f"did not finish in {DEADLINE_S} s"
        found = dict(zip(names, map(json.loads, results.read_text().splitlines())))
        if len(found) < len(names):
            tail = output.read_text(errors="replace").splitlines()[-LINES_KEPT:]
            found[names[len(found)]] = {
                "outcome": "fail",
                "detail": "\n".join([*tail, f"Python {ending}"]),
            }
        return found

    def check(self, names: Sequence[str]) -> dict[str, dict[str, Any]]:
        """Packages can disturb each other, so one that fails among the others is tried alone."""
        results: dict[str, dict[str, Any]] = {}
        while pending := [name for name in names if name not in results]:
            for name, result in self.run(pending).items():
                is_doubtful = result["outcome"] == "fail" and name != pending[0]
                results[name] = self.run([name])[name] if is_doubtful else result
        return results
