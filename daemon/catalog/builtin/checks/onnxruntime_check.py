"""Runs a dense layer in ONNX Runtime, with no fallback to the CPU, against NumPy.

The onnx package may be absent, so the model is encoded here. The numbers are onnx.proto's fields.
"""

import importlib
import importlib.util
import sys
from typing import Any, Optional, Union

import mlstack_check as check
import numpy as np
import onnxruntime as ort

SIZE = 32
PROVIDER, PLUGIN = "MIGraphXExecutionProvider", "onnxruntime_ep_migraphx"


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, value: Union[int, bytes]) -> bytes:
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def model() -> bytes:
    """y = Relu(MatMul(x, w))"""
    matrix = field(2, field(1, field(1, 1) + field(2, field(1, field(1, SIZE)) * 2)))
    graph = field(1, field(1, b"x") + field(1, b"w") + field(2, b"p") + field(4, b"MatMul"))
    graph += field(1, field(1, b"p") + field(2, b"y") + field(4, b"Relu")) + field(2, b"dense")
    for number, name in ((11, b"x"), (11, b"w"), (12, b"y")):
        graph += field(number, field(1, name) + matrix)
    return field(1, 8) + field(7, graph) + field(8, field(2, 13))


def gpu_session(gpu: check.Gpu) -> Any:
    options, providers = ort.SessionOptions(), None
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    if importlib.util.find_spec(PLUGIN):
        # Nothing is preloaded here, so the check passes only if a user's program would.
        plugin = importlib.import_module(PLUGIN)
        for name, path in zip(plugin.get_ep_names(), plugin.get_library_paths()):
            ort.register_execution_provider_library(name, path)
        if not (devices := [each for each in ort.get_ep_devices() if each.ep_name == PROVIDER]):
            sys.exit(f"onnxruntime's {PROVIDER} cannot see {gpu}")
        # Naming a plugin in `providers` gives a session on the CPU.
        options.add_provider_for_devices(devices[:1], {})
    elif PROVIDER in ort.get_available_providers():
        providers = [PROVIDER]
    else:
        sys.exit(f"onnxruntime {ort.__version__} has no {PROVIDER}, and would use only the CPU")
    session = ort.InferenceSession(model(), options, providers=providers)
    if session.get_providers()[0] != PROVIDER:
        sys.exit(f"onnxruntime cannot use {gpu}, and fell back to the CPU")
    session.disable_fallback()
    return session


def work(gpu: Optional[check.Gpu]) -> str:
    if gpu:
        session = gpu_session(gpu)
    else:
        session = ort.InferenceSession(model(), providers=["CPUExecutionProvider"])
    x, w = np.random.default_rng(0).standard_normal((2, SIZE, SIZE), dtype=np.float32)
    check.compare("the dense layer", session.run(None, {"x": x, "w": w})[0], np.maximum(x @ w, 0))
    return f"onnxruntime {ort.__version__} runs a model"


if __name__ == "__main__":
    check.on_each_gpu(work)
