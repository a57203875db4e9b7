"""A torch whose bundled RCCL works or fails, and a repository from which to build another."""

import functools
import hashlib
import json
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).parent.parent.parent
ILLEGAL_STATE = (
    "NCCL error in: ProcessGroupNCCL.cpp:3690, unhandled cuda error, NCCL version 2.27.7\n"
    "HIP failure: 'the operation cannot be performed in the present state'"
)
INVALID_POINTER = "ncclUnhandledCudaError: Call to CUDA function failed: invalid device pointer"
# No repair is known for it.
OTHER_FAILURE = "ncclSystemError: System call failed: No space left on device in /dev/shm"

TORCH_HIP = """
const char* ncclAllReduce(double*, double);
const char* ncclOrigin(void);
const char* torch_all_reduce(double* sum, double other) { return ncclAllReduce(sum, other); }
const char* torch_rccl_origin(void) { return ncclOrigin(); }
"""
CMAKE_LISTS = """\
cmake_minimum_required(VERSION 3.16)
project(rccl CXX)
add_library(rccl SHARED rccl.cc)
set_target_properties(rccl PROPERTIES VERSION 1.0 SOVERSION 1)
string(REPLACE ";" " " targets "${GPU_TARGETS}")
target_compile_definitions(rccl PRIVATE "TARGETS=\\"${targets}\\"")
install(TARGETS rccl LIBRARY DESTINATION lib)
"""


def rccl_source(origin, failure):
    """Both C and C++."""
    return f"""\
#ifdef __cplusplus
extern "C" {{
#endif
#ifdef TARGETS
const char* ncclTargets(void) {{ return "built for: " TARGETS; }}
#endif
const char* ncclOrigin(void) {{ return "{origin}"; }}
const char* ncclAllReduce(double* sum, double other) {{
  *sum += other;
  return {json.dumps(failure) if failure else 0};
}}
#ifdef __cplusplus
}}
#endif
"""


@functools.cache
def library(code="", soname=None, needs=(), rpath="$ORIGIN", runpath=False):
    """`needs` are names for DT_NEEDED, which no file has to have."""
    with tempfile.TemporaryDirectory() as folder:
        for name in needs:
            Path(folder, name).write_bytes(library())
        command = ["gcc", "-shared", "-fPIC", "-xc", "-", "-o", "out", "-L.", "-Wl,--no-as-needed"]
        command += [f"-l:{name}" for name in needs]
        command += [f"-Wl,-rpath,{rpath},--{'enable' if runpath else 'disable'}-new-dtags"]
        command += [f"-Wl,-soname,{soname}"] if soname else []
        subprocess.run(command, input=code, text=True, cwd=folder, check=True)
        return Path(folder, "out").read_bytes()


def torch_native_files(failure=None, needed="librccl.so", runpath=False):
    """To add to rocm.torch_files(). With `failure`, a collective on nccl raises that message.

    As on pytorch.org, the files have bare names and versioned SONAMEs.
    """
    hip, smi = "libamdhip64.so", "librocm_smi64.so"
    distributed = ROOT / "tests/standins/torch_distributed_standin.py"
    return {
        "torch/distributed.py": distributed.read_bytes(),
        "torch/lib/libtorch_hip.so": library(TORCH_HIP, needs=(needed, hip), runpath=runpath),
        f"torch/lib/{needed}": library(rccl_source("bundled", failure), "librccl.so.1", (hip, smi)),
        f"torch/lib/{hip}": library(soname=f"{hip}.7"),
        f"torch/lib/{smi}": library(soname=f"{smi}.1"),
    }


def repository_files(failure=None):
    """It installs lib/librccl.so.1.0 and two links. The library holds "built for: GPU_TARGETS"."""
    return {"CMakeLists.txt": CMAKE_LISTS, "rccl.cc": rccl_source("rebuilt", failure)}


def overlay_files(libraries, name="rccl"):
    """What an overlay of {file name: bytes} puts in site-packages."""
    package = f"mlstack_overlay_{name}"
    hashes = {file: hashlib.sha256(data).hexdigest() for file, data in libraries.items()}
    return {
        f"{package}.pth": f"import {package}\n",
        f"{package}/__init__.py": (
            ROOT / "daemon/tasks/scripts/build/mlstack_overlay.py"
        ).read_text(),
        f"{package}/manifest.json": json.dumps({"format": 1, "libraries": hashes}),
        **{f"{package}/lib/{file}": data for file, data in libraries.items()},
    }
