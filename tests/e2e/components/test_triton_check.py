"""The Triton check on a machine without a C compiler."""

import subprocess

import pytest

from tests.support import hip, rocm, sysroot, virtual_gpu
from tests.support.daemon import PYTHON, ROOT
from tests.support.environment import Environment

CHECK = ROOT / "daemon/catalog/builtin/checks/triton_check.py"


@pytest.mark.parametrize("has_compiler", [False, True])
def test_it_names_the_missing_compiler(folder, has_compiler):
    env = Environment(folder / "venv")
    for path, text in (rocm.torch_files("2.14.0", ["gfx1100"]) | rocm.triton_files("3")).items():
        env.write(path, text)
    variables = {
        "PATH": "/usr/bin" if has_compiler else str(folder),
        "PYTHONPATH": env.site,
        "MLSTACK_CHECK_GPUS": "0,0000:03:00.0,gfx1100",
        "TORCH_STANDIN_HIP": hip.HIP6.library,
    }
    machine = virtual_gpu.wrapper(root=sysroot.build(folder / "machine", [sysroot.RX7900XTX]))
    command = [*machine, "env", *(f"{name}={value}" for name, value in variables.items())]
    ran = subprocess.run([*command, PYTHON, "-B", CHECK], capture_output=True, text=True)
    assert (ran.returncode == 0) == has_compiler, ran.stderr
    assert ("install gcc" in ran.stderr) != has_compiler
