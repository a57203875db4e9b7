"""doctor on environments that mlstack did not make."""

import os
import platform
import shutil
import subprocess

import pytest

from tests.support import binaries, sysroot
from tests.support.daemon import CONDA
from tests.support.environment import Environment

AMD = "2.14.0+rocm10.1.0"
DEVICE_EXTRA = 'amd-torch-device-gfx1100; extra == "device-gfx1100"'


@pytest.fixture
def env(folder):
    environment = Environment(folder / "my venv")
    yield environment
    assert not (environment.path / "imported").exists()


@pytest.fixture
def doctor(start, env):
    """Gives the findings for the environment, on a machine with an RX 7900 XTX."""
    daemon = start(sysroot.RX7900XTX)

    def run(*words, **variables):
        return daemon.doctor("--python", env.path / "bin/python", *words, env=variables)

    run.daemon, run.root = daemon, daemon.config["sysroot"]
    return run


def only(findings, kind, said=""):
    assert [finding["id"] for finding in findings] == [kind], findings
    assert said in findings[0]["evidence"] + findings[0]["fix"]
    return findings[0]


def test_a_sound_environment_has_no_finding(doctor, env):
    env.torch(targets="gfx1030 gfx1100").add("torchvision", "0.24.1+rocm6.4", "torch==2.9.1")
    env.add("pytorch-triton-rocm", "3.5.1").add("bitsandbytes", "0.49.0")
    env.write("bitsandbytes/libbitsandbytes_rocm64.so", binaries.hip_library("gfx11-generic"))
    env.write("other/libcut.so", binaries.hip_library("gfx1030")[:9000])
    assert doctor() == doctor(HSA_OVERRIDE_GFX_VERSION="11.0.0") == []


@pytest.mark.parametrize("cuda", ["13.0", None])
def test_torch_for_cuda_or_the_cpu_is_a_fault_only_beside_an_amd_gpu(doctor, env, daemon, cuda):
    env.torch("2.16.0", hip=None, cuda=cuda)
    only(doctor(), "cuda-torch-on-amd", "for CUDA" if cuda else "for the CPU")
    assert daemon.doctor("--python", env.path) == []


@pytest.mark.parametrize(
    ("packages", "kind", "said"),
    [
        ({"torchvision": "0.25.0+rocm6.4"}, "torch-companion-mismatch", "==0.24.*"),
        ({"torchaudio": "2.9.1"}, "torch-companion-mismatch", "not a ROCm build"),
        ({"torchaudio": "2.9.1+rocm7.0.0rc20250903"}, "mixed-nightly-stamps", "rc20250903"),
        ({"rocm-sdk-core": "0.1.0"}, "placeholder-package", "uninstall -y rocm-sdk-core"),
        ({"triton": "3.9.0", "triton-rocm": "3.6.0"}, "two-tritons", "whl/rocm6.4 triton-rocm"),
        ({"onnxruntime": "1", "onnxruntime-rocm": "1"}, "onnxruntime-provider-mismatch", "both"),
        ({"onnxruntime-migraphx": "1.27.1"}, "migraphx-cache-path", "is not set"),
        ({"bitsandbytes": "0.49.2"}, "bitsandbytes-missing-binary", "rocm64.so"),
    ],
)
def test_packages_that_do_not_belong_together(doctor, env, packages, kind, said):
    env.torch()
    for name, version in packages.items():
        env.add(name, version)
    only(doctor(), kind, said)


def test_amds_torch_needs_its_device_wheels_and_full_archives(doctor, env):
    env.torch(AMD, DEVICE_EXTRA).add("rocm-sdk-core", "10.1.0")
    binaries.kpack_library(env.site / "torch/lib/libtorch_hip.so", "../.kpack/t_@GFXARCH@.kpack")
    only(doctor(), "no-code-object-for-gfx", f"'torch[device-gfx1100]=={AMD}'")
    env.add("amd-torch-device-gfx1100", AMD).add("rocm-sdk-device-gfx1100", "10.1.0")
    binaries.kpack_archive(env.site / "torch/.kpack/t_gfx1100.kpack")
    assert doctor() == []
    binaries.kpack_archive(env.site / "torch/.kpack/t_gfx1100:xnack-.kpack", 400)
    only(doctor(), "no-code-object-for-gfx", "401 B")


