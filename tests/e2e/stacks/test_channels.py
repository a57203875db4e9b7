"""PyTorch from each ROCm channel, on each kind of GPU."""

import json
import shutil

import pytest

from tests.support import rocm, sysroot
from tests.support.packages import wheel
from tests.support.sysroot import (
    HD7870,
    MI300X,
    RADEON_VII,
    RAPHAEL,
    RX580,
    RX6700XT,
    RX7900XTX,
    RX9070XT,
    STRIX_HALO,
    Card,
)

MACHINES = {
    "gfx1031": [RX6700XT],
    "gfx1100": [RAPHAEL, RX7900XTX],
    "gfx1151": [STRIX_HALO],
    "gfx1201": [RX9070XT],
    "gfx942": [MI300X],
    "gfx906": [RADEON_VII],
}
TORCH = {
    "latest": "2.15.0+rocm10.2.0",
    "stable": "2.13.0+rocm7.2",
    "legacy": "2.9.1+rocm6.4",
    "nightly": "2.15.0+rocm10.3.0a20261116",
}
OVERRIDES = {
    ("stable", "gfx1031"): "10.3.0",
    ("legacy", "gfx1031"): "10.3.0",
    ("legacy", "gfx1151"): "11.0.0",
}


def gpu_variables(daemon, **options):
    code = "import os, json; print(json.dumps(dict(os.environ)))"
    variables = json.loads(daemon.python(code, **options))
    return {k: v for k, v in variables.items() if k.startswith("HSA") or "VISIBLE" in k}


@pytest.mark.parametrize("gfx", MACHINES)
@pytest.mark.parametrize("channel", TORCH)
def test_each_channel_on_each_gpu(start, mirror, pypi, channel, gfx):
    daemon = start(*MACHINES[gfx])
    mirror(daemon, channel)
    if gfx == "gfx906" and channel != "nightly":
        error = daemon.refuses("install", "-y", "pytorch", "--channel", channel)
        assert "Radeon VII (gfx906" in error and "--channel nightly or vega" in error
        return

    result = daemon.install("triton", "--channel", channel)
    assert [check["outcome"] for check in result["checks"]] == ["pass"] * 3
    versions = daemon.versions()
    assert versions["torch"] == TORCH[channel]
    devices = {name for name in versions if "-device-" in name}
    if channel in ("latest", "nightly"):
        stamp = TORCH[channel].split("rocm")[1]
        kinds = ("amd-torch", "amd-torchvision", "rocm-sdk")
        family = {f"amd-torch-device-{rocm.FAMILIES[gfx]}"} if rocm.FAMILIES[gfx] else set()
        assert devices == {f"{kind}-device-{gfx}" for kind in kinds} | family
        assert all(versions[name].endswith(stamp) for name in [*devices, "rocm", "triton"])
        assert daemon.python("import rocm_sdk; print(rocm_sdk.BUILT_FOR)") == gfx
    else:
        assert not devices
    assert not any(map(pypi.asked_for, ("torch", "torchaudio", "triton", "rocm", "rocm-sdk-core")))

    expected = {"ROCR_VISIBLE_DEVICES": "1"} if gfx == "gfx1100" else {}
    if override := OVERRIDES.get((channel, gfx)):
        expected["HSA_OVERRIDE_GFX_VERSION_1"] = override
    assert gpu_variables(daemon) == expected


@pytest.mark.parametrize(
    ("cards", "channel"), [([RX6700XT], "latest"), ([RADEON_VII], "nightly"), ([], "pypi")]
)
def test_the_channel_follows_the_hardware(start, mirror, cards, channel):
    daemon = start(*cards)
    mirror(daemon, "latest")
    mirror(daemon, "nightly")
    plan = daemon.json("install", "pytorch", "--dry-run")["plan"]
    assert plan["recipe"]["channel"] == channel
    assert all(choice["reason"] for choice in plan["choices"])
    assert any("no AMD acceleration" in notice for notice in plan["notices"]) == (not cards)
    assert not daemon.current().exists()


