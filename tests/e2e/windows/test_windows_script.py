"""install.ps1 in PowerShell on Linux, with a real venv and pip.

Stand-ins give it what Windows has: the py launcher and its venv layout, icacls, vswhere and cmd.
"""

import hashlib
import io
import json
import platform
import shutil
import subprocess
import sys
import tarfile
import tomllib
import urllib.parse
from dataclasses import replace

import pytest

from tests.support import hip, rocm, sysroot, virtual_gpu
from tests.support.daemon import ROOT
from tests.support.packages import sdist, wheel

PWSH = ROOT / "build/conda-pwsh/bin/pwsh"
TEMPLATE = ROOT / "daemon/plan/install.ps1"
CATALOG = tomllib.loads((ROOT / "daemon/catalog/builtin/windows.toml").read_text())
VERSION = f"3.{sys.version_info.minor}"
SITE = f"lib/python{VERSION}/site-packages"
LINUX = f"linux_{platform.machine()}"
SOURCE = "# café\r\nWAVE = 64\r\nLANES = 1\r\n".encode() + b"# \xff\r\n"

pytestmark = pytest.mark.skipif(not PWSH.exists(), reason="needs PowerShell, from micromamba")

PY = f"""
[ "$1" = -{VERSION} ] || exit 103
shift
{sys.executable} "$@" || exit
if [ "$3" = venv ]; then /bin/ln -s bin "$4/Scripts"; /bin/ln -s python "$4/bin/python.exe"; fi
"""
CMD = r"""
[ "$*" = '/d /u /c .\vcvarsall.bat x64 >nul && set' ] && . ./vcvarsall.bat || exit
/usr/bin/env | /usr/bin/iconv -f utf-8 -t utf-16le
"""


def program(path, code):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{code}\n")
    path.chmod(0o755)


def torch(fault=None):
    return wheel("torch", "2.14.0+rocm1", files=rocm.torch_files("2.14.0", ["gfx1100"], fault))


def kernels(version="1.0", source=SOURCE):
    return wheel("lab-kernels", version, ["absent"], files={"lab/config.py": source})


def patch(old, new, **more):
    fields = {"package": "lab-kernels", "file": "lab/config.py", "reason": "it's wrong"}
    return {**fields, "old": old, "new": new, **more}


def sdk_packages(stamp):
    headers = io.BytesIO()
    with tarfile.open(fileobj=headers, mode="w") as archive:
        archive.addfile(tarfile.TarInfo(f"_rocm_sdk_devel/{stamp}.h"))
    setup = rocm.ROCM_SETUP.format(stamp=stamp, targets=["gfx1100"])
    return [
        sdist("rocm", stamp, {"setup.py": setup, "command.txt": rocm.ROCM_COMMAND}),
        wheel("rocm-sdk-devel", stamp, files={"rocm_sdk_devel/_devel.tar": headers.getvalue()}),
        rocm.setuptools_wheel(),
    ]