def test_kernels_are_judged_by_torchs_own_library_and_the_override(start, env):
    env.torch(targets="gfx1030 gfx1100")
    env.write("torch/lib/librocrand.so", binaries.hip_library("gfx1201"))

    def findings(*cards, **variables):
        return start(*cards).doctor("--python", env.path, env=variables)

    only(findings(sysroot.RX9070XT), "no-code-object-for-gfx", "gfx1030, gfx1100, and none")
    only(findings(sysroot.RX6700XT), "no-code-object-for-gfx", "HSA_OVERRIDE_GFX_VERSION=10.3.0")
    assert findings(sysroot.RX6700XT, HSA_OVERRIDE_GFX_VERSION="10.3.0") == []
    only(findings(sysroot.RAPHAEL, sysroot.RX7900XTX), "igpu-selected", "ROCR_VISIBLE_DEVICES=1")
    env.torch(targets="gfx1030 gfx1031")
    stale = findings(sysroot.RX6700XT, HSA_OVERRIDE_GFX_VERSION="10.3.0")
    only(stale, "wrong-hsa-override", "kernels for the card itself")


def bundle_rocm(env, *link):
    """torch with a runtime of its own, which it finds by RUNPATH."""
    own = ["-Wl,--enable-new-dtags,-rpath,$ORIGIN"]
    hsa = env.torch().library("torch/lib/libhsa-runtime64.so.1")
    hip = env.library("torch/lib/libamdhip64.so.6", *own, *link, needs=[hsa])
    env.library("torch/lib/libtorch_hip.so", *own, needs=[hip])
    return hip


def test_a_library_from_another_rocm_is_found_where_the_loader_would_take_it(doctor, env):
    bundle_rocm(env)
    system = binaries.library(doctor.root / "opt/rocm-7.2/lib/libhsa-runtime64.so.1").parent
    assert doctor() == []
    only(doctor(LD_LIBRARY_PATH=str(system)), "mixed-rocm-versions", "from /opt/rocm-7.2/lib")
    newer = binaries.library(system / "libamdhip64.so.7")
    env.library("flash_attn_2_cuda.so", needs=[newer])
    only(doctor(), "mixed-rocm-versions", "flash_attn_2_cuda.so needs libamdhip64.so.7")


def test_the_systems_rocm_is_discovered_and_loaded_leaves_first_in_a_child(doctor, env, folder):
    lib = doctor.root / "opt/rocm/lib"
    hip = binaries.library(lib / "libamdhip64.so.7")
    binaries.library(lib / "librocblas.so.5", needs=[hip])
    assert doctor() == []
    crash = "__attribute__((constructor)) void start() { *(volatile int*)0 = 1; }"
    binaries.library(folder / "mine/lib/libMIOpen.so.1", code=crash)
    only(doctor(ROCM_PATH=str(folder / "mine")), "rocm-library-missing", "crashed")
    binaries.library(folder / "stub/libonnxruntime.so.1")
    only(doctor("--rocm", folder / "stub"), "onnxruntime-provider-mismatch", "OrtGetApiBase")
    for top in (lib, doctor.root / "usr/lib64"):
        binaries.library(top / "libhsa-runtime64.so.1")
    only(doctor(), "mixed-rocm-versions", "dpkg -S /usr/lib64/libhsa-runtime64.so.1")


def test_a_provider_whose_rocm_is_gone(doctor, env, folder):
    smi = binaries.library(folder / "librocm_smi64.so.7")
    env.library("onnxruntime/capi/libonnxruntime_providers_rocm.so", needs=[smi])
    only(doctor(), "onnxruntime-provider-mismatch", "librocm_smi64.so.7")


