"""One training step with ZeRO stage 1, against the same step in plain torch on the CPU."""

import copy
import os
import sys
from typing import Optional

import mlstack_bench as bench
import mlstack_check as check

BATCH, WIDTH, RATE = 4, 64, 0.1
CONFIG = {
    "train_batch_size": BATCH,
    "gradient_clipping": 0,
    # The default buckets take gigabytes.
    "zero_optimization": {"stage": 1, "reduce_bucket_size": 2**16, "allgather_bucket_size": 2**16},
    # Adam's first step shows only the sign of the gradient, so this uses SGD.
    "zero_allow_untested_optimizer": True,
}


def work(gpu: Optional[check.Gpu]) -> str:
    import torch

    device = bench.torch_device()
    bench.process_group()
    os.environ["DS_ACCELERATOR"] = device.type
    import deepspeed

    # On a CPU, DeepSpeed would compile this op at start-up, though one process does not need it.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    model, inputs = torch.nn.Linear(WIDTH, WIDTH), torch.randn(BATCH, WIDTH)
    reference = copy.deepcopy(model).double()
    reference(inputs.double()).square().mean().backward()
    optimizer = torch.optim.SGD(model.parameters(), lr=RATE)
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=CONFIG)
    if model.weight.device != device:
        sys.exit(f"DeepSpeed put the model for {check.where()} on {model.weight.device}")
    engine.backward(engine(inputs.to(device)).square().mean())
    engine.step()
    change = (reference.weight - model.weight.cpu()).detach()
    check.compare("the training step", change, RATE * reference.weight.grad)
    return f"deepspeed {deepspeed.__version__} takes a ZeRO-1 step"


if __name__ == "__main__":
    check.on_each_gpu(work)
