"""Timing and reporting. Every benchmark can import this, with or without torch.

A benchmark reports any number of measurements, and ends with passed(), skipped() or wrong().
"""

from __future__ import annotations

import atexit
import json
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

if TYPE_CHECKING:
    import torch

_SAMPLE_SECONDS = 0.05
_WORK_PER_UNIT = {"GB/s": 1e9, "GFLOP/s": 1e9, "tokens/s": 1, "samples/s": 1}
_COSTS = ("ms", "MB")

_device: dict[str, object] = {}
_torch_gpu: torch.device | None = None


def gpu() -> int | None:
    """The HIP device to measure, or None for the CPU."""
    asked = os.environ.get("MLSTACK_BENCH_DEVICE", "cpu")
    return None if asked == "cpu" else int(asked)


def hide_other_gpus() -> None:
    """Hides all GPUs but the measured one. Call it before HIP is first used."""
    if (number := gpu()) is None:
        return
    visible = os.environ.get("HIP_VISIBLE_DEVICES") or os.environ.get("CUDA_VISIBLE_DEVICES")
    only = visible.split(",")[number] if visible else str(number)
    # HIP reads both, and vLLM refuses to start if they differ.
    os.environ.update(HIP_VISIBLE_DEVICES=only, CUDA_VISIBLE_DEVICES=only, MLSTACK_BENCH_DEVICE="0")


def runs_on(gpu_name: str | None) -> None:
    """Records the device that does the work: a GPU's name, or None for the CPU."""
    global _device
    _device = {"name": "CPU", "cpu": True} if gpu_name is None else {"name": gpu_name}


def torch_device() -> torch.device:
    """Returns the device to measure. Later timings wait for it, and the outcome names it."""
    global _torch_gpu
    import torch

    torch.manual_seed(0)
    if (number := gpu()) is None:
        runs_on(None)
        return torch.device("cpu")
    if not torch.version.hip:
        sys.exit(f"torch {torch.__version__} is not a ROCm build, and cannot use the GPU")
    if not torch.cuda.is_available() or number >= torch.cuda.device_count():
        sys.exit(f"torch {torch.__version__} cannot see the GPU")
    _torch_gpu = torch.device("cuda", number)
    torch.cuda.set_device(_torch_gpu)
    runs_on(torch.cuda.get_device_name(_torch_gpu))
    return _torch_gpu


def process_group() -> None:
    """Starts torch.distributed with this process as its only rank."""
    import torch

    os.environ.update(RANK="0", WORLD_SIZE="1", LOCAL_RANK=str(gpu() or 0))
    # The sandbox has only the loopback interface, and the host's name may not resolve.
    os.environ.update(GLOO_SOCKET_IFNAME="lo", NCCL_SOCKET_IFNAME="lo")
    back_end = "gloo" if gpu() is None else "nccl"
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group(back_end, store=store, rank=0, world_size=1)
    atexit.register(torch.distributed.destroy_process_group)


def _now() -> float:
    if _torch_gpu is not None:
        sys.modules["torch"].cuda.synchronize(_torch_gpu)
    return time.perf_counter()


def timings(run: Callable[[], object], samples: int = 7) -> list[float]:
    """Returns samples of the seconds that a warm call takes. Short calls are averaged."""

    def sample(calls: int) -> float:
        start = _now()
        for _ in range(calls):
            run()
        return _now() - start

    # The first call may compile or tune kernels, so it says nothing about the next.
    run()
    calls = 1
    while sample(calls) < _SAMPLE_SECONDS:
        calls *= 2
    return [sample(calls) / calls for _ in range(samples)]


def _print(**message: object) -> None:
    # A library may have left a line open.
    print(f"\nmlstack-report: {json.dumps(message)}", flush=True)


def report(name: str, unit: str, samples: Sequence[float], work: int | None = None) -> None:
    """Reports samples that are in their unit: GB/s, GFLOP/s, tokens/s, samples/s, ms or MB."""
    if unit not in _WORK_PER_UNIT and unit not in _COSTS:
        raise ValueError(f"{name}: {unit} is not a known unit")
    if not 5 <= len(samples) <= 15 or not all(0 < sample < math.inf for sample in samples):
        raise ValueError(f"{name}: {samples} are not 5 to 15 finite numbers above 0")
    measurement = {"name": name, "unit": unit, "lower_is_better": unit in _COSTS}
    if work is not None:
        measurement["work"] = work
    _print(measurement={**measurement, "samples": [float(f"{each:.6g}") for each in samples]})


def rate(name: str, unit: str, work: int, seconds: Sequence[float]) -> None:
    """Reports the speed of a call that does `work` bytes, operations, tokens or samples."""
    report(name, unit, [work / _WORK_PER_UNIT[unit] / each for each in seconds], work)


def latency(name: str, seconds: Sequence[float]) -> None:
    report(name, "ms", [each * 1e3 for each in seconds])


def _end(outcome: str, detail: str) -> NoReturn:
    # JSON takes up to 12 bytes for a character, and the daemon cuts long lines.
    while len(json.dumps(detail)) > 1000:
        detail = detail[: len(detail) * 3 // 4]
    trial = {"outcome": f"PROBE_OUTCOME_{outcome}", "detail": detail}
    _print(trial={**trial, "device": _device} if _device else trial)
    sys.exit(0)


def passed(detail: str) -> NoReturn:
    """Ends the benchmark. The detail names what was measured, with its version."""
    if not _device:
        raise RuntimeError("a benchmark must call torch_device() or runs_on() before it passes")
    _end("PASS", detail)


def skipped(why: str) -> NoReturn:
    _end("SKIPPED", why)


def wrong(why: str) -> NoReturn:
    _end("WRONG_RESULT", why)


def compare(name: str, result: Any, expected: Any, tolerance: float = 2e-2) -> None:
    """Ends the benchmark if two tensors or arrays differ by more than a share of the largest value.

    The default leaves room for bf16 and TF32.
    """
    error = float(abs(result - expected).max())
    # Written so that NaN fails too.
    if not error <= tolerance * float(abs(expected).max()) < math.inf:
        wrong(f"{name} is off by {error:.3g}")


def matmul(name: str, size: int, dtype: torch.dtype) -> None:
    """Checks and reports torch's product of two square matrices."""
    import torch

    left, right, out = torch.randn(3, size, size).to(torch_device(), dtype)
    seconds = timings(lambda: torch.mm(left, right, out=out))
    rows = slice(None, None, max(size // 16, 1))
    compare(name, out[rows].cpu().double(), left[rows].cpu().double() @ right.cpu().double())
    rate(name, "GFLOP/s", 2 * size**3, seconds)
