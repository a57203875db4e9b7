"""What is applied is what was agreed to, and an unattended update takes no risk."""

import subprocess

import pytest

from tests.support.packages import wheel


@pytest.fixture
def one(daemon, pypi):
    pypi.add(wheel("one", "1.0.0"))
    daemon.component("one", "one", check="import one", tier="validated")
    daemon.install("one")
    return daemon


def at_prompt(daemon, *words):
    client, said = daemon.popen(*words, stdin=subprocess.PIPE), b""
    while b"[y/" not in said.lower():
        said += (piece := client.stderr.buffer.read1())
        assert piece, said
    return client


def left_because(daemon, *options):
    result = daemon.json("update", "--all-safe", *options)
    assert not result["changed"]
    return result["updates"][0]["reason"]


@pytest.mark.parametrize("hashes", [True, False])
def test_a_file_that_is_replaced_during_the_question_is_not_installed(daemon, pypi, hashes):
    pypi.hashes = hashes
    pypi.add(wheel("one", "1", files={"one/which.py": "'planned'"}))
    daemon.component("one", "one")
    client = at_prompt(daemon, "install", "one")
    pypi.add(wheel("one", "1", files={"one/which.py": "'swapped'"}))
    assert "the plan has changed" in client.communicate("y\n")[1]
    assert client.returncode == 1 and not daemon.current().exists()


def test_a_repair_is_a_plan_of_its_own_and_is_asked_about(daemon, pypi):
    pypi.add(wheel("one", "1"), wheel("fixer", "1"))
    daemon.component("one", "one", check="import fixer")
    daemon.component("fixer", "fixer", repair_only=True)
    daemon.table("repair.lack", component="one", when=["No module named"], adds="fixer")
    declined = daemon.run("install", "one", input="y\nn\n", status=1).stderr
    assert declined.count("Go ahead?") == 2 and not daemon.current().exists()
    daemon.run("install", "one", input="y\ny\n")
    assert daemon.versions() == {"one": "1", "fixer": "1"}


def test_a_move_to_another_channel_always_asks(one, serve):
    one.table("channel.next", index=serve(wheel("one", "2.0")).url)
    move = ["update", "--all-safe", "--channel", "next"]
    one.run(*move, input="n\n", status=1)
    one.refuses("update", "-y", "nosuch", "--channel", "next", status=2)
    assert one.versions() == {"one": "1.0.0"}
    one.run(*move, input="y\n")
    assert one.versions() == {"one": "2.0"}


def test_a_rollback_stays_also_after_gc_until_there_is_something_newer(one, pypi):
    pypi.add(wheel("one", "1.0.1"))
    one.run("update", "--all-safe")
    one.run("rollback")
    assert left_because(one) == "one 1.0.1 was rolled back"
    assert one.json("gc", "--keep", "0")["collection"]["generations"][1]["removed"]
    assert left_because(one) == "one 1.0.1 was rolled back"
    pypi.add(wheel("one", "1.0.2"))
    assert one.json("update", "--all-safe")["changed"]


def test_an_unattended_update_adds_no_package(one, pypi):
    pypi.add(wheel("one", "1.0.1", ["newcomer"]), wheel("newcomer", "9"))
    assert left_because(one) == "it adds the package newcomer"
    one.component("one", "one", tier="experimental")
    assert left_because(one, "--include-experimental") == "it adds the package newcomer"


def test_a_rollback_brings_a_removed_components_pin_back(one, pypi):
    one.run("pin", "one")
    pypi.add(wheel("one", "1.0.1"))
    one.run("remove", "-y", "one")
    one.run("rollback")
    assert "pinned" in left_because(one)
    one.run("remove", "-y", "one")
    assert "its earlier pin ends" in one.run("install", "-y", "one").stderr
    assert not one.json("info", "one")["pinned"]
