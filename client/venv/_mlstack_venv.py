"""Lays a venv over a generation of an mlstack stack, at each start of Python.

The venv's own packages come first, so that it may have another NumPy. torch, Triton, ROCm and
the channel's other packages always come from the generation, whatever has been installed over them.
"""

from __future__ import annotations

import fcntl
import os
import site
import sys

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from importlib.metadata import Distribution, DistributionFinder
    from typing import Any

# `mlstack venv` fills this in.
STACK: dict[str, Any] = {}
_OWN_SITE = os.path.dirname(os.path.abspath(__file__))


def _is_copy(info: str) -> bool:
    return os.path.exists(os.path.join(_OWN_SITE, info, "mlstack-copy"))


def _warn(text: str) -> None:
    print(f"mlstack: warning: {text}", file=sys.stderr)


def _warn_of_intruder(module: str) -> None:
    import importlib.metadata

    names = [
        f"{dist.metadata['Name']} {dist.version}"
        for dist in importlib.metadata.distributions(path=[_OWN_SITE])
        if any(file.parts[0] in (module, f"{module}.py") for file in dist.files or [])
    ]
    _warn(
        f"{' and '.join(names) or f'another {module}'} in {_OWN_SITE} is ignored: {module} comes "
        f"from stack {STACK['stack']}. Uninstall it, and run `mlstack venv {sys.prefix}`"
    )


def ask_client(command: str, *words: str) -> bytes | None:
    """What `mlstack` prints, or None if it fails."""
    import subprocess

    program = STACK["client"] if os.path.exists(STACK["client"]) else "mlstack"
    line = [program, command, "--stack", STACK["stack"], *words]
    try:
        environment = {**STACK["environment"], **os.environ}
        ran = subprocess.run(line, env=environment, capture_output=True, timeout=30, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return ran.stdout


def _keep_generation() -> None:
    """A venv that was moved or copied takes a lease for its new path, once."""
    if sys.prefix == STACK["folder"] or (top := os.path.realpath(sys.prefix)) == STACK["folder"]:
        return
    # `mlstack sync` builds a draft beside the venv, and holds the lease for it.
    if "MLSTACK_SYNCING" in os.environ:
        return
    note = os.path.join(top, "mlstack-kept")
    # A copy of this venv has the note too, and another inode.
    text = os.fsencode(f"{top} {os.stat(top).st_ino} {STACK['stack']} {STACK['id']}")
    try:
        with open(note, "rb") as file:
            if file.read() == text:
                return
    except OSError:
        pass
    if (
        os.stat(top).st_uid != os.geteuid()
        or ask_client("venv", "--keep", STACK["id"], top) is None
    ):
        return
    try:
        with open(note, "wb") as file:
            file.write(text)
    except OSError:
        pass


def _is_asked_by_uv() -> bool:
    if not sys.flags.isolated or sys.argv != ["-c"]:
        return False
    try:
        with open("/proc/self/cmdline", "rb") as file:
            return b"get_interpreter_info" in file.read()
    except OSError:
        return False


def _set_gpu_variables() -> None:
    """Node numbers differ between boots and containers, so the client works them out."""
    import json

    answer = ask_client("env", "--json", "--generation", STACK["id"])
    if answer is None:
        _warn("`mlstack env` failed, so the stack's GPU settings are missing")
        return
    for variable in json.loads(answer)["variables"]:
        if variable["name"] in ("PATH", "VIRTUAL_ENV", "MLSTACK_PREFIX"):
            continue
        if "value" in variable:
            os.environ[variable["name"]] = variable["value"]
        else:
            os.environ.pop(variable["name"], None)


class _CoreFinder:
    entered = False
    owes_gpu_variables = False

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: object = None
    ) -> ModuleSpec | None:
        if name == "pip._internal.commands.install":
            import _mlstack_guard

            _mlstack_guard.watch_pip()
        if name not in STACK["core_modules"]:
            return None
        from importlib.machinery import PathFinder

        if self.owes_gpu_variables:
            self.owes_gpu_variables = False
            _set_gpu_variables()
        intruder = PathFinder.find_spec(name, [_OWN_SITE])
        if intruder is not None and intruder.origin is not None:
            _warn_of_intruder(name)
        return PathFinder.find_spec(name, [STACK["site"]])

    def find_distributions(self, context: DistributionFinder.Context) -> Iterator[Distribution]:
        """Gives programs the stack's real dist-info. The venv's copy is only for pip and uv."""
        name = "_".join((context.name or "").lower().replace(".", "-").split("-"))
        info = STACK["infos"].get(name)
        if info and _OWN_SITE in context.path and (name in STACK["core"] or _is_copy(info)):
            from importlib.metadata import Distribution

            yield Distribution.at(os.path.join(STACK["site"], info))


_finder = _CoreFinder()


def enter() -> None:
    # Python reads a venv's .pth files twice.
    if _finder.entered:
        return
    _finder.entered = True
    if _is_asked_by_uv():
        if "MLSTACK_SYNCING" not in os.environ:
            import _mlstack_guard

            _mlstack_guard.check_uv()
        # uv caches the answer, and so skips the guard, unless the answer names another program.
        sys.executable = os.path.join(sys.prefix, "bin", "python-for-uv")
    try:
        folder = os.open(STACK["generation"], os.O_RDONLY | os.O_CLOEXEC)
    except OSError:
        _warn(f"{STACK['generation']} is gone; run `mlstack venv {sys.prefix}`")
        return
    # The lock lasts as long as the process, and keeps the generation if the venv is refreshed.
    try:  # noqa: SIM105 (contextlib would be imported by every start of Python)
        fcntl.flock(folder, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        pass
    _keep_generation()
    _finder.owes_gpu_variables = STACK["needs_gpu_variables"]
    sys.meta_path.insert(0, _finder)
    for name in STACK["pth_files"]:
        if not os.path.exists(os.path.join(_OWN_SITE, name)):
            site.addpackage(STACK["site"], name, set(sys.path))