class Windows:
    def __init__(self, folder, index):
        self.folder, self.index = folder, index
        self.root = folder / "Local/mlstack/rocm"
        program(folder / "bin/py", PY)
        program(folder / "bin/cmd", CMD)
        program(folder / "bin/icacls", f'echo "$@" >>{folder}/icacls.log')
        self.variables = {
            "PATH": f"{folder}/bin:/usr/bin:/bin",
            "HOME": str(folder),
            "LC_ALL": "C.UTF-8",
            "POWERSHELL_TELEMETRY_OPTOUT": "1",
            "POWERSHELL_UPDATECHECK": "Off",
            # pip reads this as "do not compile", which saves time.
            "PIP_NO_COMPILE": "0",
            "PIP_NO_CACHE_DIR": "1",
            "LOCALAPPDATA": str(folder / "Local"),
            "ProgramData": str(folder / "Data"),
            "ComSpec": str(folder / "bin/cmd"),
            "USERDOMAIN": "PC",
            "USERNAME": "Zoë O'Neil",
            "TORCH_STANDIN_HIP": str(hip.HIP6.library),
        }
        self.machine = virtual_gpu.wrapper(root=sysroot.build(folder / "gpu", [sysroot.RX7900XTX]))

    @property
    def site(self):
        return self.root / "venv" / SITE

    def entry(self, dist):
        self.index.add(dist)
        entry = {
            "name": dist.name,
            "version": dist.filename.removesuffix(".tar.gz").split("-")[1],
            "url": f"{self.index.origin}/files/{urllib.parse.quote(dist.filename)}",
            "sha256": hashlib.sha256(dist.data).hexdigest(),
        }
        return entry if dist.metadata else {**entry, "built_from_source": True}

    def export(self, *dists, **fields):
        order = {"python": VERSION, "targets": ["gfx1100", "gfx1201"], "stamp": "10.2.0"}
        order |= {"packages": [self.entry(dist) for dist in dists], **fields}
        text = json.dumps(order).replace("'", r"\u0027")
        script = TEMPLATE.read_text("ascii")
        assert script.count("@ORDER@") == 1
        (self.folder / "install.ps1").write_text(script.replace("@ORDER@", text))

    def powershell(self, *words, status=0, **variables):
        # The virtual GPU's shell script would drop a variable with this name.
        programs = ["env", f"ProgramFiles(x86)={self.folder}/Programs"]
        done = subprocess.run(
            [*self.machine, *programs, PWSH, "-NoProfile", "-NonInteractive", *words],
            cwd=self.folder,
            env={**self.variables, **variables},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=300,
        )
        assert done.returncode == status, done.stdout
        return done.stdout

    def install(self, *words, **options):
        return self.powershell("-File", "install.ps1", *words, **options)

    def activate(self, **variables):
        """What it says, and the variables that its Python then has."""
        script = str(self.root / "activate.ps1").replace("'", "''")
        code = "import json, os, sys; print(json.dumps(dict(os.environ, prefix=sys.prefix)))"
        output = self.powershell("-Command", f". '{script}'; python -c '{code}'", **variables)
        return output, json.loads(output.splitlines()[-1])

    def snapshot(self):
        files = (path for path in self.root.rglob("*") if "__pycache__" not in path.parts)
        return {path: path.stat().st_mtime_ns for path in files if path.is_file()}

    def downloads(self):
        names = {path.split("/")[-1].split("-")[0] for path in self.index.requests}
        self.index.requests.clear()
        return names


@pytest.fixture
def windows(folder, serve):
    return Windows(folder, serve())


def test_an_export_is_installed_once_and_a_newer_one_replaces_it(windows):
    first = patch("64\nLANES", "32\nSTEP = '$1é'\nLANES", sha256=hashlib.sha256(SOURCE).hexdigest())
    patches = [first, patch("WAVE = 32", "WAVE = 32 # RDNA")]
    variables = CATALOG["windows"]["variables"]
    dists = [*sdk_packages("10.1.0"), torch(), kernels(), wheel("old", "1")]
    windows.export(*dists, patches=patches, variables=variables)
    assert "computes correctly on GPU 0 (gfx1100)" in windows.install()
    patched = "# café\r\nWAVE = 32 # RDNA\r\nSTEP = '$1é'\r\nLANES = 1\r\n".encode() + b"# \xff\r\n"
    assert (windows.site / "lab/config.py").read_bytes() == patched
    assert "BUILT_FOR = 'gfx1100'" in (windows.site / "rocm_sdk.py").read_text()

    said, found = windows.activate(TRITON_OVERRIDE_ARCH="mine")
    sdk = windows.site / "_rocm_sdk_devel"
    assert "Visual Studio was not found" in said and "your TRITON_OVERRIDE_ARCH is kept" in said
    assert found["prefix"] == str(windows.root / "venv")
    assert found["PYTORCH_ROCM_ARCH"] == "gfx1100;gfx1201"
    assert (found["TRITON_OVERRIDE_ARCH"], found["TVM_FFI_ROCM_ARCH_LIST"]) == ("mine", "gfx1100")
    assert found["CC"] == rf"{sdk}\lib\llvm\bin\clang-cl.exe"

    windows.downloads()
    before = windows.snapshot()
    windows.install()
    assert (windows.downloads(), windows.snapshot()) == (set(), before)

    (windows.site / "mine-1.dist-info").mkdir()
    for name in ("METADATA", "RECORD"):
        (windows.site / "mine-1.dist-info" / name).write_text("Name: mine\nVersion: 1\n")
    windows.export(*sdk_packages("10.2.0")[:2], dists[2], dists[3], dists[4])
    windows.install()
    assert windows.downloads() == {"rocm", "rocm_sdk_devel", "lab_kernels"}
    assert [path.name for path in sdk.iterdir()] == ["10.2.0.h"]
    assert (windows.site / "lab/config.py").read_bytes() == SOURCE
    assert not (windows.site / "old").exists() and (windows.site / "mine-1.dist-info").exists()


