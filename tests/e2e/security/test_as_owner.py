"""Root works on a user's files as that user, and replaces no file that mlstack did not write."""

import json
import os
import subprocess

import pytest

from tests.support import binaries
from tests.support.daemon import BUILD
from tests.support.environment import Environment
from tests.support.sysroot import RX7900XTX, write

USER = 12345


def give_away(path):
    subprocess.run(["chown", "-hR", f"{USER}:{USER}", path], check=True)


@pytest.fixture
def home(folder):
    (folder / "home").mkdir()
    give_away(folder / "home")
    return folder / "home"


@pytest.fixture
def private(folder):
    """A folder of root's, which must stay as it is."""
    (path := folder / "private").mkdir(0o700)
    (path / "file").write_text("root's")
    yield path
    assert [(each.name, each.read_text()) for each in path.iterdir()] == [("file", "root's")]


@pytest.fixture
def stack(daemon):
    daemon.component("lock", "filelock")
    daemon.install("lock")
    return daemon


def test_a_users_code_runs_as_that_user_and_without_roots_tokens(daemon, folder, home):
    facts = "os.getresuid(), 'HF_TOKEN' in os.environ"
    note = f"import os; print({facts}, file=open('{home}/ran', 'a'))\n"
    Environment(home / "venv").write("note.pth", note)
    write(home / "code/sitecustomize.py", note)
    roots = Environment(folder / "roots")
    roots.write("note.pth", note)
    give_away(roots.site / "note.pth")
    give_away(home)
    (folder / "link").symlink_to(home / "venv")
    for words, variables in (
        (["doctor", "--python", home / "venv"], {}),
        (["doctor", "--python", folder / "link/bin/python"], {}),
        (["doctor", "--python", roots.path], {}),
        (["doctor"], {"PYTHONPATH": str(home / "code")}),
        (["doctor"], {"PATH": f"{home}/venv/bin:/usr/bin"}),
        (["explain"], {"VIRTUAL_ENV": str(home / "venv")}),
    ):
        daemon.popen(*words, env={**variables, "HF_TOKEN": "x"}).communicate()
        assert set((home / "ran").read_text().splitlines()) == {f"{(USER,) * 3} False"}, words
        (home / "ran").unlink()


def test_fixes_are_made_and_undone_as_the_owner(start, folder, home, private):
    daemon = start(RX7900XTX)
    binaries.library(daemon.config["sysroot"] / "usr/lib64/libc.so.6", versions=["GLIBC_2.41"])
    env = Environment(home / "venv").torch()
    env.library("torch/lib/libamdhip64.so", "-zexecstack")
    hip = env.site / "torch/lib/libamdhip64.so"
    before = hip.read_bytes()
    hip.with_name(hip.name + ".mlstack-new").symlink_to(private / "file")
    give_away(home)
    root = {"env": {"HOME": str(folder)}}
    daemon.popen("doctor", "--python", env.path, "--fix", "-y", **root).communicate()
    assert hip.read_bytes() != before and hip.stat().st_uid == USER
    daemon.run("doctor", "--undo", "-y", **root)
    assert hip.read_bytes() == before and hip.stat().st_uid == USER


def test_a_users_journal_cannot_have_root_change_roots_files(daemon, home, private):
    mend = {"kind": "MEND_KIND_MOVE_ASIDE", "path": str(private.parent / "target")}
    write(private.parent / "target.mlstack-aside", "")
    write(home / ".local/state/mlstack/fixes/1.json", json.dumps({"format": 1, "mends": [mend]}))
    give_away(home)
    said = daemon.run("doctor", "--undo", "-y", env={"HOME": str(home)}, status=1).stderr
    assert "Permission denied" in said and not (private.parent / "target").exists()


def test_what_root_writes_in_a_users_folder_is_that_users(stack, home):
    env = {"HOME": str(home)}
    for words in (
        ["venv", "venv"],
        ["env", "--write"],
        ["export", "pylock.toml"],
        ["export", "--bundle", "stack.tar"],
        ["report"],
    ):
        stack.run(*words, env=env, cwd=home)
    assert {path.lstat().st_uid for path in home.rglob("*")} == {USER}
    assert [lease["uid"] for lease in stack.json("venv", "--list")["leases"]] == [USER]


def test_root_follows_no_link_of_a_user_further_than_the_user_could(stack, home, private):
    (home / "folder").symlink_to(private)
    for name in ("file", ".mlstack_env"):
        (home / name).symlink_to(private / "file")
    give_away(home)
    stack.run("env", "--write", env={"HOME": str(home)})
    for words in (
        ["venv", "folder/venv"],
        ["export", "folder/pylock.toml"],
        ["export", "--bundle", "folder/stack.tar"],
        ["export", "--platform", "windows", "-o", "folder"],
        ["report", "-o", "folder"],
        ["doctor", "--report", "folder/new"],
        ["import", "file"],
        ["explain", "file"],
        ["inspect", "file"],
    ):
        client = stack.popen(*words, env={"HOME": str(home)}, cwd=home)
        said = client.communicate()[1]
        assert client.returncode != 0 and ("denied" in said or "cannot write" in said), said


@pytest.mark.parametrize(
    "words",
    [["export"], ["export", "--bundle"], ["report", "-o"], ["doctor", "--report"]],
    ids=" ".join,
)
def test_only_mlstacks_own_file_is_replaced_unless_forced(stack, folder, words):
    def attempt(*more):
        client = stack.popen(*words, *more)
        return "--force" not in client.communicate()[1] and client.returncode != 2

    theirs = 'lock-version = "1.0"\ncreated-by = "uv"\n'
    (file := folder / "file").write_text(theirs)
    (link := folder / "link").symlink_to(file)
    assert not attempt(file) and not attempt(link) and file.read_text() == theirs
    assert attempt(file, "--force") and file.read_bytes() != theirs.encode()
    os.utime(file, (0, 0))
    assert attempt(link) and link.is_symlink() and file.stat().st_mtime > 0


def test_an_export_for_windows_spares_a_projects_own_files(daemon, folder):
    for name in ("pylock.toml", "install.ps1"):
        write(folder / name / name, "mine")
        words = ["--platform", "windows", "--target", "gfx1201", "-o", folder / name]
        assert "--force" in daemon.refuses("export", *words, status=2)
        assert [each.read_text() for each in (folder / name).iterdir()] == ["mine\n"]


def test_signing_does_not_replace_the_key(folder):
    tool = [BUILD / "bin/mlstack-catalog"]
    subprocess.run([*tool, "keygen", key := folder / "key"], check=True)
    secret = key.read_text()
    write(folder / "catalog", "")
    sign = [*tool, "sign", folder / "catalog", "--key", key, "-o"]
    assert subprocess.run([*sign, key]).returncode == 2 and key.read_text() == secret
    for _ in range(2):
        subprocess.run([*sign, folder / "signed"], check=True)
