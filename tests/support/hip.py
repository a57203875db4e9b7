"""AMD's real HIP runtimes, from conda-forge and Debian, and wheels that carry them."""

import functools
import platform
import re
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.support.cache import cached, debian_mirror, mmdebstrap
from tests.support.daemon import ROOT

MULTIARCH = f"{platform.machine()}-linux-gnu"
SYSTEM = Path("/usr/lib", MULTIARCH)
CONDA_LIBRARIES = ROOT / "build/conda-hip/lib"


@functools.cache
def conda_libraries():
    """HIP 6.3.3 with hipRTC and all that they load, by the names that the loader asks for."""
    if not CONDA_LIBRARIES.exists():
        pytest.skip("needs conda-forge's HIP runtime, from micromamba")
    names = ["libamdhip64.so.6", "libhiprtc.so.6", "libhiprtc-builtins.so.6"]
    loaded = subprocess.check_output(["ldd", CONDA_LIBRARIES / names[0]], text=True)
    names += re.findall(rf"(\S+) => {re.escape(str(CONDA_LIBRARIES.resolve()))}/", loaded)
    return {name: CONDA_LIBRARIES / name for name in names}


def belongs_in_layer(name, system):
    """Whether that folder lacks the library or has another build. Wheels bring HIP and ROCr."""
    differs = name.startswith(("libstdc++", "libgcc", "libamd_comgr", "libLLVM"))
    lacking = differs or not (system / name).exists()
    return lacking and not name.startswith(("libamdhip64", "libhsa"))


def conda_layer():
    libraries = conda_libraries()

    def fill(folder):
        (folder / MULTIARCH).mkdir()
        for name, path in libraries.items():
            if belongs_in_layer(name, SYSTEM):
                shutil.copy(path, folder / MULTIARCH / name)

    return cached(f"hip-6.3.3-{platform.freedesktop_os_release().get('VERSION_ID')}", fill)


def unpack_experimental(folder):
    """Debian's experimental suite needs sid beneath it, with sid's glibc."""
    mmdebstrap(
        "--variant=extract",
        "--include=libamdhip64-7,libamd-comgr3,libhiprtc7,libhiprtc-builtins7",
        '--aptopt=APT::Default-Release "experimental"',
        "sid",
        folder,
        *(f"deb {debian_mirror()} {suite} main" for suite in ("sid", "experimental")),
    )


@functools.cache
def experimental_root():
    """Returns the folder, or why it cannot be had."""
    try:
        return cached("hip-7-experimental", unpack_experimental)
    except (OSError, subprocess.CalledProcessError) as error:
        return f"needs HIP 7 from Debian's experimental suite, which cannot be had: {error}"


def experimental_layer():
    if isinstance(root := experimental_root(), str):
        pytest.skip(root)
    return root / "usr/lib"


def installed_layer():
    if not (SYSTEM / "libamdhip64.so.5").exists():
        pytest.skip("needs Debian's libamdhip64-5")
    return ""


@dataclass(frozen=True)
class Runtime:
    major: int
    # The path of libamdhip64, on a machine that has the layer.
    library: Path
    # Returns a folder to lay over /usr/lib, or skips the test if this runtime cannot be had.
    layer: Callable[[], Path | str]

    def __str__(self):
        return f"hip{self.major}"


HIP5 = Runtime(5, SYSTEM / "libamdhip64.so.5", installed_layer)
HIP6 = Runtime(6, CONDA_LIBRARIES / "libamdhip64.so.6", conda_layer)
HIP7 = Runtime(7, SYSTEM / "libamdhip64.so.7", experimental_layer)
both_runtimes = pytest.mark.parametrize("runtime", [HIP6, HIP7], ids=str)


@functools.cache
def core_libraries(runtime=HIP6):
    """HIP and ROCr. They find the compiler, ten times their size, in the machine's layer."""
    layer = runtime.layer()
    folder = CONDA_LIBRARIES if runtime is HIP6 else layer / MULTIARCH
    names = (runtime.library.name, "libhsa-runtime64.so.1")
    return {name: (folder / name).read_bytes() for name in names}


def complete_libraries():
    """HIP 6.3.3 as real wheels have ROCm, so that it needs nothing of the machine but glibc."""
    return {name: path.read_bytes() for name, path in conda_libraries().items()}


def as_amd_packs(libraries):
    """The files of the wheel rocm-sdk-core."""
    files = {f"_rocm_sdk_core/lib/{name}": data for name, data in libraries.items()}
    return {**files, "_rocm_sdk_core/__init__.py": ""}


def as_pytorch_org_packs(libraries):
    """The files within the wheel torch, where HIP's name has no version."""
    return {
        "torch/lib/" + re.sub(r"(?<=^libamdhip64\.so).*", "", name): data
        for name, data in libraries.items()
    }
