"""Asks a HIP runtime for its devices. As a script, it prints those of the library that is named."""

import ctypes
import json
import sys

# Of hipDeviceProp_t, from ROCm 6 on.
PROPERTIES_SIZE, TARGET_OFFSET = 1472, 1160


def list_devices(library):
    """Returns the PCI address and the target of each."""
    hip, count = ctypes.CDLL(str(library)), ctypes.c_int()
    if hip.hipGetDeviceCount(ctypes.byref(count)) != 0:
        return []
    devices = []
    for index in range(count.value):
        pci, properties = (
            ctypes.create_string_buffer(64),
            ctypes.create_string_buffer(PROPERTIES_SIZE),
        )
        assert hip.hipDeviceGetPCIBusId(pci, len(pci), index) == 0
        assert hip.hipGetDevicePropertiesR0600(properties, index) == 0
        target = properties.raw[TARGET_OFFSET:].partition(b"\0")[0]
        devices.append((pci.value.decode(), target.decode()))
    return devices


if __name__ == "__main__":
    print(json.dumps([(pci, gfx.partition(":")[0]) for pci, gfx in list_devices(sys.argv[1])]))
