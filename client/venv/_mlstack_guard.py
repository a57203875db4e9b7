"""Stops pip and uv before they put a CUDA build into a venv over a stack.

Constraints cannot name patterns such as nvidia-*, and uv reads none from a venv. But both tools
start the venv's Python: pip runs in it, and uv queries it. _mlstack_venv then calls this module.
"""

from __future__ import annotations

import atexit
import contextlib
import fnmatch
import io
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from _mlstack_venv import STACK, ask_client

# Set for the dry runs that this module starts, which ask about this Python too.
IN_TRIAL = "MLSTACK_UV_TRIAL"
UV_COMMANDS = {"pip", "sync", "add", "remove", "run", "tool", "venv", "python", "init", "build"}
# The options of `uv run` and `uv add` that bear on what they sync.
SYNC_SWITCHES = {"--active", "--all-extras", "--all-groups", "--all-packages", "--no-dev"}
SYNC_SWITCHES |= {"--no-default-groups", "--frozen", "--offline", "--no-sources", "-U", "--upgrade"}
SYNC_OPTIONS = {"--extra", "--group", "--only-group", "--no-group", "--package", "--project"}
SYNC_OPTIONS |= {"--index", "--default-index", "-i", "--index-url", "--extra-index-url"}
SYNC_OPTIONS |= {"-f", "--find-links", "-p", "--python", "--config-file", "--cache-dir"}


class Arrival(NamedTuple):
    name: str
    # Empty if the version is not known before the package is built.
    version: str
    # The user named the package's source, and the package is built here.
    own_build: bool = False


def normal(name: str) -> str:
    return re.sub(r"[-_.]+", "-", name).lower()


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def objection(arrival: Arrival, stack: dict[str, Any]) -> str:
    """Returns why the venv must not have this package, or "" if it may."""
    name, rules = arrival.name, stack["rules"]
    # PyPI takes no version with a local part.
    build = arrival.version.partition("+")[2]
    from_elsewhere = bool(build) and not re.match(r"cu(da)?\d", build)
    from_elsewhere |= arrival.own_build or arrival.version == rules.get("stamp")
    if matches(name, rules["cuda"]) and not matches(name, rules["harmless"]):
        return "works only with CUDA"
    if name in stack["rivals"]:
        return "would overwrite the stack's Triton"
    if name in stack["kept"]:
        if arrival.version == stack["kept"][name] and from_elsewhere:
            return ""
        return f"would replace the stack's {name} {stack['kept'][name]}"
    if matches(name, rules["owned"]) and not from_elsewhere:
        return "is not the build of the stack's channel"
    if rules["cuda"] and re.match(r"cu(da)?\d", build):
        return "is built for CUDA"
    if matches(name, rules["cuda_on_pypi"]) and not from_elsewhere:
        return "is PyPI's build, which is for CUDA"
    return ""


def refusal(arrivals: Iterable[Arrival], hint: str) -> str:
    """Returns the message that refuses these packages, or "" if all are allowed."""
    lines = []
    for arrival in sorted(set(arrivals)):
        if why := objection(arrival, STACK):
            advice = STACK["rules"]["instead"].items()
            instead = [f": {text}" for pattern, text in advice if matches(arrival.name, [pattern])]
            named = f"{arrival.name} {arrival.version}".strip()
            lines.append(f"  {named} {why}{''.join(instead[:1])}\n")
    if not lines:
        return ""
    heading = f"mlstack refuses this install, since the venv is over stack {STACK['stack']}:\n"
    return f"{heading}{''.join(lines)}hint: {hint}"


LEAVE_OUT = (
    "give your requirements to `mlstack sync`, which translates these: add them to the project's "
    "files, or run `mlstack sync --into VENV -r FILE`. Or leave these out, and install what "
    "requires them with --no-deps"
)
USE_SYNC = (
    "uv takes every package from the project's indexes. Run `mlstack sync` in its place, and give "
    "`uv add` and `uv run` --no-sync, as `mlstack run` and `mlstack shell` do"
)


def wheel_version(url: str) -> str:
    found = re.search(r"(?:^|/)[^/-]+-([^/-]+)-[^/]*\.whl(?:$|[#?])", unquote(url))
    return found[1] if found else ""


def restore_metadata() -> None:
    """Restores the copies of the stack's dist-info folders, which `uv sync` removes."""
    names = {normal(path.stem.rpartition("-")[0]) for path in Path(__file__).parent.glob("*-info")}
    if not names >= {normal(name) for name in STACK["infos"]}:
        ask_client("venv", "--refresh", "--generation", STACK["id"], sys.prefix)


