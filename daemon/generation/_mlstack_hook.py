"""Keeps a running Python in the generation that it started in.

A Python that is started through the `current` link would otherwise import from the next
generation after a switch. Two .pth files call pin(): one sorts before all others, and one after.
"""

import fcntl
import os
import site
import sys

_STARTED_IN = sys.prefix
_GENERATION = os.path.realpath(_STARTED_IN)


def _real(path: str) -> str:
    if path == _STARTED_IN or path.startswith(_STARTED_IN + os.sep):
        return _GENERATION + path[len(_STARTED_IN) :]
    return path


def pin() -> None:
    if _STARTED_IN == _GENERATION:
        return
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
