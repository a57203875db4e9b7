"""A program that follows a release's docs keeps working: this build has all of its interface."""

import pytest

from tests.compatibility import interface, protobuf_schema, session
from tests.support.bus import Bus


def assert_kept(release, name, present):
    lost = release.lines(name) - present
    assert not lost, f"removed or changed since {release.version}:\n" + "\n".join(sorted(lost))


@pytest.fixture
def private_bus(folder):
    bus = Bus(folder)
    bus.start()
    yield bus
    bus.stop()


def test_commands_and_options_are_kept(release):
    commands = {line.partition(" -")[0] for line in release.lines("commands.txt")}
    assert_kept(release, "commands.txt", interface.options(commands))


@pytest.mark.skipif(not protobuf_schema.GRPCURL.exists(), reason="needs grpcurl, from micromamba")
def test_rpcs_keep_their_fields_numbers_and_types(release, upgraded):
    assert_kept(release, "grpc.txt", protobuf_schema.served(upgraded))


def test_the_json_messages_of_the_client_are_kept(release, folder):
    messages = {line.split()[0] for line in release.lines("json.txt")}
    assert_kept(release, "json.txt", protobuf_schema.published(folder, messages))


def test_metrics_keep_their_types_and_labels(release, machine):
    release.restore()
    assert_kept(release, "metrics.txt", interface.metrics(machine))


def test_dbus_members_keep_their_types(release, private_bus, machine):
    release.restore()
    assert_kept(release, "dbus.txt", interface.bus_members(machine, private_bus))


def test_a_script_gets_the_same_exit_statuses_and_json_keys(release, machine):
    session.start(release, machine)
    for command in release.toml("session.toml")["command"]:
        ran, keys = session.run(machine, command["line"])
        assert ran.returncode == command["status"], f"{command['line']}\n{ran.stderr}"
        for path, recorded in command.get("json", {}).items():
            lost = set(recorded.split()) - keys[path]
            assert not lost, f"`{command['line']}` lost {sorted(lost)} at {path}"
