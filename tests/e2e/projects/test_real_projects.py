"""Real projects, from their source archives on PyPI, work on the CPU over PyPI's real PyTorch."""

import os
import re
import subprocess
import tarfile
import tempfile
import urllib.request
from pathlib import Path

import pytest

from tests.support import sysroot
from tests.support.daemon import PYTHON, UV, Daemon, network_env

pytestmark = pytest.mark.real

# Whisper's own checkpoints are on another server, so the Hub's copy is renamed to fit.
TRANSCRIBE = """
import re, subprocess, torch, whisper
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
names = {
    r"^model\\.": "", "layers": "blocks", "fc1": "mlp.0", "fc2": "mlp.2",
    "final_layer_norm": "mlp_ln", "_attn_layer_norm": "_attn_ln", "self_attn": "attn",
    "encoder_attn": "cross_attn", "q_proj": "query", "k_proj": "key", "v_proj": "value",
    "out_proj": "out", "embed_tokens": "token_embedding",
    "embed_positions.weight": "positional_embedding",
    "encoder.layer_norm": "encoder.ln_post", "decoder.layer_norm": "decoder.ln",
}
weights = load_file(hf_hub_download("openai/whisper-tiny", "model.safetensors"))
for old, new in names.items():
    weights = {re.sub(old, new, key): value for key, value in weights.items()}
model = whisper.Whisper(whisper.ModelDimensions(80, 1500, 384, 6, 4, 51865, 448, 384, 6, 4))
model.load_state_dict(weights)
speak = ["espeak-ng", "-s", "130", "--stdout", "Good morning. How are you today?"]
sound = torch.frombuffer(bytearray(subprocess.check_output(speak)[44:]), dtype=torch.int16) / 32768
resample = torch.nn.Upsample(scale_factor=16000 / 22050, mode="linear")
text = model.transcribe(resample(sound[None, None])[0, 0], language="en", fp16=False)["text"]
assert "how are you" in text.lower(), text
"""
EMBED = """
from fastembed import TextEmbedding
from fastembed.common.model_description import ModelSource, PoolingType
source = ModelSource(hf="Xenova/all-MiniLM-L6-v2")
TextEmbedding.add_custom_model("mini", PoolingType.MEAN, True, source, 384)
model = TextEmbedding("mini", cache_dir=".cache")
cat, kitten, tax = model.embed(["a cat", "a kitten", "income tax"])
assert cat @ kitten > cat @ tax + 0.3
"""
CLASSIFY = """
import PIL.Image, skimage.data, timm
model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
photo = PIL.Image.fromarray(skimage.data.cat())
prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
label = timm.data.ImageNetInfo().index_to_description(model(prepare(photo)[None]).argmax().item())
assert "cat" in label, label
"""
FINE_TUNE = """
import datasets, peft, trl
texts = datasets.Dataset.from_dict({"text": ["The quick brown fox reads the kernel log."] * 16})
options = trl.SFTConfig(".out", max_steps=8, learning_rate=5e-3, logging_steps=1, use_cpu=True)
lora = peft.LoraConfig()
trainer = trl.SFTTrainer("distilbert/distilgpt2", options, train_dataset=texts, peft_config=lora)
trainer.train()
losses = [step["loss"] for step in trainer.state.log_history if "loss" in step]
assert losses[-1] < losses[0] - 0.3, losses
"""
BALANCE = """
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
agent = PPO("MlpPolicy", "CartPole-v1", seed=0).learn(15_000)
steps, _ = evaluate_policy(agent, agent.get_env())
assert steps > 100, steps
"""
# These two need a file from a package that the project does not depend on.
WITH_HELPERS = ["-r", "pyproject.toml", "-r", "helpers.txt"]
PROJECTS = [
    ("openai-whisper==20250625", WITH_HELPERS, {}, TRANSCRIBE),
    ("fastembed-gpu==0.9.1", [], {"onnxruntime-gpu": "replace"}, EMBED),
    ("timm==1.0.32", WITH_HELPERS, {}, CLASSIFY),
    (
        "trl==1.21.0",
        ["--extra", "peft", "--extra", "quantization"],
        {"bitsandbytes": "replace"},
        FINE_TUNE,
    ),
    ("stable-baselines3==2.9.2", [], {}, BALANCE),
]


@pytest.fixture(scope="module")
def machine():
    with tempfile.TemporaryDirectory(prefix="mlstack-test-") as name:
        folder = Path(name)
        folder.chmod(0o755)
        daemon = Daemon(folder, env=network_env(), sysroot=sysroot.build(folder / "machine", []))
        try:
            yield daemon.start()
        finally:
            daemon.stop()


def unpack(requirement, folder):
    """uv says where the source archive is on the index that this machine uses."""
    command = [
        UV,
        "pip",
        "compile",
        "-",
        "--no-deps",
        "--format",
        "pylock.toml",
        "--python",
        PYTHON,
    ]
    lock = subprocess.check_output(command, input=requirement, text=True)
    url = re.search(r'sdist = { url = "(.*?)"', lock)[1]
    with urllib.request.urlopen(url) as file, tarfile.open(fileobj=file, mode="r|gz") as archive:
        archive.extractall(folder)
    [top] = folder.iterdir()
    return top


@pytest.mark.parametrize(
    ("name", "options", "changes", "work"), PROJECTS, ids=[each[0] for each in PROJECTS]
)
def test_a_real_project_is_synced_and_does_its_work(machine, folder, name, options, changes, work):
    project = unpack(name, folder)
    (project / "helpers.txt").write_text("huggingface-hub\nsafetensors\nscikit-image\n")
    subprocess.run(["chown", "-R", "0:0", project], check=True)
    hub = {
        key: value for key, value in os.environ.items() if key.startswith(("HF_HUB_", "REQUESTS_"))
    }
    here = {
        "cwd": project,
        "env": {**network_env(), **hub, "HOME": str(machine.folder)},
        "timeout": 3600,
    }
    result = machine.json("sync", "-y", *options, **here)
    assert {each["package"]: each["action"] for each in result["changes"]} == changes
    assert not machine.json("sync", *options, **here)["changed"]
    machine.run("run", "--", "python", "-c", work, **here)
