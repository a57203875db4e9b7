"""A short run of tests/faults."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.daemon import ROOT

NEEDS_LOOP = pytest.mark.skipif(not Path("/dev/loop-control").exists(), reason="needs loop devices")


@pytest.mark.parametrize(
    "count", ["kill=15", pytest.param("power=5", marks=NEEDS_LOOP), "full=5", "index=10"]
)
def test_a_command_that_is_cut_short_leaves_the_old_stack_or_the_new(count):
    command = [sys.executable, "-Bm", "tests.faults", count]
    ran = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, timeout=600)
    assert ran.returncode == 0, ran.stdout + ran.stderr
