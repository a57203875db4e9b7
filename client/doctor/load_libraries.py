"""Loads the libraries in its arguments, in order, and reports each result. It opens no GPU."""

import sys

# The current folder is no part of the environment.
sys.path[:] = filter(None, sys.path)

import binascii  # noqa: E402
import ctypes  # noqa: E402
import os  # noqa: E402


def report(field: str, text: str) -> None:
    encoded = binascii.b2a_base64(os.fsencode(text)).decode().strip()
    print('\nmlstack-report: {"' + field + '": "' + encoded + '"}', flush=True)


for path in sys.argv[1:]:
    report("loading", path)
    try:
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
        if "libonnxruntime.so" in path:
            library.OrtGetApiBase  # noqa: B018 (a library of that name may be only a stub)
    except (OSError, AttributeError) as error:
        report("load_error", str(error))
    else:
        report("loaded", path)
with open("/proc/self/maps") as maps:
    for mapped in {line.split(maxsplit=5)[-1].strip() for line in maps}:
        report("mapped", mapped)
