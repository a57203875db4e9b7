"""Holds mlstack's idea of masks, overrides and node numbers against the real HIP runtimes.

Machines, missing render nodes and values are drawn from a seed. `--real` draws ten times as many.
"""

import dataclasses
import json
import random
import re
import shutil

import pytest

from tests.support import hip, sysroot, virtual_gpu
from tests.support.daemon import MLSTACK
from tests.support.sysroot import MI300X, RAPHAEL, RX6700XT, RX7900XTX, RX9070XT, STRIX_HALO

MASKS = ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES"]
OVERRIDE = "HSA_OVERRIDE_GFX_VERSION"
UNIQUE_IDS = [0, 0xABC1 << 48, 0xABC2 << 48, 0x12AB << 48]
ODD_ENTRIES = [
    "",
    " ",
    " 1",
    "0 ",
    "01",
    "+1",
    "-1",
    "-0",
    "0x1",
    "9",
    "1.0",
    "all",
    "GPU-",
    "GPU-XX",
]
ODD_ENTRIES += ["GPU-abc", "GPU-abc1", "gpu-ABC2", "GPU-12ab000000000000", " GPU-12", "GPU-ffff"]
OVERRIDES = ["10.3.0", "11.0.0", "11.0.2", "12.0.1", "9.4.2"]
ODD_OVERRIDES = ["", "10.3", "gfx1030", "10.3.0 ", " 10.3.0", "11.00.0", "+11. 0.0", "10.3.0.0"]
ODD_OVERRIDES += ["64.0.0", "11.0.256", "10.3.9", "13.0.0", '"11.0.0"', "11.0.0\r"]
# What the channel `stable` makes of each card.
STABLE_TARGETS = {110000: "gfx1100", 120001: "gfx1201", 100301: "gfx1030", 90402: "gfx942"}
LIST_DEVICES = "import json, sys, torch; print(json.dumps(torch.list_devices(sys.argv[1])))"


@pytest.fixture
def scale(request):
    return 10 if request.config.getoption("--real") else 1


def draw_mask(draw):
    def entry():
        return draw.choice(ODD_ENTRIES) if draw.random() < 0.3 else str(draw.randrange(3))

    return ",".join(entry() for _ in range(draw.randint(1, 3)))


def draw_variables(draw):
    variables = {name: draw_mask(draw) for name in MASKS if draw.random() < 0.4}
    for suffix in ("", "_0", "_1", "_2", "_3", "_01"):
        if draw.random() < 0.15:
            values = ODD_OVERRIDES if draw.random() < 0.4 else OVERRIDES
            variables[OVERRIDE + suffix] = draw.choice(values)
    if not variables:
        variables[draw.choice(MASKS)] = draw_mask(draw)
    if draw.random() < 0.2:
        variables["GPU_DEVICE_ORDINAL"] = "1"
    return variables


def hide_render_nodes(draw, root):
    """Leaves some out, as a container does, and returns their minor numbers."""
    for node in (root / "dev/dri").glob("hidden*"):
        node.rename(node.with_name(node.name.removeprefix("hidden")))
    nodes = sorted((root / "dev/dri").glob("renderD*"))
    hidden = [node for node in nodes if draw.random() < 0.25]
    for node in hidden:
        node.rename(node.with_name(f"hidden{node.name}"))
    return {int(node.name.removeprefix("renderD")) for node in hidden}


def as_doctor_sees(daemon, variables):
    """In the runtime's terms, where a partition is a PCI function."""
    process = daemon.popen("doctor", "--json", env=variables)
    facts = json.loads(process.communicate(timeout=60)[0])["facts"]
    pattern = r"(\S+)\.0(?:, partition (\d+))?, as (gfx\w+)"
    listed = (fact["value"] for fact in facts if re.fullmatch(r"HIP device \d+", fact["name"]))
    found = (re.fullmatch(pattern, value).groups("0") for value in listed)
    return [(f"{slot}.{partition}", gfx) for slot, partition, gfx in found]


@hip.both_runtimes
def test_doctor_lists_the_devices_that_the_runtime_lists(start, runtime, scale):
    draw = random.Random(runtime.major)
    counts = set()
    for _ in range(5 * scale):
        kinds = [RX7900XTX, RX9070XT, RX6700XT, RAPHAEL, STRIX_HALO, MI300X]
        cards = [
            dataclasses.replace(draw.choice(kinds), unique_id=unique_id)
            for unique_id in draw.sample(UNIQUE_IDS, draw.randint(1, 4))
        ]
        daemon = start(*cards, driver=False)
        root = daemon.config["sysroot"]
        for _ in range(10):
            hidden = hide_render_nodes(draw, root)
            variables = draw_variables(draw)
            listed = virtual_gpu.devices(root, runtime, variables)
            assert as_doctor_sees(daemon, variables) == listed, (cards, hidden, variables)
            counts.add(len(listed))
        daemon.stop()
    assert counts >= {0, 1, 2, 3}


def as_programs_see(daemon, venv, runtime, variables):
    """Under `run`, after `env`, and in a venv that was never activated. All three must agree."""
    program = ["-c", LIST_DEVICES, runtime.library]
    after_env = ["sh", "-c", f'eval "$({MLSTACK} env --shell bash)" && exec python "$@"', "sh"]
    lists = []
    for python in ([MLSTACK, "run", "--", "python"], after_env, [venv / "bin/python"]):
        command = [*virtual_gpu.machine_of(daemon, runtime), *python, *program]
        listed = virtual_gpu.listed_by(command, daemon.client_env | variables)
        lists.append([(pci, target.partition(":")[0]) for pci, target in listed])
    assert lists[0] == lists[1] == lists[2]
    return lists[0]


@hip.both_runtimes
def test_run_env_and_venvs_show_the_stacks_gpus_with_their_targets(start, mirror, runtime, scale):
    draw = random.Random(runtime.major)
    for _ in range(2 * scale):
        cards = [RAPHAEL, RX6700XT, draw.choice([RX7900XTX, RX9070XT, MI300X])]
        draw.shuffle(cards)
        daemon = start(*cards)
        mirror(daemon, "stable")
        daemon.table("runtimes", stack=[])
        daemon.install("pytorch", "--channel", "stable")
        daemon.run("venv", venv := daemon.folder / "venv")
        nodes = [
            (f"{sysroot.pci_address(index)[:-1]}{partition}", STABLE_TARGETS.get(card.target))
            for index, card in enumerate(cards)
            for partition in range(card.partitions)
        ]
        for _ in range(4):
            hidden = hide_render_nodes(draw, daemon.config["sysroot"])
            wanted = [node for n, node in enumerate(nodes, 128) if n not in hidden and node[1]]
            # Only OpenCL reads this variable, so the iGPU must still be hidden.
            ordinal = draw.choice([{}, {"GPU_DEVICE_ORDINAL": "0"}])
            if wanted:
                assert as_programs_see(daemon, venv, runtime, ordinal) == wanted, (cards, hidden)
            variables = draw_variables(draw)
            listed = as_programs_see(daemon, venv, runtime, variables)
            assert as_doctor_sees(daemon, variables) == listed, (cards, hidden, variables)
        daemon.stop()
        shutil.rmtree(daemon.state)
