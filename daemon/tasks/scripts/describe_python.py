"""Prints the implementation, version and wheel ABI of this interpreter."""

import sys

major, minor, micro = sys.version_info[:3]
free_threaded = "t" if "t" in sys.abiflags else ""
print(sys.implementation.name, f"{major}.{minor}.{micro}", f"cp{major}{minor}{free_threaded}")
