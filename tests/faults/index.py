"""Makes an index misbehave in each way, at each request of `install` and `update`."""

import collections
import contextlib
import itertools
import json
import random
import shutil
import subprocess

from tests.support import misbehaving, sysroot
from tests.support.daemon import Daemon
from tests.support.index import Index
from tests.support.packages import wheel

WORDS = {"install": ["install", "-y", "tool"], "update": ["update", "--all-safe"]}


class Scene:
    """A site's own index, which answers 403 for what it lacks, and a PyPI with newer namesakes."""

    def __init__(self, folder, command):
        folder.mkdir()
        self.words, self.before = WORDS[command], folder / "before"
        self.site = Index(wheel("app", "1.0.0", ["part"]), wheel("tool", "1.0.0", ["extra"]))
        self.site.missing_status, self.site.metadata_files = 403, True
        self.pypi = Index(wheel("part", "1.0.0"), wheel("extra", "1.0.0"))
        self.pypi.add(wheel("app", "1.0.9"), wheel("tool", "1.0.9"))
        machine = sysroot.build(folder / "machine", [])
        self.daemon = daemon = Daemon(folder, sysroot=machine, pypi_index=self.pypi.url).start()
        daemon.table("channel.site", index=self.site.url)
        for name in ("app", "tool"):
            daemon.component(name, name, check=f"import {name}", tier="validated")
        daemon.install("app", "--channel", "site")
        self.old = self.files()
        daemon.stop()
        subprocess.run(["cp", "-a", daemon.state, self.before], check=True)
        self.site.add(wheel("app", "1.0.1", ["part>1.0.0"]))
        self.pypi.add(wheel("part", "1.0.1"))

        self.requests = []
        self.reset(lambda key, _: self.requests.append(key))
        daemon.run(*self.words)
        self.new = self.files()
        assert self.new != self.old and "1.0.9" not in daemon.versions().values()

    def files(self):
        manifest = json.loads((self.daemon.current() / "generation.json").read_text())
        return {package["url"]: package["sha256"] for package in manifest["packages"]}

    def reset(self, hook):
        """`hook` gets a key that tells each request of a run from the others, and its handler."""
        self.daemon.stop()
        shutil.rmtree(self.daemon.state)
        subprocess.run(["cp", "-a", self.before, self.daemon.state], check=True)
        self.daemon.start()
        counts = collections.Counter()

        def on(name, request):
            counts[key := (name, request.command, request.path)] += 1
            return hook((*key, counts[key]), request)

        self.site.hook = lambda request: on("site", request)
        self.pypi.hook = lambda request: on("pypi", request)

    def trial(self, at, answer, lasting):
        """From the request `at`, its server misbehaves once or until the command has ended."""
        hit = []

        def hook(key, request):
            follows = lasting or request.path.startswith("/login")
            if key == at or (hit and follows and key[0] == at[0]):
                hit.append(key)
                return answer(request)
            return False

        self.reset(hook)
        client = self.daemon.popen(*self.words)
        said = client.communicate(timeout=120)[1]
        assert hit, "the request was not made"
        assert self.files() == (self.old if client.returncode else self.new), said
        assert "hush" not in said and (client.returncode == 0 or "hint: " in said), said
        if client.returncode == 0:
            return "new"
        self.site.hook = self.pypi.hook = None
        self.daemon.run(*self.words)
        assert self.files() == self.new, "a later run did not give the new stack"
        return "old"

    def close(self):
        self.daemon.kill()
        self.site.close()
        self.pypi.close()


def campaign(count, seed, folder):
    """Tries a sample of `count` cases, or with None all of them. Returns how many failed."""
    failures, rng = 0, random.Random(seed)
    for command in WORDS:
        outcomes = collections.Counter()
        with contextlib.closing(Scene(folder / command, command)) as scene:
            cases = list(itertools.product(sorted(scene.requests), misbehaving.ALL))
            for at, name in rng.sample(cases, count // len(WORDS)) if count else cases:
                lasting = rng.random() < 0.5
                try:
                    outcomes[scene.trial(at, misbehaving.ALL[name], lasting)] += 1
                except (AssertionError, subprocess.TimeoutExpired) as error:
                    failures += 1
                    print(f"FAILED index {command}, {name} at {at}, {lasting=}: {error}")
            print("index", command, f"({len(scene.requests)} requests)", dict(outcomes))
    return failures
