"""Runs in a project's venv. Imports each named package, and for ":gpu" has torch compute."""

from __future__ import annotations

import json
import os
import sys
import traceback

from mlstack_imports import import_package

MASKS = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")
TOLERANCE = 1e-2


def why_no_gpu(expects_gpu: bool) -> str:
    """Returns why this process cannot be expected to see a GPU, or "" if it can."""
    if not expects_gpu:
        return "the stack uses no GPU of this machine"
    if not any(os.access(device, os.R_OK | os.W_OK) for device in ("/dev/kfd", "/dev/dxg")):
        return "you cannot open /dev/kfd"
    hiding = [name for name in MASKS if os.environ.get(name) in ("", "-1", "NoDevFiles")]
    return f"{hiding[0]} hides every GPU" if hiding else ""


def compute(expects_gpu: bool) -> tuple[str, str]:
    import torch

    obstacle = why_no_gpu(expects_gpu)
    count = torch.cuda.device_count() if not obstacle and torch.cuda.is_available() else 0
    if not count and not obstacle:
        return "fail", f"torch {torch.__version__} sees no GPU, and would fall back to the CPU"
    torch.manual_seed(0)
    left, right = torch.randn((64, 96)), torch.randn((96, 32))
    expected = left.to("cpu", torch.float64) @ right.to("cpu", torch.float64)
    for device in [torch.device("cuda", each) for each in range(count)] or [torch.device("cpu")]:
        result = left.to(device, torch.float32) @ right.to(device, torch.float32)
        error = (result.to("cpu", torch.float64) - expected).abs().max().item()
        # Written so that NaN fails too.
        if result.device != device or not error <= TOLERANCE * expected.abs().max().item():
            return (
                "fail",
                f"a matmul for {device} ran on {result.device}, and is off by {error:.3g}",
            )
    said = f"torch {torch.__version__} computes correctly on"
    if count:
        return "pass", f"{said} {'the GPU' if count == 1 else f'{count} GPUs'}"
    return "unverified", f"{said} the CPU; not verified on a GPU: {obstacle}"


def main() -> None:
    path, expects_gpu, *names = sys.argv[1:]
    # Some packages parse the command line when they are imported.
    del sys.argv[1:]
    for name in names:
        try:
            outcome, detail = (
                compute(expects_gpu == "1") if name == ":gpu" else ("pass", import_package(name))
            )
        except (Exception, SystemExit) as error:
            outcome, detail = (
                "fail",
                traceback.format_exception_only(type(error), error)[-1].strip(),
            )
        with open(path, "a") as results:
            print(json.dumps({"outcome": outcome, "detail": detail}), file=results)
    # A package may have started a thread that never ends.
    os._exit(0)


if __name__ == "__main__":
    main()
