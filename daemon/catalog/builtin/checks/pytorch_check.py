"""Compares single-precision results on each GPU with double-precision ones on the CPU.

The four operations use the kernels of different libraries: torch's own, BLAS, MIOpen, and the
backward kernels of all three. Any of them can be missing while the GPU is reported as available.
"""

import importlib
import importlib.util
import sys

import mlstack_check
import torch

# Of the largest value. It leaves room for TF32, which Instinct cards may use for convolutions.
TOLERANCE = 1e-2


def compute(device: torch.device, dtype: torch.dtype) -> dict[str, torch.Tensor]:
    torch.manual_seed(0)
    shapes = [(64, 96), (96, 32), (2, 3, 16, 16), (8, 3, 3, 3)]
    left, right, image, filters = (torch.randn(shape).to(device, dtype) for shape in shapes)
    right.requires_grad_()
    filters.requires_grad_()
    results = {
        "elementwise op": torch.tanh(left * 2 + 1),
        "matmul": left @ right,
        "convolution": torch.nn.functional.conv2d(image, filters),
    }
    loss = results["matmul"].square().sum() + results["convolution"].square().sum()
    loss.backward()
    results["backward pass of the matmul"] = right.grad
    results["backward pass of the convolution"] = filters.grad
    return results


def compare(device: torch.device, where: str, reference: dict[str, torch.Tensor]) -> None:
    for name, result in compute(device, torch.float32).items():
        if result.device != device:
            sys.exit(f"the {name} for {where} ran on {result.device} instead")
        expected = reference[name].detach()
        error = (result.detach().to("cpu", torch.float64) - expected).abs().max().item()
        # Written so that NaN fails too.
        if not error <= TOLERANCE * expected.abs().max().item():
            sys.exit(f"the {name} on {where} is wrong: it is off by {error:.3g}")


def require_visible(gpu: mlstack_check.Gpu) -> None:
    if not torch.version.hip:
        sys.exit(f"torch {torch.__version__} is not a ROCm build, and would fall back to the CPU")
    if not torch.cuda.is_available() or gpu.device >= torch.cuda.device_count():
        sys.exit(f"torch cannot see {gpu}, and would fall back to the CPU")
    target = torch.cuda.get_device_properties(gpu.device).gcnArchName.partition(":")[0]
    if target != gpu.target:
        sys.exit(f"the runtime reports {gpu} as {target}")


def main() -> None:
    cpu = torch.device("cpu")
    reference = compute(cpu, torch.float64)
    compare(cpu, "the CPU", reference)
    gpus = mlstack_check.gpus()
    for gpu in gpus:
        require_visible(gpu)
        compare(torch.device("cuda", gpu.device), str(gpu), reference)
        mlstack_check.passed(gpu)
    # A torchvision that was built for another torch fails on import.
    if importlib.util.find_spec("torchvision"):
        importlib.import_module("torchvision")
    where = mlstack_check.describe(gpus) if gpus else "the CPU"
    print(f"torch {torch.__version__} computes correctly on {where}")


if __name__ == "__main__":
    main()
