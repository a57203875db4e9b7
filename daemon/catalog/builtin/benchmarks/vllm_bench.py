"""Generation in vLLM, with dummy weights in the shape of SmolLM2-135M and no tokenizer."""

import json
import math
import os
import sys
from pathlib import Path
from typing import Any

import mlstack_bench as bench

PROMPTS, PROMPT_TOKENS, NEW_TOKENS = 3, 16, 24
CONFIG = {
    "architectures": ["LlamaForCausalLM"],
    "model_type": "llama",
    "num_hidden_layers": 30,
    "hidden_size": 576,
    "intermediate_size": 1536,
    "num_attention_heads": 9,
    "num_key_value_heads": 3,
    "vocab_size": 49152,
    "max_position_embeddings": 8192,
    "tie_word_embeddings": True,
}
ENVIRONMENT = {
    "HF_HUB_OFFLINE": "1",
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "NCCL_SOCKET_IFNAME": "lo",
    "VLLM_ENABLE_V1_MULTIPROCESSING": "0",
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
    # In GiB. By default vLLM takes most of the memory.
    "VLLM_CPU_KVCACHE_SPACE": "1",
}


def main() -> None:
    bench.hide_other_gpus()
    os.environ.update(ENVIRONMENT)
    import vllm
    from vllm.platforms import current_platform

    # The build decides where vLLM runs.
    if cpu := current_platform.is_cpu():
        bench.runs_on(None)
    elif bench.gpu() is None:
        bench.skipped(f"vllm {vllm.__version__} is not a CPU build")
    elif current_platform.is_rocm():
        bench.torch_device()
    else:
        sys.exit(f"vllm {vllm.__version__} finds no AMD GPU: it looks for one with amdsmi")

    Path("model").mkdir()
    Path("model/config.json").write_text(json.dumps(CONFIG))
    engine = vllm.LLM(
        os.path.abspath("model"),
        load_format="dummy",
        skip_tokenizer_init=True,
        dtype="float32" if cpu else "float16",
        enforce_eager=True,
        max_model_len=256,
        max_num_seqs=PROMPTS,
        # vLLM refuses to start unless this share is free, and a desktop may be using the GPU.
        gpu_memory_utilization=0.3,
        # The same prompts come again in each sample.
        enable_prefix_caching=False,
    )
    prompts = [{"prompt_token_ids": list(range(i, i + PROMPT_TOKENS))} for i in range(PROMPTS)]

    def generate(tokens: int, **options: int) -> list[Any]:
        sampling = vllm.SamplingParams(
            temperature=0, max_tokens=tokens, ignore_eos=True, detokenize=False, **options
        )
        answers = [each.outputs[0] for each in engine.generate(prompts, sampling, use_tqdm=False)]
        if (counts := [len(each.token_ids) for each in answers]) != [tokens] * PROMPTS:
            bench.wrong(f"vLLM generated {counts} tokens, not {tokens} for each prompt")
        return answers

    if not all(-math.inf < each.cumulative_logprob <= 0 for each in generate(4, logprobs=1)):
        bench.wrong("vLLM gives its tokens impossible probabilities")
    size, seconds = f"{PROMPTS}x{NEW_TOKENS}", bench.timings(lambda: generate(NEW_TOKENS), 5)
    bench.rate(f"generate {size}", "tokens/s", PROMPTS * NEW_TOKENS, seconds)
    bench.latency(f"latency {size}", seconds)
    bench.latency("first token", bench.timings(lambda: generate(1), 5))
    bench.passed(f"vllm {vllm.__version__}")


if __name__ == "__main__":
    main()
