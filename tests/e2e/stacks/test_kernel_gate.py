"""What an install and doctor make of wheels that lack some of a GPU's kernels."""

import shutil

import pytest

from tests.support import binaries, rocm
from tests.support.environment import Environment
from tests.support.packages import wheel
from tests.support.sysroot import MI300X, RADEON_VII, RX7900XTX, Card

RADEON_780M = Card(0x15BF, 110003, 12)
CEZANNE = Card(0x1638, 90012, 8)
MI210 = Card(0x740F, 90010, 104)
IN_TORCH = "torch/lib/rocblas/library"
IN_SDK = "_rocm_sdk_libraries/lib/rocblas/library"


def stable_with_rocblas(files):
    """torch's own kernels are right for the GPU in every case."""
    own = {
        "torch/lib/libtorch_hip.so": binaries.hip_library("gfx1100"),
        "torch/lib/librocblas.so": "",
    }
    return rocm.adding(rocm.stable_release(), {"torch": own | files})


def latest_with_rocblas(files):
    additions = {
        "rocm-sdk-libraries": {"_rocm_sdk_libraries/lib/librocblas.so.5": ""},
        "rocm-sdk-device-gfx1100": files,
    }
    return rocm.adding(rocm.amd_release("10.1.0"), additions)


def without_master(files):
    return {path: data for path, data in files.items() if "_lazy_" not in path}


GOOD = {
    "one folder for all": ("stable", rocm.tensile_files(IN_TORCH, "gfx1100")),
    "no lazy loading": ("stable", {f"{IN_TORCH}/TensileLibrary_gfx1100.dat": ""}),
    "one master file": (
        "stable",
        {f"{IN_TORCH}/TensileLibrary.dat": "", f"{IN_TORCH}/Kernels.so-000-gfx1100.hsaco": ""},
    ),
    "device wheel": ("latest", rocm.tensile_files(IN_SDK, "gfx1100")),
    "subfolder": ("latest", rocm.tensile_files(f"{IN_SDK}/gfx1100", "gfx1100")),
    "compressed": ("latest", {f"{IN_SDK}/gfx1100/TensileLibrary_lazy_gfx1100.dat.zlib": ""}),
}
BAD = {
    "other targets": ("stable", rocm.tensile_files(IN_TORCH, "gfx1030"), "for gfx1030"),
    "no master file": (
        "stable",
        without_master(rocm.tensile_files(IN_TORCH, "gfx1100")),
        "for no GPU",
    ),
    "only hipBLASLt's": (
        "latest",
        rocm.tensile_files("_rocm_sdk_libraries/lib/hipblaslt/library", "gfx1100"),
        "for no GPU",
    ),
}
RELEASES = {"stable": stable_with_rocblas, "latest": latest_with_rocblas}


@pytest.mark.parametrize("layout", GOOD)
def test_each_layout_of_tensile_libraries_is_accepted(start, mirror, layout):
    channel, files = GOOD[layout]
    daemon = start(RX7900XTX)
    mirror(daemon, channel, RELEASES[channel](files))
    assert daemon.install("pytorch", "--channel", channel)["checks"][0]["outcome"] == "pass"


@pytest.mark.parametrize("fault", BAD)
def test_a_rocblas_without_the_gpus_tensile_library_is_refused(start, mirror, fault):
    channel, files, has = BAD[fault]
    daemon = start(RX7900XTX)
    mirror(daemon, channel, RELEASES[channel](files))
    error = daemon.refuses("install", "-y", "pytorch", "--channel", channel)
    assert "no BLAS kernels for gfx1100" in error and f"Tensile libraries {has}" in error
    assert "nightly" in error.partition("hint:")[2] and channel not in error.partition("hint:")[2]

    daemon.table("libraries", optional_kernels=["rocm*", "rocblas"])
    assert daemon.install("pytorch", "--channel", channel)["changed"]


def environment_with_rocblas(folder, torch_targets, rocblas_target, where=IN_TORCH):
    env = Environment(folder / "venv").torch(targets=torch_targets)
    env.library(where.replace("rocblas/library", "librocblas.so"))
    for path, data in rocm.tensile_files(where, rocblas_target).items():
        env.write(path, data)
    return env


