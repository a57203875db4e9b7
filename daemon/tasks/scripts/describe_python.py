"""Reports the implementation, version and wheel ABI of this interpreter."""

import json
import sys

major, minor, micro = sys.version_info[:3]
free_threaded = "t" if "t" in sys.abiflags else ""
interpreter = {
    "implementation": sys.implementation.name,
    "version": f"{major}.{minor}.{micro}",
    "abi": f"cp{major}{minor}{free_threaded}",
}
print("mlstack-report:", json.dumps({"interpreter": interpreter}))
