"""Loads the libraries in its arguments, in order, and reports each result. It opens no GPU."""

import sys

# The current folder is no part of the environment.
sys.path[:] = filter(None, sys.path)

import binascii  # noqa: E402
import ctypes  # noqa: E402
import os  # noqa: E402

for path in sys.argv[1:]:
    encoded = binascii.b2a_base64(os.fsencode(path)).decode().strip()
    print('\nmlstack-report: {"loading": "' + encoded + '"}', flush=True)
    try:
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        if "libonnxruntime.so" in path:
            library.OrtGetApiBase  # noqa: B018 (a library of that name may be only a stub)
    except (OSError, AttributeError) as error:
        print("\nmlstack-failed", error, flush=True)
    else:
        print("\nmlstack-loaded", flush=True)
with open("/proc/self/maps") as maps:
    for mapped in {line.split(maxsplit=5)[-1].strip() for line in maps}:
        print("mlstack-mapped", mapped)
sys.stdout.flush()
