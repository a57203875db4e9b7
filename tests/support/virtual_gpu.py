"""Runs programs on the virtual GPU of tests/virtual_gpu, and injects its faults."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.support import hip, sysroot
from tests.support.daemon import BUILD, PLAIN_ENV, PYTHON, ROOT

NAME = "Virtual GPU, not hardware"
LIST_DEVICES = ROOT / "tests/standins/hip_devices.py"
# The virtual GPU's speed is this machine's, so no test may depend on it.
NO_FLOORS = {"host_copy_floor_mb_s": 0, "device_copy_floor_mb_s": 0}


def etc_layer():
    if not (folder := BUILD / "virtual_gpu_etc").exists():
        pytest.skip("needs the virtual GPU, which is built with libdrm's and HSA's headers")
    return folder


def install(root):
    """Gives a container the virtual driver, and all that HIP 6.3.3 needs beside HIP and ROCr."""
    shutil.copytree(etc_layer(), root / "etc", dirs_exist_ok=True)
    for name, path in hip.conda_libraries().items():
        target = root / hip.SYSTEM.relative_to("/") / name
        if hip.belongs_in_layer(name, target.parent):
            target.unlink(missing_ok=True)
            shutil.copy(path, target)


def wrapper(runtime=hip.HIP6, root=""):
    """The words that run a command with the virtual driver and the libraries that `runtime` needs.

    A daemon needs no `root`, since it mounts its sysroot for each worker. Other programs do.
    """
    script = ROOT / "tests/virtual_gpu/enter.sh"
    return ["unshare", "--mount", script, etc_layer(), runtime.layer() if runtime else "", root]


def machine_of(daemon, runtime=hip.HIP6):
    """The words that run a command where it sees the daemon's GPUs."""
    return wrapper(runtime, daemon.config["sysroot"])


def inject(daemon, **faults):
    """Replaces the faults of the daemon's machine. tests/virtual_gpu/faults.h lists them."""
    lines = "\n".join(f"{name} {value}" for name, value in faults.items())
    sysroot.write(daemon.config["sysroot"] / "sys/module/virtual_gpu/faults", lines)
    return daemon


def listed_by(command, env):
    """Runs a program that prints its devices, and returns each as (PCI address, target)."""
    ran = subprocess.run(command, env=env, capture_output=True, text=True)
    # An empty entry in ROCR_VISIBLE_DEVICES keeps ROCr from starting. Debian's ROCr 7 aborts then.
    if ran.returncode == -signal.SIGABRT and "basic_string::at" in ran.stderr:
        return []
    assert ran.returncode == 0, ran.stderr
    return [tuple(device) for device in json.loads(ran.stdout)]


def devices(root, runtime, variables):
    """What the runtime shows to a program with these variables."""
    command = [*wrapper(runtime, root), PYTHON, "-IS", LIST_DEVICES, runtime.library]
    return listed_by(command, {**PLAIN_ENV, **variables})
