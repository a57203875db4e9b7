"""Runs every formatter check and linter over the repository.

clang-tidy takes many seconds for each file, so a pass is remembered by the contents of the file
and of the project's headers that it includes.
"""

import concurrent.futures
import functools
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = ROOT / "build"
TOOLS = BUILD / "tools/bin"
PASSES = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mlstack-clang-tidy"
TIDY = "clang-tidy-19"


def tracked(*patterns):
    command = ["git", "ls-files", "--cached", "--others", "--exclude-standard", *patterns]
    names = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()
    return [name for name in names if (ROOT / name).exists()]


@functools.cache
def includes(path):
    names = re.findall(r'^#include "(.+)"', path.read_text(), re.MULTILINE)
    found = (folder / name for name in names for folder in (ROOT, BUILD / "generated"))
    return [header for header in found if header.exists()]


def closure(path):
    seen, pending = set(), [path]
    while pending:
        if (current := pending.pop()) not in seen:
            seen.add(current)
            pending += includes(current)
    return sorted(seen)


def flags(entry):
    """The compiler's flags that clang understands: not GCC's precompiled header."""
    words = shlex.split(entry["command"])
    system = [f"-isystem{words[i + 1]}" for i, word in enumerate(words) if word == "-isystem"]
    return [word for word in words if word.startswith(("-I", "-D", "-std="))] + system


def tidy(entry, version):
    path = Path(entry["file"])
    digest = hashlib.sha256(version + (ROOT / ".clang-tidy").read_bytes())
    digest.update(" ".join(flags(entry)).replace(str(ROOT), "").encode())
    for part in closure(path):
        digest.update(part.read_bytes())
    stamp = PASSES / digest.hexdigest()
    if stamp.exists():
        return True
    command = [TIDY, "--quiet", str(path), "--", *flags(entry)]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    if result.returncode != 0:
        print(result.stdout or result.stderr, flush=True)
        return False
    stamp.touch()
    return True


def tidy_all():
    PASSES.mkdir(parents=True, exist_ok=True)
    version = subprocess.check_output([TIDY, "--version"]).splitlines()[0]
    entries = {
        entry["file"]: entry for entry in json.loads((BUILD / "compile_commands.json").read_text())
    }
    sources = [entries[str(ROOT / name)] for name in tracked("*.cc")]
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passes = list(pool.map(lambda entry: tidy(entry, version), sources))
    return all(passes)


def run(*command):
    return subprocess.run(command, cwd=ROOT).returncode == 0


def main():
    checks = {
        "clang-format": lambda: run("clang-format-19", "-n", "-Werror", *tracked("*.cc", "*.h")),
        "ruff format": lambda: run(TOOLS / "ruff", "format", "--quiet", "--diff", *tracked("*.py")),
        "ruff check": lambda: run(TOOLS / "ruff", "check", "--quiet", *tracked("*.py")),
        "mypy": lambda: run(TOOLS / "mypy", "--no-error-summary", *tracked("*.py", ":!tests")),
        "shellcheck": lambda: run("shellcheck", "bootstrap", ".ci/run", *tracked("*.sh")),
        "clang-tidy": tidy_all,
    }
    failed = [name for name, check in checks.items() if not check()]
    print(f"lint: {', '.join(failed)} failed" if failed else "lint: all clean")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
