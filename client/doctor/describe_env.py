"""Reports this Python's version, its prefix, and the folders that it imports from."""

import sys

# The current folder is no part of the environment, and nothing may be imported from it.
sys.path[:] = filter(None, sys.path)

# This Python may be old or broken, so the script uses no f-strings and no json module.
version = ".".join(map(str, sys.version_info[:3]))
print('\nmlstack-report: {"interpreter": {"version": "' + version + '"}}')
print("mlstack-prefix", sys.prefix)

import binascii  # noqa: E402
import os  # noqa: E402

for folder in sys.path:
    encoded = binascii.b2a_base64(os.fsencode(folder)).decode().strip()
    print('mlstack-report: {"import_path": "' + encoded + '"}')
