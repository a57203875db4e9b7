"""The packages of AMD's and pytorch.org's indexes, with their real names and dependency shapes."""

import functools
import importlib.metadata
import platform
import sys
from pathlib import Path

from tests.support import hip
from tests.support.packages import sdist, wheel, with_files

STANDINS = Path(__file__).parent.parent / "standins"
CPYTHON = f"cp3{sys.version_info.minor}"
PYTHON_SERIES = f"3.{sys.version_info.minor}"
FAMILIES = {
    "gfx906": None,
    "gfx942": None,
    "gfx1031": None,
    "gfx1036": None,
    "gfx1100": "gfx110x",
    "gfx1151": "gfx115x",
    "gfx1201": "gfx12-0",
}
COMMON_TARGETS = ["gfx900", "gfx906", "gfx942", "gfx1030", "gfx1100", "gfx1201"]
PLAIN_DEPENDENCIES = ["filelock", "typing-extensions>=4.10", "sympy"]

ROCM_SETUP = """
import os
from setuptools import setup

# The real script probes for a GPU unless it is told the target.
target = os.environ["ROCM_SDK_TARGET_FAMILY"]
with open("rocm_sdk.py", "w") as module:
    module.write(f"BUILT_FOR = {{target!r}}\\n" + open("command.txt").read())
extras = {{f"device-{{gfx}}": [f"rocm-sdk-device-{{gfx}}=={stamp}"] for gfx in {targets!r}}}
setup(
    name="rocm",
    version="{stamp}",
    py_modules=["rocm_sdk"],
    install_requires=["rocm-sdk-core=={stamp}"],
    extras_require={{
        "libraries": ["rocm-sdk-libraries=={stamp}"],
        "devel": ["rocm-sdk-devel=={stamp}"],
        **extras,
    }},
)
"""
# As the real command does, it unpacks the headers into the venv.
ROCM_COMMAND = """
if __name__ == "__main__":
    import pathlib, tarfile
    site = pathlib.Path(__file__).parent
    if not (site / "_rocm_sdk_devel").exists():
        tarfile.open(site / "rocm_sdk_devel/_devel.tar").extractall(site)
    print(site / "_rocm_sdk_devel")
"""


@functools.cache
def setuptools_wheel():
    """The real setuptools, packed again from the one that the tests run with."""
    real = importlib.metadata.distribution("setuptools")
    files = {
        str(path): path.read_binary()
        for path in real.files
        if not str(path).endswith(".pyc")
        and "/tests/" not in str(path)
        and not str(path).startswith(("setuptools-", ".."))
    }
    entry_points = f"setuptools-{real.version}.dist-info/entry_points.txt"
    return wheel(
        "setuptools",
        real.version,
        files={**files, entry_points: real.read_text("entry_points.txt")},
    )


def plain_packages():
    return [
        wheel("filelock", "3.20.0"),
        wheel("typing-extensions", "4.15.0"),
        wheel("sympy", "1.14.0", ["mpmath<1.4"]),
        wheel("mpmath", "1.3.0"),
        wheel("numpy", "2.3.0"),
        setuptools_wheel(),
    ]


def torch_files(version, targets=(), fault=None):
    return {
        "torch/__init__.py": (STANDINS / "torch_standin.py").read_text(),
        "torch/_hip_devices.py": (STANDINS / "hip_devices.py").read_text(),
        "torch/_build.py": f"VERSION, TARGETS, FAULT = {version!r}, {list(targets)!r}, {fault!r}\n",
    }


def triton_files(version):
    code = (STANDINS / "triton_standin.py").read_text()
    return {
        "triton/__init__.py": f"{code}\n__version__ = {version!r}\n",
        "triton/language.py": "tensor = object\n",
    }


def sdk_core_wheel(stamp, libraries=None):
    """It carries a real HIP runtime, by default the small part of HIP 6.3.3."""
    stored = hip.as_amd_packs(libraries or hip.core_libraries())
    tag = f"py3-none-linux_{platform.machine()}"
    return wheel("rocm-sdk-core", stamp, files={}, tag=tag, stored=stored)


def torchaudio(torch, tag):
    """The build that goes with this torch. Its version has stayed at 2.11 since torch 2.11."""
    release, stamp = torch.split("+")
    if int(release.split(".")[1]) >= 11:
        return wheel("torchaudio", f"2.11.0+{stamp}", tag=tag)
    return wheel("torchaudio", torch, [f"torch=={release}"], tag=tag)


def tensile_files(folder, gfx):
    """The kinds of file that rocBLAS has for one target."""
    problem = "TensileLibrary_Type_SS_Contraction_l_Ailk_Bjlk_Cijk_Dijk"
    names = [f"TensileLibrary_lazy_{gfx}.dat", f"Kernels.so-000-{gfx}.hsaco", f"{problem}_{gfx}.co"]
    return {f"{folder}/{name}": "kernels" for name in [*names, f"{problem}_fallback_{gfx}.hsaco"]}


def adding(dists, files_by_name):
    """The same release, with more files in some of its wheels."""
    return [
        with_files(dist, files_by_name[dist.name]) if dist.name in files_by_name else dist
        for dist in dists
    ]


