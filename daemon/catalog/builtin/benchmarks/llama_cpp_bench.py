"""Prompt processing and generation in llama-bench, on a small Llama with random Q8_0 weights.

llama-bench shows no output of the model, so only its count of the tokens can be checked.
"""

import json
import os
import random
import shutil
import struct
import subprocess
import sys
from typing import Any, Optional, Union

import mlstack_bench as bench

# The number of layers, and their width. A model that suits a CPU would leave a GPU idle.
GPU_MODEL, CPU_MODEL = (12, 1024), (4, 512)
GPU_PROMPTS, CPU_PROMPTS, GENERATED = (512, 2048, 8192), (128, 512), 128
HEADS, KV_HEADS, VOCABULARY = 8, 2, 4096
ALIGNMENT = 32
F32, Q8_0 = 0, 8


def settings(layers: int, width: int) -> dict[str, Union[str, int, float]]:
    return {
        "general.architecture": "llama",
        "llama.block_count": layers,
        "llama.context_length": max(GPU_PROMPTS),
        "llama.embedding_length": width,
        "llama.feed_forward_length": 3 * width,
        "llama.attention.head_count": HEADS,
        "llama.attention.head_count_kv": KV_HEADS,
        "llama.attention.layer_norm_rms_epsilon": 1e-5,
        "llama.vocab_size": VOCABULARY,
        "tokenizer.ggml.model": "no_vocab",
    }


def shapes(layers: int, width: int) -> dict[str, tuple[int, ...]]:
    """Returns each tensor's shape in GGUF's order, with the length of a row first."""
    square, narrow = (width, width), (width, width // HEADS * KV_HEADS)
    layer = {
        "attn_norm": (width,),
        "attn_q": square,
        "attn_k": narrow,
        "attn_v": narrow,
        "attn_output": square,
        "ffn_norm": (width,),
        "ffn_gate": (width, 3 * width),
        "ffn_up": (width, 3 * width),
        "ffn_down": (3 * width, width),
    }
    return {
        "token_embd": (width, VOCABULARY),
        **{f"blk.{i}.{name}": shape for i in range(layers) for name, shape in layer.items()},
        "output_norm": (width,),
        "output": (width, VOCABULARY),
    }


def string(text: str) -> bytes:
    return struct.pack("<Q", len(text)) + text.encode()


def setting(value: Union[str, int, float]) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + string(value)
    return struct.pack("<II", 4, value) if isinstance(value, int) else struct.pack("<If", 6, value)


def weights(shape: tuple[int, ...]) -> tuple[int, bytes]:
    if len(shape) == 1:
        return F32, struct.pack("<f", 1) * shape[0]
    # A block is a scale and 32 signed bytes. This scale gives a deviation of about 0.02.
    scale = struct.pack("<e", 2**-12)
    return Q8_0, b"".join(scale + random.randbytes(32) for _ in range(shape[0] * shape[1] // 32))


def write_model(layers: int, width: int) -> None:
    random.seed(0)
    tensors, keys, data = shapes(layers, width), settings(layers, width), bytearray()
    head = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys))
    head += b"".join(string(key) + setting(value) for key, value in keys.items())
    for name, shape in tensors.items():
        kind, values = weights(shape)
        head += string(f"{name}.weight")
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, kind, len(data))
        data += values + bytes(-len(values) % ALIGNMENT)
    with open("model.gguf", "wb") as file:
        file.writelines((head, bytes(-len(head) % ALIGNMENT), data))


def llama_bench(*options: str) -> list[dict[str, Any]]:
    command = ["llama-bench", "--model", "model.gguf", "--output", "json", *options]
    result = subprocess.run(command, stdout=subprocess.PIPE)
    if result.returncode != 0:
        sys.exit(f"llama-bench failed with status {result.returncode}")
    return list(json.loads(result.stdout))


def gpu_name() -> Optional[str]:
    """Returns the name of the GPU in use, or None for a CPU run or a CPU-only build."""
    if bench.gpu() is None:
        return None
    write_model(*CPU_MODEL)
    [test] = llama_bench("-p", "1", "-n", "0", "-r", "1")
    back_ends = set(test["backends"].split(",")) - {"CPU", "BLAS", "RPC"}
    if not back_ends:
        return None
    if back_ends != {"ROCm"}:
        # Other back ends number the GPUs differently, so they might measure the wrong one.
        bench.skipped(f"llama.cpp was built for {test['backends']}, not for ROCm alone")
    if not test["gpu_info"]:
        sys.exit("llama.cpp cannot see the GPU, and would fall back to the CPU")
    return str(test["gpu_info"])


def main() -> None:
    if not shutil.which("llama-bench"):
        sys.exit("llama-bench is not on the PATH")
    bench.hide_other_gpus()
    bench.runs_on(gpu := gpu_name())
    model, prompts = (GPU_MODEL, GPU_PROMPTS) if gpu else (CPU_MODEL, CPU_PROMPTS)
    write_model(*model)
    if not gpu:
        # Even with no layers on a GPU, llama.cpp sends large products to one that it can see.
        os.environ.update(HIP_VISIBLE_DEVICES="-1", GGML_VK_VISIBLE_DEVICES="")
    sizes = ["-p", ",".join(map(str, prompts)), "-n", str(GENERATED)]
    tests = llama_bench(*sizes, "-ngl", "99" if gpu else "0", "-r", "7")
    if (done := [test["n_prompt"] + test["n_gen"] for test in tests]) != [*prompts, GENERATED]:
        bench.wrong(f"llama-bench ran {done} tokens, not {[*prompts, GENERATED]}")
    for test, tokens in zip(tests, done):
        kind = "decode" if test["n_gen"] else "prefill"
        name = f"{kind} {tokens} ({test['model_n_params'] / 1e6:.0f}M)"
        bench.rate(name, "tokens/s", tokens, [each / 1e9 for each in test["samples_ns"]])
    bench.passed(f"llama.cpp build {tests[0]['build_number']} ({tests[0]['backends']})")


if __name__ == "__main__":
    main()
