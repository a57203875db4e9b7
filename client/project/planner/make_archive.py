"""Packs the planner and the libraries that it uses into one archive that Python can run.

Usage: make_archive.py OUTPUT SHARED_MODULE...

The client carries the archive, so `mlstack sync` downloads no tool of its own, and works with any
Python from 3.9. Each module also comes compiled, which a Python of another version ignores.
"""

import importlib.util
import py_compile
import sys
import tempfile
import zipfile
from pathlib import Path

LIBRARIES = ("packaging", "yaml", "tomli")
MAIN = b"from mlstack_sync.steps import main\nmain()\n"


def library_folder(name: str) -> Path:
    found = importlib.util.find_spec(name)
    if found is None or found.origin is None:
        sys.exit(f"error: {sys.executable} lacks the module {name}\nhint: ./bootstrap installs it")
    return Path(found.origin).parent


def main() -> None:
    own = Path(__file__).with_name("mlstack_sync")
    folders = [own, *map(library_folder, LIBRARIES)]
    if "pyparsing" in (folders[1] / "markers.py").read_text():
        sys.exit("error: the module packaging is older than 22\nhint: install a newer one")
    files = {f"{own.name}/{Path(path).name}": Path(path) for path in sys.argv[2:]}
    for folder in folders:
        files.update({str(path.relative_to(folder.parent)): path for path in folder.rglob("*.py")})
    with zipfile.ZipFile(sys.argv[1], "w") as archive, tempfile.NamedTemporaryFile() as compiled:
        archive.writestr(zipfile.ZipInfo("__main__.py"), MAIN)
        for name, path in sorted(files.items()):
            mode = py_compile.PycInvalidationMode.UNCHECKED_HASH
            py_compile.compile(str(path), compiled.name, name, doraise=True, invalidation_mode=mode)
            for member, source in ((name, path), (f"{name}c", Path(compiled.name))):
                archive.writestr(zipfile.ZipInfo(member), source.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