def test_vega_can_have_a_fixed_release(start, mirror):
    daemon = start(RADEON_VII)
    mirror(daemon, "vega")
    check = daemon.install("pytorch", "--channel", "vega")["checks"][-1]
    assert (check["outcome"], daemon.versions()["torch"]) == ("pass", "2.9.1+rocm6.3")


@pytest.mark.parametrize("channel", ["stable", "legacy"])
def test_a_vega_apu_is_not_presented_as_a_card_that_the_channel_lacks(start, pypi, channel):
    error = start(Card(0x1638, 90012, 8)).refuses("install", "-y", "pytorch", "--channel", channel)
    assert "no kernels for gfx90c" in error and "--channel nightly" in error
    assert pypi.requests == []


@pytest.mark.parametrize("channel", ["latest", "nightly"])
def test_amds_copy_of_a_common_package_does_not_hide_its_other_releases(
    start, mirror, pypi, channel
):
    daemon = start(RX7900XTX)
    mirror(daemon, channel).add(wheel("markupsafe", "3.0.3"))
    pypi.add(wheel("markupsafe", "2.1.5"), wheel("webui", "1", ["markupsafe~=2.0"]))
    daemon.component("webui", "webui", depends=["pytorch"])
    daemon.install("webui", "--channel", channel)
    assert (daemon.versions()["markupsafe"], daemon.versions()["torch"]) == (
        "2.1.5",
        TORCH[channel],
    )


def test_a_pass_on_a_gpu_makes_a_candidate_validated(start, mirror):
    daemon = start(RX9070XT)
    mirror(daemon, "stable")
    assert daemon.json("info", "pytorch")["tier"] == "candidate"
    daemon.install("pytorch", "--channel", "stable")
    info = daemon.json("info", "torch")
    assert (info["tier"], info["version"]) == ("validated", TORCH["stable"])
    assert info["check"]["gpus"] == [sysroot.pci_address(0)]


@pytest.mark.parametrize(
    ("card", "named"),
    [
        (HD7870, "Radeon HD 7870 (0000:03:00.0): it is bound to the radeon driver"),
        (Card(0x744C, None, driver=""), "no kernel driver is bound"),
        (RX580, "no ROCm channel has kernels for gfx803"),
        (Card(0x7FFF, 130000), "the catalog does not know the target gfx1300"),
    ],
)
def test_a_gpu_that_cannot_be_served_is_named(start, pypi, card, named):
    assert named in start(card).refuses("install", "-y", "pytorch")
    assert pypi.requests == []


def test_a_build_for_an_absent_gpu_is_active_but_unverified(daemon, mirror):
    mirror(daemon, "latest")
    result = daemon.run("install", "-y", "pytorch", "--target", "GFX1201", "--target", "gfx942")
    assert "not verified on a GPU" in result.stderr
    assert {"amd-torch-device-gfx1201", "amd-torch-device-gfx942"} <= daemon.versions().keys()
    assert daemon.json("verify", status=2)["checks"][0]["outcome"] == "unverified"
    assert daemon.json("info", "pytorch")["tier"] == "candidate"
    assert not daemon.install("pytorch")["changed"]


@pytest.mark.parametrize(
    "missing", ["amd_torch_device_gfx1100", "amd_torch_device_gfx110x", "triton", "torchvision"]
)
def test_an_incomplete_set_is_passed_over_with_the_reason(start, mirror, missing):
    daemon = start(RX7900XTX)
    mirror(daemon, "latest").remove(f"^{missing}-.*rocm10.2.0")
    plan = daemon.json("install", "pytorch", "--dry-run")["plan"]
    assert plan["recipe"]["stamp"] == "10.1.0"
    [skipped] = [choice for choice in plan["choices"] if choice["subject"] == "skipped"]
    assert missing.replace("_", "-") in skipped["reason"]


def test_known_bad_versions_and_bounds_are_respected(start, mirror):
    daemon = start(RX9070XT)
    mirror(daemon, "latest").add(*rocm.amd_release("11.0.0", "2.16.0", "0.31.0"))
    daemon.table("known_bad.hangs", stamps="==10.2.0", targets=["gfx1201"], reason="it hangs")
    text = daemon.run("install", "pytorch", "--dry-run").stdout
    assert "2.14.0+rocm10.1.0" in text and "known to be bad: it hangs" in text
    assert "rocm11" not in text


