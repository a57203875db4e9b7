"""Real PyTorch from PyPI."""

import pytest

from tests.support.daemon import network_env

TRAIN = """
import torch, torchvision
torch.manual_seed(0)
model = torchvision.models.resnet18(num_classes=10)
optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
images, labels = torch.randn(8, 3, 64, 64), torch.randint(10, (8,))
for _ in range(2):
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(images), labels)
    loss.backward()
    optimizer.step()
    print(loss.item())
"""


@pytest.mark.real
def test_real_pytorch_installs_trains_and_rolls_back(start):
    daemon = start(uv=None, python=None, pypi_index=None, env=network_env())
    daemon.install("wandb", timeout=3600)
    checks = {
        c["component"]: c for c in daemon.install("pytorch", "triton", timeout=3600)["checks"]
    }
    assert "computes correctly on the CPU; not verified on a GPU" in checks["pytorch"]["detail"]
    assert "compiles a kernel for gfx1100" in checks["triton"]["detail"]
    assert checks["wandb"]["outcome"] == "pass"
    before, after = map(float, daemon.python(TRAIN).split())
    assert after < before

    daemon.run("rollback")
    assert "No module named 'torch'" in daemon.run("run", "python", "-c", TRAIN, status=1).stderr
    daemon.run("rollback", "2")
    daemon.run("verify", timeout=600)


@pytest.mark.real
def test_all_that_pypi_serves_passes_its_check_and_its_benchmark_on_the_cpu(start):
    daemon = start(pypi_index=None, env=network_env())
    names = ["core", "bitsandbytes", "onnx", "mpi", "megatron", "deepspeed", "rccl", "wandb"]
    checks = {c["component"]: c for c in daemon.install(*names, timeout=3600)["checks"]}
    assert len(checks) == 10 and "with gloo on the CPU" in checks["rccl"]["detail"]
    assert {id for id, check in checks.items() if check["outcome"] == "pass"} == {"mpi", "wandb"}
    trials = daemon.json("bench", "--all", timeout=900)["run"]["trials"]
    assert len(trials) == 8
    for trial in trials:
        assert trial["outcome"] == "pass" and trial["device"] == {"name": "CPU", "cpu": True}
