"""Installs uv with pip, as ./uv/uv. The argument is a requirement with its hashes."""

import importlib.util
import subprocess
import sys
import venv
from pathlib import Path


def python_with_pip() -> str:
    if importlib.util.find_spec("pip"):
        return sys.executable
    venv.create("pip-venv", with_pip=True)
    return "pip-venv/bin/python"


def main() -> None:
    Path("requirements.txt").write_text(sys.argv[1])
    options = ["--require-hashes", "--only-binary=:all:", "--no-deps", "--no-cache-dir"]
    command = [python_with_pip(), "-m", "pip", "install", "--disable-pip-version-check", *options]
    status = subprocess.call([*command, "--target=installed", "--requirement=requirements.txt"])
    if status != 0:
        sys.exit(status)
    Path("uv").mkdir()
    Path("installed/bin/uv").rename("uv/uv")


if __name__ == "__main__":
    main()
