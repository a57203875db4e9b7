"""The overlay's hook and the RCCL check, in a plain venv with the real loader."""

import contextlib
import os
import re
import shutil
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from tests.support import hip, rccl, rocm, sysroot, virtual_gpu

CHECKS = rccl.ROOT / "daemon/catalog/builtin/checks"
SAY_ORIGIN = "import torch; print(torch.distributed.rccl_origin())"
NEEDS = ("libamdhip64.so.7", "librocm_smi64.so.1")


class Venv:
    def __init__(self, path):
        venv.create(path, symlinks=True)
        self.path, self.python = path, path / "bin/python"
        self.site = next(path.glob("lib/*/site-packages"))
        self.lib = self.site / "mlstack_overlay_rccl/lib"

    def add(self, files):
        for name, data in files.items():
            (self.site / name).parent.mkdir(parents=True, exist_ok=True)
            (self.site / name).write_bytes(data if isinstance(data, bytes) else data.encode())
        return self

    def add_torch(self, failure=rccl.ILLEGAL_STATE, **options):
        native = rccl.torch_native_files(failure, **options)
        return self.add({**rocm.torch_files("2.13.0", ["gfx1100", "gfx942"]), **native})

    def add_overlay(self, failure=None, rpath="$ORIGIN"):
        data = rccl.library(rccl.rccl_source("rebuilt", failure), "librccl.so.1", NEEDS, rpath)
        return self.add(rccl.overlay_files({"librccl.so": data, "librccl.so.1": data}))

    def run(self, *arguments, program=None, stdin="", wrapper=(), **variables):
        return subprocess.run(
            [*wrapper, program or self.python, *arguments],
            input=stdin,
            env={"PATH": f"{self.path}/bin:/usr/bin:/bin", **variables},
            cwd=self.path,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=120,
        )

    def says(self, *arguments, **options):
        ran = self.run(*arguments, **options)
        assert ran.returncode == 0, ran.stdout
        return ran.stdout.splitlines()


@pytest.fixture
def broken(folder):
    return Venv(folder / "a venv").add_torch()


@pytest.fixture
def repaired(broken):
    return broken.add_overlay()


@pytest.mark.parametrize("needed", ["librccl.so", "librccl.so.1"])
@pytest.mark.parametrize("runpath", [False, True])
def test_the_overlay_wins_over_the_rpath(broken, needed, runpath):
    broken.add_torch(needed=needed, runpath=runpath)
    assert broken.says("-c", SAY_ORIGIN) == ["bundled"]
    assert broken.add_overlay().says("-c", SAY_ORIGIN) == ["rebuilt"]


@pytest.mark.parametrize(
    "arguments",
    [
        ["program.py", "", "a b", "--argv0", os.fsdecode(b"\xff")],
        ["-I", "-u", "-X", "utf8", "-OO", "program.py"],
        ["-m", "program", "-x"],
        ["-c", "import program", ""],
        ["-", "a"],
        [],
    ],
)
def test_a_program_runs_once_and_as_it_would_have(broken, arguments):
    code = (
        "import os, sys\n"
        "print(ascii([sys.executable, sys.prefix, sys.argv, sys.orig_argv, sys.flags, sys.path,"
        " os.environ, os.listdir('/proc/self/fd'), open('/proc/self/comm').read()]), flush=True)\n"
        f"{SAY_ORIGIN}\n"
    )
    (broken.path / "program.py").write_text(code)
    options = {"program": "python", "stdin": code, "LD_LIBRARY_PATH": "/nowhere"}
    before, _ = broken.says(*arguments, **options)
    assert broken.add_overlay().says(*arguments, **options) == [before, "rebuilt"]


def test_a_script_keeps_its_name(folder):
    stack = Venv(folder / "venv").add_torch().add_overlay()
    script = folder / "train"
    script.write_text(f"#!{stack.python}\n{SAY_ORIGIN}; print(*open('/proc/self/comm'), end='')")
    script.chmod(0o755)
    assert stack.says(program=script) == ["rebuilt", "train"]


def test_child_interpreters_get_it_and_other_children_nothing(repaired):
    (repaired.path / "parent.py").write_text(f"""
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    for method in ("spawn", "forkserver", "fork"):
        context = multiprocessing.get_context(method)
        child = context.Process(target=exec, args=[{SAY_ORIGIN!r}, {{}}])
        child.start()
        child.join()
    import torch
    subprocess.run([sys.executable, "-c", {SAY_ORIGIN!r}])
    subprocess.run([sys.executable, "-c", {SAY_ORIGIN!r}], env={{}})
    subprocess.run(["env"])
""")
    lines = repaired.says("parent.py")
    assert lines[:5] == ["rebuilt"] * 5
    assert {line.partition("=")[0] for line in lines[5:]} <= {"PATH", "LC_CTYPE"}


