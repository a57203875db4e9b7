"""One large wheel, from a server that limits each connection."""

import random

from tests.bench.measure import ROUNDS, compare, mlstack_install, uv_install
from tests.support.daemon import Daemon
from tests.support.index import Index
from tests.support.packages import wheel


def run(folder):
    index = Index(wheel("large", "1.0", files={"large.bin": random.randbytes(64 << 20)}))
    index.bytes_per_second = 8 << 20
    ours, theirs = [], []
    for turn in range(ROUNDS):
        home = folder / str(turn)
        theirs.append(uv_install(home / "venv", home / "cache", index, "large"))
        daemon = Daemon(home, pypi_index=index.url).start()
        try:
            daemon.component("large", "large")
            ours.append(mlstack_install(daemon, "large", "--channel", "pypi"))
        finally:
            daemon.stop()
    compare("64 MiB at 8 MiB/s for each connection", ours, "uv", theirs)
    index.close()
