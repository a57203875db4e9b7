"""Says how a resolution differs from what the project asked for, and what it needs of a stack."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from .project import GPU_BUILD
from .resolve import BY_OPTION, Resolution
from .translate import Demand, Fate, Kind, meets, plain

TORCH_SET = ("torch", "torchvision", "torchaudio")
MOST_NAMED = 2


class Change(NamedTuple):
    package: str
    # "replace", "relax", "drop" or "unavailable".
    action: str
    reason: str
    loss: str = ""
    # The package and the version that the venv gets in its place.
    instead: str = ""


def joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))


def asking(demands: list[Demand]) -> str:
    texts = list(dict.fromkeys(map(str, sorted(demands, key=lambda each: not each.is_direct))))
    more = len(texts) - MOST_NAMED
    return ", and ".join(texts[:MOST_NAMED]) + (f" (and {more} more)" if more > 0 else "")


def change_for(
    name: str, fate: Fate | None, demands: list[Demand], version: str, why: str
) -> Change | None:
    """`version` is that of the package that does the job. `why` explains another version."""
    row = fate.row if fate else {}
    reason, loss, action = row.get("reason", ""), row.get("loss", ""), row.get("action", "")
    if fate and fate.kind == Kind.LEFT_OUT:
        needed_by = [each.by for each in demands if not each.is_direct]
        by = f"{', '.join(needed_by[:MOST_NAMED])} asks for it" if needed_by else ""
        return Change(name, "drop" if action == "drop" else "unavailable", joined(reason, by), loss)
    package = fate.package if fate else name
    instead = f"{package} {version}".strip()
    if package != name:
        return Change(name, "replace", reason or "the stack has it under this name", loss, instead)
    if unmet := [each for each in demands if version and not meets(version, each.specifier)]:
        cause = why or reason or "the stack has this version"
        return Change(name, "relax", joined(asking(unmet), cause), loss, instead)
    if action == "replace":
        return Change(name, "replace", reason, loss, instead)
    labels = [(each, GPU_BUILD.search(each.specifier)) for each in demands]
    if builds := [each for each, label in labels if label and not version.endswith(label[0])]:
        return Change(
            name,
            "replace",
            joined(asking(builds), "this is the same release in another build"),
            loss,
            instead,
        )
    return None


def locked_for_cuda(resolution: Resolution) -> list[str]:
    """Returns what the lock has only for the packages that are translated, and that is left out."""
    stack, locked = resolution.stack, resolution.project.locked
    names = list(filter(stack.is_removed, resolution.demands.names()))
    for name in names:
        needs = (need for each in locked if each.name == name for need in each.needs)
        names += [
            need for need in dict.fromkeys(needs) if need not in names and stack.is_removed(need)
        ]
    return [name for name in names if (fate := stack.fate(name)) and fate.get("action") == "drop"]


def list_changes(resolution: Resolution, why_this_torch: str) -> list[Change]:
    stack, packages = resolution.stack, resolution.outcome.packages
    locked = {each.name for each in resolution.project.locked} & set(packages)
    found = []
    for name in sorted({*resolution.demands.names(), *locked, *locked_for_cuda(resolution)}):
        fate, demands = stack.fate(name), resolution.demands.on(name)
        package = fate.package if fate else name
        if fate and fate.kind == Kind.IN_STACK:
            version = stack.versions.get(package, "")
        else:
            version = packages[package].version() if package in packages else ""
        why = resolution.loosened.get(name, "")
        if name in TORCH_SET:
            why = why_this_torch if name == "torch" else "it must match torch"
        if change := change_for(name, fate, demands, version, why):
            found.append(change)
        elif name in locked and version:
            versions = [each.version for each in resolution.project.locked if each.name == name]
            if not any(not each or meets(version, f"=={each}") for each in versions):
                cause = why or "that version does not fit the other packages, or the index lacks it"
                found.append(
                    Change(
                        name,
                        "relax",
                        f"the lock has {versions[0]}; {cause}",
                        "",
                        f"{name} {version}",
                    )
                )
    return found


def list_notices(resolution: Resolution, changes: list[Change]) -> list[str]:
    notices = list(resolution.project.notices)
    changed = {change.package for change in changes}
    for name in resolution.demands.names():
        fate = resolution.stack.fate(name)
        if fate and fate.kind == Kind.KEPT and fate.get("loss") and name not in changed:
            notices.append(f"{name}: {fate.get('loss')}")
    for url in sorted(resolution.unreachable_indexes):
        notices.append(f"{url} cannot be reached, so the versions of its packages are PyPI's")
    if resolution.unread:
        until = (
            "" if resolution.failure else ", until the stack has the torch that their builds import"
        )
        notices.append(
            f"the plan lacks {', '.join(resolution.unread)} and their dependencies{until}"
        )
    return notices


def needs_of(resolution: Resolution) -> dict[str, Any]:
    """The project's own ranges come first, so that they decide where its packages' differ."""
    stack, ranges = resolution.stack, []
    # A package that was held back for this stack's torch would do better with another.
    held_back = [
        demand
        for (_, asker), demand in resolution.demands.withdrawn.items()
        if resolution.ceilings.get(asker)
    ]
    for is_direct, name in itertools.product((True, False), TORCH_SET):
        specifier = ",".join(
            plain(each.specifier)
            for each in [*resolution.demands.on(name), *held_back]
            if not (each.is_direct and resolution.loosened.get(name) == BY_OPTION)
            if each.specifier and (each.name, each.is_direct) == (name, is_direct)
        )
        if specifier and stack.is_removed(name) and name not in stack.ruled_out:
            ranges.append({"name": name, "specifier": specifier})
    components: dict[str, str] = dict.fromkeys(sorted(stack.wanted), "")
    pythons: list[str] = []
    for name in resolution.demands.names():
        fate = stack.fate(name)
        if not fate or fate.kind == Kind.LEFT_OUT:
            continue
        pythons += filter(None, [fate.get("python")])
        if fate.get("component") == name:
            bounds = (plain(each.specifier) for each in resolution.demands.on(name))
            components[name] = ",".join(
                each for each in bounds if set(each) & set("<~") or "==" in each
            )
    return {"ranges": ranges, "components": components, "pythons": pythons}