def watch_pip() -> None:
    """Has `pip install` show what it resolved before it changes anything."""
    try:
        from pip._internal.cli.req_command import RequirementCommand
        from pip._internal.exceptions import CommandError

        make_resolver = RequirementCommand.make_resolver
    except (ImportError, AttributeError):
        print("mlstack: warning: cannot keep CUDA packages from this pip", file=sys.stderr)
        return

    def arrival(requirement: Any) -> Arrival:
        named = requirement.original_link
        version = wheel_version(requirement.link.filename)
        return Arrival(normal(requirement.name), version, bool(named and not named.is_wheel))

    def make_watched(*words: Any, **options: Any) -> Any:
        resolver: Any = make_resolver(*words, **options)
        # pip installs a build's requirements under a prefix of their own.
        if any(getattr(options.get("options"), key, None) for key in ("target_dir", "prefix_path")):
            return resolver
        resolve = resolver.resolve

        def resolve_watched(*words: Any, **options: Any) -> Any:
            try:
                found = resolve(*words, **options)
            except Exception as error:
                if "ResolutionImpossible" in str(error):
                    print(f"hint: if the stack's torch is in the way, {LEAVE_OUT}", file=sys.stderr)
                raise
            arrivals = [arrival(each) for each in found.requirements.values() if each.link]
            if message := refusal(arrivals, LEAVE_OUT):
                raise CommandError(message)
            return found

        resolver.resolve = resolve_watched
        return resolver

    restore_metadata()
    setattr(RequirementCommand, "make_resolver", staticmethod(make_watched))  # noqa: B010


def planned(output: str) -> list[Arrival]:
    """What a dry run of uv would install."""
    arrivals = []
    row = r"(?m)^ [+~] ([\w.-]+)(?:==(\S+))?(?: @ (\S+)| \(from (\S+)\))?"
    for name, version, url, origin in re.findall(row, output):
        wheel = wheel_version(url or origin)
        arrivals.append(Arrival(normal(name), version or wheel, bool(url or origin) and not wheel))
    return arrivals


def has_option(words: list[str], *names: str) -> bool:
    return any(word.partition("=")[0] in names for word in words)


def split_options(words: list[str], ends_at_program: bool) -> tuple[list[str], list[str]]:
    """Returns uv's own arguments, and the options among them that `uv sync` takes too."""
    shared: list[str] = []
    for at, word in enumerate(words):
        before = words[at - 1] if at else ""
        may_be_value = before.startswith("-") and "=" not in before and before not in SYNC_SWITCHES
        if word == "--" or (ends_at_program and not word.startswith("-") and not may_be_value):
            return words[:at], shared
        if (
            word in SYNC_SWITCHES
            or word.partition("=")[0] in SYNC_OPTIONS
            or before in SYNC_OPTIONS
        ):
            shared.append(word)
    return words, shared


def mirror_project(scratch: Path) -> Path:
    """Mirrors the current folder and its parents as links, but copies what `uv add` edits."""
    here = Path.cwd()
    way = [*reversed(here.parents), here]
    for folder in way:
        copy = scratch / "mirror" / folder.relative_to("/")
        copy.mkdir()
        with contextlib.suppress(PermissionError):
            for entry in folder.iterdir():
                if entry.name in ("pyproject.toml", "uv.lock") and entry.is_file():
                    shutil.copyfile(entry, copy / entry.name)
                elif entry not in way:
                    (copy / entry.name).symlink_to(entry)
    return copy