def amd_release(stamp, torch="2.14.0", vision="0.29.0a0", targets=None, python=CPYTHON, fault=None):
    """One build on AMD's index, where each GPU's kernels are wheels of their own."""
    targets = targets or [target for target in FAMILIES if target != "gfx906"]
    tag = f"{python}-{python}-linux_{platform.machine()}"
    native = f"py3-none-linux_{platform.machine()}"
    torch, vision = f"{torch}+rocm{stamp}", f"{vision}+rocm{stamp}"
    triton = f"3.8.0+git669b31ac.rocm{stamp}"
    torch_requires = [*PLAIN_DEPENDENCIES, f"rocm[libraries]=={stamp}", "rocm-bootstrap"]
    torch_requires.append(f'triton=={triton}; platform_system == "Linux"')
    vision_requires = ["numpy", f"torch=={torch}"]
    dists = [
        sdist(
            "rocm",
            stamp,
            {
                "setup.py": ROCM_SETUP.format(stamp=stamp, targets=targets),
                "command.txt": ROCM_COMMAND,
            },
        ),
        sdk_core_wheel(stamp),
        wheel("rocm-sdk-libraries", stamp, tag=native),
        wheel("rocm-bootstrap", "0.3.0"),
        wheel("triton", triton, files=triton_files(triton), tag=tag),
    ]
    for gfx in targets:
        extra = f'; extra == "device-{gfx}"'
        kernels = {f"torch/{gfx}.kpack": "kernels"}
        sdk = f"rocm-sdk-device-{gfx}"
        dists.append(wheel(sdk, stamp, tag=native))
        dists.append(wheel(f"amd-torch-device-{gfx}", torch, [f"{sdk}=={stamp}"], kernels, tag))
        dists.append(wheel(f"amd-torchvision-device-{gfx}", vision, tag=tag))
        torch_requires.append(f"amd-torch-device-{gfx}=={torch}{extra}")
        vision_requires.append(f"amd-torchvision-device-{gfx}=={vision}{extra}")
        if family := FAMILIES[gfx]:
            dists.append(wheel(f"amd-torch-device-{family}", torch, tag=tag))
            torch_requires.append(f"amd-torch-device-{family}=={torch}{extra}")
    dists.append(wheel("torch", torch, torch_requires, torch_files(torch, fault=fault), tag))
    dists.append(wheel("torchvision", vision, vision_requires, tag=tag))
    dists.append(torchaudio(torch, tag))
    return dists


def pytorch_org_release(rocm, torch, vision, triton, targets, fault=None, libraries=None):
    """One build on pytorch.org, where the wheel carries ROCm and all of its kernels."""
    tag = f"{CPYTHON}-{CPYTHON}-manylinux_2_28_{platform.machine()}"
    torch, vision = f"{torch}+rocm{rocm}", f"{vision}+rocm{rocm}"
    triton_name, triton_version = triton.split("==")
    return [
        wheel(
            "torch",
            torch,
            [*PLAIN_DEPENDENCIES, triton],
            torch_files(torch, targets, fault),
            tag,
            stored=hip.as_pytorch_org_packs(libraries or hip.core_libraries()),
        ),
        wheel("torchvision", vision, ["numpy", f"torch=={torch}"], tag=tag),
        torchaudio(torch, tag),
        wheel(triton_name, triton_version, files=triton_files(triton_version), tag=tag),
    ]


def stable_release(fault=None, libraries=None):
    targets = [*COMMON_TARGETS, "gfx1151"]
    return pytorch_org_release(
        "7.2", "2.13.0", "0.28.0", "triton-rocm==3.7.1", targets, fault, libraries
    )


def channel_packages(channel):
    if channel == "latest":
        return amd_release("10.1.0") + amd_release("10.2.0", "2.15.0", "0.29.2") + plain_packages()
    if channel == "nightly":
        nights = ("10.3.0a20261115", "10.3.0a20261116")
        builds = [amd_release(night, "2.15.0", "0.29.2", list(FAMILIES)) for night in nights]
        return builds[0] + builds[1] + plain_packages()
    if channel == "stable":
        return stable_release()
    if channel == "vega":
        triton = "pytorch-triton-rocm==3.5.1"
        return pytorch_org_release("6.3", "2.9.1", "0.24.1", triton, COMMON_TARGETS)
    return pytorch_org_release(
        "6.4", "2.9.1", "0.24.1", "pytorch-triton-rocm==3.5.1", COMMON_TARGETS
    )


def pypi_packages():
    """What PyPI has under the same names: newer CUDA builds, and placeholders."""
    cuda_torch = torch_files("2.16.0", fault="cpu-build")
    return [
        *plain_packages(),
        wheel("torch", "2.16.0", ["nvidia-cublas==13.4.3", "triton==3.9.0"], cuda_torch),
        wheel("torchvision", "0.31.0", ["torch==2.16.0"]),
        wheel("triton", "3.9.0", files=triton_files("3.9.0")),
        wheel("nvidia-cublas", "13.4.3"),
        wheel("rocm", "0.1.0"),
        wheel("rocm-sdk-core", "0.1.0"),
        wheel("rocm-sdk-devel", "0.1.0"),
    ]
