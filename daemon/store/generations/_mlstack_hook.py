"""Keeps a running Python in the generation that it started in.

A Python that is started through the `current` link would otherwise import from the next
generation after a switch. Two .pth files call hold_generation(): one sorts before all others, and
one after.

File modes do not stop root, so for root it also turns pip and uv away from the generation.
"""

import fcntl
import os
import site
import sys

_GENERATION = os.path.realpath(sys.prefix)
_STACK = os.path.dirname(os.path.dirname(_GENERATION))
# A script names its own generation, and may still have `current` on its PATH.
_ALIASES = (sys.prefix, os.path.join(_STACK, "current"))


def _real(path: str) -> str:
    for alias in _ALIASES:
        if path == alias or path.startswith(alias + os.sep):
            return _GENERATION + path[len(alias) :]
    return path


def _command_line(process: object) -> list[str]:
    try:
        with open(f"/proc/{process}/cmdline", "rb") as file:
            return os.fsdecode(file.read()).split("\0")
    except OSError:
        return []


_REFUSAL = (
    "this Python is a generation of an mlstack stack, which {} cannot change\n"
    "hint: make a venv of your own over it with `mlstack venv DIR`"
)


def _spoil_answer(message: str) -> None:
    """Answers uv's query with a site-packages that cannot be opened, and is named `message`.

    If this Python simply failed, uv would skip it and install into the next environment it finds.
    """
    import atexit
    import io
    import json

    answer, sys.stdout = sys.stdout, io.StringIO()

    def reply(written: io.StringIO) -> None:
        facts = json.loads(written.getvalue())
        facts["scheme"]["purelib"] = facts["scheme"]["platlib"] = f"/dev/null/\n{message}\n"
        # uv would put a lock file there.
        facts["sys_prefix"] = "/dev/null"
        print(json.dumps(facts), file=answer, flush=True)

    atexit.register(reply, sys.stdout)


def _installs_elsewhere(words: list[str]) -> bool:
    return any(word.partition("=")[0] in ("--target", "-t", "--prefix") for word in words)


def _turn_uv_away(words: list[str]) -> None:
    options = {word.partition("=")[0] for word in words}
    commands = ("pip", "sync", "add", "remove", "run", "tool", "venv", "python", "init", "build")
    command = next((word for word in words if word in commands), "")
    # With --system, uv skips venvs.
    passes_by = "--system" in options and not options & {"--python", "-p"}
    changes = command == "pip" and options & {"install", "sync", "uninstall"}
    if changes and not passes_by and not _installs_elsewhere(words):
        _spoil_answer(_REFUSAL.format("uv"))
    project = os.path.realpath(os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv")
    active = "--active" in options and _real(os.environ.get("VIRTUAL_ENV", "")) == _GENERATION
    if command in ("sync", "add", "remove", "run") and (active or project == _GENERATION):
        # Given any answer, uv might find the environment unfit for the project, and replace it.
        print("error:", _REFUSAL.format("uv"), file=sys.stderr, flush=True)
        os._exit(1)


class _PipWatcher:
    """Stops pip, which can come from a dependency, ensurepip, or another Python with --python."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        changing = ("pip._internal.commands.install", "pip._internal.commands.uninstall")
        if name in changing and not (_installs_elsewhere(sys.argv) or "--dry-run" in sys.argv):
            sys.exit("error: " + _REFUSAL.format("pip"))


_WRITABLE = os.access(os.path.dirname(__file__), os.W_OK)
# Before each command, uv starts Python to query the interpreter.
_ASKED_BY_UV = (
    _WRITABLE
    and sys.flags.isolated
    and sys.argv == ["-c"]
    and any("get_interpreter_info" in word for word in _command_line("self"))
)
if _WRITABLE:
    sys.meta_path.insert(0, _PipWatcher)
if _ASKED_BY_UV:
    _turn_uv_away(_command_line(os.getppid())[1:])


def hold_generation() -> None:
    sys.prefix = sys.exec_prefix = _GENERATION
    sys.executable = _real(sys.executable)
    if _ASKED_BY_UV:
        # uv would cache the answer and never ask again, unless it names another executable.
        sys.executable = os.path.join(_GENERATION, "bin", "python-for-uv")
    sys.path[:] = dict.fromkeys(map(_real, sys.path))
    site.PREFIXES[:] = map(_real, site.PREFIXES)
    # Child processes stay in this generation too.
    for name in ("PATH", "VIRTUAL_ENV", "MLSTACK_PREFIX"):
        if name in os.environ:
            os.environ[name] = os.pathsep.join(map(_real, os.environ[name].split(os.pathsep)))


# The lock says that the generation is in use, and lasts as long as the process. Some network
# filesystems have no locks, which must not stop a program.
try:  # noqa: SIM105 (contextlib would be imported by every start of Python)
    fcntl.flock(os.open(_GENERATION, os.O_RDONLY | os.O_CLOEXEC), fcntl.LOCK_SH | fcntl.LOCK_NB)
except OSError:
    pass
