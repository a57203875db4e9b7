"""Training steps of two dense layers in DeepSpeed's engine, in one process, with ZeRO stage 0."""

import os

import mlstack_bench as bench
import torch

BATCH, WIDTH = 4, 1024


def main() -> None:
    device = bench.torch_device()
    bench.process_group()
    os.environ["DS_ACCELERATOR"] = device.type
    import deepspeed

    # On a CPU, DeepSpeed would compile this op at start-up, though one process does not need it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    model = torch.nn.Sequential(
        torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)
    )
    # DeepSpeed's own optimizers are compiled on first use, which takes minutes and a compiler.
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    config = {
        "train_batch_size": BATCH,
        "steps_per_print": 10**9,
        "zero_optimization": {"stage": 0},
    }
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    inputs, targets = torch.randn(2, BATCH, WIDTH).to(device)

    def step() -> torch.Tensor:
        loss = torch.nn.functional.mse_loss(engine(inputs), targets)
        engine.backward(loss)
        engine.step()
        return loss

    first = step().item()
    seconds = bench.timings(step)
    if not (last := step().item()) < first:
        bench.wrong(f"training took the loss from {first:.3g} to {last:.3g}")
    bench.rate(f"train {BATCH}x{WIDTH}", "samples/s", BATCH, seconds)
    bench.latency(f"step {BATCH}x{WIDTH}", seconds)
    bench.passed(f"deepspeed {deepspeed.__version__}")


if __name__ == "__main__":
    main()
