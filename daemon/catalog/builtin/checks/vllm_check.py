"""Generates from a tiny Llama in vLLM, and scores the same tokens with Transformers on the CPU."""

import importlib
import os
import sys
from typing import Optional

import mlstack_bench as bench
import mlstack_check as check

PROMPT, NEW_TOKENS = list(range(3, 19)), 8
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}


def work(gpu: Optional[check.Gpu]) -> str:
    os.environ.update(ENVIRONMENT)
    import torch
    import vllm
    from vllm.platforms import current_platform

    bench.torch_device()
    if gpu and not current_platform.is_rocm():
        sys.exit(f"vllm {vllm.__version__} cannot see {gpu}: it looks for GPUs with amdsmi")
    if not gpu and not current_platform.is_cpu():
        importlib.import_module("vllm._rocm_C")
        return f"vllm {vllm.__version__} loads its ROCm kernels, and has nothing to run"
    reference = check.save_tiny_llama("model")
    engine = vllm.LLM(
        os.path.abspath("model"),
        skip_tokenizer_init=True,
        dtype="float16" if gpu else "float32",
        enforce_eager=True,
        max_model_len=256,
        max_num_seqs=1,
        # vLLM refuses to start unless this share is free, and a desktop may be using the GPU.
        gpu_memory_utilization=0.1,
        # Without this limit, the KV cache would fill that share.
        kv_cache_memory_bytes=2**26,
    )
    sampling = vllm.SamplingParams(
        temperature=0, max_tokens=NEW_TOKENS, ignore_eos=True, detokenize=False, logprobs=1
    )
    answer = engine.generate({"prompt_token_ids": PROMPT}, sampling, use_tqdm=False)[0].outputs[0]
    tokens = list(answer.token_ids)
    if len(tokens) != NEW_TOKENS:
        sys.exit(f"vLLM generated {len(tokens)} tokens on {check.where()}, not {NEW_TOKENS}")
    # Rounding may pick another of two close tokens, so their probabilities are compared instead.
    result = torch.tensor([step[token].logprob for step, token in zip(answer.logprobs, tokens)])
    logits = reference(torch.tensor([PROMPT + tokens[:-1]])).logits[0, -NEW_TOKENS:]
    check.compare("the generation", result, logits.log_softmax(-1)[range(NEW_TOKENS), tokens])
    return f"vllm {vllm.__version__} generates tokens"


if __name__ == "__main__":
    check.on_each_gpu(work)
