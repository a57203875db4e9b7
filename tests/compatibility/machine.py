"""The example machine on which a release is recorded, and on which its recording is tested."""

import contextlib
import functools
import http.server
import struct
import threading
from pathlib import Path

from tests.compatibility import namespace
from tests.support import sysroot
from tests.support.daemon import BUILD, PLAIN_ENV, UV, Daemon
from tests.support.gpu import Gpu
from tests.support.index import make_tls

# Recordings hold these paths and ports, so they can never change.
TOP = Path("/run/example")
ETC, STATE, HOME, WWW, BIN = (TOP / name for name in ("etc", "state", "home", "www", "bin"))
HTTP_PORT, HTTPS_PORT = 8080, 8443
VENV = HOME / "project/venv"


class QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *args):
        pass


@contextlib.contextmanager
def serve_www(port, tls=None):
    """A folder's listing is also a valid page of a package index."""
    handler = functools.partial(QuietHandler, directory=WWW)
    with http.server.ThreadingHTTPServer(("127.0.0.1", port), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


def build_hardware():
    """Returns a card with every reading that has a metric. An integrated GPU is beside it."""
    root = sysroot.build(TOP / "sysroot", [sysroot.RX7900XTX, sysroot.RAPHAEL])
    card = Gpu(root, 0)
    readings = {
        "unique_id": "0123456789abcdef",
        "serial_number": "SN1",
        "vbios_version": "113-1",
        "mem_busy_percent": 3,
        "mem_info_vram_used": 1 << 30,
        "mem_info_gtt_total": 4 << 30,
        "mem_info_gtt_used": 1 << 20,
        "hwmon/hwmon2/temp3_label": "mem",
        "hwmon/hwmon2/temp3_input": 45_000,
        "hwmon/hwmon2/power1_cap": 300_000_000,
        "hwmon/hwmon2/fan1_input": 900,
        # Version 1.5 of this table has the clocks, the energy and the PCIe counters.
        "gpu_metrics": struct.pack("<HBB356x", 360, 1, 5),
    }
    for name, value in readings.items():
        card.write(name, value)
    return card


class Machine(Daemon):
    """Runs the built programs with the configuration in ETC, for a user whose home is HOME."""

    def __init__(self):
        super().__init__(TOP / "daemon", socket=TOP / "mlstackd.sock", state_dir=STATE)
        self.config_file = ETC / "mlstackd.toml"
        self.client_env.update(HOME=str(HOME), PATH=f"{BIN}:{PLAIN_ENV['PATH']}")
        self.card = build_hardware()


@contextlib.contextmanager
def example_machine():
    """Yields a Machine whose daemon is not started, and whose stored folders do not exist yet."""
    with namespace.private_run_and_network():
        BIN.mkdir(parents=True)
        namespace.mount("--bind", BUILD / "bin", BIN)
        (TOP / "uv").touch()
        namespace.mount("--bind", UV, TOP / "uv")
        machine = Machine()
        with serve_www(HTTP_PORT), serve_www(HTTPS_PORT, make_tls(TOP)):
            try:
                yield machine
            finally:
                machine.stop()
