"""PyPI's real PyTorch, served from loopback: cold and warm installs, rollback and memory."""

import contextlib
import mmap
import re
import shutil
import statistics
import subprocess
import threading
from pathlib import Path

from tests.bench.measure import ROUNDS, compare, mlstack_install, timed, uv_install
from tests.support.daemon import UV, Daemon
from tests.support.index import Index
from tests.support.packages import Dist, wheel

REQUIREMENTS = ["torch", "torchvision", "numpy"]
WHEELS = Path("/var/cache/mlstack-tests/wheels")


def real_wheels():
    if not WHEELS.exists():
        partial = WHEELS.with_suffix(".partial")
        download = [UV.with_name("pip"), "download", "-q", "--no-cache-dir", "--dest", partial]
        subprocess.run([*download, "--only-binary=:all:", *REQUIREMENTS], check=True)
        partial.rename(WHEELS)
    for path in sorted(WHEELS.glob("*.whl")):
        with path.open("rb") as file:
            data = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
        yield Dist(re.sub(r"[_.]", "-", path.name.split("-")[0]).lower(), path.name, data)


def megabytes(pid, field):
    status = Path(f"/proc/{pid}/status").read_text()
    match = re.search(rf"{field}:\s+(\d+)", status)
    return int(match[1]) * 1024 / 1e6 if match else 0


@contextlib.contextmanager
def watch_workers(peaks):
    """Samples the peak memory of the workers that fetch and unpack."""
    done = threading.Event()

    def watch():
        while not done.wait(0.5):
            for name in Path("/proc").glob("[0-9]*/comm"):
                with contextlib.suppress(OSError):
                    if name.read_text() == "mlstack-worker\n":
                        peaks.append(megabytes(name.parent.name, "VmHWM"))

    threading.Thread(target=watch).start()
    try:
        yield
    finally:
        done.set()


def compare_rollbacks(daemon):
    for stack in ("default", "tiny"):
        for component in ("one", "two"):
            daemon.install(component, "--stack", stack, timeout=600)

    def rollbacks(stack):
        commands = [("rollback", 1 + turn % 2, "--stack", stack) for turn in range(20)]
        return [timed(lambda command=command: daemon.run(*command))[0] for command in commands]

    large, small = map(statistics.median, (rollbacks("default"), rollbacks("tiny")))
    print(f"rollback: {large * 1000:.1f} ms with PyTorch, {small * 1000:.1f} ms with one package")


def run(folder):
    wheels = list(real_wheels())
    sizes = [len(dist.data) / 1e6 for dist in wheels]
    print(f"{len(wheels)} wheels, {sum(sizes):.0f} MB, the largest {max(sizes):.0f} MB")
    index = Index(*wheels, wheel("one", "1.0"), wheel("two", "1.0"))
    cold, warm, uv_cold, uv_warm, peaks = [], [], [], [], []
    for turn in range(ROUNDS):
        home = folder / "run"
        uv_cold.append(uv_install(home / "cold", home / "cache", index, *REQUIREMENTS))
        uv_warm.append(uv_install(home / "warm", home / "cache", index, *REQUIREMENTS))
        shutil.rmtree(home)
        daemon = Daemon(home, pypi_index=index.url).start()
        try:
            # The real check would only make the benchmark longer: checks are not counted.
            daemon.table("component.pytorch", check="pass")
            for name in ("one", "two"):
                daemon.component(name, name)
            with watch_workers(peaks):
                cold.append(mlstack_install(daemon, "pytorch", "--channel", "pypi"))
            warm.append(mlstack_install(daemon, "pytorch", "--channel", "pypi", "--stack", "two"))
            if turn == ROUNDS - 1:
                compare_rollbacks(daemon)
                idle, peak = (megabytes(daemon.process.pid, key) for key in ("VmRSS", "VmHWM"))
        finally:
            daemon.stop()
        shutil.rmtree(home)
    compare("cold install", cold, "uv", uv_cold)
    compare("new generation from stored packages", warm, "uv", uv_warm)
    print(f"daemon: {idle:.0f} MB idle, {peak:.0f} MB at most; largest worker {max(peaks):.0f} MB")
    index.close()
