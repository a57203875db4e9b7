"""What the daemon tells a component's check. Every check can import this."""

import os
from typing import NamedTuple


class Gpu(NamedTuple):
    # As in torch.device("cuda", device).
    device: int
    pci: str
    # The target whose kernels it runs.
    target: str

    def __str__(self) -> str:
        return f"GPU {self.device} ({self.target}, {self.pci})"


def gpus() -> list[Gpu]:
    """The GPUs that the check must pass on. A partition counts as one."""
    fields = (entry.split(",") for entry in os.environ.get("MLSTACK_CHECK_GPUS", "").split())
    return [Gpu(int(device), pci, target) for device, pci, target in fields]


def passed(gpu: Gpu) -> None:
    """Says that the work on this GPU was right. Without it, the GPU is not verified."""
    print("mlstack-check-passed:", gpu.device, flush=True)


def targets() -> list[str]:
    """The targets that the stack was built for, whether this machine has them or not."""
    return os.environ.get("MLSTACK_CHECK_TARGETS", "").split()


def describe(checked: list[Gpu]) -> str:
    if len(checked) == 1:
        return str(checked[0])
    return f"{len(checked)} GPUs ({', '.join(sorted({gpu.target for gpu in checked}))})"
