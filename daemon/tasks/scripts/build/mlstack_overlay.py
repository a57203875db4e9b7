"""Makes torch use the libraries in lib/, beside this file, in place of its own.

glibc looks among the names of the libraries that are already loaded before it reads any RPATH. A
library gets a name other than its SONAME only by being found under it, and the search path is
fixed when a process starts. So Python starts again through the loader, from a .pth file, before
any of the program has run. The libraries are checked, and loaded by name, just before torch.

The loader's --library-path, unlike a variable, does not reach child processes. --inhibit-rpath is
not needed, and would also drop the entries by which torch finds its other libraries.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False  # Importing typing would slow every start.
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, NoReturn

_HOME = os.path.realpath(os.path.dirname(__file__))
_LIB = os.path.join(_HOME, "lib")
_TITLE = f"the {__name__.removeprefix('mlstack_overlay_')} overlay"
# Carries the process's name over the restart, which would otherwise leave it the loader's.
_NAME_VARIABLE = "MLSTACK_OVERLAY_PROCESS_NAME"
_PT_LOAD, _PT_DYNAMIC, _PT_INTERP = 1, 2, 3
_DT_NEEDED, _DT_STRTAB, _DT_SONAME = 1, 5, 14


class _Elf:
    """Reads a 64-bit ELF file. ROCm has no 32-bit libraries."""

    def __init__(self, path: str) -> None:
        self.path = path
        header = self._read(0, 64)
        if len(header) != 64 or not header.startswith(b"\x7fELF\x02"):
            raise ValueError(f"{path} is not a 64-bit ELF file")
        start, count = memoryview(header).cast("Q")[4], memoryview(header).cast("H")[28]
        table = memoryview(self._read(start, count * 56))
        if len(table) != count * 56:
            raise ValueError(f"{path} is cut short")
        kinds, words = table.cast("I")[::14], table.cast("Q")
        offsets, addresses, sizes = words[1::7], words[2::7], words[4::7]
        self.segments = list(zip(kinds, offsets, addresses, sizes))

    def _read(self, offset: int, size: int) -> bytes:
        with open(self.path, "rb") as file:
            return os.pread(file.fileno(), size, offset)

    def _string(self, offset: int) -> str:
        return os.fsdecode(self._read(offset, 4096).partition(b"\0")[0])

    def interpreter(self) -> str:
        for kind, offset, _, _ in self.segments:
            if kind == _PT_INTERP:
                return self._string(offset)
        raise ValueError(f"{self.path} is linked statically")

    def names(self, wanted: int) -> list[str]:
        entries: list[tuple[int, int]] = []
        for kind, offset, _, size in self.segments:
            if kind == _PT_DYNAMIC:
                words = memoryview(self._read(offset, size)).cast("Q")
                entries += zip(words[::2], words[1::2])
        strings = dict(entries).get(_DT_STRTAB, -1)
        return [
            self._string(offset + strings - address + value)
            for kind, offset, address, size in self.segments
            if kind == _PT_LOAD and address <= strings < address + size
            for tag, value in entries
            if tag == wanted
        ]


def _own(name: str) -> list[str]:
    with open(f"/proc/self/{name}", "rb") as file:
        return os.fsdecode(file.read()[:-1]).split("\0")


def _has_overlay(search_path: str) -> bool:
    return f":{_LIB}:" in f":{search_path}:"


def _is_starting() -> bool:
    """Whether Python is starting up. site.addsitedir can also read .pth files later."""
    frame = sys._getframe()
    while frame.f_back is not None:
        frame = frame.f_back
    return frame.f_code.co_filename == "<frozen importlib._bootstrap>" and not sys.flags.no_site


def _is_plain_python(program: str, command: list[str]) -> bool:
    """Whether this is python itself. A program that embeds Python is unsafe to restart."""
    return (
        os.path.basename(program).startswith("python")
        and program == os.path.realpath(sys.executable)
        and len(getattr(sys, "orig_argv", command)) == len(command)
    )


def _enter() -> bool:
    """Returns whether the loader searches the overlay, after restarting Python if that helps."""
    program, command = os.readlink("/proc/self/exe"), _own("cmdline")
    # Use the environment of the process's start, since Python and other .pth files have changed it.
    environment = dict(entry.split("=", 1) for entry in _own("environ") if entry.find("=") > 0)
    search_path = environment.get("LD_LIBRARY_PATH", "")
    # The command line shows a restart, by this overlay or another, and no child inherits it.
    if len(command) > 5 and command[1:4:2] == ["--library-path", "--argv0"]:
        search_path, program, command = command[2], command[5], [command[4], *command[6:]]
        if name := os.environ.pop(_NAME_VARIABLE, ""):
            try:
                with open("/proc/self/comm", "wb", buffering=0) as file:
                    file.write(os.fsencode(name))
            except OSError:
                pass  # A sandbox may forbid it, and only `ps` cares.
        if _has_overlay(search_path):
            return True
    if not _is_starting() or not _is_plain_python(program, command):
        return _has_overlay(search_path)
    libc = os.confstr("CS_GNU_LIBC_VERSION") or "glibc 0"
    if [int(part) for part in libc.split()[1].split(".")[:2]] < [2, 33]:
        raise ValueError(f"that of {libc} has no --argv0, which came with 2.33")
    loader = _Elf(program).interpreter()
    environment[_NAME_VARIABLE] = _own("comm")[0]
    search_path = f"{_LIB}:{search_path}" if search_path else _LIB
    options = ["--library-path", search_path, "--argv0", command[0]]
    os.execve(loader, [loader, *options, program, *command[1:]], environment)


def _refuse(reason: object) -> NoReturn:
    """Exits the process. Programs that treat torch as optional would swallow an exception."""
    try:
        message = f"mlstack: {_TITLE} cannot be used: {reason}. Run `mlstack repair`.\n"
        os.write(2, os.fsencode(message))
        sys.stdout.flush()
    finally:
        os._exit(126)


def _verified_names() -> list[str]:
    """Checks the hashes, and returns each library's shortest name, so that no copy loads too."""
    import hashlib
    import json

    with open(os.path.join(_HOME, "manifest.json"), "rb") as file:
        manifest = json.load(file)
    known = isinstance(manifest, dict) and manifest.get("format") == 1
    libraries = manifest.get("libraries") if known else None
    if not libraries or not isinstance(libraries, dict):
        raise ValueError(f"{_HOME}/manifest.json is not understood")
    if strays := set(os.listdir(_LIB)) - set(libraries):
        raise ValueError(f"{_LIB}/{min(strays)} is not in the manifest")
    names: dict[str, str] = {}
    for name in sorted(libraries, key=len):
        digest = hashlib.sha256()
        with open(os.path.join(_LIB, name), "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
        if digest.hexdigest() != libraries[name]:
            raise ValueError(f"{_LIB}/{name} does not match its hash")
        names.setdefault(libraries[name], name)
    return list(names.values())


def _load(torch_lib: str) -> None:
    import ctypes

    names = _verified_names()
    for name in names:
        for needed in _Elf(os.path.join(_LIB, name)).names(_DT_NEEDED):
            if os.path.exists(os.path.join(_LIB, needed)):
                continue
            # A second HIP runtime would not know torch's memory. Torch's copy may have only the
            # bare name, and answers to its SONAME once it is loaded.
            for file in (needed, needed.partition(".so")[0] + ".so"):
                path = os.path.join(torch_lib, file)
                if os.path.exists(path) and needed in (file, *_Elf(path).names(_DT_SONAME)):
                    ctypes.CDLL(path)
                    break
    for name in names:
        ctypes.CDLL(name)
    mapped = _own("maps")[0] + "\n"
    for name in names:
        if f" {os.path.realpath(os.path.join(_LIB, name))}\n" not in mapped:
            raise ValueError(f"the loader took another {name}, which may have been loaded earlier")


def _warn(reason: str) -> None:
    print(f"mlstack: warning: torch runs without {_TITLE}: {reason}", file=sys.stderr)


class _TorchLoader:
    """Loads the overlay only when torch is imported: many programs just look for torch."""

    def __init__(self, real: Any, finder: _TorchFinder) -> None:
        self._real, self._finder = real, finder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        spec.loader = self._real
        self._finder.prepare(os.path.join(os.path.dirname(spec.origin or ""), "lib"))
        module: ModuleType | None = self._real.create_module(spec)
        return module


class _TorchFinder:
    def __init__(self) -> None:
        self.done = self.searched = False
        self.problem = ""
        try:
            self.searched = _enter()
        except (OSError, ValueError) as error:
            # Python without torch has no need of the overlay, and goes on working.
            self.problem = f"Python cannot start through the glibc loader: {error}"

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != "torch" or self.done:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                if spec.loader is not None:
                    loader: Any = _TorchLoader(spec.loader, self)
                    spec.loader = loader
                return spec
        return None

    def prepare(self, torch_lib: str) -> None:
        self.done = True
        if self.problem:
            _refuse(self.problem)
        if not self.searched:
            _warn(f"this program cannot be restarted; start it with LD_LIBRARY_PATH={_LIB}")
            return
        try:
            _load(torch_lib)
        except (OSError, ValueError) as error:
            _refuse(error)


sys.meta_path.insert(0, _TorchFinder())
if "torch" in sys.modules:
    _warn("it was imported before the overlay's .pth file was read")
