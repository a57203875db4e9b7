"""Square matrix products in each precision that matrix cores speed up."""

import mlstack_bench as bench
import torch

DTYPES = {"fp16": torch.float16, "bf16": torch.bfloat16, "fp32": torch.float32}
GPU_SIZES = (512, 1024, 2048, 4096)
# Small, because half precision is hundreds of times slower on a CPU without instructions for it.
CPU_SIZES = (128, 256)


def main() -> None:
    for label, dtype in DTYPES.items():
        for size in CPU_SIZES if bench.gpu() is None else GPU_SIZES:
            bench.matmul(f"{label} {size}", size, dtype)
    bench.passed(f"torch {torch.__version__}")


if __name__ == "__main__":
    main()
