"""Runs a Triton kernel on each GPU. Without one, compiles it for AMD targets."""

import os
import shutil
import sys

import mlstack_check
import torch
import triton
import triton.language as tl

SIZE = 1024
BLOCK = 256
ANY_TARGET = "gfx1100"


@triton.jit
def add(left: tl.tensor, right: tl.tensor, out: tl.tensor) -> None:
    # 256 is BLOCK, spelled out because Triton's releases differ in how a kernel reads a constant.
    offsets = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(out + offsets, tl.load(left + offsets) + tl.load(right + offsets))


def require_c_compiler() -> None:
    """Triton builds its launcher, a C module, before it runs its first kernel."""
    if not (os.environ.get("CC") or shutil.which("gcc") or shutil.which("clang")):
        sys.exit("Triton needs a C compiler to run kernels, and this machine has none: install gcc")


def run_on(gpu: mlstack_check.Gpu) -> None:
    left, right = torch.randn((SIZE,)), torch.randn((SIZE,))
    device = torch.device("cuda", gpu.device)
    out = torch.zeros((SIZE,)).to(device)
    with torch.cuda.device(device):
        add[(SIZE // BLOCK,)](left.to(device), right.to(device), out)
    if not (out.to("cpu") - (left + right)).abs().max().item() <= 1e-5:
        sys.exit(f"a Triton kernel gives a wrong sum on {gpu}")


def compile_for(target: str) -> None:
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    source = ASTSource(fn=add, signature=dict.fromkeys(("left", "right", "out"), "*fp32"))
    wave_size = 64 if target.startswith("gfx9") else 32
    kernel = triton.compile(source, target=GPUTarget("hip", target, wave_size))
    if not kernel.asm["hsaco"].startswith(b"\x7fELF"):
        sys.exit(f"Triton made no code object for {target}")


def main() -> None:
    if gpus := mlstack_check.gpus():
        require_c_compiler()
        for gpu in gpus:
            run_on(gpu)
            mlstack_check.passed(gpu)
        print(f"triton {triton.__version__} runs a kernel on {mlstack_check.describe(gpus)}")
        return
    targets = mlstack_check.targets() or [ANY_TARGET]
    for target in targets:
        compile_for(target)
    print(f"triton {triton.__version__} compiles a kernel for {', '.join(targets)}")


if __name__ == "__main__":
    main()
