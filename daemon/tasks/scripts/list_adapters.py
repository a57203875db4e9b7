"""Reports each GPU that Windows lends to WSL2. The argument is the path of libdxcore."""

import ctypes
import json
import struct
import sys

MOST_ADAPTERS = 16
ADAPTER_INFO = struct.Struct("I16x")
SEGMENT_SIZES, ADDRESS, DEVICE_IDS = 3, 6, 31

dxcore = ctypes.CDLL(sys.argv[1])


def ask(adapter: int, question: int, layout: str) -> tuple[int, ...]:
    """Queries an adapter, and returns zeros if the query fails."""
    size = struct.calcsize(layout)
    answer = ctypes.create_string_buffer(size)
    query = struct.pack("IIPI0P", adapter, question, ctypes.addressof(answer), size)
    failed = dxcore.D3DKMTQueryAdapterInfo(ctypes.create_string_buffer(query))
    return struct.unpack(layout, bytes(size) if failed else answer.raw)


def main() -> None:
    adapters = ctypes.create_string_buffer(MOST_ADAPTERS * ADAPTER_INFO.size)
    order = ctypes.create_string_buffer(
        struct.pack("IP", MOST_ADAPTERS, ctypes.addressof(adapters))
    )
    if status := dxcore.D3DKMTEnumAdapters2(order):
        sys.exit(f"D3DKMTEnumAdapters2 gave {status & 0xFFFFFFFF:#x}")
    count = struct.unpack_from("I", order)[0]
    for number, (adapter,) in enumerate(list(ADAPTER_INFO.iter_unpack(adapters.raw))[:count]):
        _, vendor, device, _, _, revision, _ = ask(adapter, DEVICE_IDS, "7I")
        bus, slot, function = ask(adapter, ADDRESS, "3I")
        pci = f"0000:{bus:02x}:{slot:02x}.{function if bus else number:x}"
        memory = ask(adapter, SEGMENT_SIZES, "3Q")[0]
        ids = {"vendor": f"{vendor:04x}", "device": f"{device:04x}", "revision": f"{revision:02x}"}
        print(
            "mlstack-report:", json.dumps({"adapter": {"pci": pci, **ids, "memory_bytes": memory}})
        )


if __name__ == "__main__":
    main()
