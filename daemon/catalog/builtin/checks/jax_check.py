"""Compiles the gradient of a dense layer with JAX, and compares it with NumPy's."""

import sys
from typing import Any, Optional

import mlstack_check as check
import numpy as np


def work(gpu: Optional[check.Gpu]) -> str:
    import jax

    # Without a GPU, asking for the CPU keeps the plugin from being started.
    jax.config.update("jax_platforms", "rocm" if gpu else "cpu")
    device = jax.devices()[0]
    if gpu and device.platform == "cpu":
        sys.exit(f"jax {jax.__version__} cannot see {gpu}, and would fall back to the CPU")
    random = np.random.default_rng(0)
    inputs, weights = random.normal(size=(32, 64)), random.normal(size=(64, 16)) / 8

    def loss(own_weights: Any) -> Any:
        return jax.numpy.tanh(inputs @ own_weights).sum()

    gradient = jax.jit(jax.grad(loss))(jax.device_put(weights, device))
    if gradient.devices() != {device}:
        sys.exit(f"the gradient for {check.where()} was computed on {gradient.devices()}")
    expected = inputs.T @ (1 - np.tanh(inputs @ weights) ** 2)
    check.compare("the gradient", np.asarray(gradient), expected)
    return f"jax {jax.__version__} compiles and differentiates"


if __name__ == "__main__":
    check.on_each_gpu(work)
