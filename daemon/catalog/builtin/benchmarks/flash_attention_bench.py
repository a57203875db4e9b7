"""Times the installed flash_attn package, with either back end, against unfused attention."""

import importlib.util
import os
from collections.abc import Callable

import mlstack_bench as bench
import torch

BATCH, HEADS, HEAD_SIZE = 8, 8, 64
LENGTHS = (128, 256, 512, 1024)


def plain(query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
    # flash_attn has the positions before the heads.
    query, key, value = (each.transpose(1, 2) for each in (query, key, value))
    return ((query * HEAD_SIZE**-0.5 @ key.mT).softmax(-1) @ value).transpose(1, 2)


def peak_megabytes(run: Callable[[], object]) -> float:
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    run()
    return float(torch.cuda.max_memory_allocated() - before) / 1e6


def measure(name: str, attend: Callable[..., torch.Tensor], inputs: torch.Tensor) -> None:
    query, key, value = inputs
    length = query.shape[1]

    def run() -> torch.Tensor:
        return attend(query, key, value)

    bench.compare(name, run()[-1:].cpu(), plain(*inputs[:, -1:].cpu().double()))
    bench.rate(name, "tokens/s", BATCH * length, bench.timings(run))
    if length == LENGTHS[-1]:
        bench.report(f"{name} memory", "MB", [peak_megabytes(run) for _ in range(5)])


def main() -> None:
    if bench.gpu() is None:
        bench.skipped("flash-attn needs a GPU")
    device = bench.torch_device()
    # flash_attn picks its back end from this variable, not from what it was built with.
    triton = importlib.util.find_spec("flash_attn_2_cuda") is None
    os.environ.setdefault("FLASH_ATTENTION_TRITON_AMD_ENABLE", "TRUE" if triton else "FALSE")
    import flash_attn

    for length in LENGTHS:
        inputs = torch.randn(3, BATCH, length, HEADS, HEAD_SIZE).to(device, torch.float16)
        measure(f"flash {length}", flash_attn.flash_attn_func, inputs)
        measure(f"plain {length}", plain, inputs)
    back_end = "Triton" if vars(flash_attn.flash_attn_interface).get("USE_TRITON_ROCM") else "CK"
    bench.passed(f"flash-attn {flash_attn.__version__} ({back_end})")


if __name__ == "__main__":
    main()
