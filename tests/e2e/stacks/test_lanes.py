"""A rollback and a dry run work whatever else is going on."""

import contextlib
import itertools
import threading

from tests.support.daemon import wait_until
from tests.support.packages import wheel


def two_generations(daemon, pypi):
    for name in ("one", "two", "slow", "other"):
        pypi.add(wheel(name, "1"))
        daemon.component(name, name)
    daemon.install("one")
    daemon.install("two")


def test_they_pass_a_download_and_a_full_queue_and_the_rollback_stays(daemon, pypi):
    two_generations(daemon, pypi)
    pypi.metadata_files = True
    fetching, go_on = threading.Event(), threading.Event()

    def stall(request):
        if request.command == "GET" and request.path.endswith("slow-1-py3-none-any.whl"):
            fetching.set()
            go_on.wait(25)

    pypi.hook = stall
    install = daemon.popen("install", "-y", "slow")
    assert fetching.wait(60)
    waiting = [daemon.popen("remove", "-y", "other") for _ in range(32)]
    wait_until(lambda: len(daemon.json("status")["jobs"]) == 33)
    assert daemon.json("install", "other", "--dry-run")["plan"]["changes"][0]["name"] == "other"
    assert daemon.json("rollback")["generation"]["id"] == 1
    assert install.poll() is None
    go_on.set()
    assert (
        "was rolled back to generation 1 while this job ran" in install.communicate(timeout=60)[1]
    )
    for client in waiting:
        client.communicate(timeout=60)
    assert daemon.versions() == {"one": "1"}


def test_a_rollback_needs_no_free_inode(start, pypi, folder):
    (disk := folder / "disk").mkdir()
    mount = 'mount -t tmpfs -o nr_inodes=400,mode=755 none "$0" && exec "$@"'
    daemon = start(state_dir=disk, wrapper=["unshare", "--mount", "sh", "-c", mount, disk])
    two_generations(daemon, pypi)
    inside = f"/proc/{daemon.process.pid}/root{disk}"
    for generation in (1, 2):
        with contextlib.suppress(OSError):
            for number in itertools.count():
                open(f"{inside}/fill-{generation}-{number}", "w").close()
        assert daemon.json("rollback", generation)["changed"]
