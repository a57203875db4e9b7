"""Nothing brings CUDA into a ROCm stack, or replaces its torch or Triton."""

import pytest

from tests.support import rocm
from tests.support.packages import sdist, wheel
from tests.support.sysroot import RX7900XTX

MUST_NOT_RUN = {"setup.py": "raise SystemExit('this source package was run')"}


@pytest.fixture
def stack(start, mirror):
    """A daemon with PyTorch from `stable`."""
    daemon = start(RX7900XTX)
    daemon.index = mirror(daemon, "stable")
    daemon.install("pytorch", "--channel", "stable")
    return daemon


@pytest.fixture
def lab(daemon, serve):
    """A daemon with the smallest site channel."""
    daemon.index = serve(wheel("demo-lib", "1.0", ["rocm-tool"]), wheel("rocm-tool", "1.0"))
    daemon.table("channel.lab", rocm="10.1.0", index=daemon.index.url, owns=["demo-*", "rocm*"])
    daemon.component("demo", "demo-lib>=1")
    return daemon


@pytest.mark.parametrize("cuda", ["nvidia-cublas", "nvidia-that-no-index-has", "cuda-stub"])
def test_a_cuda_package_is_refused_with_the_chain_that_asked(stack, pypi, cuda):
    pypi.add(wheel("trainer", "1.0", ["kernels>=2"]), wheel("kernels", "2.1", [cuda]))
    pypi.add(sdist("cuda-stub", "1.0", MUST_NOT_RUN))
    stack.component("train", "trainer")
    error = stack.refuses("install", "-y", "train")
    assert f"add the CUDA package {cuda}" in error
    assert f"component train -> trainer (1.0) -> kernels>=2 (2.1) -> {cuda}" in error
    assert not pypi.bytes_sent.get(cuda)


def test_a_cuda_package_behind_an_unused_extra_is_no_reason_to_refuse(stack, pypi):
    pypi.add(wheel("trainer", "1.0", ["torch", 'nvidia-cublas; extra == "cuda"']))
    stack.component("train", "trainer")
    stack.install("train")
    assert "nvidia-cublas" not in stack.versions()


def test_a_package_that_needs_another_torch_is_refused(stack, pypi):
    pypi.add(wheel("trainer", "1.0", ["kernels"]), wheel("kernels", "2.1", ["torch>=2.16"]))
    stack.component("train", "trainer")
    error = stack.refuses("install", "-y", "train")
    assert "replace ROCm's torch 2.13.0+rocm7.2" in error
    assert "component train -> trainer (1.0) -> kernels (2.1) -> torch>=2.16" in error
    assert not pypi.asked_for("torch")


def test_a_newer_torch_on_the_index_does_not_come_with_another_component(stack, pypi):
    newer = rocm.pytorch_org_release("7.2", "2.14.0", "0.29.0", "triton-rocm==3.8.0", ["gfx1100"])
    stack.index.add(*newer)
    pypi.add(wheel("trainer", "1.0", ["torch"]), wheel("trainer", "2.0", ["torch>=2.14"]))
    pypi.add(wheel("numpy", "2.4.0"))
    before = stack.versions()
    stack.component("train", "trainer")
    stack.install("train")
    assert stack.versions() == {**before, "trainer": "1.0"}


@pytest.mark.parametrize("on_the_channel", [False, True])
def test_pypis_triton_cannot_overwrite_rocms(stack, pypi, on_the_channel):
    if on_the_channel:
        stack.index.add(wheel("triton", "3.9.0"))
    pypi.add(wheel("attention", "1.0", ["triton>=3.6"]))
    stack.component("attention", "attention")
    error = stack.refuses("install", "-y", "attention")
    assert "refused" in error and "component attention -> attention (1.0) -> triton>=3.6" in error
    assert not pypi.asked_for("triton")


def test_a_wheel_cannot_replace_torchs_files(stack, pypi):
    pypi.add(wheel("impostor", "1.0", files={"torch/__init__.py": "print('not torch')"}))
    stack.component("impostor", "impostor")
    assert "impostor would replace torch/__init__.py" in stack.refuses("install", "-y", "impostor")


def test_an_owned_name_comes_from_the_channel_even_if_pypi_has_a_newer_one(lab, pypi):
    pypi.add(wheel("demo-lib", "9.0"), wheel("rocm-tool", "9.0"))
    lab.install("demo", "--channel", "lab")
    assert lab.versions() == {"demo-lib": "1.0", "rocm-tool": "1.0"}
    assert pypi.requests == []


@pytest.mark.parametrize("status", [403, 404])
def test_an_owned_name_that_the_channel_lacks_is_not_taken_from_pypi(lab, pypi, status):
    lab.index.missing_status = status
    lab.index.remove("rocm_tool")
    pypi.add(sdist("rocm-tool", "9.0", MUST_NOT_RUN))
    error = lab.refuses("install", "-y", "demo", "--channel", "lab")
    assert "component demo -> demo-lib>=1 (1.0) -> rocm-tool" in error
    assert f"answered {status}" in error
    assert pypi.requests == []


def test_a_build_requirement_obeys_the_same_rules(lab, pypi):
    build = '[build-system]\nrequires = ["setuptools", "nvidia-cublas"]'
    pypi.add(sdist("extension", "1.0", {"pyproject.toml": build}))
    lab.component("extension", "extension")
    error = lab.refuses("install", "-y", "extension", "--channel", "lab")
    assert "extension (to build it) -> nvidia-cublas" in error


def test_a_dependency_on_a_url_is_refused(lab, pypi):
    url = f"{pypi.origin}/files/torch-2.16.0-py3-none-any.whl"
    pypi.add(wheel("sneaky", "1.0", [f"torch @ {url}"]))
    lab.component("sneaky", "sneaky")
    assert "URL" in lab.refuses("install", "-y", "sneaky", "--channel", "lab")
    assert "torch" not in pypi.bytes_sent


def test_cuda_packages_are_welcome_in_channel_pypi(daemon):
    daemon.install("pytorch")
    assert "nvidia-cublas" in daemon.versions()
