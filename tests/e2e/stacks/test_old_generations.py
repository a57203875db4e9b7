"""`diff` compares old generations, and `gc` removes them."""

import subprocess

from tests.e2e.stacks import test_repair
from tests.e2e.stacks.test_repair import generations, release

site = test_repair.site


def used_bytes(site):
    folders = [site.state / name for name in ("store", "stacks", "downloads")]
    return int(subprocess.check_output(["du", "-scB1", *folders]).split()[-2])


def test_diff_shows_what_moved_between_any_two_generations(site, pypi):
    release(site, pypi, 2, 3)
    assert site.json("diff")["changes"] == [{"name": "lib", "from": "2", "to": "3"}]
    assert site.json("diff", 1)["changes"] == [{"name": "lib", "from": "1", "to": "3"}]
    assert "lib  2 -> 1" in site.run("diff", 2, 1).stdout
    assert "no generation 9" in site.refuses("diff", 9, status=2)


def test_gc_frees_what_its_dry_run_says_and_what_the_disk_shows(site, pypi):
    release(site, pypi, 2, 3, 4, 5)
    before = used_bytes(site)
    promised = site.json("gc", "--dry-run")["collection"]
    assert used_bytes(site) == before
    assert site.json("gc")["collection"] == promised
    assert generations(site) == [3, 4, 5]
    # The notes of two URLs go, and the stack's settings come.
    assert abs(before - used_bytes(site) - promised["freed_bytes"]) <= 3 * 4096
    assert promised["freed_bytes"] > 200_000
    assert "removed by `mlstack gc`" in site.refuses("rollback", 1, status=2)
    site.run("verify", "--enhanced")


def test_gc_spares_the_active_one_its_rollback_and_one_in_use(site, pypi):
    code = "import sys; print(flush=True); sys.stdin.read(); import lib.unused"
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    program = subprocess.Popen([site.current() / "bin/python", "-c", code], **streams)
    program.stdout.readline()
    release(site, pypi, 2, 3, 4, 5)
    site.run("rollback")
    site.run("gc", "--keep", 0, "--keep-days", 1)
    assert generations(site) == [1, 2, 3, 4, 5]
    site.run("gc", "--keep", 0)
    assert generations(site) == [1, 3, 4]
    program.communicate()
    assert program.returncode == 0
    site.run("gc", "--keep", 0)
    release(site, pypi, 6)
    assert generations(site) == [3, 4, 6], "no number is used twice"
