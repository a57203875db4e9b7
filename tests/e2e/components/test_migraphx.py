"""MIGraphX comes from an index of its own, and must match and find the stack's ROCm."""

import json
import subprocess
import zipfile

import pytest

from tests.support import binaries, rocm
from tests.support.packages import wheel
from tests.support.sysroot import RX7900XTX

RELEASES = {"10.1.0": ("2.14.0", "0.29.0a0"), "10.2.0": ("2.15.0", "0.29.2")}


def migraphx_wheels(stamp):
    version = f"2.18.0+rocm{stamp}"
    return [wheel("migraphx", version), wheel("migraphx-libs", version)]


@pytest.fixture
def radeon(start, serve):
    """A daemon with empty indexes for ROCm and MIGraphX. The stand-ins cannot pass real checks."""
    daemon = start(RX7900XTX)
    daemon.rocm, daemon.migraphx = serve(), serve()
    indexes = {'"migraphx*"': daemon.migraphx.url, "onnxruntime-ep-migraphx": daemon.migraphx.url}
    daemon.table("channel.latest", index=daemon.rocm.url, indexes=indexes)
    daemon.table("component.rocm", check="pass")
    daemon.table("component.migraphx", check="import migraphx", python=">=3.9")
    return daemon


def publish(daemon, rocm_stamps=(), migraphx_stamps=()):
    for stamp in rocm_stamps:
        daemon.rocm.add(*rocm.amd_release(stamp, *RELEASES.get(stamp, ())))
    for stamp in migraphx_stamps:
        daemon.migraphx.add(*migraphx_wheels(stamp))


def stamps(daemon):
    """The ROCm releases that the stack's packages were built for."""
    return {
        version.rpartition("rocm")[2]
        for name, version in daemon.versions().items()
        if "rocm" in version or name == "rocm" or name.startswith("rocm-sdk")
    }


@pytest.mark.parametrize("components", [["migraphx"], ["migraphx", "pytorch"]], ids=" ".join)
@pytest.mark.parametrize("ahead", ["rocm_stamps", "migraphx_stamps"])
def test_one_release_is_chosen_whichever_index_is_ahead(radeon, components, ahead):
    publish(radeon, ["10.1.0"], ["10.1.0"])
    publish(radeon, **{ahead: ["10.2.0"]})
    radeon.install(*components)
    assert stamps(radeon) == {"10.1.0"}


def test_without_a_common_release_the_install_says_what_is_missing(radeon):
    publish(radeon, ["10.2.0"], ["10.1.0"])
    assert "no migraphx for ROCm 10.2.0" in radeon.refuses("install", "-y", "migraphx")


@pytest.mark.parametrize("component", ["rocm", "tool"])
def test_the_channels_bounds_and_known_bad_releases_apply_without_torch(radeon, pypi, component):
    publish(radeon, ["10.1.0", "10.2.0", "11.0.0"])
    radeon.table("known_bad.hangs", stamps="==10.2.0", reason="it hangs")
    pypi.add(wheel("tool", "1", ["rocm[libraries]"]))
    radeon.component("tool", "tool")
    radeon.install(component)
    assert stamps(radeon) == {"10.1.0"}


@pytest.mark.parametrize("core", ["rocm", "pytorch"])
def test_rocm_moves_only_by_name_and_takes_migraphx_along(radeon, core):
    publish(radeon, ["10.1.0"], ["10.1.0"])
    radeon.install("rocm")
    publish(radeon, ["10.2.0"], ["10.2.0"])
    radeon.install("migraphx")
    radeon.install(core)
    radeon.run("update", "-y")
    assert stamps(radeon) == {"10.1.0"}
    radeon.run("update", "-y", core)
    assert stamps(radeon) == {"10.2.0"}


def test_a_torch_that_needs_another_rocm_needs_unseal(radeon):
    publish(radeon, ["10.1.0"])
    radeon.install("rocm")
    radeon.rocm.remove("^torch-")
    publish(radeon, ["10.2.0"])
    assert "--unseal" in radeon.refuses("install", "-y", "pytorch")
    radeon.install("pytorch", "--unseal")
    assert stamps(radeon) == {"10.2.0"}


def test_a_stack_that_recorded_no_release_keeps_its_rocm(radeon):
    """Such are the stacks without torch that earlier releases of mlstack built."""
    publish(radeon, ["10.1.0"], ["10.1.0"])
    radeon.install("rocm")
    radeon.stop()
    manifest = radeon.current() / "generation.json"
    generation = json.loads(manifest.read_text())
    del generation["recipe"]["stamp"], generation["recipe"]["layout"]
    generation["recipe"]["rocm"] = "10"
    manifest.write_text(json.dumps(generation))
    for database in radeon.state.glob("state.db*"):
        database.unlink()
    radeon.start()
    radeon.rocm.remove(".")
    publish(radeon, ["10.2.0"], ["10.2.0"])
    radeon.install("migraphx")
    assert stamps(radeon) == {"10.1.0"}


