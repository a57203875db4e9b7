"""`mlstack gpus` and rocm-smi, on the same captured machine."""

import json
import subprocess
import tarfile

from tests.bench.measure import compare
from tests.support.daemon import CONDA, MLSTACK, SHARED_DATA, Daemon

MACHINES = ["desktop-rx7900xtx-raphael", "mi300x-x8-cpx"]


def run(folder):
    if not (SHARED_DATA.exists() and CONDA.exists()):
        print("gpus: skipped, as it needs the captured machines, and rocm-smi from micromamba")
        return
    with tarfile.open(SHARED_DATA / "machines.tar.gz") as archive:
        archive.extractall(folder)
    for name in MACHINES:
        sysroot = folder / "machines" / name
        daemon = Daemon(folder / name, sysroot=sysroot).start()
        # rocm-smi has no sysroot option, so the machine's /sys is mounted for both.
        inside = ["unshare", "--mount", "sh", "-c", f'mount --bind {sysroot}/sys /sys && exec "$@"']
        rocm_smi = f"{CONDA}/bin/python {CONDA}/bin/rocm-smi"
        report = folder / "report.json"
        timing = ["hyperfine", "-N", "--style=none", "-w3", "-r30", "--export-json", report]
        options = {"env": daemon.client_env, "check": True, "capture_output": True, "text": True}
        try:
            shown = subprocess.run([*inside, "sh", *rocm_smi.split()], **options).stdout
            assert "°C" in shown, f"rocm-smi does not see this machine's GPUs:\n{shown}"
            subprocess.run([*inside, "sh", *timing, f"{MLSTACK} gpus", rocm_smi], **options)
        finally:
            daemon.stop()
        ours, theirs = json.loads(report.read_text())["results"]
        compare(f"gpus on {name}", ours["times"], "rocm-smi", theirs["times"])