def test_a_new_gpu_gets_its_kernels_and_torch_stays(start, mirror):
    daemon = start(RX7900XTX)
    index = mirror(daemon, "latest", rocm.amd_release("10.1.0") + rocm.plain_packages())
    daemon.install("pytorch")
    index.add(*rocm.amd_release("10.2.0", "2.15.0", "0.29.2"))
    shutil.rmtree(daemon.config["sysroot"])
    sysroot.build(daemon.config["sysroot"], [RX7900XTX, RX9070XT])
    assert [len(check["gpus"]) for check in daemon.install("pytorch")["checks"]] == [2, 2]
    assert daemon.versions()["amd-torch-device-gfx1201"] == "2.14.0+rocm10.1.0"


def test_a_stack_that_does_not_serve_the_gpu_says_how_to_mend_that(start, mirror):
    daemon = start(RX9070XT)
    mirror(daemon, "latest")
    daemon.install("pytorch", "--target", "gfx942")
    daemon.install("pytorch", "--channel", "pypi", "--stack", "cpu")
    assert "(gfx1201) in this machine" in daemon.run("install", "pytorch").stderr
    commands = [warning.split("`")[1] for warning in daemon.json("status")["warnings"][-2:]]
    for command in commands:
        assert daemon.json(*command.split()[1:], "-y")["checks"][0]["outcome"] == "pass"
    assert "not built for" not in daemon.run("status").stderr


def test_a_check_that_vouches_for_no_gpu_is_no_pass(start, pypi):
    daemon = start(RX9070XT)
    daemon.table("channel.lab", rocm="10.1.0", index=pypi.url)
    daemon.component("idle", "filelock", check="print('fine')", check_uses_gpu=True)
    [check] = daemon.install("idle", "--channel", "lab")["checks"]
    assert (check["outcome"], check["gpus"]) == ("unverified", [])


def test_device_nodes_that_cannot_be_opened_are_pointed_out(start, mirror):
    daemon = start(RX9070XT)
    mirror(daemon, "stable")
    daemon.install("pytorch", "--channel", "stable")
    assert "may not open /dev/kfd" in daemon.run("run", "true", user=12345).stderr
    (daemon.config["sysroot"] / "dev/kfd").chmod(0o600)
    assert "cannot open /dev/kfd" in daemon.run("install", "triton", "--dry-run").stderr


def test_torch_that_comes_as_a_dependency_gets_its_kernels_too(start, mirror, pypi):
    daemon = start(RX7900XTX)
    mirror(daemon, "latest")
    pypi.add(wheel("trainer", "1.0", ["torch>=2"]), wheel("models", "1.0", ["torchvision"]))
    for name in ("trainer", "models"):
        daemon.component(name, name)
    daemon.install("trainer")
    with_torch = daemon.versions()
    assert with_torch["amd-torch-device-gfx1100"] == TORCH["latest"]
    daemon.install("models")
    assert "amd-torchvision-device-gfx1100" in daemon.versions()
    daemon.run("remove", "-y", "models")
    assert daemon.versions() == with_torch
    daemon.run("remove", "-y", "trainer")
    assert daemon.versions() == {}


def test_the_smallest_site_channel_can_mirror_amds_index(start, serve):
    daemon = start(RX7900XTX)
    index = serve(*rocm.channel_packages("latest"))
    daemon.table("channel.lab", rocm="10.1.0", index=index.url, owns=["torch", "rocm*"])
    assert daemon.install("pytorch", "--channel", "lab")["checks"][0]["outcome"] == "pass"
    assert daemon.versions()["amd-torch-device-gfx1100"] == "2.14.0+rocm10.1.0"
    assert not daemon.install("pytorch")["changed"]


