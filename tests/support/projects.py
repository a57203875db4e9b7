"""A machine with a ROCm channel and a PyPI on loopback, and a user's projects on it."""

import contextlib
import functools
import json
import shutil
import subprocess
import tempfile
from pathlib import Path

from tests.support import binaries, rocm, sysroot, virtual_gpu
from tests.support.daemon import MLSTACK, PLAIN_ENV, UV, Daemon
from tests.support.index import Index
from tests.support.packages import wheel

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
TORCH = "2.15.0+rocm10.2.0"
BUILD_SYSTEM = (
    '[build-system]\nrequires = ["setuptools"]\nbuild-backend = "setuptools.build_meta"\n'
)


@functools.cache
def cuda_library():
    """A real shared library that needs CUDA's runtime."""
    with tempfile.TemporaryDirectory() as folder:
        runtime = binaries.library(Path(folder, "libcudart.so.12"))
        return binaries.library(Path(folder, "_C.so"), needs=[runtime]).read_bytes()


def with_cuda(name, version):
    return wheel(name, version, files={f"{name}/__init__.py": "", f"{name}/_C.so": cuda_library()})


def pypi_packages():
    tool = {"tiny.py": "def main(): print('tiny ran')"}
    return [
        *rocm.pypi_packages(),
        *(wheel("tiny", each, files=tool, scripts={"tiny": "tiny:main"}) for each in "123"),
        *(wheel(name, each) for name in ("plain", "other") for each in ("1.0", "1.5", "2.0")),
        *(wheel("onnxruntime", each) for each in ("1.19.2", "1.30.0")),
        wheel("numpy", "1.26.4"),
        wheel("typing-extensions", "4.5.0"),
        wheel("onnxruntime-gpu", "1.19.2"),
        wheel("faiss-cpu", "1.13.0", files={"faiss/__init__.py": ""}),
        wheel("xformers", "0.0.30", ["torch==2.16.0"]),
        wheel("nvidia-unheard-of-cu14", "1"),
        wheel("smallnet", "1", ["torch>=2"]),
    ]


class Lab:
    """The daemon has a Radeon, and its default stack has PyTorch. `latest` also has torch 2.14, and
    `stable` has 2.13."""

    def __init__(self, folder, stack):
        self.folder = folder
        self.pypi = stack.enter_context(contextlib.closing(Index(*pypi_packages())))
        self.daemon = Daemon(
            folder / "daemon",
            wrapper=virtual_gpu.wrapper(),
            sysroot=sysroot.build(folder / "machine", [sysroot.RX7900XTX]),
            pypi_index=self.pypi.url,
            probes=virtual_gpu.NO_FLOORS,
            env={"UV_PYTHON_INSTALL_MIRROR": f"{self.pypi.origin}/none"},
        )
        self.channels = {}
        for name in ("latest", "stable"):
            index = stack.enter_context(contextlib.closing(Index(*rocm.channel_packages(name))))
            self.channels[name] = index
            self.daemon.table(f"channel.{name}", index=index.url)
        self.daemon.table("channel.legacy", rank=0)
        self.daemon.table("substitute.torchcodec", index=f"{self.pypi.origin}/none")
        # The user may not reach the programs where they were built.
        (folder / "bin").mkdir()
        for program in (MLSTACK, UV):
            shutil.copy(program, folder / "bin")
        stack.callback(self.daemon.start().stop)
        self.daemon.install("pytorch")

    def project(self, files, who=NOBODY):
        return Project(self, files, who)

    def stacks(self):
        return {each["stack"]: each["id"] for each in self.daemon.json("status")["stacks"]}


@contextlib.contextmanager
def open_lab():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mlstack-test-")))
        folder.chmod(0o755)
        yield Lab(folder, stack)


class Project:
    def __init__(self, lab, files, who):
        self.lab, self.who = lab, who
        self.home = Path(tempfile.mkdtemp(dir=lab.folder))
        self.path = self.home / "my project"
        self.venv = self.path / ".venv"
        self.env = {"HOME": str(self.home), "PATH": f"{lab.folder}/bin:{PLAIN_ENV['PATH']}"}
        self.write(files)

    def write(self, files):
        self.path.mkdir(exist_ok=True)
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        if self.who:
            subprocess.run(["chown", "-hR", "65534:65534", self.home], check=True)

    def run(self, *words, env=None, **options):
        options = {"cwd": self.path, **self.who, **options}
        return self.lab.daemon.run(*words, env={**self.env, **(env or {})}, **options)

    def sync(self, *words, **options):
        """The result, with its changes and versions by name."""
        result = json.loads(self.run("sync", "--json", "-y", *words, **options).stdout)
        result["actions"] = {each["package"]: each["action"] for each in result.get("changes", [])}
        result["reasons"] = {each["package"]: each["reason"] for each in result.get("changes", [])}
        result["versions"] = {each["name"]: each["version"] for each in result.get("packages", [])}
        return result

    def plan(self, *words, **options):
        return self.sync("--dry-run", *words, **options)

    def refuses(self, *words, status=2, **options):
        """Runs a sync that must fail with a next step, and leave the folder as it was."""
        before = self.snapshot()
        error = self.run("sync", "-y", *words, status=status, **options).stderr
        assert "error: " in error and "\nhint: " in error, error
        assert self.snapshot() == before
        return error[error.index("error: ") :]

    def python(self, code, **options):
        return self.run("run", "--", "python", "-B", "-c", code, **options).stdout.strip()

    def own(self):
        """The versions of the venv's own packages, pip aside."""
        infos = self.venv.glob("lib/*/site-packages/*.dist-info")
        found = dict(info.stem.split("-") for info in infos if not (info / "mlstack-copy").exists())
        return {name: version for name, version in found.items() if name != "pip"}

    def snapshot(self):
        paths = (path for path in self.path.rglob("*") if "__pycache__" not in path.parts)
        return {
            path: path.is_file() and (path.stat().st_mtime_ns, path.stat().st_size)
            for path in paths
        }
