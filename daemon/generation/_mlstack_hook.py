"""Keeps a running Python in the generation that it started in.

A Python that is started through the `current` link would otherwise import from the next
generation after a switch. Two .pth files call pin(): one sorts before all others, and one after.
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


def pin() -> None:
    sys.prefix = sys.exec_prefix = _GENERATION
    sys.executable = _real(sys.executable)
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
