"""Reports the implementation, version and wheel ABI of this interpreter."""

import json
import os
import sys

UNFIT = 3
major, minor, micro = sys.version_info[:3]
# RHEL 8 and openSUSE Leap 15 have 3.6 as `python3`, so this file must run on that.
if (major, minor) < (3, 9):
    print(f"it is Python {major}.{minor}, and mlstack needs 3.9 or later")
    sys.exit(UNFIT)
if minor == 9 and not os.path.exists(os.path.dirname(os.__file__) + "/distutils/dist.py"):
    print("it lacks distutils, which uv needs. Debian has that as python3-distutils")
    sys.exit(UNFIT)

free_threaded = "t" if "t" in sys.abiflags else ""
interpreter = {
    "implementation": sys.implementation.name,
    "version": f"{major}.{minor}.{micro}",
    "abi": f"cp{major}{minor}{free_threaded}",
}
print("mlstack-report:", json.dumps({"interpreter": interpreter}))