def test_a_run_that_failed_or_was_interrupted_is_finished_by_the_next(windows):
    (windows.root / "mlstack-state").mkdir(parents=True)
    (windows.root / "venv/Scripts").mkdir(parents=True)
    good, dist = torch(), kernels()
    windows.export(good, dist)
    windows.index.add(kernels(source=b"tampered"))
    assert "DO NOT MATCH THE HASHES" in windows.install(status=1)
    assert not (windows.site / "lab").exists()

    # As pip leaves a package when it is killed.
    (windows.site / "lab_kernels-1.0.dist-info").mkdir()
    (windows.site / "lab_kernels-1.0.dist-info/METADATA").write_bytes(dist.metadata)
    windows.index.add(dist)
    windows.install()
    assert (windows.site / "lab/config.py").read_bytes() == SOURCE

    windows.downloads()
    shutil.rmtree(windows.site / "lab_kernels-1.0.dist-info")
    windows.install()
    assert windows.downloads() == {"lab_kernels"}


def test_a_patch_that_does_not_fit_leaves_its_file_whole(windows):
    dist = kernels()
    for misfit, why in [
        (patch("WAVE = 64", "x"), "occurs 0 times"),
        (patch(" = ", "x"), "occurs 2 times"),
        (patch("LANES", "x", sha256=hashlib.sha256(SOURCE).hexdigest()), "its hash is not"),
    ]:
        windows.export(dist, patches=[patch("64", "32"), misfit])
        output = windows.install(status=1)
        assert "cannot patch lab/config.py of lab-kernels" in output and why in output
        assert (windows.site / "lab/config.py").read_bytes() == SOURCE


def test_a_torch_that_cannot_compute_fails_the_run(windows):
    windows.export(torch("wrong-matmul"))
    assert "differs from the CPU" in windows.install(status=1)
    assert "sees no GPU" in windows.install(status=1, ROCR_VISIBLE_DEVICES="")
    windows.export(torch("wrong-matmul"), targets=["gfx1201"])
    assert "is for gfx1201, but torch sees gfx1100" in windows.install(status=1)