def test_a_card_without_its_driver_does_not_hand_the_stack_to_the_igpu(start, mirror):
    daemon = start(RAPHAEL, RX7900XTX)
    mirror(daemon, "latest")
    daemon.install("pytorch")
    (daemon.config["sysroot"] / "dev/dri/renderD129").unlink()
    assert "render node is missing" in daemon.refuses("install", "-y", "triton")


def test_a_build_for_a_card_that_is_out_of_reach_serves_it_later(start, mirror):
    daemon = start(RX6700XT)
    mirror(daemon, "stable")
    kfd = daemon.config["sysroot"] / "dev/kfd"
    hidden = kfd.rename(kfd.with_name("hidden"))
    result = daemon.install("pytorch", "--channel", "stable", "--target", "gfx1031")
    assert result["checks"][0]["outcome"] == "unverified"
    hidden.rename(kfd)
    assert daemon.json("verify")["checks"][0]["outcome"] == "pass"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("wrong-elementwise", "the elementwise op on GPU 0"),
        ("wrong-matmul", "the matmul on GPU 0"),
        ("wrong-convolution", "the convolution on GPU 0"),
        ("wrong-backward", "the backward pass of the matmul on GPU 0"),
        ("wrong-flash-attention", "the causal attention on GPU 0"),
        ("wrong-efficient-attention", "the masked attention on GPU 0"),
        ("fallback-convolution", "ran on cpu instead"),
        ("no-gpu", "would fall back to the CPU"),
        ("cpu-build", "is not a ROCm build"),
        ("crash", "was killed by SIGABRT"),
    ],
)
def test_a_torch_that_computes_wrongly_is_never_activated(start, mirror, fault, message):
    daemon = start(RX9070XT)
    mirror(daemon, "stable", rocm.stable_release(fault))
    assert message in daemon.refuses("install", "-y", "pytorch", "--channel", "stable")


def test_a_gpu_without_fused_attention_passes_if_plain_attention_is_right(start, mirror):
    daemon = start(RX6700XT)
    mirror(daemon, "stable", rocm.stable_release("wrong-math-attention"))
    error = daemon.refuses("install", "-y", "pytorch", "--channel", "stable")
    assert "the causal attention on GPU 0" in error
    mirror(daemon, "latest")
    check = daemon.install("pytorch")["checks"][-1]
    assert check["outcome"] == "pass" and "no fused attention kernel on gfx1031" in check["detail"]


def test_the_check_runs_on_every_gpu(start, mirror):
    daemon = start(RX9070XT, Card(0x7590, 120000))
    mirror(daemon, "stable")
    error = daemon.refuses("install", "-y", "pytorch", "--channel", "stable")
    assert "no kernel image" in error


def test_a_gpu_whose_driver_has_gone_fails_verification(start, mirror):
    daemon = start(RX9070XT)
    mirror(daemon, "stable")
    daemon.install("pytorch", "--channel", "stable")
    daemon.run("verify")
    (daemon.config["sysroot"] / "dev/kfd").unlink()
    assert "/dev/kfd is missing" in daemon.refuses("verify")
    assert daemon.json("status")["stacks"][0]["checks"][0]["outcome"] == "fail"
    assert not daemon.install("pytorch")["changed"]


def test_gpu_settings_are_derived_at_launch_and_yield_to_the_users(start, mirror):
    daemon = start(RAPHAEL, RX6700XT)
    mirror(daemon, "stable")
    daemon.install("pytorch", "--channel", "stable")
    override, mask = {"HSA_OVERRIDE_GFX_VERSION_2": "10.3.0"}, {"ROCR_VISIBLE_DEVICES": "1"}
    assert gpu_variables(daemon) == override | mask
    own_mask, own_override = {"HIP_VISIBLE_DEVICES": "0"}, {"HSA_OVERRIDE_GFX_VERSION": "10.3.1"}
    assert gpu_variables(daemon, env=own_mask) == override | own_mask
    assert gpu_variables(daemon, env=own_override) == own_override | mask
    # As in a container that was given only the discrete card.
    (daemon.config["sysroot"] / "dev/dri/renderD128").unlink()
    assert gpu_variables(daemon) == {"HSA_OVERRIDE_GFX_VERSION_1": "10.3.0"}