@pytest.mark.parametrize("where", [IN_TORCH, IN_SDK])
def test_doctor_finds_a_missing_tensile_library(start, folder, where):
    env = environment_with_rocblas(folder, "gfx906 gfx1100", "gfx1100", where)
    assert start(RX7900XTX).doctor("--python", env.path) == []
    vega = start(RADEON_VII)
    [finding] = vega.doctor("--python", env.path)
    assert finding["title"] == "rocBLAS has no kernels for this GPU"
    assert f"for gfx1100 in {env.site / where}" in finding["evidence"]

    # Owners of these cards supply the files from an older ROCm.
    (own := folder / "own").mkdir()
    (own / "TensileLibrary_lazy_gfx906.dat").touch()
    assert vega.doctor("--python", env.path, env={"ROCBLAS_TENSILE_LIBPATH": str(own)}) == []
    (env.site / where / "gfx906").symlink_to(own)
    assert vega.doctor("--python", env.path) == []


def test_doctor_advises_an_override_only_if_rocblas_has_that_target(start, folder):
    env = environment_with_rocblas(folder, "gfx900 gfx1100 gfx1103", "gfx1100")
    [finding] = start(CEZANNE).doctor("--python", env.path)
    assert "HSA_OVERRIDE" not in finding["fix"]
    laptop = start(RADEON_780M)
    [finding] = laptop.doctor("--python", env.path)
    assert "HSA_OVERRIDE_GFX_VERSION=11.0.0" in finding["fix"]
    assert laptop.doctor("--python", env.path, env={"HSA_OVERRIDE_GFX_VERSION": "11.0.0"}) == []


def test_doctor_sends_vega_to_an_index_that_has_its_kernels(start, folder):
    env = Environment(folder / "venv").torch("2.16.0", hip=None, cuda="13.0")
    [finding] = start(RADEON_VII).doctor("--python", env.path)
    assert "nightly" in finding["fix"] and "torch[device-gfx906]" in finding["fix"]


@pytest.mark.parametrize(("dependency", "noticed"), [("comfy-kitchen", False), ("extras", True)])
def test_a_dependency_with_kernels_only_for_other_gpus_is_accepted(
    start, mirror, pypi, dependency, noticed
):
    daemon = start(MI300X)
    mirror(daemon, "latest")
    backend = {f"{dependency.replace('-', '_')}/hip/_C.abi3.so": binaries.hip_library("gfx1100")}
    pypi.add(wheel("painter", "1", [dependency]), wheel(dependency, "1", files=backend))
    daemon.component("painter", "painter", depends=["pytorch"])
    log = daemon.run("install", "-y", "painter").stderr
    assert (f"{dependency} 1 has no kernels for gfx942" in log) == noticed
    assert dependency in daemon.versions()


@pytest.mark.parametrize(("package", "vital"), [("torchvision", True), ("torchaudio", False)])
def test_only_an_optional_member_of_the_set_may_lack_the_kernels(start, mirror, package, vital):
    daemon = start(MI300X)
    kernels = {package: {f"{package}/_C.so": binaries.hip_library("gfx1100")}}
    mirror(daemon, "stable", rocm.adding(rocm.stable_release(), kernels))
    log = daemon.run("install", "-y", "pytorch", "--channel", "stable", status=int(vital)).stderr
    assert "has no kernels for gfx942" in log and (f"refused: {package}" in log) == vital


def test_stub_archives_that_would_hide_the_real_one_are_left_out(
    start, mirror, monkeypatch, folder
):
    monkeypatch.setitem(rocm.FAMILIES, "gfx90a", None)
    sizes = {"torch_gfx90a": 100_000, "torch_gfx90a:xnack+": 400, "torch_gfx90a:xnack-": 400}
    # These hide nothing: one is a full build, and the other has no plain archive beside it.
    kept = {"fft_gfx90a": 100_000, "fft_gfx90a:xnack+": 90_000, "small_gfx90a:xnack-": 400}
    files = {f"torch/.kpack/{name}.kpack": bytes(size) for name, size in (sizes | kept).items()}
    daemon = start(MI210)
    release = rocm.adding(rocm.amd_release("10.0.0"), {"amd-torch-device-gfx90a": files})
    mirror(daemon, "latest", release)
    assert "left out torch_gfx90a:xnack-.kpack" in daemon.run("install", "-y", "pytorch").stderr
    [archives] = daemon.current().glob("lib/*/site-packages/torch/.kpack")
    assert {path.stem for path in archives.iterdir()} == {"torch_gfx90a", *kept}

    assert not daemon.json("repair", "-y")["changed"]
    daemon.run("export", "--bundle", "-o", folder / "bundle.tar")
    shutil.rmtree(archives)
    assert daemon.json("verify", "--enhanced", status=1)["audit"]["damaged_files"] == 4
