"""Uses the built programs on the example machine, so that they write every stored format.

The tests run against the recordings of all releases, and name the stacks, generations and files
that are made here. So add to this scenario, and keep what it has.

    generation   stack `default`
    1            pytorch
    2            adds tool 1.0, and `built` from source; the venv is over this one
    3            adds spare
    4            removes spare
    5            updates tool to 2.0; it is active, `built` is pinned, and tool 2.1 is pending

Stack `second` has one generation, with tool 2.0 from the channel pypi.
"""

import hashlib
import shutil
import subprocess
from pathlib import Path

from tests.compatibility.machine import BIN, ETC, HOME, STATE, TOP, VENV, WWW
from tests.support.environment import Environment
from tests.support.packages import sdist, wheel
from tests.support.sysroot import write

INPUTS = Path(__file__).parent / "inputs"
# The longest life that a signature can have.
SIGNATURE_DAYS = 3660
BUILD_SYSTEM = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
BACKEND = """\
import zipfile


def build_wheel(folder, *_, **__):
    name, info = "built-1.0-py3-none-any.whl", "built-1.0.dist-info"
    with zipfile.ZipFile(f"{folder}/{name}", "w") as wheel:
        wheel.writestr("built.py", "__version__ = '1.0'")
        wheel.write("PKG-INFO", f"{info}/METADATA")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nTag: py3-none-any\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return name
"""
BASHRC = "export EDITOR=vi\nexport HSA_OVERRIDE_GFX_VERSION=10.3.0\n"
MIOPEN_DATABASE = HOME / ".config/miopen/gfx1100.udb"


def publish(dist, index="pypi"):
    folder = WWW / index / dist.name
    folder.mkdir(parents=True, exist_ok=True)
    (folder / dist.filename).write_bytes(dist.data)


def tool_wheel(version):
    """It has a module, a script and a data file, which the store keeps in separate folders."""
    files = {
        "tool.py": f"__version__ = {version!r}\ndef main(): print('tool', __version__)\n",
        f"tool-{version}.data/data/share/tool.txt": "data\n",
    }
    return wheel("tool", version, files=files, scripts={"tool": "tool:main"})


def catalog_tool(*args):
    return subprocess.check_output([BIN / "mlstack-catalog", *args], text=True).strip()


def sign(text, name, key, sequence, *options):
    write(TOP / "unsigned.toml", text)
    options += ("--key", TOP / key, f"--sequence={sequence}", f"--days={SIGNATURE_DAYS}")
    catalog_tool("sign", TOP / "unsigned.toml", "-o", WWW / name, *options)


def set_up_site():
    """The private keys stay outside the recorded folders."""
    old_key, new_key = (catalog_tool("keygen", TOP / name) for name in ("old.key", "new.key"))
    shutil.copytree(INPUTS / "etc", ETC)
    config = ETC / "mlstackd.toml"
    config.write_text(config.read_text().replace("PUBLIC_KEY", old_key))
    HOME.mkdir()

    torch = {"torch.py": "__version__ = '2.13.0+rocm7.2'\nTARGET = 'gfx1100'\n"}
    publish(wheel("torch", "2.13.0+rocm7.2", files=torch), "rocm")
    publish(tool_wheel("1.0"))
    publish(wheel("spare", "1.0"))
    publish(sdist("built", "1.0", {"pyproject.toml": BUILD_SYSTEM, "backend.py": BACKEND}))

    # The machine accepts sequence 2, which hands its trust to the new key.
    component = '[component.signed]\nrequirements = ["spare"]\ntier = "{}"'
    sign(component.format("experimental"), "catalog-older.toml", "new.key", 1)
    sign(component.format("experimental"), "catalog.toml", "old.key", 2, "--trust", new_key)
    sign(component.format("validated"), "catalog-newer.toml", "new.key", 3)
    write(WWW / "mlstack.tar.gz", "This is no release.")
    digest = hashlib.sha256((WWW / "mlstack.tar.gz").read_bytes()).hexdigest()
    releases = "".join(
        f'[release."999.0".archive.debian-12-{arch}]\nurl = "mlstack.tar.gz"\nsha256 = "{digest}"\n'
        for arch in ("x86_64", "aarch64")
    )
    sign(releases, "releases-older.toml", "old.key", 1, "--releases")
    sign(releases, "releases.toml", "old.key", 2, "--releases")


def build_stacks(machine):
    machine.run("refresh")
    machine.install("pytorch", "--channel", "lab")
    machine.install("tool", "built")
    machine.run("bench", "tool-speed")
    # The venv remembers the client's path, which must be the example machine's.
    subprocess.run([BIN / "mlstack", "venv", VENV], env=machine.client_env, check=True)
    machine.install("spare")
    machine.run("remove", "-y", "spare")
    machine.install("broken", status=1)
    publish(tool_wheel("2.0"))
    machine.run("update", "-y", "tool")
    machine.run("bench", "tool-speed")
    machine.install("tool", "--stack", "second", "--channel", "pypi")
    machine.run("pin", "built")
    # Only state.db has the results of a check that was run again.
    machine.run("verify")
    publish(tool_wheel("2.1"))
    machine.run("update", "--scan-only")
    machine.run("export", HOME / "pylock.toml")
    machine.run("export", "--bundle", HOME / "bundle.tar")
    machine.run("env", "--write")


def apply_doctor_fixes(machine):
    """One batch that disables a line, adds a line and moves a file aside."""
    (HOME / ".bashrc").write_text(BASHRC)
    write(MIOPEN_DATABASE, "damaged")
    environment = Environment(TOP / "onnx").torch().add("onnxruntime-migraphx", "1.23.0")
    variables = {"HSA_OVERRIDE_GFX_VERSION": "10.3.0", "SHELL": "/bin/bash"}
    machine.run("doctor", "--fix", "-y", "--python", environment.path, env=variables)


def raise_gpu_fault(machine):
    """With no HIP runtime, the diagnostic stores a run that could not begin."""
    machine.run("diag", status=2)
    machine.card.ecc(ue=2)
    machine.becomes("fail")


def begin_upgrade(machine):
    """The daemon writes its record of the upgrade, and then finds no systemd to run the switch."""
    machine.env.update(INVOCATION_ID="example", WATCHDOG_USEC="60000000")
    machine.restart()
    error = machine.run("upgrade", "-y", status=1).stderr
    assert (STATE / "upgrade/result.json").exists(), error


def run(machine):
    set_up_site()
    machine.start()
    build_stacks(machine)
    apply_doctor_fixes(machine)
    machine.run("telemetry", "enable")
    raise_gpu_fault(machine)
    begin_upgrade(machine)
