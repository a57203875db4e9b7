"""Starts one of a CMake project's programs, with the ROCm of the generation that holds it."""

import json
import os
import signal
import sys
from pathlib import Path


def system_sdk(built_with: Path, series: str) -> Path:
    """Finds the system's ROCm of this series. A point release may have replaced `built_with`."""
    others = sorted([*built_with.parent.glob("*"), *Path("/opt").glob("rocm*")], reverse=True)
    for root in [built_with, *others]:
        version = root / ".info/version"
        if os.access(version, os.R_OK) and version.read_text().startswith(f"{series}."):
            return root
    return built_with


def main() -> None:
    here = Path(__file__).parent
    folders = [here / "bin"]
    sdk = json.loads((here / "sdk.json").read_bytes())
    if sdk["root"]:
        folders += system_sdk(Path(sdk["root"]), sdk["series"]).glob("lib*")
    else:
        for wheels in sorted(here.parent.glob("_rocm_sdk_*/lib")):
            folders += [wheels, *wheels.glob("*/lib")]
    inherited = os.environ.get("LD_LIBRARY_PATH", "").split(":")
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [*map(str, folders), *inherited]))
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = str(here / "bin" / Path(sys.argv[0]).name)
    os.execv(program, [program, *sys.argv[1:]])
