"""The probe program, and its results as `diag` and `bench` give them."""

import json

from tests.support.daemon import BUILD

PROBE = BUILD / "bin/mlstack-probe"
HIP_ON_NVIDIA = BUILD / "lib/libhip_on_nvidia.so"


def events(*said):
    """A benchmark's script that reports these."""
    return "".join(f"print('mlstack-report:', {json.dumps(event)!r})\n" for event in said)


def outcomes(result):
    """By the PCI bus and the test: {"03 memory": "pass"}."""
    return {
        f"{trial['device'].get('pci', ':cpu:').split(':')[1]} {trial['name']}": trial["outcome"]
        for trial in result["run"]["trials"]
    }


def problems(result):
    return {key: o for key, o in outcomes(result).items() if o not in ("pass", "skipped")}
