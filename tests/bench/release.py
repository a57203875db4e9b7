"""The release's client beside a native one, and the time from the archive to a running service."""

import json
import shlex
import subprocess

from tests.bench.measure import ROUNDS, compare, timed
from tests.support.daemon import BUILD, Daemon
from tests.system import bare_machine, release


def link_natively(output):
    """Links the client's own objects against this machine's glibc, as a native build does."""
    command = ["ninja", "-C", BUILD, "-t", "commands", "-s", "bin/mlstack"]
    words = shlex.split(subprocess.check_output(command, text=True))[2:-2]
    words = [word for word in words if "libraries/old" not in word and "newer_glibc" not in word]
    subprocess.run([*words, "-s", "-o", output], cwd=BUILD, check=True)


def client_start(folder):
    top = release.unpack(release.built("archive"), folder)
    link_natively(linked := folder / "linked")
    # How a file was written changes how fast it maps, so both are copied in the same way.
    subprocess.run(["cp", top / "bin/mlstack", ours := folder / "ours"], check=True)
    subprocess.run(["cp", linked, native := folder / "native"], check=True)
    daemon = Daemon(folder / "daemon").start()
    try:
        for words in ("--version", "status"):
            times = [[], []]
            for _ in range(20):
                timing = ["hyperfine", "-N", "--style=none", "-w5", "-r50", "--export-json=report"]
                timing += [f"{ours} {words}", f"{native} {words}"]
                subprocess.run(
                    timing, cwd=folder, env=daemon.client_env, check=True, capture_output=True
                )
                results = json.loads((folder / "report").read_text())["results"]
                for samples, result in zip(times, results, strict=True):
                    samples += result["times"]
            compare(f"mlstack {words}", times[0], "a native build", times[1])
    finally:
        daemon.stop()


def install_once():
    with bare_machine.booted("bullseye") as box:
        archive = bare_machine.copy_in(box, release.built("archive"))
        unpack = f"mkdir $0 && cd $0 && tar -xf {archive}"
        install = f"{unpack} && */sbin/mlstack-setup install && mlstack status"
        return [
            timed(lambda run=run: box.run("sh", "-c", *run))[0]
            for run in ([install, "/a"], [unpack, "/b"])
        ]


def run(folder):
    if not (BUILD / "libraries").exists():
        print("release: skipped, as it needs Debian 12, where a release is built")
        return
    print(f"the archive has {release.built('archive').stat().st_size / 1e6:.1f} MB")
    client_start(folder)
    ours, unpacking = zip(*(install_once() for _ in range(ROUNDS)), strict=True)
    compare("from the archive to a running service", ours, "unpacking alone", unpacking)
