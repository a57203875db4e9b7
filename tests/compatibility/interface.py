"""Lists the commands, options, metrics and D-Bus members of the built programs, one on each line.

A release's lines must all be among those of every later build.
"""

import re
import subprocess
import xml.etree.ElementTree as ET

from tests.compatibility.machine import STATE
from tests.support.bus import NAME, PATH
from tests.support.daemon import BUILD, wait_until

PROGRAMS = ["mlstack", "mlstackd", "mlstack-catalog", "mlstack-exporter"]
# These write pages of the manual, and no user doc mentions them.
DEVELOPER_COMMANDS = {"mlstack-catalog troubleshooting", "mlstack-catalog components"}
# Matches "  -o,--output FILE". Newer versions of CLI11 put spaces after the comma.
OPTION = re.compile(r"^ {2,10}(-[-\w]+(?:, *-[-\w]+)*)( [^\s\[])?", re.MULTILINE)


def help_text(command):
    """Empty if there is no such command."""
    program, *words = command.split()
    ran = subprocess.run(
        [BUILD / "bin" / program, *words, "--help"],
        capture_output=True,
        text=True,
        env={"MLSTACK_SOCKET": "/nonexistent"},
    )
    return ran.stdout if ran.returncode == 0 and f"{command} " in ran.stdout else ""


def all_commands():
    commands = set(PROGRAMS)
    for program in PROGRAMS:
        sections = re.findall(r"commands:\n((?:  .*\n)+)", help_text(program), re.IGNORECASE)
        names = re.findall(r"^  ([a-z][-\w]*)", "".join(sections), re.MULTILINE)
        commands |= {f"{program} {name}" for name in names}
    return commands - DEVELOPER_COMMANDS


def options(commands):
    """A line for each of these commands that exists, and for each spelling of its options."""
    lines = set()
    for command in commands:
        if text := help_text(command):
            lines.add(command)
        for names, value in OPTION.findall(text):
            suffix = " VALUE" if value else ""
            lines |= {f"{command} {name.strip()}{suffix}" for name in names.split(",")}
    return lines


def metrics(machine):
    """The type and the labels of each series. This starts the daemon."""
    # A problem that belongs to no GPU has a series of its own.
    (STATE / "health.db").write_text("This is no database.")
    lines = set()
    for line in machine.start().run("metrics", "--amd-names").stdout.splitlines():
        if line.startswith("# TYPE "):
            lines.add("{} type {}".format(*line.split()[2:]))
        elif not line.startswith("#"):
            name = re.match(r"\w+", line)[0]
            for label, value in re.findall(r'(\w+)="([^"]*)"', line):
                # Queries select by the values of these labels.
                fixed = label in ("verdict", "check", "kind", "state", "clock", "clock_type")
                lines.add(f"{name} label {label}={value}" if fixed else f"{name} label {label}")
    return lines


def bus_members(machine, bus):
    """The members of the daemon's and a GPU's object, with their types. This starts the daemon."""
    machine.env.update(bus.env)
    machine.start()
    gpu = f"{PATH}/gpus/0000_03_00_0"
    readings = wait_until(lambda: bus.get("Readings", gpu, "org.mlstack.Gpu1"))
    lines = {f"{gpu} org.mlstack.Gpu1 Readings key {key}" for key in readings}
    for path in (PATH, gpu):
        xml = subprocess.check_output(bus.busctl("introspect", "--xml-interface", NAME, path))
        for interface in ET.fromstring(xml).iter("interface"):
            name = interface.get("name")
            if not name.startswith("org.mlstack.") and not name.endswith(".ObjectManager"):
                continue
            for member in interface:
                types = [each.get("type") for each in member.iter() if each.get("type")]
                lines.add(" ".join([path, name, member.get("name"), member.tag, *types]))
    return lines
