"""A dense layer in ONNX Runtime, in single precision and quantised to 8 bits.

The onnx package may be absent, so the models are encoded here. The numbers are onnx.proto's fields.
"""

import ctypes
import importlib
import importlib.util
import sys
import time
from pathlib import Path
from typing import Any, Union

import mlstack_bench as bench
import numpy as np
import onnxruntime as ort

BATCH, WIDTH = 8, 512
GPU_PROVIDERS = ("MIGraphXExecutionProvider", "ROCMExecutionProvider")
CPU_PROVIDER = "CPUExecutionProvider"
PLUGIN = "onnxruntime_ep_migraphx"
TYPES = {"float32": 1, "int8": 3, "int32": 6}
INPUT_SCALE, WEIGHT_SCALE = 1 / 127, 1 / 1024
BIAS_SCALE = INPUT_SCALE * WEIGHT_SCALE


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, *values: Union[int, str, bytes]) -> bytes:
    encoded = b""
    for value in values:
        if isinstance(value, int):
            encoded += varint(number << 3) + varint(value)
        else:
            data = value.encode() if isinstance(value, str) else value
            encoded += varint(number << 3 | 2) + varint(len(data)) + data
    return encoded


def node(operator: str, inputs: str, output: str) -> bytes:
    return field(1, field(1, *inputs.split()) + field(2, output) + field(4, operator))


def constant(name: str, array: Any) -> bytes:
    head = field(1, *array.shape) + field(2, TYPES[array.dtype.name])
    return field(5, head + field(8, name) + field(9, array.tobytes()))


def model(operands: bytes, inputs: str) -> bytes:
    """Completes a graph that has `w`, `bias` and the named inputs, which come from `x`."""
    tensor = field(1, TYPES["float32"]) + field(2, field(1, field(1, BATCH), field(1, WIDTH)))
    x, y = (field(1, name) + field(2, field(1, tensor)) for name in "xy")
    graph = operands + node("Gemm", f"{inputs} w bias", "sum") + node("Relu", "sum", "y")
    graph += field(2, "dense") + field(11, x) + field(12, y)
    return field(1, 8) + field(7, graph) + field(8, field(2, 13))


def float_model(weights: Any, bias: Any) -> bytes:
    operands = constant("w", np.float32(weights * WEIGHT_SCALE))
    return model(operands + constant("bias", np.float32(bias * BIAS_SCALE)), "x")


def dequantise(name: str, dtype: Any, scale: float) -> bytes:
    operands = constant(f"{name}_scale", np.float32(scale)) + constant(f"{name}_zero", dtype(0))
    return operands + node("DequantizeLinear", f"{name}_int {name}_scale {name}_zero", name)


def quantised_model(weights: Any, bias: Any) -> bytes:
    """Providers fuse this into an integer product only if the bias is quantised too."""
    graph = node("QuantizeLinear", "x rounded_scale rounded_zero", "rounded_int")
    graph += dequantise("rounded", np.int8, INPUT_SCALE)
    graph += constant("w_int", weights) + dequantise("w", np.int8, WEIGHT_SCALE)
    graph += constant("bias_int", bias) + dequantise("bias", np.int32, BIAS_SCALE)
    return model(graph, "rounded")


def choose_provider() -> str:
    if bench.gpu() is None:
        return CPU_PROVIDER
    if importlib.util.find_spec(PLUGIN):
        # The plugin needs the libraries that this loads.
        importlib.import_module("migraphx")
        plugin = importlib.import_module(PLUGIN)
        for name, path in zip(plugin.get_ep_names(), plugin.get_library_paths()):
            ort.register_execution_provider_library(name, path)
        return GPU_PROVIDERS[0]
    built = ort.get_available_providers()
    return next((each for each in GPU_PROVIDERS if each in built), CPU_PROVIDER)


def open_session(encoded: bytes, provider: str) -> ort.InferenceSession:
    options, providers = ort.SessionOptions(), [provider]
    if provider != CPU_PROVIDER:
        # Otherwise single nodes may run on the CPU.
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        if PLUGIN in sys.modules:
            devices = [each for each in ort.get_ep_devices() if each.ep_name == provider]
            if not devices:
                sys.exit(f"onnxruntime's {provider} cannot see the GPU")
            options.add_provider_for_devices(devices[:1], {})
            providers = []
    session = ort.InferenceSession(encoded, options, providers=providers or None)
    if session.get_providers()[0] != provider:
        sys.exit(f"onnxruntime cannot use {provider}, and fell back to the CPU")
    session.disable_fallback()
    return session


def gpu_name() -> str:
    """Asks the provider's HIP runtime for the GPU's name, which onnxruntime does not report."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    hip = ctypes.CDLL(next(line.split(maxsplit=5)[5] for line in maps if "/libamdhip64" in line))
    name = ctypes.create_string_buffer(256)
    if status := hip.hipDeviceGetName(name, len(name), bench.gpu()):
        sys.exit(f"HIP cannot name the GPU: error {status}")
    return name.value.decode()


def measure(name: str, encoded: bytes, provider: str, inputs: Any, expected: Any) -> None:
    session = open_session(encoded, provider)
    bench.runs_on(None if provider == CPU_PROVIDER else gpu_name())

    def run() -> Any:
        return session.run(None, {"x": inputs})[0]

    def duration() -> float:
        start = time.perf_counter()
        run()
        return time.perf_counter() - start

    bench.compare(f"the {name} model", run(), expected)
    bench.rate(f"{name} {BATCH}x{WIDTH}", "samples/s", BATCH, bench.timings(run))
    durations = [[duration() for _ in range(1000)] for _ in range(7)]
    for share in (50, 95, 99):
        bench.latency(f"{name} p{share}", np.percentile(durations, share, axis=1).tolist())
    # Close the session: its idle threads spin, which would slow the new sessions.
    session = None
    bench.latency(f"{name} new session", bench.timings(lambda: open_session(encoded, provider), 5))


def main() -> None:
    bench.hide_other_gpus()
    provider = choose_provider()
    random = np.random.default_rng(0)
    inputs = random.uniform(-1, 1, (BATCH, WIDTH)).astype(np.float32)
    bias = random.integers(-(10**5), 10**5, WIDTH, dtype=np.int32)
    # Seven bits, because the integer product saturates on x86 CPUs without VNNI.
    weights = random.integers(-63, 64, (WIDTH, WIDTH), dtype=np.int8)
    expected = np.maximum(inputs @ (weights * WEIGHT_SCALE) + bias * BIAS_SCALE, 0)
    measure("fp32", float_model(weights, bias), provider, inputs, expected)
    measure("int8", quantised_model(weights, bias), provider, inputs, expected)
    bench.passed(f"onnxruntime {ort.__version__} ({provider})")


if __name__ == "__main__":
    main()