def test_a_users_venv_and_a_link_to_the_generation(repaired, folder):
    hook = (rccl.ROOT / "daemon/store/generations/_mlstack_hook.py").read_text()
    start_up = "import _mlstack_hook; _mlstack_hook.hold_generation()\n"
    repaired.add({"_mlstack_hook.py": hook, "00-mlstack.pth": start_up, "~mlstack.pth": start_up})
    (folder / "current").symlink_to(repaired.path)
    code = f"{SAY_ORIGIN}; import sys; print(sys.executable)"
    lines = repaired.says("-c", code, program=folder / "current/bin/python")
    assert lines == ["rebuilt", str(repaired.python)]

    stack = {
        "folder": str(folder / "user"),
        "generation": str(repaired.path),
        "site": str(repaired.site),
        "core_modules": ["torch"],
        "pth_files": ["mlstack_overlay_rccl.pth"],
        "needs_gpu_variables": False,
    }
    hook = (rccl.ROOT / "client/venv/_mlstack_venv.py").read_text()
    user = Venv(folder / "user").add(
        {
            "_mlstack_venv.py": hook.replace("Any] = {}\n", f"Any] = {stack!a}\n", 1),
            "zz-mlstack.pth": f"{repaired.site}\nimport _mlstack_venv; _mlstack_venv.enter()\n",
        }
    )
    assert user.says("-c", code) == ["rebuilt", str(user.python)]


def test_its_dependencies_are_torchs_copies(broken, folder):
    system = folder / "rocm"
    system.mkdir()
    for name in NEEDS:
        (system / name).write_bytes(rccl.library(soname=name))
    broken.add_overlay(rpath=str(system))
    maps = "\n".join(broken.says("-c", "import torch; print(open('/proc/self/maps').read())"))
    assert set(re.findall(r"/.*/lib(?:rccl|amdhip|rocm_smi).*", maps)) == {
        f"{broken.lib}/librccl.so",
        f"{broken.site}/torch/lib/libamdhip64.so",
        f"{broken.site}/torch/lib/librocm_smi64.so",
    }


def test_two_overlays_and_the_users_library_path(repaired, folder):
    repaired.add(rccl.overlay_files({"libother.so": rccl.library()}, "other"))
    (folder / "libmine.so").write_bytes(rccl.library())
    code = f"{SAY_ORIGIN}; import ctypes; ctypes.CDLL('libother.so'); ctypes.CDLL('libmine.so')"
    assert repaired.says("-c", code, LD_LIBRARY_PATH=str(folder)) == ["rebuilt"]


def assert_refused(stack, reason):
    asks = "import importlib.util as util; print(util.find_spec('torch').name)"
    assert stack.says("-c", asks) == ["torch"]
    ran = stack.run("-c", "try: import torch\nexcept BaseException: pass")
    assert ran.returncode == 126
    assert reason in ran.stdout and "`mlstack repair`" in ran.stdout


@pytest.mark.parametrize(
    ("name", "data", "reason"),
    [
        ("lib/librccl.so", "changed", "librccl.so does not match its hash"),
        ("lib/librccl.so.1", "changed", "librccl.so.1 does not match its hash"),
        ("lib/librccl.so", None, "No such file"),
        ("lib/libstray.so", "", "libstray.so is not in the manifest"),
        ("manifest.json", "[]", "is not understood"),
        ("manifest.json", "{", "cannot be used"),
        ("../torch/lib/librocm_smi64.so", None, "librocm_smi64.so.1: cannot open"),
    ],
)
def test_damage_stops_torch_and_not_python(repaired, name, data, reason):
    path = repaired.lib.parent / name
    if data is None:
        path.unlink()
    else:
        path.write_text(data)
    assert_refused(repaired, reason)


