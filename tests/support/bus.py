"""A private system bus, with the policy that mlstack ships."""

import contextlib
import json
import select
import subprocess

from tests.support.daemon import ROOT, wait_until
from tests.system import container

NAME = "org.mlstack.Daemon1"
PATH = "/org/mlstack/Daemon1"
CONFIG = """<busconfig>
  <type>system</type><listen>{address}</listen><auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/><allow receive_sender="*"/><allow send_type="signal"/>
    <allow send_type="method_return"/><allow send_type="error"/>
    <allow send_destination="org.freedesktop.DBus"/>
  </policy>
  <include>{policy}</include>
</busconfig>"""


class Bus:
    def __init__(self, folder):
        self.socket = folder / "system_bus"
        self.address = f"unix:path={self.socket}"
        self.env = {"DBUS_SYSTEM_BUS_ADDRESS": self.address}
        self.config = folder / "bus.conf"
        policy = ROOT / f"policy/dbus/{NAME}.conf"
        self.config.write_text(CONFIG.format(address=self.address, policy=policy))
        self.process = None

    def start(self):
        options = [f"--config-file={self.config}", "--nofork", "--nopidfile", "--nosyslog"]
        command = [*container.tool("bin/dbus-daemon"), *options]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        wait_until(self.socket.exists)

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.socket.unlink(missing_ok=True)

    def busctl(self, *words):
        return [*container.tool("bin/busctl"), f"--address={self.address}", "--json=short", *words]

    def get(self, key, path=PATH, interface=NAME):
        """None while the daemon is not on the bus."""
        command = self.busctl("get-property", NAME, path, interface, key)
        result = subprocess.run(command, capture_output=True)
        return json.loads(result.stdout)["data"] if result.returncode == 0 else None

    @contextlib.contextmanager
    def signals(self):
        """Gives a function that waits for a signal whose arguments hold some text."""
        match = f"--match=type='signal',path_namespace='{PATH}'"
        streams = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
        monitor = subprocess.Popen(["timeout", "60", *self.busctl("monitor", match)], **streams)

        def listens():
            subprocess.run(self.busctl("emit", PATH, "org.example.Test", "Ping"), check=True)
            return select.select([monitor.stdout], [], [], 0.1)[0]

        def wait_for(member, text=""):
            for message in map(json.loads, monitor.stdout):
                arguments = message["payload"]["data"]
                if message.get("member") == member and text in json.dumps(arguments):
                    return arguments
            raise AssertionError(f"no {member} came")

        try:
            wait_until(listens)
            yield wait_for
        finally:
            monitor.terminate()
            monitor.communicate()
