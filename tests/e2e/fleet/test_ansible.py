"""The rollout playbook, under real Ansible. Each host is a daemon with a machine of its own."""

import json
import re
import subprocess
import threading

import pytest

from tests.support import sysroot
from tests.support.daemon import MLSTACK, PLAIN_ENV, PYTHON, ROOT, UV, wait_until
from tests.support.gpu import Gpu
from tests.support.packages import wheel


@pytest.fixture
def fleet(start, pypi, folder):
    """Two hosts with version 1, and a lock of version 2."""
    pypi.add(wheel("app", "1"))
    hosts = {name: start(sysroot.MI300X) for name in ("first", "second")}
    for host in hosts.values():
        host.gpu = Gpu(host.config["sysroot"], 0)
        host.component("app", "app", check="import app")
        host.install("app", "--channel", "pypi")
    pypi.add(wheel("app", "2"))
    hosts["first"].install("app", "--channel", "pypi", "--stack", "next")
    hosts["first"].run("export", "--stack", "next", folder / "pylock.toml")
    inventory = {
        name: {"mlstack_environment": host.client_env, "mlstack_folder": f"{host.folder}/copy"}
        for name, host in hosts.items()
    }
    shared = {
        "ansible_connection": "local",
        "ansible_python_interpreter": PYTHON,
        "ansible_remote_tmp": str(folder / "ansible"),
        "mlstack_program": str(MLSTACK),
        "mlstack_source": str(folder / "pylock.toml"),
    }
    (folder / "hosts.json").write_text(json.dumps({"all": {"hosts": inventory, "vars": shared}}))
    return hosts


def play(folder, *words):
    """The counts of changed and of failed tasks on each host that was reached, and the output."""
    command = [UV.with_name("ansible-playbook"), "-i", folder / "hosts.json", *words]
    output = subprocess.run(
        [*command, ROOT / "policy/integrations/ansible/rollout.yml"],
        env={**PLAIN_ENV, "HOME": str(folder), "ANSIBLE_PIPELINING": "1"},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ).stdout
    rows = re.findall(r"(\w+) +: ok=\d+ +changed=(\d+) +unreachable=0 +failed=(\d+)", output)
    return {host: (int(changed), int(failed)) for host, changed, failed in rows}, output


def versions(fleet):
    return [host.versions()["app"] for host in fleet.values()]


def test_a_rollout_reaches_every_host_and_a_second_one_changes_nothing(fleet, folder):
    recap, output = play(folder, "--check", "--limit", "second")
    assert recap == {"second": (1, 0)} and versions(fleet) == ["1", "1"], output
    recap, output = play(folder)
    assert recap == {"first": (1, 0), "second": (1, 0)} and versions(fleet) == ["2", "2"], output
    assert play(folder)[0] == {"first": (0, 0), "second": (0, 0)}


def test_a_host_whose_health_fails_is_rolled_back_and_the_next_batch_is_spared(fleet, folder):
    first = fleet["first"]

    def break_the_card():
        wait_until(lambda: first.versions()["app"] == "2")
        first.gpu.ecc(ue=1)
        first.becomes("fail")

    first.component("app", "app", check="import time; time.sleep(1.5)")
    fault = threading.Thread(target=break_the_card)
    fault.start()
    recap, output = play(folder)
    fault.join()
    assert recap == {"first": (2, 1)} and versions(fleet) == ["1", "1"], output
    assert "rolled back to generation 1: health is fail" in output, output[-1500:]
    assert play(folder)[0] == {"first": (0, 1)}, "a host that has failed already is left alone"


# A generation has its manifest only once it is active.
ONCE_ACTIVE = "import os, sys; assert not os.path.exists(f'{sys.prefix}/generation.json')"


@pytest.mark.parametrize(("check", "changes"), [("assert False", 0), (ONCE_ACTIVE, 2)])
def test_a_host_whose_checks_fail_keeps_what_it_had(fleet, folder, check, changes):
    fleet["first"].component("app", "app", check=check)
    recap, output = play(folder)
    assert recap == {"first": (changes, 1)} and versions(fleet) == ["1", "1"], output
