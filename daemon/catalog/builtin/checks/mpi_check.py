"""Sums a buffer over two MPI ranks, on the CPU: the MPI wheels have no GPU support."""

import os
import subprocess
import sys
from array import array
from pathlib import Path

SIZE = 4096
# Open MPI would otherwise refuse two ranks on one core.
ENVIRONMENT = {
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
}


def rank() -> None:
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    if world.size != 2:
        sys.exit("the ranks did not find each other: mpiexec and mpi4py use different MPIs")
    values = array("i", (i * (world.rank + 1) for i in range(SIZE)))
    world.Allreduce(MPI.IN_PLACE, values)
    if list(values) != [3 * i for i in range(SIZE)]:
        sys.exit(f"rank {world.rank} got a wrong sum")
    vendor, version = MPI.get_vendor()
    Path(f"rank{world.rank}").write_text(f"{vendor} {'.'.join(map(str, version))}")


def main() -> None:
    command = ["mpiexec", "-n", "2", sys.executable, "-B", "-m", "mpi4py", __file__, "rank"]
    status = subprocess.call(command, env={**os.environ, **ENVIRONMENT}, stdin=subprocess.DEVNULL)
    if status != 0 or not all(Path(f"rank{number}").exists() for number in range(2)):
        sys.exit(f"two MPI ranks could not sum a buffer: mpiexec ended with status {status}")
    print(f"{Path('rank0').read_text()} sums a buffer over two ranks")


if __name__ == "__main__":
    rank() if sys.argv[1:] == ["rank"] else main()
