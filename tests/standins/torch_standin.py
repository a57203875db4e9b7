"""Stands in for ROCm's torch: the part of its API that the checks use, over one number per tensor.

It gets its GPUs from the real HIP runtime, and fails at the first kernel on a GPU whose target the
build lacks. It launches nothing there. The wheel adds _build.py, which says what it was built for.
"""

import contextlib
import functools
import importlib
import math
import os
import random
import sys
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

from ._build import FAULT, TARGETS, VERSION
from ._hip_devices import list_devices

__version__ = VERSION
version = SimpleNamespace(hip=None if FAULT == "cpu-build" else "7.17.0")
dtype = str
float16, float32, float64 = "float16", "float32", "float64"
manual_seed = random.seed
_WITHOUT_AOTRITON = ("gfx900", "gfx906", "gfx908", "gfx90c", "gfx10")


class device(NamedTuple):
    type: str
    number: int | None = None

    def __str__(self):
        return self.type if self.number is None else f"{self.type}:{self.number}"


@functools.cache
def _gpus():
    """Their targets. The runtime is in this wheel, in AMD's wheel, or where a test says."""
    site = Path(__file__).parents[1]
    patterns = ("torch/lib/libamdhip64.so", "_rocm_sdk_core/lib/libamdhip64.so.*")
    found = (path for pattern in patterns for path in site.glob(pattern))
    library = os.environ.get("TORCH_STANDIN_HIP") or next(found)
    return [target for _, target in list_devices(library)]


cuda = SimpleNamespace(
    is_available=lambda: FAULT != "no-gpu" and bool(_gpus()),
    device_count=lambda: len(_gpus()),
    get_device_properties=lambda index: SimpleNamespace(gcnArchName=_gpus()[index]),
    device=lambda _: contextlib.nullcontext(),
    set_device=lambda _: None,
)


def _kernel(name, value, *inputs):
    where = inputs[0].device
    if where.type == "cuda":
        target = _gpus()[where.number].partition(":")[0]
        if target not in TARGETS and not Path(__file__).with_name(f"{target}.kpack").exists():
            raise RuntimeError("HIP error: no kernel image is available for execution")
        if f"wrong-{name}" == FAULT:
            value += 1
        if f"fallback-{name}" == FAULT:
            where = device("cpu")
    return Tensor(value, where, inputs)


class Tensor:
    def __init__(self, value, where=None, inputs=()):
        self.value, self.device, self.inputs, self.grad = (
            value,
            where or device("cpu"),
            inputs,
            None,
        )

    def to(self, where, dtype=None):
        return Tensor(self.value, device(where) if isinstance(where, str) else where)

    def requires_grad_(self):
        return self

    def backward(self):
        self.grad = _kernel("backward", 0.5, self)
        for source in self.inputs:
            source.backward()

    def item(self):
        return self.value

    def abs(self):
        return _kernel("reduce", abs(self.value), self)

    def square(self):
        return _kernel("square", self.value**2, self)

    def __add__(self, other):
        if isinstance(other, Tensor):
            return _kernel("add", self.value + other.value, self, other)
        return _kernel("elementwise", self.value + other, self)

    def __sub__(self, other):
        return _kernel("add", self.value - other.value, self, other)

    def __mul__(self, factor):
        return _kernel("multiply", self.value * factor, self)

    def __matmul__(self, other):
        return _kernel("matmul", self.value * other.value, self, other)

    detach = sum = max = requires_grad_


def randn(shape):
    return Tensor(random.uniform(-0.6, -0.4))


def zeros(shape):
    return Tensor(0.0)


def tensor(values):
    return Tensor(*values)


def tanh(tensor):
    return _kernel("tanh", math.tanh(tensor.value), tensor)


def _conv2d(image, filters):
    if FAULT == "crash" and image.device.type == "cuda":
        sys.stderr.write("Memory access fault by GPU node-1\n")
        os.abort()
    return _kernel("convolution", image.value * filters.value, image, filters)


def _attention(query, key, value, attn_mask=None, is_causal=False):
    """As the real one does, it falls back to plain operations on a GPU that AOTriton lacks."""
    where = query.device
    fused = where.type == "cpu" or not _gpus()[where.number].startswith(_WITHOUT_AOTRITON)
    kernel = "flash" if attn_mask is None else "efficient"
    name = f"{kernel if fused else 'math'}-attention"
    result = _kernel(name, value.value * math.cos(query.value * key.value), query, key, value)
    node = f"ScaledDotProduct{kernel.title()}AttentionBackward0" if fused else "ToCopyBackward0"
    result.grad_fn = SimpleNamespace(name=lambda: node)
    return result


nn = SimpleNamespace(
    functional=SimpleNamespace(conv2d=_conv2d, scaled_dot_product_attention=_attention)
)

# As in the real one, importing torch is what loads RCCL.
if Path(__file__).with_name("distributed.py").exists():
    importlib.import_module(".distributed", __name__)
