"""Logs one value offline, and finds it in the run's own file."""

import sys
from pathlib import Path

import wandb

KEY = "mlstack_check_value"


def main() -> None:
    run = wandb.init(mode="offline", dir=".", project="mlstack-check")
    run.log({KEY: 42})
    run.finish()
    if not any(KEY.encode() in path.read_bytes() for path in Path().rglob("*.wandb")):
        sys.exit("wandb did not record the value that was logged")
    print(f"wandb {wandb.__version__} records an offline run")


if __name__ == "__main__":
    main()