# As in AMD's wheels, the library and the program find each other, and look for ROCm in one place.
MIGRAPHX = """
import ctypes, os, pathlib, sys
LIBS = pathlib.Path(__file__).parents[1] / "migraphx_libs"
def rocm_release():
    return ctypes.CDLL(str(LIBS / "libmigraphx_c.so.3")).release()
def driver():
    os.execv(LIBS / "migraphx-driver", sys.argv)
"""
PLUGIN = """
import ctypes, pathlib
release = ctypes.CDLL(str(pathlib.Path(__file__).with_name("libmigraphx-ep.so"))).provider()
"""
REPORT = "import migraphx; print(migraphx.rocm_release())"


def executable(path):
    entry = zipfile.ZipInfo(path)
    entry.external_attr = 0o100755 << 16
    return entry


@pytest.fixture
def linked(radeon, pypi, folder):
    """Publishes wheels with real ELF files. The stack's ROCm answers 101, and the system's 72."""

    def library(path, code, *link, **options):
        return binaries.library(folder / path, *link, code=code, **options)

    system = library("opt/libhiprtc.so.7", "int rtc() { return 72; }")
    own = library("own/libhiprtc.so.7", "int rtc() { return 101; }")
    run_path = f"-Wl,--enable-new-dtags,-rpath,$ORIGIN:{system.parent}"
    calls_rocm = "int rtc(); int release() { return rtc(); }"
    core = library("libmigraphx_c.so.3", calls_rocm, run_path, needs=[own])
    main = '#include <stdio.h>\nint release(); int main() { printf("%d", release()); }'
    driver = binaries.build({"m.c": main}, ["gcc", "m.c", core, run_path, "-o", "out"])
    ort = library("libonnxruntime.so.1", "")
    calls_core = "int release(); int provider() { return release(); }"
    plugin = library("libmigraphx-ep.so", calls_core, needs=[core, ort])

    core_wheel = rocm.sdk_core_wheel("10.1.0", {"libhiprtc.so.7": own.read_bytes()})
    radeon.rocm.add(*rocm.amd_release("10.1.0"), core_wheel)
    radeon.table("runtimes", stack=[])
    version = "2.18.0+rocm10.1.0"
    libs = {"migraphx_libs/libmigraphx_c.so.3": core.read_bytes()}
    libs[executable("migraphx_libs/migraphx-driver")] = driver
    provider = {"__init__.py": PLUGIN, "libmigraphx-ep.so": plugin.read_bytes()}
    radeon.migraphx.add(
        wheel(
            "migraphx",
            version,
            files={"migraphx/__init__.py": MIGRAPHX},
            scripts={"migraphx-driver": "migraphx:driver"},
        ),
        wheel("migraphx-libs", version, files=libs),
        wheel(
            "onnxruntime-ep-migraphx",
            "1.0.0+rocm10.1.0",
            files={f"onnxruntime_ep_migraphx/{name}": data for name, data in provider.items()},
        ),
    )
    capi = {"onnxruntime/capi/libonnxruntime.so.1.29.0": ort.read_bytes()}
    pypi.add(wheel("onnxruntime", "1.29.0", files=capi))
    radeon.table("component.onnxruntime", check="import onnxruntime_ep_migraphx")
    return radeon


def test_programs_get_the_stacks_rocm_and_not_the_systems(linked, folder):
    linked.install("onnxruntime")
    assert linked.python(REPORT) == "101"
    assert linked.python("import onnxruntime_ep_migraphx as ep; print(ep.release)") == "101"
    assert linked.run("run", "migraphx-driver").stdout == "101"
    linked.run("venv", folder / "venv")
    assert subprocess.check_output([folder / "venv/bin/python", "-c", REPORT], text=True) == "101\n"
    linked.run("verify", "--enhanced", status=2)

    linked.table("component.migraphx.loader", preload=[], folders=[])
    linked.install("migraphx", "--stack", "bare")
    assert linked.python(REPORT, "--stack", "bare") == "72"


def test_a_program_that_does_not_import_migraphx_is_left_alone(linked):
    linked.install("migraphx")
    code = (
        "import os; print('hiprtc' in open('/proc/self/maps').read(), os.getenv('LD_LIBRARY_PATH'))"
    )
    assert linked.python(code) == "False None"
    after_import = linked.python(f"import migraphx; {code}", env={"LD_LIBRARY_PATH": "/mine"})
    assert after_import.startswith("True ") and after_import.endswith(":/mine")


def test_a_lost_hook_is_repaired(linked):
    linked.install("migraphx")
    next(linked.current().glob("lib/*/site-packages/mlstack-components.pth")).unlink()
    assert linked.json("repair", "-y")["changed"]
    assert linked.python(REPORT) == "101"


def test_a_components_variables_yield_to_the_users(daemon):
    daemon.component("tool", "filelock", variables=['TOOL_MODE=a "b" \\ c=d'])
    daemon.install("tool")
    code = "import os; print(os.environ['TOOL_MODE'])"
    assert daemon.python(code) == 'a "b" \\ c=d'
    assert daemon.python(code, env={"TOOL_MODE": "mine"}) == "mine"
