"""Copies the daemon's records before an upgrade, and puts them back if it is taken back."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from program import files_below, put, write

# All that a migration could rewrite. The packages themselves never change.
OWN_FILES = ("*.db", "*.db-*", "*.json", "leases/*")
STACK_FILES = (
    "stacks/*/*.json",
    "stacks/*/current",
    "stacks/*/records/*.json",
    "stacks/*/generations/*/*.json",
    "stacks/*/generations/*/*.toml",
    "store/*/*.json",
)
# What users can change without a job, and so while the new daemon is being checked.
CHOICES = ("leases/*.json", "stacks/*/stack.json", "telemetry.json")
# The newest format of those files that this release reads.
FORMAT = 1


def found(state: Path, patterns: tuple[str, ...]) -> list[Path]:
    return [path.relative_to(state) for pattern in patterns for path in state.glob(pattern)]


def size_of(state: Path) -> int:
    return sum((state / file).lstat().st_size for file in found(state, OWN_FILES + STACK_FILES))


def save(state: Path, backup: Path) -> None:
    for file in found(state, OWN_FILES + STACK_FILES):
        put(state / file, backup / file)


def record_in(path: Path) -> dict[str, Any]:
    """Returns the file's JSON if that is a record of any release, or else {}."""
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    return record if isinstance(record, dict) and isinstance(record.get("format"), int) else {}


def readable_form(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Returns `new` in a form this release reads. Of a newer format, only a lease or pins stay."""
    if new.get("format", FORMAT) <= max(FORMAT, old.get("format", FORMAT)):
        return new
    shape = {"holder": str, "stack": str, "generation": int}
    if all(isinstance(new.get(key), kind) for key, kind in shape.items()):
        return {"format": FORMAT, **{key: new[key] for key in (*shape, "uid") if key in new}}
    pins = new.get("pins")
    if isinstance(pins, list) and all(isinstance(pin, str) for pin in pins):
        return {**old, "format": FORMAT, "pins": pins}
    return {}


def restore(state: Path, backup: Path) -> None:
    """Puts the backup in place, keeping users' choices. It is safe to interrupt and run again."""
    kept = set()
    for file in found(state, CHOICES):
        new = record_in(state / file)
        if record := readable_form(record_in(backup / file), new):
            kept.add(file)
            if record != new:
                write(state / file, json.dumps(record), (state / file).stat().st_mode)
    for file in found(state, (*OWN_FILES, "stacks/*/stack.json", "stacks/*/records/*.json")):
        if file not in kept:
            (state / file).unlink()
    for file in files_below(backup):
        if file not in kept and (state / file).parent.exists():
            put(backup / file, state / file)
