"""The folder under releases/ that holds the recording of one release."""

import json
import platform
import tomllib
from pathlib import Path

from tests.compatibility import snapshot
from tests.compatibility.machine import ETC, HOME, STATE, WWW

RELEASES = Path(__file__).parent / "releases"
STORED_FOLDERS = [ETC, STATE, HOME, WWW]


class Release:
    def __init__(self, version):
        self.version = version
        self.folder = RELEASES / version

    def toml(self, name):
        return tomllib.loads((self.folder / name).read_text())

    def lines(self, name):
        return set((self.folder / name).read_text().splitlines())

    def answers(self):
        """What the release itself reported about the stored data."""
        return json.loads((self.folder / "answers.json").read_text())

    def snapshot_of(self, folder):
        return self.folder / f"stored/{folder.name}.toml"

    def restore(self, folders=STORED_FOLDERS):
        for folder in folders:
            snapshot.restore(self.snapshot_of(folder).read_text(), folder)

    def why_stacks_cannot_run(self):
        """None if this machine has the Python and the architecture of the recorded stacks."""
        recorded = self.toml("release.toml")
        if Path(recorded["python"]).exists() and recorded["arch"] == platform.machine():
            return None
        return f"the stacks of {self.version} need {recorded['python']} on {recorded['arch']}"


def all_releases():
    return [Release(folder.name) for folder in sorted(RELEASES.iterdir())]