class Trial:
    """Dry runs of the calling uv. A failed run is ignored, since the real run will report it."""

    def __init__(self, scratch: Path) -> None:
        self.scratch = scratch
        self.program = os.readlink(f"/proc/{os.getppid()}/exe")
        # The calling uv holds the project's lock, which is in the temporary folder.
        self.variables = {**os.environ, IN_TRIAL: "1", "TMPDIR": str(scratch)}
        self.variables.pop("UV_WORKING_DIR", None)
        self.folder = Path.cwd()

    def run(self, words: list[str]) -> str:
        ran = subprocess.run(
            [self.program, *words],
            env=self.variables,
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        )
        output = re.sub(r"\x1b\[[\d;]*m", "", os.fsdecode(ran.stderr))
        return output if ran.returncode == 0 else ""

    def pip(self, before: list[str], words: list[str]) -> str:
        # Options may stand between `pip` and its own command.
        verb = next((word for word in words if word in ("install", "sync", "uninstall")), "")
        by_path = has_option(words, "--python", "-p")
        passes_by = "--system" in words and not by_path
        if (
            verb in ("", "uninstall")
            or passes_by
            or has_option(words, "--target", "-t", "--prefix")
        ):
            return ""
        pipe = r"(-r|--[\w-]+=)?(-|/dev/stdin|/dev/fd/\d+|/proc/self/fd/\d+)"
        if any(re.fullmatch(pipe, word) for word in words):
            return (
                "mlstack cannot look for CUDA packages in requirements that come through a pipe\n"
                "hint: write them to a file, and name that"
            )
        restore_metadata()
        dry_run = [] if "--dry-run" in words else ["--dry-run"]
        after = words.index(verb) + 1
        output = self.run([*before, "pip", *words[:after], *dry_run, *words[after:]])
        return refusal(planned(output), LEAVE_OUT)

    def project(self, before: list[str], command: str, words: list[str]) -> str:
        own, shared = split_options(words, ends_at_program=command == "run")
        if has_option(own, "--script", "--no-sync", "--no-project", "--isolated", "--check") or (
            command != "sync" and self.variables.get("UV_NO_SYNC", "0") not in ("0", "false")
        ):
            return ""
        # With the stack's constraints, uv would only say that PyPI lacks the stack's torch.
        self.variables.pop("UV_CONSTRAINT", None)
        if command in ("add", "remove"):
            if "--frozen" in own:
                return ""
            self.folder = mirror_project(self.scratch)
            self.run([*before, command, "--no-sync", *words])
            # In `uv add` and `uv remove`, --extra names an extra of the new package.
            shared = ["--frozen", *(word for word in shared if word == "--active")]
            for option, value in zip(own, own[1:]):
                if option in ("--optional", "--group", "--package", "--project"):
                    shared += [option.replace("--optional", "--extra"), value]
        syncing = [word for word in words if word != "--dry-run"] if command == "sync" else shared
        output = self.run([*before, "sync", "--dry-run", *syncing])
        # uv also queries a Python from which it only means to make another venv.
        place = re.search(r"(?m)^Would \w+ project environment at: (.*)$", output)
        if not place or (self.folder / place[1]).resolve() != Path(sys.prefix).resolve():
            return ""
        return refusal(planned(output), USE_SYNC)


def spoil_answer(message: str) -> None:
    """Makes uv fail with `message`, by naming a site-packages after it that cannot be opened.

    If this Python simply failed, uv would skip it and install into the next environment.
    """
    answer, sys.stdout = sys.stdout, io.StringIO()

    def reply(written: io.StringIO) -> None:
        facts = json.loads(written.getvalue())
        facts["scheme"]["purelib"] = facts["scheme"]["platlib"] = f"/dev/null/\n{message}\n"
        print(json.dumps(facts), file=answer, flush=True)

    atexit.register(reply, sys.stdout)


def check_uv() -> None:
    """Stops the uv that is asking about this Python, if its command would bring CUDA."""
    if IN_TRIAL in os.environ:
        return
    line = os.fsdecode(Path(f"/proc/{os.getppid()}/cmdline").read_bytes())
    # uv has changed its folder already, and a quiet dry run would list nothing.
    line = re.sub(r"\0(--directory[=\0][^\0]*|-q+|--quiet)(?=\0)", "", line)
    words = line.split("\0")[1:-1]
    at = next((at for at, word in enumerate(words) if word in UV_COMMANDS), None)
    if at is None or words[at] not in ("pip", "sync", "add", "remove", "run"):
        return
    before, command, after = words[:at], words[at], words[at + 1 :]
    try:
        with tempfile.TemporaryDirectory(prefix="mlstack-uv-") as scratch:
            trial = Trial(Path(scratch))
            message = (
                trial.pip(before, after)
                if command == "pip"
                else trial.project(before, command, after)
            )
    except Exception as error:
        # Python's start-up would print the error where nobody looks, and uv would go on unchecked.
        message = f"mlstack cannot look for CUDA packages: {error}\nhint: mend that, or use pip"
    if message and command == "pip":
        spoil_answer(message)
    elif message:
        print(f"error: {message}", file=sys.stderr, flush=True)
        # Python's start-up would catch an exception, and go on.
        os._exit(1)
