"""Runs command lines as a script would, and describes the exit status and the JSON of each."""

import collections
import json
import subprocess

from tests.compatibility.machine import ETC, HOME, TOP, WWW

JSON_TYPES = {dict: "object", list: "array", str: "string", bool: "boolean", type(None): "null"}
# Stands in for ssh: it runs the remote command, which is its last argument, on this machine.
SSH = '#!/bin/sh\nshift $(($# - 1))\nexec sh -c "$1"\n'


def start(release, machine):
    """Starts the daemon with the release's configuration and an empty state folder."""
    release.restore([ETC, HOME, WWW])
    # The signed catalog expires, and the output must not depend on the date.
    (WWW / "catalog.toml").unlink()
    ssh = TOP / "path/ssh"
    ssh.parent.mkdir()
    ssh.write_text(SSH)
    ssh.chmod(0o755)
    machine.client_env["PATH"] = f"{ssh.parent}:{machine.client_env['PATH']}"
    machine.start()


def collect_keys(value, path, keys):
    if isinstance(value, list):
        for item in value:
            collect_keys(item, f"{path}[]", keys)
    elif isinstance(value, dict):
        for key, inner in value.items():
            kind = JSON_TYPES.get(type(inner), "number")
            keys[path or "."].add(f"{key}:{kind}")
            collect_keys(inner, f"{path}.{key}", keys)


def run(machine, line):
    """Returns the finished shell, and the `key:type` pairs of each JSON object by its path."""
    env = machine.client_env
    ran = subprocess.run(
        ["sh", "-c", line], cwd=HOME, env=env, input="", capture_output=True, text=True, timeout=120
    )
    keys = collections.defaultdict(set)
    if "--json" in line and ran.stdout:
        collect_keys(json.loads(ran.stdout), "", keys)
    return ran, keys
