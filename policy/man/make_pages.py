"""Writes a man page for each program, and for each command of mlstack, from its --help.

Usage: make_pages.py FOLDER VERSION PROGRAM...
"""

from __future__ import annotations

import re
import subprocess
import sys
import textwrap
from dataclasses import dataclass, field
from pathlib import Path

FOR_ADMINISTRATORS = {"mlstack-setup", "mlstackd", "mlstack-slurm-health-check"}
LISTS = {"positionals:": "ARGUMENTS", "options:": "OPTIONS", "subcommands:": "COMMANDS"}
# CLI11 starts descriptions in this column, on the next line if the term reaches it.
DESCRIPTIONS = 30


@dataclass
class Help:
    summary: str
    usage: str
    lists: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def commands(self) -> list[str]:
        groups = [items for title, items in self.lists.items() if title.endswith("COMMANDS")]
        return [name for items in groups for name, _ in items]


def parse_commands(lines: list[str]) -> list[tuple[str, str]]:
    return [(name, " ".join(summary)) for name, *summary in map(str.split, lines)]


def parse_options(lines: list[str]) -> list[tuple[str, str]]:
    items: list[tuple[str, str]] = []
    for line in lines:
        term, description = line[:DESCRIPTIONS], line[DESCRIPTIONS:]
        if description and not term.endswith(" "):
            term, description = line, ""
        if term.strip():
            items.append((" ".join(term.split()), description))
        else:
            items[-1] = (items[-1][0], f"{items[-1][1]} {description}".strip())
    return items


def parse(text: str) -> Help:
    # Since 2.5, CLI11 leaves out the word "Usage", and sets the usage apart with blank lines.
    pattern = r"\n+(?:Usage: )?(\S*mlstack.*\[OPTIONS\].*)\n"
    summary, usage, rest = re.split(pattern, text, maxsplit=1)
    parsed = Help(" ".join(summary.split()), usage)
    for block in re.split(r"\n\n+", rest.strip("\n")):
        heading, *lines = block.splitlines()
        group = heading[:-1].upper() if heading.lower().endswith("commands:") else None
        if title := LISTS.get(heading.lower(), group):
            parse_items = parse_commands if group else parse_options
            parsed.lists.setdefault(title, []).extend(parse_items(lines))
        else:
            parsed.notes.append(block)
    return parsed


def read_help(program: str, *command: str) -> Help:
    return parse(subprocess.check_output([program, *command, "--help"], encoding="utf-8"))


def roff(text: str) -> str:
    text = text.replace("\\", r"\e").replace("-", r"\-").replace("'", r"\(aq")
    text = re.sub(r"`([^`]+)`", r"\\fB\1\\fR", text)
    text = re.sub(r"[^\x00-\x7f]", lambda found: rf"\[u{ord(found[0]):04X}]", text)
    return re.sub(r"^\.", r"\\&.", text, flags=re.MULTILINE)


def note(block: str) -> list[str]:
    """Prose is filled again, and indented lines are kept as they are."""
    lines = [".PP"]
    for index, part in enumerate(re.split(r"((?:^  .*\n?)+)", block, flags=re.MULTILINE)):
        if index % 2:
            lines += [".RS 4", ".EX", roff(textwrap.dedent(part).rstrip()), ".EE", ".RE"]
        elif part:
            lines.append(roff(part.rstrip()))
    return lines


def entries(items: list[tuple[str, str]]) -> list[str]:
    lines = []
    for term, description in items:
        lines += [
            ".TP",
            rf"\fB{roff(re.sub(r',(?=-)', ', ', term))}\fR",
            roff(description) or r"\&",
        ]
    return lines


def section_of(name: str) -> int:
    return 8 if name in FOR_ADMINISTRATORS else 1


def page(name: str, version: str, text: Help, parts: list[Help], related: list[str]) -> str:
    purpose, _, more = text.summary.partition(". ")
    examples = [block for block in text.notes if block.startswith("Example")]
    description = [block for block in text.notes if block not in examples]
    lines = [f'.TH {name.upper()} {section_of(name)} "" "mlstack {version}" "mlstack manual"']
    lines += [".nh", ".ad l", ".SH NAME", rf"{roff(name)} \- {roff(purpose.rstrip('.'))}"]
    lines += [".SH SYNOPSIS", rf"\fB{roff(text.usage)}\fR"]
    if more or description:
        lines.append(".SH DESCRIPTION")
        lines += [
            line for block in [f"{text.summary.rstrip('.')}.", *description] for line in note(block)
        ]
    for title, items in text.lists.items():
        lines += [f".SH {title}", *entries(items)]
    for part in parts:
        lines += [f".SS {roff(part.usage)}", roff(part.summary)]
        lines += [line for items in part.lists.values() for line in entries(items)]
        lines += [line for block in part.notes for line in note(block)]
    if examples:
        lines.append(".SH EXAMPLES")
        lines += [line for block in examples for line in note(block.partition("\n")[2])]
    links = (rf"\fB{roff(other)}\fR({section_of(other)})" for other in related)
    return "\n".join([*lines, ".SH SEE ALSO", ",\n".join(links), ""])


def main(folder: str, version: str, *programs: str) -> None:
    def write(name: str, text: Help, parts: list[Help], related: list[str]) -> None:
        path = Path(folder, f"man{section_of(name)}", f"{name}.{section_of(name)}")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page(name, version, text, parts, related))

    helps = {program: read_help(program) for program in programs}
    names = {program: Path(text.usage.split()[0]).name for program, text in helps.items()}
    for program, text in helps.items():
        commands = {command: read_help(program, command) for command in text.commands()}
        if names[program] != "mlstack":
            write(names[program], text, list(commands.values()), ["mlstack"])
            continue
        pages = {f"mlstack-{command}": part for command, part in commands.items()}
        for name, part in pages.items():
            write(name, part, [], ["mlstack"])
        write("mlstack", text, [], sorted({*pages, *names.values()} - {"mlstack"}))


if __name__ == "__main__":
    main(*sys.argv[1:])
