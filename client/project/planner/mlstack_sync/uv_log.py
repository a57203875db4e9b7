"""Reads from uv's log what each package requires.

No output of uv holds the ranges in the requirements of indirect dependencies, and the plan has to
say which of them it relaxes.
"""

from __future__ import annotations

import re
from typing import NamedTuple

from .project import normal

# The value of RUST_LOG that makes uv write these lines.
LEVEL = "uv_resolver::resolver=debug"
_EDGE = re.compile(
    r"DEBUG Adding (?:direct dependency|transitive dependency for ([\w.-]+)\S*?==(\S+)): "
    r"([\w.-]+)(?:\[[^\]]*\])?(?:\{[^}]*\})?(.*)"
)


class Edge(NamedTuple):
    # Both are empty for a requirement that was given to uv.
    dependent: str
    version: str
    name: str
    specifier: str


def specifier_of(written: str) -> str:
    """Turns uv's notation, such as ">=2.6, <2.6+" or "<2 | >=2+", back into the standard's.

    "2.6+" is above every build of 2.6. A gap of more than one version cannot be written, and so is
    left out.
    """
    spans = [[each.strip() for each in span.split(",")] for span in written.strip().split("|")]
    clauses = [each for each in spans[0] if each.startswith((">", "="))]
    clauses += [each for each in spans[-1] if each.startswith("<")]
    for below, above in zip(spans, spans[1:]):
        if (version := below[-1].lstrip("<")) == above[0].lstrip(">=").rstrip("+"):
            clauses.append(f"!={version}")
    text = re.sub(r"<=?([^,]+)\+(?=,|$)", r"<=\1", ",".join(clauses))
    text = re.sub(r">=?([^,]+)\+(?=,|$)", r">\1", text)
    text = re.sub(r"\.dev0\b", "", text)
    return re.sub(r"^>=([^,]+),<=\1$", r"==\1", text)


def edges_in(log: str) -> list[Edge]:
    found = (
        Edge(normal(dependent), version, normal(name), specifier_of(written))
        for dependent, version, name, written in _EDGE.findall(log)
    )
    return [edge for edge in dict.fromkeys(found) if edge.dependent != edge.name]


def without_log(output: str) -> str:
    return re.sub(r"(?m)^(DEBUG|INFO|WARN|TRACE) .*\n", "", output).strip()
