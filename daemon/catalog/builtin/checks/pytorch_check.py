"""Compares results on each GPU with double-precision ones on the CPU.

The operations use the kernels of different libraries: torch's own, BLAS and MIOpen in single
precision, and AOTriton's fused attention in half precision. Each also runs backward. Any of them
can be missing or wrong while the GPU is reported as available.
"""

import importlib
import importlib.util
import json
import sys

import mlstack_check
import torch

# A share of the largest value. It leaves room for TF32, which Instinct cards may use for
# convolutions.
TOLERANCE = 1e-2
COMPANIONS = ("torchvision", "torchaudio")

Results = dict[str, torch.Tensor]


def compute(device: torch.device, dtype: torch.dtype) -> Results:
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


def attend(device: torch.device, dtype: torch.dtype) -> Results:
    """Lets torch choose the kernel, as it does for any program.

    It takes flash attention for the causal case and memory-efficient attention for the masked
    one. On a GPU that has neither, it uses plain operations, and those must be right too.
    """
    torch.manual_seed(0)

    def random(*shape: int) -> torch.Tensor:
        # Rounded first, so that the reference has the same inputs.
        return torch.randn(shape).to("cpu", torch.float16).to(device, dtype)

    results = {}
    cases = {
        "causal attention": {"is_causal": True},
        "masked attention": {"attn_mask": random(128, 128)},
    }
    for name, options in cases.items():
        inputs = {
            role: random(2, 2, 128, 64).requires_grad_() for role in ("query", "key", "value")
        }
        results[name] = torch.nn.functional.scaled_dot_product_attention(
            *inputs.values(), **options
        )
        results[name].square().sum().backward()
        for role, tensor in inputs.items():
            results[f"gradient of the {name}'s {role}"] = tensor.grad
    return results


def is_fused(attention: Results) -> bool:
    """A fused kernel leaves an autograd node with a name like ScaledDotProductFlashAttention."""
    return "ScaledDotProduct" in attention["causal attention"].grad_fn.name()


def compare(results: Results, device: torch.device, where: str, reference: Results) -> None:
    for name, result in results.items():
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


def check_cpu(reference: Results) -> None:
    cpu = torch.device("cpu")
    compare(compute(cpu, torch.float32), cpu, "the CPU", reference)
    try:
        attention = attend(cpu, torch.float16)
    except RuntimeError as error:
        # Old releases of torch compute in half precision only on a GPU.
        if "not implemented for 'Half'" not in str(error):
            raise
        attention = attend(cpu, torch.float32)
    compare(attention, cpu, "the CPU", reference)


def import_companions() -> None:
    """Imports torchvision and torchaudio, which fail if they were built for another torch."""
    for name in COMPANIONS:
        if not importlib.util.find_spec(name):
            continue
        try:
            importlib.import_module(name)
        except (ImportError, OSError, RuntimeError, AttributeError) as error:
            others = [other for other in (*COMPANIONS, "numpy") if other != name]
            sys.exit(
                f"torch works, but {name} does not load with it: {error}. To go without {name}, "
                f"set `recommends = {json.dumps(others)}` for pytorch in a site catalog"
            )


def main() -> None:
    cpu = torch.device("cpu")
    reference = compute(cpu, torch.float64) | attend(cpu, torch.float64)
    check_cpu(reference)
    gpus = mlstack_check.gpus()
    unfused = set()
    for gpu in gpus:
        require_visible(gpu)
        device = torch.device("cuda", gpu.device)
        compare(compute(device, torch.float32), device, str(gpu), reference)
        attention = attend(device, torch.float16)
        compare(attention, device, str(gpu), reference)
        if not is_fused(attention):
            unfused.add(gpu.target)
        mlstack_check.passed(gpu)
    import_companions()
    summary = f"torch {torch.__version__} computes correctly on {mlstack_check.where()}"
    if unfused:
        summary += f"; it uses no fused attention kernel on {', '.join(sorted(unfused))}"
    print(summary)


if __name__ == "__main__":
    main()
