"""Projects to build, and a stand-in for ROCm's SDK whose compiler is the real clang."""

import io
import tarfile
import tomllib

from tests.support import binaries, hip, rocm
from tests.support.daemon import ROOT
from tests.support.packages import wheel, with_files

CLANG = f'#!/bin/sh\nexec clang++-22 {" ".join(binaries.HIP)} "$@"\n'
SDK_FILES = {
    "bin/hipcc": '#!/bin/sh\nexec "${0%/*}/../llvm/bin/clang++" -I"$ROCM_PATH/include" "$@"\n',
    "lib/llvm/bin/clang++": CLANG,
    "lib/llvm/bin/amdclang++": CLANG,
    "include/hip/hip_runtime.h": "#define __global__ __attribute__((global))\n"
    + "\n".join(binaries.KERNEL.splitlines()[:3]),
}

# As in AMD's rocm-sdk-core, each tool on PATH is a script that finds the SDK through its own
# Python, and unpacks it first if need be.
TRAMPOLINES = {
    "{info}/entry_points.txt": "[console_scripts]\n"
    "hipcc = rocm_sdk_core._cli:hipcc\namdclang++ = rocm_sdk_core._cli:amdclangpp\n",
    "rocm_sdk_core/_cli.py": """
import os, subprocess, sys
from importlib.util import find_spec
from pathlib import Path

def run(tool):
    has_devel = find_spec("rocm_sdk_devel")
    if has_devel and not find_spec("_rocm_sdk_devel"):
        if subprocess.call([sys.executable, "-m", "rocm_sdk", "init"]) != 0:
            sys.exit("ERROR: Failed to expand rocm[devel] package.")
    path = Path(__file__).parents[1] / ("_rocm_sdk_devel" if has_devel else "_rocm_sdk_core") / tool
    os.execv(path, [path, *sys.argv[1:]])

def hipcc():
    run("bin/hipcc")

def amdclangpp():
    run("lib/llvm/bin/amdclang++")
""",
}

# It notes what the build was given, and with a compiler it makes real kernels.
BACKEND = """
import importlib.util, os, socket, subprocess, zipfile

def build_wheel(folder, *_):
    print("compiling", flush=True)
    facts = {"interfaces": [name for _, name in socket.if_nameindex()]}
    facts.update(os.environ, git=os.path.exists(".git"), files=sorted(os.listdir()))
    if importlib.util.find_spec("torch"):
        facts["torch"] = __import__("torch").__version__
    with zipfile.ZipFile(f"{folder}/it.whl", "w") as wheel:
        wheel.writestr("MODULE/__init__.py", f"FACTS = {facts!r}\\n" + open("code.py").read())
        if "GPU_ARCHS" in os.environ:
            targets = [f"--offload-arch={gfx}" for gfx in os.environ["GPU_ARCHS"].split(";")]
            subprocess.check_call(["hipcc", *targets, "-c", "k.hip", "-o", "k.o"])
            subprocess.check_call(["g++", "-shared", "k.o", "-o", "k.so"])
            wheel.write("k.so", "MODULE/kernels.so")
        metadata = "Metadata-Version: 2.1\\nName: MODULE\\nVersion: 0.1\\n"
        metadata += "Requires-Dist: nvidia-cublas\\n"
        wheel.writestr("MODULE-0.1.dist-info/METADATA", metadata)
    return "it.whl"
"""

LLAMA_CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(llama CXX)
option(GGML_HIP "" OFF)
option(GGML_CUDA "" OFF)
include(${CMAKE_SOURCE_DIR}/quirk.cmake)
list(TRANSFORM GPU_TARGETS PREPEND --offload-arch= OUTPUT_VARIABLE targets)
add_custom_command(OUTPUT k.o COMMAND $ENV{HIPCXX} ${targets} -c ${CMAKE_SOURCE_DIR}/k.hip -o k.o)
find_library(HIP NAMES libamdhip64.so.6 REQUIRED)
add_library(ggml-hip SHARED ggml.cc ${KERNELS})
set_target_properties(ggml-hip PROPERTIES VERSION 0.9.1 SOVERSION 0)
get_filename_component(folder ${HIP} DIRECTORY)
target_link_options(ggml-hip PUBLIC -L${folder} -Wl,--no-as-needed ${LIBRARIES})
foreach(name cli server bench quantize perplexity)
  add_executable(llama-${name} main.cc)
  target_link_libraries(llama-${name} ggml-hip)
  install(TARGETS llama-${name})
endforeach()
install(TARGETS ggml-hip)
"""
GGML = """
extern "C" {
void* __hipRegisterFatBinary(void*) { return nullptr; }
void __hipUnregisterFatBinary(void*) {}
void __hipRegisterFunction() {}
void __hipPopCallConfiguration() {}
void hipLaunchKernel() {}
__attribute__((weak)) int hipRuntimeGetVersion(int*);
int version() { int found = 0; hipRuntimeGetVersion(&found); return found; }
}
"""
LLAMA_MAIN = """
#include <cstdio>
extern "C" int version();
int main(int, char** words) { std::printf("%s on HIP %d\\n", words[1], version()); }
"""


def built_in():
    """The built-in catalog's components."""
    files = (ROOT / "daemon/catalog/builtin").rglob("*.toml")
    tables = (tomllib.loads(file.read_text()).get("component", {}) for file in files)
    return {name: row for table in tables for name, row in table.items()}


def python_project(module, code=""):
    return {
        "pyproject.toml": '[build-system]\nrequires = []\nbuild-backend = "backend"\n'
        'backend-path = ["."]',
        "backend.py": BACKEND.replace("MODULE", module),
        "code.py": code,
        "k.hip": binaries.KERNEL % 0,
    }


def llama_project(quirk=""):
    usual = "set(KERNELS k.o)\nset(LIBRARIES -l:libamdhip64.so.6)\n"
    sources = {"ggml.cc": GGML, "main.cc": LLAMA_MAIN, "k.hip": binaries.KERNEL % 0}
    return {"CMakeLists.txt": LLAMA_CMAKE, "quirk.cmake": usual + quirk, **sources}


def system_sdk(root, version):
    files = {**SDK_FILES, ".info/version": f"{version}-43"}
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)
        (root / path).chmod(0o755)
    (root / "llvm").symlink_to("lib/llvm")
    for name, data in hip.core_libraries().items():
        (root / "lib" / name).write_bytes(data)
    return root


def sdk_wheels(stamp):
    """As AMD's do, the headers' archive links to the runtime in the wheel beside it."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for path, text in SDK_FILES.items():
            entry = tarfile.TarInfo(f"_rocm_sdk_devel/{path}")
            entry.size, entry.mode = len(text), 0o755
            archive.addfile(entry, io.BytesIO(text.encode()))
        links = {f"lib/{name}": f"../../_rocm_sdk_core/lib/{name}" for name in hip.core_libraries()}
        for path, target in {"llvm": "lib/llvm", **links}.items():
            entry = tarfile.TarInfo(f"_rocm_sdk_devel/{path}")
            entry.type, entry.linkname = tarfile.SYMTYPE, target
            archive.addfile(entry)
    devel = wheel("rocm-sdk-devel", stamp, files={"rocm_sdk_devel/_devel.tar": packed.getvalue()})
    return [devel, with_files(rocm.sdk_core_wheel(stamp), TRAMPOLINES)]
