"""The gRPC API, as other programs see it."""

import concurrent.futures
import contextlib
import json
import socket
import subprocess

import pytest

from tests.support.daemon import CONDA, wait_until
from tests.support.sysroot import RX9070XT

needs_grpcurl = pytest.mark.skipif(not CONDA.exists(), reason="needs grpcurl, from micromamba")


def grpcurl(daemon, *words, data=None):
    body = ["-d", json.dumps(data)] if data else []
    command = [CONDA / "bin/grpcurl", "-plaintext", *body, f"unix://{daemon.config['socket']}"]
    return subprocess.check_output([*command, *words], text=True)


@needs_grpcurl
def test_stock_grpcurl_finds_and_calls_everything(start):
    daemon = start(RX9070XT)
    assert {"grpc.health.v1.Health", "mlstack.v1.StackService"} <= set(
        grpcurl(daemon, "list").split()
    )
    assert json.loads(grpcurl(daemon, "grpc.health.v1.Health/Check"))["status"] == "SERVING"
    machine = json.loads(grpcurl(daemon, "mlstack.v1.MachineService/GetMachine"))
    assert machine["gpus"][0]["gfx"] == "gfx1201"
    daemon.component("lock", "filelock")
    request = {"components": ["lock"], "channel": "pypi"}
    assert "JOB_STATE_SUCCEEDED" in grpcurl(daemon, "mlstack.v1.StackService/Install", data=request)
    assert "filelock" in daemon.versions()


@needs_grpcurl
def test_an_option_of_a_newer_client_is_refused_and_not_ignored(daemon, folder):
    (folder / "newer.proto").write_text(
        'syntax = "proto3"; package mlstack.v1; message Any { bool gently = 99; }'
        "service StackService { rpc Rollback(Any) returns (stream Any); }"
    )
    words = [
        "-plaintext",
        "-import-path",
        folder,
        "-proto",
        "newer.proto",
        "-d",
        '{"gently": true}',
    ]
    call = [f"unix://{daemon.config['socket']}", "mlstack.v1.StackService/Rollback"]
    ran = subprocess.run([CONDA / "bin/grpcurl", *words, *call], capture_output=True, text=True)
    assert "is too old for one of these options" in ran.stderr and not daemon.json("jobs")["jobs"]


def test_many_clients_at_once(daemon):
    with concurrent.futures.ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda _: daemon.json("status")["pid"], range(100)))
    assert answers == [daemon.process.pid] * 100


def test_one_users_connections_are_capped_and_do_not_starve_another(daemon):
    with contextlib.ExitStack() as held:
        for _ in range(260):
            connection = held.enter_context(socket.socket(socket.AF_UNIX))
            connection.connect(str(daemon.config["socket"]))
        limit = "limit of 256 connections"
        for words in (["status"], ["rollback"]):
            assert limit in daemon.run(*words, status=2).stderr
        assert daemon.log.read_text().count(limit) == 1
        daemon.run("status", user=12345)
    wait_until(lambda: daemon.popen("status").wait() == 0)


def test_a_request_that_is_too_large_is_told_the_limit(daemon):
    for command in ("info", "install"):
        assert "limit is 64.0 KiB" in daemon.refuses(command, "x" * 70_000, status=2)


def test_garbage_on_the_socket_harms_nothing(daemon):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(daemon.config["socket"]))
        connection.sendall(b"GET / HTTP/1.1\r\n\r\n" + bytes(range(256)))
    daemon.run("status")
