"""Finds a uv, and the variables with which it follows the user's own settings."""

from __future__ import annotations

import configparser
import contextlib
import os
import pwd
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from .problem import Problem

# The first with --excludes.
OLDEST_UV = (0, 9, 8)
# These would point uv at another environment, or bring CUDA's torch back.
UNWANTED = re.compile(
    r"VIRTUAL_ENV|PYTHON(PATH|HOME)|UV_(CONSTRAINT|TORCH_BACKEND|PYTHON|SYSTEM_PYTHON|PROJECT"
    r"|WORKING_DIR\w*|REQUIRE_HASHES|VERBOSE|LOG_CONTEXT)"
)


def find_uv(daemons: Sequence[str]) -> str:
    for program in filter(None, map(shutil.which, [*daemons, "uv"])):
        said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout
        if tuple(map(int, re.findall(r"\d+", said)[:3])) >= OLDEST_UV:
            return program
    oldest = ".".join(map(str, OLDEST_UV))
    message = f"neither the daemon nor your PATH has a uv of {oldest} or later that you may run"
    raise Problem(message, "install uv, as with `pipx install uv`", "unavailable")


def is_writable(path: Path) -> bool:
    return os.access(next(each for each in (path, *path.parents) if os.path.exists(each)), os.W_OK)


def user_variables(scratch: Path) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not UNWANTED.fullmatch(name)}
    # Under sudo, HOME may still be root's.
    homes = [variables.get("HOME"), str(scratch)]
    with contextlib.suppress(KeyError):
        homes.insert(1, pwd.getpwuid(os.geteuid()).pw_dir)
    variables["HOME"] = next(home for home in homes if home and is_writable(Path(home)))
    cache = variables.get("UV_CACHE_DIR") or variables.get("XDG_CACHE_HOME") or variables["HOME"]
    # One sync runs uv several times, and the later runs read what the first has cached.
    if variables.pop("UV_NO_CACHE", "0") not in ("0", "false") or not is_writable(Path(cache)):
        variables["UV_CACHE_DIR"] = str(scratch / "cache")
    elif "UV_CACHE_DIR" in variables:
        variables["UV_CACHE_DIR"] = os.path.abspath(cache)
    variables.setdefault("UV_SYSTEM_CERTS", "1")
    return variables


def fallback_index(variables: Mapping[str, str], daemons: str) -> str:
    """Returns pip's index, else the daemon's, or "" if the user has told uv which to use."""
    home = Path(variables["HOME"])
    settings = Path(variables.get("XDG_CONFIG_HOME") or home / ".config")
    files = [variables.get("UV_CONFIG_FILE"), settings / "uv/uv.toml", "/etc/uv/uv.toml"]
    for file in (Path(each) for each in files if each and os.access(each, os.R_OK)):
        if re.search(
            r"(?m)^\s*(index-url\s*=|default\s*=\s*true)", file.read_text(errors="replace")
        ):
            return ""
    if "UV_DEFAULT_INDEX" in variables or "UV_INDEX_URL" in variables:
        return ""
    pip = configparser.ConfigParser(interpolation=None, strict=False)
    with contextlib.suppress(configparser.Error, UnicodeError):
        pip.read([home / ".pip/pip.conf", settings / "pip/pip.conf"])
    return variables.get("PIP_INDEX_URL") or pip.get("global", "index-url", fallback=daemons)
