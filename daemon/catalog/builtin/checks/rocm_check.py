"""Compiles a kernel with ROCm's run-time compiler and runs it on each GPU, without torch."""

import ctypes
import importlib.util
import os
import sys
from ctypes import byref, c_char_p, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Optional

import mlstack_check as check

SIZE = 64
ANY_TARGET = "gfx1100"
SOURCE = b'extern "C" __global__ void square(int* x) { x[threadIdx.x] *= x[threadIdx.x]; }'


def library(name: str) -> ctypes.CDLL:
    """Loads a ROCm library from AMD's wheels, else from torch's wheel, else from the system."""
    specs = map(importlib.util.find_spec, ("_rocm_sdk_core", "torch"))
    roots = [Path(spec.origin).parent for spec in specs if spec and spec.origin]
    for root in (*roots, Path(os.environ.get("ROCM_PATH", "/opt/rocm"))):
        for path in sorted(root.glob(f"lib/lib{name}.so*")):
            return ctypes.CDLL(str(path))
    sys.exit(f"this stack has no lib{name}")


def call(owner: ctypes.CDLL, function: str, *arguments: object) -> None:
    if status := getattr(owner, function)(*arguments):
        sys.exit(f"{function} failed on {check.where()} with error {status}")


def compile_for(target: str) -> "ctypes.Array[ctypes.c_char]":
    rtc, program, size = library("hiprtc"), c_void_p(), c_size_t()
    call(rtc, "hiprtcCreateProgram", byref(program), SOURCE, b"check.hip", 0, None, None)
    if rtc.hiprtcCompileProgram(program, 1, (c_char_p * 1)(f"--offload-arch={target}".encode())):
        call(rtc, "hiprtcGetProgramLogSize", program, byref(size))
        log = ctypes.create_string_buffer(size.value + 1)
        rtc.hiprtcGetProgramLog(program, log)
        sys.exit(f"{log.value.decode(errors='replace')}\nROCm cannot compile for {target}")
    call(rtc, "hiprtcGetCodeSize", program, byref(size))
    code = ctypes.create_string_buffer(size.value)
    call(rtc, "hiprtcGetCode", program, code)
    if not code.raw.startswith(b"\x7fELF"):
        sys.exit(f"ROCm made no code object for {target}")
    return code


def work(gpu: Optional[check.Gpu]) -> str:
    # HIP and hipRTC load comgr by name, and it is not on the loader's path.
    library("amd_comgr")
    hip = library("amdhip64")
    if not gpu:
        targets = check.targets() or [ANY_TARGET]
        for target in targets:
            compile_for(target)
        return f"ROCm compiles a kernel for {', '.join(targets)}"
    module, kernel, memory = c_void_p(), c_void_p(), c_void_p()
    values = (c_int * SIZE)(*range(SIZE))
    size = c_size_t(ctypes.sizeof(values))
    call(hip, "hipSetDevice", 0)
    call(hip, "hipModuleLoadData", byref(module), compile_for(gpu.target))
    call(hip, "hipModuleGetFunction", byref(kernel), module, b"square")
    call(hip, "hipMalloc", byref(memory), size)
    call(hip, "hipMemcpyHtoD", memory, values, size)
    arguments = (c_void_p * 1)(ctypes.addressof(memory))
    call(hip, "hipModuleLaunchKernel", kernel, 1, 1, 1, SIZE, 1, 1, 0, None, arguments, None)
    call(hip, "hipMemcpyDtoH", values, memory, size)
    if list(values) != [number**2 for number in range(SIZE)]:
        sys.exit(f"a HIP kernel gives wrong squares on {gpu}")
    return "ROCm compiles and runs a kernel"


if __name__ == "__main__":
    check.on_each_gpu(work)
