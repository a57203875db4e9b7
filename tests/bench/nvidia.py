"""The probe's bandwidth kernel beside the driver's own copy, on an NVIDIA GPU."""

import json
import os
import statistics
import subprocess

from tests.support.probes import HIP_ON_NVIDIA, PROBE


def run(_folder):
    if not (HIP_ON_NVIDIA.exists() and os.path.exists("/dev/nvidiactl")):
        print("nvidia: skipped, as it needs nvcc and an NVIDIA GPU")
        return
    command = [PROBE, "--runtime", HIP_ON_NVIDIA, "--test", "device-copy"]
    lines = subprocess.check_output(command, text=True).split("mlstack-report: ")[1:]
    events = [json.loads(line) for line in lines]
    ours, theirs = (
        statistics.median(e["measurement"]["samples"]) for e in events if "measurement" in e
    )
    print(f"{events[-1]['trial']['device']['name']}:")
    print(f"  the kernel {ours:.0f} GB/s, the driver {theirs:.0f} GB/s: {ours / theirs:.0%}")
