"""WSL2, whose GPUs are known only through Windows's libdxcore."""

import pytest

from tests.support import binaries, sysroot

DXCORE = """
#include <string.h>
struct Query { unsigned adapter, type; void* data; unsigned size; };
struct List { unsigned count; struct { unsigned handle, luid[2], sources, moves; }* adapters; };
static const unsigned ids[][2] = {%s};
int D3DKMTEnumAdapters2(struct List* list) {
  list->count = sizeof ids / sizeof *ids;
  for (unsigned i = 0; i < list->count; ++i) list->adapters[i].handle = 64 + i;
  return %d;
}
int D3DKMTQueryAdapterInfo(struct Query* query) {
  unsigned i = query->adapter - 64, *out = query->data;
  if (query->type == 31 && query->size == 28) out[1] = ids[i][0], out[2] = ids[i][1], out[5] = 0xc8;
  else if (query->type == 6 && query->size == 12) out[0] = 3 + i;
  else if (query->type == 3 && query->size == 24) *(long long*)out = 24LL << 30;
  else return -1;
  return 0;
}
"""


@pytest.fixture
def wsl(start, mirror, folder):
    def make(*cards, status=0):
        root = folder / "wsl"
        sysroot.write(root / "proc/sys/kernel/osrelease", "6.6.87.2-microsoft-standard-WSL2")
        sysroot.write(root / "dev/dxg", "")
        (root / "dev/dxg").chmod(0o666)
        (root / "sys").mkdir()
        ids = ", ".join(f"{{{card.vendor}, {card.device}}}" for card in cards)
        binaries.library(root / "usr/lib/wsl/lib/libdxcore.so", code=DXCORE % (ids, status))
        daemon = start(sysroot=root)
        mirror(daemon, "latest"), mirror(daemon, "stable")
        return daemon

    return make


def test_the_gpu_is_found_and_planned_for_and_the_checks_are_sent_to_it(wsl):
    daemon = wsl(sysroot.RAPHAEL, sysroot.Card(0x2684, None, vendor=0x10DE), sysroot.RX7900XTX)
    igpu, card = daemon.json("gpus")["gpus"]
    assert "WSL2 does not support it" in igpu["problem"] and "temperature_c" not in card
    assert (card["name"], card["gfx"], card["vram_bytes"]) == (
        "Radeon RX 7900 XTX",
        "gfx1100",
        24 << 30,
    )
    assert daemon.health()["verdict"] == "unknown"

    stable = daemon.run("install", "pytorch", "--channel", "stable", "--dry-run")
    assert "cannot reach a GPU under WSL2" in stable.stderr
    recipe = daemon.json("install", "pytorch", "--dry-run")["plan"]["recipe"]
    assert (recipe["channel"], recipe["targets"]) == ("latest", ["gfx1100"])
    code = (
        "import mlstack_check as c; [gpu] = c.gpus(); open('/dev/dxg'); c.passed(gpu); print(gpu)"
    )
    daemon.component("probe", "filelock", check=code, check_uses_gpu=True)
    [check] = daemon.install("probe")["checks"]
    assert (check["outcome"], check["detail"]) == ("pass", "GPU 0 (gfx1100, 0000:05:00.0)")


def test_a_release_that_is_slow_there_is_passed_over(wsl):
    plan = wsl(sysroot.STRIX_HALO).json("install", "pytorch", "--dry-run")["plan"]
    assert plan["recipe"]["stamp"] == "10.1.0"


def test_when_windows_does_not_answer_the_plan_says_what_to_do(wsl):
    daemon = wsl(sysroot.RX7900XTX, status=-1)
    assert "D3DKMTEnumAdapters2 gave 0xffffffff" in daemon.log.read_text()
    assert "give --target" in daemon.run("install", "pytorch", "--dry-run").stderr
