"""Nothing is sent without consent, and then only what `telemetry show` prints."""

import http.server
import json
import socket
import subprocess
import threading

import pytest

from tests.support import sysroot
from tests.support.daemon import MLSTACKD, Daemon

STABILITY = ["diag", "--level", "3", "--seconds", "1", "--gpu", "04:00.0"]


class Collector(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.received.append((dict(self.headers), body))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(tls):
    with http.server.HTTPServer(("127.0.0.1", 0), Collector) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.received, server.status = [], 204
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def sender(probed, gpus, collector, folder):
    url = f"https://user:secret@127.0.0.1:{collector.server_port}/runs?token=secret"
    return probed(sysroot=folder / "server", telemetry={"url": url}, ca_bundle=folder / "ca.pem")


def test_it_is_off_until_enabled_and_then_sends_exactly_what_it_shows(sender, collector, gpus):
    gpus[1].write("product_name", "alice-workstation")
    gpus[1].write("serial_number", "SN12345")
    sender.run(*STABILITY)
    assert "Telemetry is off" in sender.run("telemetry").stdout and not collector.received
    assert "secret" not in sender.run("telemetry", "enable").stdout
    sender.restart()
    sender.run(*STABILITY)
    [(headers, body)] = collector.received
    assert body == sender.run("telemetry", "show").stdout
    assert set(headers) == {
        *("Host", "Authorization", "User-Agent", "Accept", "Accept-Encoding"),
        *("Content-Type", "Content-Length"),
    }
    payload = json.loads(body)
    assert payload.pop("cpu_cores") > 0 and payload.pop("ram_gb") > 0
    assert payload["benchmark"].pop("sample_count") > 0
    assert payload["benchmark"].pop("duration_seconds") >= 1
    assert "7900" in payload.pop("gpu_model")
    assert payload == {
        "schema_version": 1,
        "gpu_architecture": "gfx1100",
        "rocm_version": "6.3",
        "gpu_count": 2,
        "os_family": "debian",
        "gpu_metrics": {
            "gpu_utilization_pct": 7,
            "vram_total_mb": 8192,
            "gpu_temp_c": 50,
            "gpu_throttling": False,
        },
        "benchmark": {"completed": True},
    }
    assert socket.gethostname() not in body
    sender.run("telemetry", "disable")
    sender.run(*STABILITY)
    assert len(collector.received) == 1


def test_a_failure_to_send_does_not_fail_the_run_and_no_redirect_is_followed(sender, collector):
    collector.status = 307
    sender.run("telemetry", "enable")
    assert "telemetry was not sent" in sender.run(*STABILITY).stderr
    assert len(collector.received) == 1
    assert sender.json("telemetry")["last_failure"].endswith("/runs answered 307")


def test_no_endpoint_is_built_in_and_damaged_consent_is_none(daemon):
    assert "nothing is sent until" in daemon.run("telemetry", "enable").stdout
    assert "endpoint" not in daemon.json("telemetry")
    assert json.loads(daemon.run("telemetry", "show").stdout)["gpu_count"] == 0
    (daemon.state / "telemetry.json").write_text('{"enabled": tr')
    assert not daemon.json("telemetry")["enabled"]
    assert "did you mean `enable`" in daemon.refuses("telemetry", "enabel", status=2)


def test_only_an_administrator_can_consent(daemon):
    daemon.refuses("telemetry", "enable", status=2, user=4321, group=4321, extra_groups=[])
    assert not daemon.json("telemetry", user=4321, group=4321, extra_groups=[])["enabled"]


def test_an_endpoint_without_tls_is_refused(folder):
    machine = sysroot.build(folder / "machine", [])
    daemon = Daemon(folder, sysroot=machine, telemetry={"url": "http://127.0.0.1:1/runs"})
    command = [MLSTACKD, "--config", daemon.config_file]
    refused = subprocess.run(command, env=daemon.env, capture_output=True, text=True, timeout=30)
    assert refused.returncode == 2 and "`telemetry.url` is not an https URL" in refused.stderr
