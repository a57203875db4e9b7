"""An RMS norm in AITER, which compiles the kernel on first use, against the CPU's."""

import importlib.metadata
import importlib.util
import sys
from typing import Optional

import mlstack_bench as bench
import mlstack_check as check

EPSILON = 1e-6


def work(gpu: Optional[check.Gpu]) -> str:
    # An unrelated package has the same import name.
    name = f"amd-aiter {importlib.metadata.version('amd-aiter')}"
    if not gpu:
        # Only look for aiter: importing it asks rocminfo for a GPU.
        if not importlib.util.find_spec("aiter"):
            sys.exit(f"{name} has no module aiter")
        return f"{name} is installed, and has nothing to run"
    import torch

    device = bench.torch_device()
    import aiter

    rows, weight = torch.randn(32, 1024).half(), torch.randn(1024).half()
    expected = torch.nn.functional.rms_norm(rows.double(), (1024,), weight.double(), EPSILON)
    result = aiter.rms_norm(rows.to(device), weight.to(device), EPSILON)
    check.compare("the RMS norm", result.cpu(), expected)
    return f"{name} computes an RMS norm"


if __name__ == "__main__":
    check.on_each_gpu(work)