def test_a_user_with_spaces_gets_a_private_folder_without_and_visual_studio(windows, folder):
    windows.variables["LOCALAPPDATA"] = str(folder / "Zoë O'Neil")
    windows.root = folder / "Data/mlstack-Zoë_O'Neil/rocm"
    windows.export(kernels(), variables=CATALOG["windows"]["variables"])
    assert "nothing was run on the GPU" in windows.install()
    assert r"/inheritance:r /grant:r PC\Zoë O'Neil:" in (folder / "icacls.log").read_text()

    studio = folder / "Programs/Microsoft Visual Studio"
    program(studio / "Installer/vswhere.exe", f"echo '{studio}/2022'")
    vcvarsall = studio / "2022/VC/Auxiliary/Build/vcvarsall.bat"
    program(vcvarsall, "export INCLUDE='C:\\Zoë=1' PATH=/msvc:$PATH")
    said, found = windows.activate()
    assert "notice" not in said
    assert found["INCLUDE"] == "C:\\Zoë=1" and "/msvc" in found["PATH"].split(":")[1:]
    assert found["TVM_FFI_CACHE_DIR"] == rf"{windows.root}/cache\tvm-ffi"
    assert not {"HIP_PATH", "CC"} & found.keys()
    program(vcvarsall, "false")
    assert "vcvarsall.bat failed" in windows.activate()[0]

    windows.root = folder / "my $new stack"
    assert "has spaces" in windows.install("-Path", windows.root.name)
    assert " " not in windows.activate()[1]["TVM_FFI_CACHE_DIR"]


def test_a_wrong_python_or_an_unfit_folder_is_refused(windows, folder):
    windows.export(kernels(), python="3.2")
    assert "there is no 64-bit Python 3.2" in windows.install(status=1)
    output = windows.install("-Python", sys.executable, status=1)
    assert f"{sys.executable} is not a 64-bit Python 3.2" in output
    assert "brackets" in windows.install("-Path", "a[1]", status=1)
    (folder / "mine/venv").mkdir(parents=True)
    assert "did not write" in windows.install("-Path", "mine", status=1)
    assert [path.name for path in (folder / "mine").iterdir()] == ["venv"]


def for_windows(dists):
    return [replace(each, filename=each.filename.replace(LINUX, "win_amd64")) for each in dists]


def test_the_export_is_of_one_stamp_with_the_wheels_for_windows(daemon, mirror, pypi, windows):
    linux = rocm.amd_release("10.1.0") + rocm.amd_release("10.2.0", "2.15.0", "0.29.2")
    # The newest build lacks one wheel for Windows, and none has Triton.
    lacking = ("triton-", "amd_torch_device_gfx1100-2.15")
    ported = for_windows(each for each in linux if not each.filename.startswith(lacking))
    mirror(daemon, "latest", linux + ported + rocm.plain_packages())
    pypi.add(wheel("triton-windows", "3.9", ['colour; os_name == "nt"']), wheel("colour", "1"))
    daemon.table("windows", python=VERSION)
    mend = {
        "file": "colour/__init__.py",
        "old": "'1'",
        "new": "'\u2018one\u2019'",
        "reason": "it's so",
    }
    daemon.table("patch.mend", package="colour", versions="==1", windows=True, **mend)

    export = ["export", "--platform", "Windows", "-o", windows.folder]
    assert "--target gfx1201" in daemon.refuses(*export, status=2)
    export += ["--target", "gfx1100"]
    assert "no wheels for Windows" in daemon.refuses(*export, "--channel", "stable", status=2)
    assert "use it in WSL2" in daemon.refuses(*export, "llama-cpp")
    daemon.run(*export, "triton")
    lock = tomllib.loads((windows.folder / "pylock.toml").read_text())
    versions = {package["name"]: package["version"] for package in lock["packages"]}
    assert versions["torch"] == versions["amd-torch-device-gfx1100"] == "2.14.0+rocm10.1.0"
    assert versions["rocm-sdk-core"] == "10.1.0" and "colour" in versions
    assert "triton" not in versions and LINUX not in repr(lock)
    assert "win_amd64" in daemon.refuses("import", "-y", windows.folder / "pylock.toml")
    assert daemon.json("status")["stacks"] == []

    # This Python then takes the wheels of Windows for its own.
    hook = "import sysconfig; sysconfig.get_platform = lambda: 'win-amd64'"
    program(windows.folder / "bin/py", f'{PY}[ "$3" != venv ] || echo "{hook}" >"$4/{SITE}/a.pth"')
    assert "computes correctly on GPU 0 (gfx1100)" in windows.install()
    assert "\u2018one\u2019" in (windows.site / "colour/__init__.py").read_text()
