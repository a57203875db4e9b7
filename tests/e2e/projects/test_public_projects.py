"""The dependency files of 21 public projects get a plan without CUDA, from the real PyPI."""

import json
import os
import re
import tarfile

import pytest

from tests.support import rocm
from tests.support.daemon import SHARED_DATA, network_env

pytestmark = pytest.mark.real

CUDA = re.compile(r"nvidia-(?!ml-py)|cuda|-cu1\d|tensorrt|-gpu$|xformers")
# The archive lacks the folders that these two install from.
INCOMPLETE = {"bmaltais+kohya_ss", "Physical-Intelligence+openpi"}
OPTIONS = {"Fannovel16+ComfyUI-Frame-Interpolation": ["-r", "requirements-with-cupy.txt"]}


@pytest.mark.parametrize("target", ["gfx1201", "gfx1151", "gfx942"])
def test_each_project_gets_a_plan_without_cuda(start, mirror, folder, other_python, target):
    if not (SHARED_DATA / "projects.tar.gz").exists():
        pytest.skip("needs the public projects in ../shared/data")
    with tarfile.open(SHARED_DATA / "projects.tar.gz") as archive:
        archive.extractall(folder)
    nowhere = "http://127.0.0.1:9"
    daemon = start(pypi_index=None, env={**network_env(), "UV_PYTHON_INSTALL_MIRROR": nowhere})
    (daemon.state / "tools").mkdir(exist_ok=True)
    (daemon.state / "tools/python-3.12").symlink_to(other_python.parents[1])
    builds = [("2.11.0", "0.26.0"), ("2.12.1", "0.27.1"), ("2.14.0", "0.29.0")]
    releases = (
        rocm.amd_release("10.1.0", *each, [target], abi)
        for each in builds
        for abi in (rocm.CPYTHON, "cp312")
    )
    mirror(daemon, "latest", [dist for release in releases for dist in release])
    for channel in ("stable", "legacy"):
        mirror(daemon, channel)
    daemon.table("substitute.torchcodec", index=nowhere)
    variables = {**network_env(), "HOME": os.environ["HOME"]}
    for project in sorted(path for path in (folder / "projects").iterdir() if path.is_dir()):
        # Tests reach no forge, so each requirement on a repository goes.
        for file in project.glob("*"):
            file.write_text(
                re.sub(r'(?m)^(-e +)?git\+.*|^ *"[\w-]+ @ git\+.*', "", file.read_text())
            )
        words = ["sync", "--dry-run", "--json", "--target", target, *OPTIONS.get(project.name, [])]
        env = {**variables, "GIT_ALLOW_PROTOCOL": "file"}
        result = json.loads(daemon.popen(*words, cwd=project, env=env).communicate(timeout=900)[0])
        error = result.get("error", {}).get("message", "")
        assert error.endswith("does not exist") if project.name in INCOMPLETE else not error, error
        packages = [f"{each['name']} {each['version']}" for each in result["packages"]]
        assert packages and not [
            each for each in packages if CUDA.search(each.split()[0]) or "+cu" in each
        ]
