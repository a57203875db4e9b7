"""Reports this Python's version, its prefix, and the folders that it imports from."""

import sys

# The current folder is no part of the environment, and nothing may be imported from it.
sys.path[:] = filter(None, sys.path)

# This Python may be old or broken, so the script uses no f-strings and no json module.
version = ".".join(map(str, sys.version_info[:3]))
print('\nmlstack-report: {"interpreter": {"version": "' + version + '"}}')

import binascii  # noqa: E402
import os  # noqa: E402


def report(field: str, text: str) -> None:
    encoded = binascii.b2a_base64(os.fsencode(text)).decode().strip()
    print('\nmlstack-report: {"' + field + '": "' + encoded + '"}', flush=True)


report("prefix", sys.prefix)
for folder in sys.path:
    report("import_path", folder)
