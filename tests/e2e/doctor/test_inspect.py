"""Which GPUs a file was built for, and what an install does with that."""

import json
import re
import subprocess
import zipfile
from pathlib import Path

import pytest

from tests.support import binaries, rocm, sysroot
from tests.support.daemon import MLSTACK, UV
from tests.support.packages import wheel


def inspect(*paths, status=0):
    ran = subprocess.run([MLSTACK, "inspect", "--json", *paths], capture_output=True, timeout=60)
    assert ran.returncode == status, ran.stderr
    return json.loads(ran.stdout)


def agrees_with_llvm(path):
    listed = subprocess.check_output(["llvm-readobj-22", "--offloading", path], text=True)
    expected = sorted(set(re.findall(r"amdhsa--(gfx\S+)", listed)))
    assert inspect(path)["targets"] == expected, path
    return expected


@pytest.mark.parametrize("clang", [19, 22])
@pytest.mark.parametrize("compress", [False, True])
def test_every_bundle_of_a_library_is_read_as_llvm_reads_it(folder, clang, compress):
    units = ("gfx1100 gfx90a:xnack+ gfx90a:xnack-", "gfx11-generic gfx942:sramecc+")
    (folder / "lib.so").write_bytes(binaries.hip_library(*units, clang=clang, compress=compress))
    assert len(agrees_with_llvm(folder / "lib.so")) == 5
    [file] = inspect(folder)["files"]
    assert (file["bundles"], file["compressed"]) == (2, compress)


@pytest.mark.parametrize("target", ["gfx1201", "gfx90a:sramecc-:xnack+", "gfx9-4-generic"])
@pytest.mark.parametrize("option", ["--no-gpu-bundle-output", "--offload-compress"])
def test_a_code_object_names_its_target_bare_or_bundled(folder, target, option):
    (folder / "kernel.co").write_bytes(binaries.code_object(target, option))
    assert inspect(folder)["targets"] == [target]


def test_archives_and_tensile_folders_count_and_damage_is_skipped(folder):
    binaries.kpack_library(folder / "lib/libx.so", "../.kpack/x_@GFXARCH@.kpack")
    assert inspect(folder)["files"][0]["targets"] == []
    for target in ("gfx1151", "gfx90a:xnack+"):
        binaries.kpack_archive(folder / f".kpack/x_{target}.kpack")
    assert inspect(folder / "lib/libx.so")["targets"] == ["gfx1151", "gfx90a:xnack+"]
    for name in ("TensileLibrary_lazy_gfx1030.dat", "Kernels.so-000-gfx906-xnack-.hsaco"):
        sysroot.write(folder / "rocblas" / name, "")
    assert inspect(folder / "rocblas")["targets"] == ["gfx1030", "gfx906:xnack-"]
    (folder / "cut.so").write_bytes(binaries.hip_library("gfx1100")[:9000])
    assert "cut" in inspect(folder / "cut.so", status=1)["files"][0]["problem"]
    assert len(inspect(folder)["targets"]) == 4


@pytest.mark.real
def test_it_agrees_with_llvm_on_bitsandbytes_from_pypi(folder):
    download = [UV.with_name("pip"), "download", "-q", "--no-deps", "-d", folder, "bitsandbytes"]
    subprocess.run(download, check=True)
    zipfile.ZipFile(next(folder.glob("*.whl"))).extractall(folder)
    found = [agrees_with_llvm(path) for path in Path(folder).glob("bitsandbytes/*rocm*.so")]
    assert found and all(found)


@pytest.mark.parametrize(
    ("built", "fits"), [("gfx1100", True), ("gfx11-generic", True), ("gfx1030 gfx942", False)]
)
def test_an_install_refuses_a_package_with_kernels_only_for_other_gpus(
    start, mirror, pypi, built, fits
):
    daemon = start(sysroot.RX7900XTX)
    mirror(daemon, "latest", rocm.plain_packages())
    pypi.add(wheel("fast", "1.0", files={"fast/ops.so": binaries.hip_library(built)}))
    daemon.component("fast", "fast")
    if fits:
        daemon.install("fast")
    else:
        assert "no kernels for gfx1100, only for gfx1030" in daemon.refuses("install", "-y", "fast")
