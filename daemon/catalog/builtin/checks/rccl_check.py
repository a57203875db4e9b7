"""Runs an all_reduce between two processes, with one GPU each.

RCCL can load, and every GPU can work alone, while the first collective fails. Without two cards
the same test runs on the CPU, which shows only that torch.distributed works.
"""

import importlib.util
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Optional

import mlstack_check
from mlstack_check import Gpu

LIMIT_S = 300.0
# The first rank to fail may only have lost its peer, so the peer gets this long to print the cause.
GRACE_S = 2.0
MASK = "ROCR_VISIBLE_DEVICES"
# These are removed: they would apply on top of MASK, which renumbers the GPUs.
OTHER_MASKS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "GPU_DEVICE_ORDINAL")
KFD_NODES = Path("/sys/class/kfd/kfd/topology/nodes")
# The flags of a link without 32-bit and without 64-bit atomics.
NO_ATOMICS = 0xC
# A wheel may put a hash in the name. Plugins, such as librccl-net.so, are no copies of RCCL.
RCCL_MAPPING = re.compile(r" (/.*/librccl(?:-[0-9a-f]{8,})?\.so[^/\n]*)$", re.MULTILINE)
PROOF = "this rank got the right sum"


def overlay() -> Optional[Path]:
    spec = importlib.util.find_spec("mlstack_overlay_rccl")
    return Path(spec.origin).with_name("lib") if spec and spec.origin else None


def require_overlay() -> None:
    if (folder := overlay()) is None:
        return
    maps = os.fsdecode(Path("/proc/self/maps").read_bytes())
    mapped = set(RCCL_MAPPING.findall(maps))
    if len(mapped) != 1 or not mapped <= {str(file.resolve()) for file in folder.iterdir()}:
        found = ", ".join(sorted(mapped)) or "none"
        sys.exit(f"only the library in {folder} should be loaded, but this process has {found}")


def run_rank(backend: str, rank: int, store: str) -> None:
    import torch
    import torch.distributed

    require_overlay()
    device = torch.device("cpu")
    if backend == "nccl":
        if (count := torch.cuda.device_count()) != 1:
            sys.exit(f"this rank sees {count} GPUs instead of one")
        device = torch.device("cuda", 0)
        torch.cuda.set_device(device)
    torch.distributed.init_process_group(
        backend, init_method=f"file://{store}", rank=rank, world_size=2
    )
    value = torch.tensor([rank + 1.0]).to(device)
    torch.distributed.all_reduce(value)
    if (total := value.item()) != 3.0:
        sys.exit(f"the sum of 1 and 2 came out as {total}")
    # The collective may have loaded more.
    require_overlay()
    torch.distributed.destroy_process_group()
    print(PROOF)


def rank_environment(gpu: Optional[Gpu]) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in OTHER_MASKS}
    environment.update(NCCL_SOCKET_IFNAME="lo", GLOO_SOCKET_IFNAME="lo")
    if gpu is not None:
        inherited = os.environ.get(MASK)
        environment[MASK] = inherited.split(",")[gpu.device] if inherited else str(gpu.device)
    return environment


def wait(ranks: "list[subprocess.Popen[bytes]]") -> list[Optional[int]]:
    deadline = time.monotonic() + LIMIT_S
    while True:
        statuses = [rank.poll() for rank in ranks]
        if None not in statuses or time.monotonic() >= deadline:
            return statuses
        if any(statuses):
            deadline = min(deadline, time.monotonic() + GRACE_S)
        time.sleep(0.02)


def probe(backend: str, pair: tuple[Optional[Gpu], Optional[Gpu]]) -> Optional[str]:
    """Runs one all_reduce. On failure, prints the ranks' output and returns the problem."""
    with tempfile.TemporaryDirectory(dir=os.getcwd()) as folder:
        logs = [Path(folder, f"{number}.log") for number in range(2)]
        ranks: list[subprocess.Popen[bytes]] = []
        try:
            for number, gpu in enumerate(pair):
                arguments = [__file__, backend, str(number), os.path.join(folder, "store")]
                with logs[number].open("wb") as log:
                    rank = subprocess.Popen(
                        [sys.executable, "-B", "-u", *arguments],
                        env=rank_environment(gpu),
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                    )
                ranks.append(rank)
            statuses = wait(ranks)
        finally:
            for rank in ranks:
                rank.kill()
                rank.wait()
        outputs = [log.read_bytes() for log in logs]
    if statuses == [0, 0] and all(PROOF.encode() in output for output in outputs):
        return None
    for number, output in enumerate(outputs):
        if output:
            print(f"Rank {number}, on {pair[number] or 'the CPU'}:", flush=True)
            sys.stdout.buffer.write(output.removesuffix(b"\n") + b"\n")
    for number, status in enumerate(statuses):
        if status:
            ending = f"signal {-status}" if status < 0 else f"status {status}"
            return f"rank {number} ended with {ending}"
    return f"it did not finish in {LIMIT_S:g} s" if None in statuses else "a rank gave no result"


def pairs(gpus: list[Gpu]) -> list[tuple[Gpu, Gpu]]:
    """Puts every GPU in a pair. Each pair spans two cards, to test the path between them."""
    found = []
    waiting = list(gpus)
    while waiting:
        first = waiting.pop(0)
        second = next(gpu for gpu in waiting + gpus if gpu.pci != first.pci)
        if second in waiting:
            waiting.remove(second)
        found.append((first, second))
    return found


def properties(folder: Path) -> dict[str, int]:
    try:
        text = (folder / "properties").read_text()
    except OSError:
        return {}
    return {name: int(value) for name, value in re.findall(r"^(\w+) (\d+)$", text, re.MULTILINE)}


def report_atomics(gpus: list[Gpu]) -> None:
    lacking = set()
    for node in KFD_NODES.glob("*"):
        facts = properties(node)
        # A GPU's first link is the one to the CPU.
        if facts.get("simd_count") and properties(node / "io_links/0").get("flags", 0) & NO_ATOMICS:
            # The function's bits are left out, as KFD keeps the partition there.
            bus, slot = divmod(facts.get("location_id", 0) >> 3, 32)
            lacking.add(f"{facts.get('domain', 0):04x}:{bus:02x}:{slot:02x}.0")
    for gpu in gpus:
        if gpu.pci in lacking:
            lacking.remove(gpu.pci)
            print(
                f"PCIe atomics are missing: the driver says that the link of {gpu} has none. Move "
                "the card to a slot that is wired to the CPU. In a virtual machine, use QEMU 8.1 "
                "or later and pass only the GPU's function 0."
            )


def main() -> int:
    gpus = mlstack_check.gpus()
    through = ", with the overlay loaded in both ranks" if overlay() else ""
    if len({gpu.pci for gpu in gpus}) < 2:
        if problem := probe("gloo", (None, None)):
            print(f"all_reduce failed with gloo on the CPU: {problem}")
            return 1
        print(f"all_reduce works with gloo on the CPU{through}; trying RCCL takes two GPUs")
        return 0
    proven = set()
    for pair in pairs(gpus):
        if problem := probe("nccl", pair):
            report_atomics(gpus)
            print(f"all_reduce failed between {pair[0]} and {pair[1]}: {problem}")
            return 1
        for gpu in pair:
            if gpu not in proven:
                proven.add(gpu)
                mlstack_check.passed(gpu)
    print(f"all_reduce works with RCCL on {mlstack_check.describe(gpus)}{through}")
    return 0


if __name__ == "__main__":
    if len(sys.argv) == 4:
        run_rank(sys.argv[1], int(sys.argv[2]), sys.argv[3])
    else:
        sys.exit(main())
