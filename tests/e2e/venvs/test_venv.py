"""A user's own venv over a generation, with real pip and uv."""

import hashlib
import json
import os
import shutil
import subprocess

import pytest

from tests.support import rocm, sysroot
from tests.support.daemon import PLAIN_ENV, PYTHON, UV
from tests.support.packages import wheel

ROCM_TORCH = "2.15.0+rocm10.2.0"
NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


class Venv:
    def __init__(self, daemon, path, index, who):
        self.daemon, self.path, self.index, self.who = daemon, path, index, who
        self.env = {**PLAIN_ENV, "HOME": str(path.parent), "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
        self.uv = shutil.copy(UV, path.parent)

    def make(self, *words, **options):
        return self.daemon.run("venv", self.path, *words, **self.who, **options)

    def call(self, *words, activated=False, cwd="/"):
        if activated:
            words = ["sh", "-c", '. "$0/bin/activate" && exec "$@"', self.path, *words]
        streams = {"capture_output": True, "text": True, "cwd": cwd}
        return subprocess.run(words, env=self.env, **streams, **self.who)

    def install(self, tool, *words, activated=False):
        program = [self.path / "bin/pip"] if tool == "pip" else [self.uv, "pip"]
        where = [] if tool == "pip" or activated else ["--python", self.path / "bin/python"]
        command = [*program, "install", "--index-url", self.index.url, *where, *words]
        return self.call(*command, activated=activated)

    def smuggle(self, *words):
        """Installs as a tool that knows nothing of the venv would."""
        [site] = self.path.glob("lib/*/site-packages")
        for name in words:
            for copy in site.glob(f"{name.split('==')[0].replace('-', '_')}-*.dist-info"):
                shutil.rmtree(copy)
        command = ["pip", "install", "--python", PYTHON, "--target", site, "-i", self.index.url]
        ran = self.call(self.uv, *command, *words)
        assert ran.returncode == 0, ran.stderr

    def python(self, code):
        ran = self.call(self.path / "bin/python", "-c", code)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout.strip(), ran.stderr

    def torch(self):
        return self.python("import torch; print(torch.__version__)")


@pytest.fixture
def over(start, mirror, pypi, folder):
    """Makes a venv over ROCm's PyTorch. PyPI has a newer torch, for CUDA."""

    def make(who=NOBODY, name="venv", card=sysroot.RX7900XTX):
        daemon = start(card)
        mirror(daemon, "latest")
        daemon.install("pytorch")
        (folder / "home").mkdir()
        os.chown(folder / "home", 65534, 65534)
        pypi.add(wheel("trainer", "1.0", ["torch>=2", "torchvision", "numpy"]))
        venv = Venv(daemon, folder / "home" / name, pypi, who)
        venv.make()
        return venv

    return make


def digest(top):
    files = sorted(path for path in top.rglob("*") if path.is_file())
    return [(path, hashlib.sha256(path.read_bytes()).digest()) for path in files]


@pytest.mark.parametrize("name", ["venv", "my project's venv"])
def test_pip_and_uv_see_the_stack_as_installed_and_cannot_replace_its_torch(over, name):
    venv = over(name=name)
    assert not [p for p in (venv.path / "lib").rglob("*") if p.is_symlink() or p.name == "torch"]
    venv.index.bytes_sent.clear()
    for tool, activated in [("pip", False), ("uv", True)]:
        added = venv.install(tool, "trainer", activated=activated)
        assert added.returncode == 0, added.stderr
        for wanted in ("torch==2.16.0", "torch>2.15.1", "triton==3.9.0"):
            assert venv.install(tool, wanted, activated=activated).returncode != 0
        venv.install(tool, "--upgrade", "--force-reinstall", "torch", activated=activated)
        assert venv.torch() == (ROCM_TORCH, "")
        venv.call(venv.path / "bin/pip", "uninstall", "-y", "trainer")
    assert venv.install("uv", "trainer").returncode == 0
    assert venv.python("import trainer, torchvision; print('both')")[0] == "both"


@pytest.mark.parametrize("who", [NOBODY, {}], ids=["a user", "root"])
def test_a_torch_that_gets_past_the_guard_is_named_and_ignored(over, who):
    venv = over(who)
    generation = venv.daemon.current().resolve()
    before = digest(generation)
    venv.smuggle("torch==2.16.0")
    version, warning = venv.torch()
    assert version == ROCM_TORCH and "torch 2.16.0" in warning
    code = "import importlib.metadata as m; print(m.version('torch'))"
    assert venv.python(code)[0] == ROCM_TORCH
    removal = ["pip", "uninstall", "--python", venv.path / "bin/python", "torch", "triton", "numpy"]
    assert venv.call(venv.uv, *removal).returncode == 0
    assert digest(generation) == before
    venv.make()
    assert venv.torch() == (ROCM_TORCH, "")


def test_it_keeps_its_generation_until_it_is_refreshed_with_its_own_packages(over):
    venv = over()
    daemon = venv.daemon
    venv.index.add(wheel("numpy", "1.26.4"))
    assert venv.install("pip", "numpy<2").returncode == 0
    tool = {"tool.py": "import sys\ndef main():\n    print(sys.prefix)\n"}
    venv.index.add(wheel("one", "1"), wheel("two", "1", files=tool, scripts={"tool": "tool:main"}))
    for name in ("one", "two"):
        daemon.component(name, name)
        daemon.install(name)
    daemon.restart()
    first = daemon.json("gc", "--keep", 0)["collection"]["generations"][0]
    assert (first["removed"], first["reason"]) == (False, "a venv of uid 65534 uses it")
    assert venv.call(venv.path / "bin/python", "-c", "import one").returncode == 1

    venv.make("--refresh")
    assert venv.python("import one, numpy; print(numpy.__version__)")[0] == "1.26.4"
    assert venv.call(venv.path / "bin/tool").stdout == f"{venv.path}\n"
    assert daemon.json("gc", "--keep", 0)["collection"]["generations"][0]["removed"]
    assert [each["generation"] for each in daemon.json("venv", "--list")["leases"]] == [3]
    shutil.rmtree(venv.path)
    assert daemon.json("venv", "--list", **NOBODY)["leases"] == []


def test_a_card_that_needs_an_override_gets_it_in_the_venv(start, mirror, folder, pypi):
    daemon = start(sysroot.RX6700XT)
    mirror(daemon, "stable")
    daemon.install("pytorch", "--channel", "stable")
    venv = Venv(daemon, folder / "venv", pypi, {})
    venv.make()
    code = "import json, os, torch; print(json.dumps(dict(os.environ)))"
    variables = json.loads(venv.python(code)[0])
    assert [v for k, v in variables.items() if k.startswith("HSA_OVERRIDE")] == ["10.3.0"]


def test_a_folder_with_other_files_is_left_alone(daemon, pypi, folder):
    assert "nothing is installed" in daemon.refuses("venv", folder / "venv", status=2)
    pypi.add(*rocm.plain_packages())
    daemon.component("numpy", "numpy")
    daemon.install("numpy")
    (folder / "work").mkdir()
    (folder / "work/thesis.tex").touch()
    assert "not empty" in daemon.refuses("venv", folder / "work", status=2)
    assert [path.name for path in (folder / "work").iterdir()] == ["thesis.tex"]
    assert "not a venv" in daemon.refuses("venv", "--refresh", folder / "none", status=2)
    assert daemon.json("venv", "--list")["leases"] == []


def test_a_moved_venv_is_mended_by_a_refresh_and_a_dry_run_releases_nothing(over):
    venv = over()
    venv.path = venv.path.rename(venv.path.with_name("moved here"))
    venv.make()
    assert venv.install("pip", "trainer").returncode == 0
    for tool in ("pip", "uv"):
        assert venv.install(tool, "torch==2.16.0", activated=True).returncode != 0
    assert venv.call("which", "pip", activated=True).stdout == f"{venv.path}/bin/pip\n"

    venv.daemon.run("venv", mine := venv.path.parent.with_name("mine"))
    shutil.rmtree(mine)
    for _ in range(2):
        assert "would no longer keep" in venv.daemon.run("gc", "--dry-run").stderr