def test_a_missing_loader(repaired):
    """This Python has a loader of its own, which is gone by the time that the hook wants it."""
    program = repaired.python.resolve().read_bytes()
    loader = re.search(rb"/lib[\w/-]*/ld-linux[\w.-]+", program)[0]
    repaired.python.unlink()
    repaired.python.write_bytes(program.replace(loader, b"./ld.so".ljust(len(loader), b"\0"), 1))
    repaired.python.chmod(0o755)
    repaired.add({"0.pth": "import os; os.path.lexists('ld.so') and os.unlink('ld.so')\n"})
    for code, status in (("pass", 0), ("import torch", 126)):
        (repaired.path / "ld.so").symlink_to(loader.decode())
        ran = repaired.run("-c", code)
        assert ran.returncode == status, ran.stdout
    assert "glibc loader" in ran.stdout and "`mlstack repair`" in ran.stdout


def test_a_path_that_the_loader_cannot_take_is_no_loop(folder):
    assert_refused(Venv(folder / "a;b").add_torch().add_overlay(), "librccl.so")


def test_a_running_program_is_not_restarted(repaired, folder):
    code = f"print('once', flush=True); import site; site.addsitedir({str(repaired.site)!r})"
    for flags in ([], ["-S"]):
        once, warning, origin = Venv(folder / "other").says(*flags, "-c", f"{code}; {SAY_ORIGIN}")
        assert (once, origin) == ("once", "bundled")
        assert "torch runs without the rccl overlay" in warning


def test_an_embedded_interpreter_is_not_restarted(repaired):
    setting = sysconfig.get_config_var
    library = Path(setting("LIBDIR"), setting("INSTSONAME"))
    if ".so" not in library.name or not library.exists():
        pytest.skip("needs a shared libpython")
    source = """
        int puts(const char*), fflush(void*), PyRun_SimpleString(const char*), Py_FinalizeEx(void);
        void Py_Initialize(void);
        int main(int count, char** words) {
          puts("once");
          fflush(0);
          Py_Initialize();
          return PyRun_SimpleString(words[1]) || Py_FinalizeEx();
        }"""
    host = repaired.path / "bin/python-host"
    command = ["gcc", "-xc", "-", "-xnone", library, f"-Wl,-rpath,{library.parent}", "-o", host]
    subprocess.run(command, input=source, text=True, check=True)
    once, warning, origin = repaired.says(SAY_ORIGIN, program=host)
    assert (once, origin) == ("once", "bundled")
    advised = warning.partition("LD_LIBRARY_PATH=")[2]
    assert repaired.says(SAY_ORIGIN, program=host, LD_LIBRARY_PATH=advised) == ["once", "rebuilt"]


