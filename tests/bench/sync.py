"""`mlstack sync` over PyPI's real PyTorch, with the stack there and uv's cache warm."""

import json
import shutil
import statistics
import subprocess

from tests.bench.measure import compare, timed
from tests.support import sysroot
from tests.support.daemon import PLAIN_ENV, PYTHON, UV, Daemon, network_env

ROUNDS = 7
REQUIREMENTS = """torch
torchvision
transformers
diffusers
accelerate
gradio
scipy
matplotlib
opencv-python-headless
librosa
"""


def run(folder):
    machine = sysroot.build(folder / "machine", [])
    daemon = Daemon(folder / "daemon", env=network_env(), sysroot=machine).start()
    project, peer = folder / "project", folder / "peer"
    project.mkdir()
    (project / "requirements.txt").write_text(REQUIREMENTS)
    variables = {**PLAIN_ENV, **network_env(), "HOME": str(folder)}

    def sync():
        seconds, result = timed(
            lambda: daemon.json(
                "sync", "-y", "--channel", "pypi", project, env=variables, timeout=3600
            )
        )
        phases = {each["name"]: each["seconds"] for each in result["phases"]}
        return seconds - phases.get("check", 0), phases, result

    def uv_install(*words):
        shutil.rmtree(peer, ignore_errors=True)
        subprocess.run([UV, "venv", "-q", "--python", PYTHON, peer], env=variables, check=True)
        command = [UV, "pip", "install", "-q", "--python", peer, *words]
        return timed(lambda: subprocess.run(command, env=variables, check=True))[0]

    try:
        own = [f"{each['name']}=={each['to']}" for each in sync()[2]["venv_changes"]]
        uv_install("-r", project / "requirements.txt")
        ours, whole, only_own, phases = [], [], [], []
        for _ in range(ROUNDS):
            shutil.rmtree(project / ".venv")
            seconds, parts, _ = sync()
            ours.append(seconds)
            phases.append(parts)
            whole.append(uv_install("-r", project / "requirements.txt"))
            only_own.append(uv_install("--no-deps", *own))
        unchanged = [sync()[0] for _ in range(ROUNDS)]
    finally:
        daemon.stop()
    compare("sync, without its checks", ours, "uv, from the same file", whole)
    compare(
        "sync, without its checks", ours, f"uv, given only the venv's {len(own)} pins", only_own
    )
    medians = {
        name: round(statistics.median(each[name] for each in phases), 2) for name in phases[0]
    }
    print(f"phases: {json.dumps(medians)}; unchanged: {statistics.median(unchanged):.3f} s")
