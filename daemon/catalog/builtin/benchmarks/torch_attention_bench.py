"""Times torch's fused attention against unfused attention."""

from collections.abc import Callable

import mlstack_bench as bench
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import scaled_dot_product_attention as fused

BATCH, HEADS, HEAD_SIZE = 8, 8, 64
GPU_LENGTHS = (128, 256, 512, 1024)
CPU_LENGTHS = (128, 256, 512)


def plain(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    return (query * HEAD_SIZE**-0.5 @ key.mT).softmax(-1) @ value


def peak_megabytes(run: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return float(torch.cuda.max_memory_allocated() - before) / 1e6


def measure(name: str, attend: Callable[..., torch.Tensor], inputs: torch.Tensor) -> None:
    query, key, value = inputs
    length = query.shape[2]

    def run() -> torch.Tensor:
        return attend(query, key, value)

    bench.compare(name, run()[-1].cpu(), plain(*inputs[:, -1].cpu().double()))
    bench.rate(name, "tokens/s", BATCH * length, bench.timings(run))
    if inputs.is_cuda and length == GPU_LENGTHS[-1]:
        bench.report(f"{name} memory", "MB", [peak_megabytes(run) for _ in range(5)])


def require_fused(inputs: torch.Tensor) -> None:
    try:
        fused(*inputs)
    except RuntimeError as error:
        if "No available kernel" not in str(error) and "No viable backend" not in str(error):
            raise
        bench.skipped(f"torch {torch.__version__} has no fused attention for this device")


def main() -> None:
    device = bench.torch_device()
    cpu = device.type == "cpu"
    # Left to itself, torch falls back to plain attention without a word.
    with sdpa_kernel([SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION]):
        for length in CPU_LENGTHS if cpu else GPU_LENGTHS:
            inputs = torch.randn(3, BATCH, HEADS, length, HEAD_SIZE)
            inputs = inputs.to(device, torch.float32 if cpu else torch.float16)
            require_fused(inputs)
            measure(f"fused {length}", fused, inputs)
            measure(f"plain {length}", plain, inputs)
    bench.passed(f"torch {torch.__version__}")


if __name__ == "__main__":
    main()