def test_condas_old_libstdcxx_is_found_and_moved_aside(doctor, env, folder):
    versions = ["GLIBCXX_3.4.29", "GLIBCXX_3.4.30"]
    new = binaries.library(doctor.root / "usr/lib64/libstdc++.so.6", versions=versions)
    env.torch().library(
        "torch/lib/libhsa-runtime64.so", code="extern int v1, *use = &v1;", needs=[new]
    )
    assert doctor() == []
    old = binaries.library(env.path / "lib/libstdc++.so.6", versions=versions[:1])
    (env.path / "conda-meta").mkdir()
    only(doctor(), "conda-libstdcxx", "GLIBCXX_3.4.30")
    doctor.daemon.run("doctor", "--python", env.path, "--fix", "-y", env={"HOME": str(folder)})
    assert doctor() == []
    doctor.daemon.run("doctor", "--undo", "-y", env={"HOME": str(folder)})
    assert old.exists()


def test_an_executable_stack_is_a_fault_from_glibc_2_41_and_is_cleared_in_a_copy(
    doctor, env, folder
):
    hip = bundle_rocm(env, "-zexecstack")
    os.link(hip, cached := folder / "cached")
    # The load test meets this machine's own glibc.
    if [int(part) for part in platform.libc_ver()[1].split(".")] < [2, 41]:
        assert doctor() == []
    binaries.library(doctor.root / "usr/lib64/libc.so.6", versions=["GLIBC_2.41"])
    only(doctor(), "executable-stack-glibc", "libamdhip64.so.6")
    doctor.daemon.run("doctor", "--python", env.path, "--fix", "-y", env={"HOME": str(folder)})
    assert doctor() == [] and b"RWE" not in subprocess.check_output(["readelf", "-lW", hip])
    assert hip.read_bytes() != cached.read_bytes()
    doctor.daemon.run("doctor", "--undo", "-y", env={"HOME": str(folder)})
    assert hip.read_bytes() == cached.read_bytes()


def test_what_miopen_needs_at_its_first_use(doctor, env, folder):
    env.torch()
    sysroot.write(folder / ".cache/miopen/3.1/gfx1100.ukdb", "torn")
    only(doctor(HOME=str(folder)), "miopen-cache", "is damaged")
    sysroot.write(doctor.root / "usr/lib/gcc/x86_64-linux-gnu/12/crtbegin.o", "")
    only(doctor(), "miopen-jit-headers", "sudo apt install")


def test_under_wsl_the_wheels_own_runtime_cannot_reach_the_gpu(daemon, env):
    bundle_rocm(env)
    sysroot.write(daemon.config["sysroot"] / "dev/dxg", "")
    only(daemon.doctor("--python", env.path), "wsl-runtime", "knows only /dev/kfd")


def test_an_environment_without_its_python_is_still_read_and_no_environment_is_an_error(
    doctor, env
):
    env.torch("2.16.0", hip=None)
    for link in env.path.glob("bin/python*"):
        link.unlink()
        link.symlink_to("/gone")
    assert [finding["id"] for finding in doctor()] == ["python-gone", "cuda-torch-on-amd"]
    shutil.rmtree(env.path)
    assert "no Python at" in doctor.daemon.refuses("doctor", "--python", env.path, status=2)


def test_a_real_conda_environment_is_sound(doctor, other_python):
    assert doctor.daemon.doctor(env={"CONDA_PREFIX": str(CONDA)}) == []


@pytest.mark.parametrize("size", [0, 3000])
def test_a_torch_that_was_cut_short_is_a_finding(doctor, env, size):
    env.torch().write("torch/lib/libtorch_hip.so", binaries.hip_library("gfx1100")[:size])
    only(doctor(), "damaged-library", "torch==2.9.1+rocm6.4")
