"""Reads the settings that a project gives uv, in uv.toml or under [tool.uv]."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .project import Index, Project, located, normal

# These mean the same outside of the project.
UV_SETTINGS = [
    "index-strategy",
    "prerelease",
    "resolution",
    "exclude-newer",
    "exclude-newer-package",
    "dependency-metadata",
    "config-settings",
    "config-settings-package",
    "extra-build-variables",
    "build-constraint-dependencies",
    "allow-insecure-host",
    "keyring-provider",
    "no-index",
]


def read_uv_settings(project: Project, uv: Mapping[str, Any], folder: Path) -> None:
    project.settings.update({key: uv[key] for key in UV_SETTINGS if key in uv})
    for name, needs in uv.get("extra-build-dependencies", {}).items():
        texts = [need if isinstance(need, str) else need["requirement"] for need in needs]
        project.settings.setdefault("extra-build-dependencies", {})[normal(name)] = texts
    for index in uv.get("index", []):
        if not index.get("explicit"):
            url = located(index["url"], folder)
            project.add_index(Index(url, index.get("name", "")), index.get("default", False))
    for table in (uv, uv.get("pip", {})):
        for url in table.get("extra-index-url", []):
            project.add_index(Index(url))
        if "index-url" in table:
            project.add_index(Index(table["index-url"]), default=True)
        for place in table.get("find-links", []):
            project.add_links(place, folder)