def test_another_python(other_python, folder):
    subprocess.run([other_python, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    site = next(folder.glob("venv/lib/*/site-packages"))
    made = Venv(folder / "made").add_torch().add_overlay()
    shutil.copytree(made.site, site, dirs_exist_ok=True)
    assert made.says("-c", SAY_ORIGIN, program=folder / "venv/bin/python") == ["rebuilt"]


@pytest.fixture
def check(folder):
    """Runs the check on a machine with the given cards, of which `visible` are the stack's."""

    def run(stack, *cards, visible=None, limit=100, link_flags=(), **variables):
        root = folder / "machine"
        shutil.rmtree(root, ignore_errors=True)
        sysroot.build(root, cards)
        for node, flags in enumerate(link_flags, 1):
            link = root / f"sys/class/kfd/kfd/topology/nodes/{node}/io_links/0/properties"
            link.write_text(link.read_text().replace("flags 1", f"flags {flags}"))
        nodes = [
            f"{sysroot.pci_address(index)},{'gfx942' if card is sysroot.MI300X else 'gfx1100'}"
            for index, card in enumerate(cards)
            for _ in range(card.partitions)
        ]
        if visible:
            nodes = [nodes[index] for index in visible]
            variables["ROCR_VISIBLE_DEVICES"] = ",".join(map(str, visible))
        code = (
            f"import sys; sys.path.insert(0, {str(CHECKS)!r}); import rccl_check as check\n"
            f"check.LIMIT_S, check.GRACE_S = {limit}, 0.3\n"
            "sys.exit(check.main())"
        )
        gpus = " ".join(f"{device},{node}" for device, node in enumerate(nodes))
        variables.update(MLSTACK_CHECK_GPUS=gpus, TORCH_STANDIN_HIP=str(hip.HIP6.library))
        machine = virtual_gpu.wrapper(root=root)
        return stack.run("-B", "-u", "-c", code, wrapper=machine, **variables)

    return run


TWO = (sysroot.RX7900XTX, sysroot.RX7900XTX)


def proven(ran):
    return sorted(map(int, re.findall(r'"check_passed": (\d+)', ran.stdout)))


def summary(ran, status):
    assert ran.returncode == status, ran.stdout
    return ran.stdout.splitlines()[-1]


def test_without_two_cards_the_check_uses_the_cpu(broken, check):
    assert "gloo on the CPU" in broken.says("-B", "-u", CHECKS / "rccl_check.py")[-1]
    ran = check(broken, sysroot.MI300X)
    assert "gloo on the CPU" in summary(ran, 0) and not proven(ran)


def test_every_gpu_is_tried_against_another_card(broken, check, folder):
    log = f"open({str(folder / 'masks')!r}, 'a')"
    seen = "os.environ['ROCR_VISIBLE_DEVICES'], 'HIP_VISIBLE_DEVICES' in os.environ"
    broken.add_torch(None)
    with (broken.site / "torch/distributed.py").open("a") as module:
        module.write(f"with {log} as log: log.write('%s %s\\n' % ({seen}))")
    ran = check(broken, *TWO, sysroot.MI300X, visible=[2, 3, 1], HIP_VISIBLE_DEVICES="0,1,2")
    assert "works with RCCL on 3 GPUs" in summary(ran, 0) and proven(ran) == [0, 1, 2]
    masks = sorted((folder / "masks").read_text().splitlines())
    assert masks == ["1 False", "1 False", "2 False", "3 False"]


@pytest.mark.parametrize("failure", [rccl.ILLEGAL_STATE, rccl.OTHER_FAILURE])
def test_a_failure_is_shown_as_it_is(broken, check, failure):
    ran = check(broken.add_torch(failure), *TWO)
    assert summary(ran, 1).startswith("all_reduce failed between GPU 0 (gfx1100, 0000:03:00.0) and")
    assert failure in ran.stdout and "atomics" not in ran.stdout and not proven(ran)


def test_missing_atomics_are_named(broken, check):
    ran = check(broken, *TWO, link_flags=[3, 13])
    [line] = re.findall(r"^PCIe atomics are missing:.*", ran.stdout, re.MULTILINE)
    assert "GPU 1 (gfx1100, 0000:04:00.0)" in line and "wired to the CPU" in line


def test_the_check_passes_through_the_overlay(repaired, check):
    ran = check(repaired, *TWO)
    assert "overlay loaded in both ranks" in summary(ran, 0) and proven(ran) == [0, 1]
    assert rccl.OTHER_FAILURE in check(repaired.add_overlay(rccl.OTHER_FAILURE), *TWO).stdout


@pytest.mark.parametrize("fault", ["inactive", "second copy"])
def test_the_check_wants_the_overlay_and_no_other_rccl(repaired, check, fault):
    repaired.add_torch(None)
    if fault == "inactive":
        (repaired.site / "mlstack_overlay_rccl.pth").unlink()
    else:
        with (repaired.site / "torch/distributed.py").open("a") as module:
            module.write("ctypes.CDLL(str(Path(__file__).with_name('lib') / 'librccl.so'))")
    ran = check(repaired, *TWO)
    assert "failed" in summary(ran, 1)
    assert f"{repaired.site}/torch/lib/librccl.so" in ran.stdout


@pytest.mark.parametrize(
    ("fault", "limit", "said"),
    [("os.abort()", 100, "rank 1 ended with signal 6"), ("time.sleep(999)", 0.5, "not finish")],
)
def test_no_rank_outlives_a_failure(broken, check, folder, fault, limit, said):
    with (broken.site / "torch/distributed.py").open("a") as module:
        module.write(f"if os.environ['ROCR_VISIBLE_DEVICES'] == '1': {fault}")
    assert said in summary(check(broken, *TWO, limit=limit), 1)
    for command in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            assert bytes(folder) not in command.read_bytes()


def test_the_repository_builds_a_library_that_repairs(broken, check, folder):
    for name, text in rccl.repository_files().items():
        sysroot.write(folder / "source" / name, text)
    for arguments in (
        ["-Ssource", "-Bbuild", "-DGPU_TARGETS=gfx1100;gfx1201"],
        ["--build", "build"],
        ["--install", "build", "--prefix", "prefix"],
    ):
        subprocess.run(["cmake", *arguments], cwd=folder, check=True, capture_output=True)
    names = ("librccl.so", "librccl.so.1")
    libraries = {name: (folder / "prefix/lib" / name).read_bytes() for name in names}
    assert b"built for: gfx1100 gfx1201" in libraries["librccl.so"]
    assert proven(check(broken.add(rccl.overlay_files(libraries)), *TWO)) == [0, 1]
