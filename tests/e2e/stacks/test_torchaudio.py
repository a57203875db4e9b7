"""torchaudio joins the PyTorch set where it can, and never decides which torch a stack gets."""

import os
import shutil

import pytest

from tests.support import rocm
from tests.support.daemon import PYTHON
from tests.support.packages import wheel
from tests.support.sysroot import RX7900XTX

OLD, NEW = "2.14.0+rocm10.1.0", "2.15.0+rocm10.2.0"


@pytest.fixture
def radeon(start, mirror):
    """A daemon whose channel `latest` has ROCm 10.1 alone."""
    daemon = start(RX7900XTX)
    daemon.index = mirror(daemon, "latest", rocm.amd_release("10.1.0"))
    return daemon


def pair(daemon, stack="default"):
    versions = daemon.versions(stack)
    return versions["torch"], versions.get("torchaudio")


def newer_release(*audio):
    """ROCm 10.2, with these builds of torchaudio in place of the usual one."""
    release = rocm.amd_release("10.2.0", "2.15.0", "0.29.2")
    return [*(dist for dist in release if dist.name != "torchaudio"), *audio]


@pytest.mark.parametrize(
    ("channel", "audio"),
    [("latest", "2.11.0+rocm10.2.0"), ("stable", "2.11.0+rocm7.2"), ("legacy", "2.9.1+rocm6.4")],
)
def test_it_comes_with_pytorch_from_the_same_build(start, mirror, channel, audio):
    daemon = start(RX7900XTX)
    mirror(daemon, channel)
    daemon.install("pytorch", "--channel", channel)
    assert daemon.python("import torchaudio; print(torchaudio.__version__)") == audio


@pytest.mark.parametrize(
    "audio",
    [
        [],
        [wheel("torchaudio", "2.11.0")],
        [wheel("torchaudio", "2.9.0+rocm10.2.0")],
        [wheel("torchaudio", "2.11.0+rocm10.2.0", ["torch==2.11.0"])],
        [wheel("torchaudio", "2.11.0+rocm10.2.0", tag="cp39-cp39-any")],
    ],
    ids=["none", "cpu build", "other series", "requires another torch", "other python"],
)
def test_a_torch_without_one_that_pairs_is_still_chosen(radeon, audio):
    radeon.index.add(*newer_release(*audio))
    assert "pytorch goes without torchaudio" in radeon.run("install", "-y", "pytorch").stderr
    assert pair(radeon) == (NEW, None)
    assert not radeon.install("pytorch")["changed"]


def test_an_index_with_only_a_cpu_build_gives_none(radeon):
    radeon.index.remove("^torchaudio")
    radeon.index.add(wheel("torchaudio", "2.11.0"))
    radeon.install("pytorch")
    assert pair(radeon) == (OLD, None)


def test_an_update_drops_it_and_takes_it_up_again(radeon):
    radeon.install("pytorch")
    radeon.index.add(*newer_release())
    assert "goes without torchaudio" in radeon.run("update", "-y", "pytorch").stderr
    assert pair(radeon) == (NEW, None)
    assert not radeon.json("update", "-y", "pytorch")["changed"]

    radeon.index.add(wheel("torchaudio", "2.11.0.3+rocm10.2.0"))
    radeon.install("triton")
    assert pair(radeon) == (NEW, None)
    radeon.run("update", "-y", "pytorch")
    assert pair(radeon) == (NEW, "2.11.0.3+rocm10.2.0")


def test_it_stays_through_other_changes_after_the_index_has_dropped_it(radeon):
    radeon.install("pytorch")
    radeon.index.remove("^torchaudio")
    radeon.install("triton")
    radeon.run("remove", "-y", "triton")
    assert pair(radeon) == (OLD, "2.11.0+rocm10.1.0")


def test_a_stack_from_before_it_joined_imports_and_repairs_without_it(radeon, folder):
    radeon.table("component.pytorch", recommends=["torchvision", "numpy"])
    radeon.install("pytorch")
    radeon.run("export", "-o", folder / "lock.toml")
    radeon.table("component.pytorch")
    assert not radeon.install("pytorch")["changed"]
    radeon.run("import", "-y", folder / "lock.toml", "--stack", "copy")
    next(radeon.current().glob("lib/*/site-packages/torch/_build.py")).unlink()
    assert radeon.json("repair", "-y")["changed"]
    assert pair(radeon) == pair(radeon, "copy") == (OLD, None)


def test_a_repair_for_another_python_goes_on_without_it(start, mirror, other_python, folder):
    shutil.copy(os.path.realpath(PYTHON), python := folder / "python3")
    daemon = start(RX7900XTX, python=python)
    index = mirror(daemon, "latest", rocm.amd_release("10.1.0"))
    daemon.install("pytorch")
    python.unlink()
    python.symlink_to(other_python)
    rebuilt = rocm.amd_release("10.1.0", python="cp312")
    index.add(*(dist for dist in rebuilt if "cp312" in dist.filename and dist.name != "torchaudio"))
    assert "goes without torchaudio" in daemon.run("repair", "-y").stderr
    assert pair(daemon) == (OLD, None)


def test_a_component_that_requires_it_gets_a_torch_that_has_it(radeon, pypi):
    radeon.index.add(*newer_release())
    radeon.component("speech", "torchaudio", depends=["pytorch"])
    radeon.install("speech")
    assert pair(radeon) == (OLD, "2.11.0+rocm10.1.0")


def test_without_rocm_it_does_not_hold_torch_back_either(daemon, pypi):
    pypi.add(wheel("torch", "2.11.0", files=rocm.torch_files("2.11.0")))
    pypi.add(wheel("torchvision", "0.26.0", ["torch==2.11.0"]))
    pypi.add(wheel("torchaudio", "2.11.0", ["torch==2.11.0"]))
    daemon.install("pytorch")
    assert pair(daemon) == ("2.16.0", None)
    pypi.add(wheel("torchaudio", "2.11.1", ["torch>=2.11"]))
    daemon.run("update", "-y", "pytorch")
    assert pair(daemon) == ("2.16.0", "2.11.1")


def test_one_that_cannot_be_imported_fails_the_check(radeon):
    broken = {"torchaudio/__init__.py": "raise OSError('undefined symbol: torch_library_impl')"}
    radeon.index.add(wheel("torchaudio", "2.11.0.1+rocm10.1.0", files=broken))
    error = radeon.refuses("install", "-y", "pytorch")
    assert "undefined symbol" in error and 'recommends = ["torchvision", "numpy"]' in error
    radeon.table("component.pytorch", recommends=["torchvision", "numpy"])
    assert radeon.install("pytorch")["changed"]
