"""Locks and bundles, from one machine to another."""

import io
import os
import re
import subprocess
import tarfile

import pytest

from tests.support import sysroot
from tests.support.daemon import PLAIN_ENV, PYTHON, UV
from tests.support.packages import sdist, wheel

TOOL = {"tool.py": "def main():\n    print('ran')\n", "tool-1.0.data/data/share/tool.txt": "text"}
TOOL["tool-1.0.data/scripts/plain-tool"] = "#!python\nprint('ran too')\n"


def files(daemon):

    top = daemon.current().resolve()
    paths = [*top.glob("lib/*/site-packages/**/*"), *top.glob("share/**/*")]
    return {path.relative_to(top): path.read_bytes() for path in paths if path.is_file()}


@pytest.fixture
def source(daemon, pypi):
    pypi.add(
        wheel("tool", "1.0", ["part"], TOOL, scripts={"tool": "tool:main"}), wheel("part", "1")
    )
    daemon.component("tool", "tool", check="import tool, part")
    daemon.install("tool")
    return daemon


@pytest.fixture
def target(start):
    daemon = start()
    daemon.component("tool", "tool", check="import tool, part")
    return daemon


def test_a_lock_gives_the_same_files_though_newer_ones_are_out(source, target, pypi, folder):
    text = source.run("export").stdout
    pypi.add(wheel("tool", "2.0"), wheel("part", "2"))
    lock = folder / "pylock.toml"
    lock.write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    assert "plan" in target.json("import", "--dry-run", lock) and not target.current().exists()
    assert target.json("import", "-y", lock)["generation"]["checks"][0]["outcome"] == "pass"
    assert files(target) == files(source)
    assert not target.json("import", "-y", lock)["changed"]


def test_uv_installs_from_an_exported_lock(source, folder):
    source.run("export", folder / "pylock.toml")
    command = [UV, "pip", "install", "-q", "--no-cache", "--python", PYTHON, "--target", "out"]
    subprocess.run([*command, "-r", "pylock.toml"], cwd=folder, env=PLAIN_ENV, check=True)
    assert (folder / "out/tool.py").exists()


def test_a_bundle_needs_no_network_and_can_be_exported_again(source, target, pypi, folder):
    source.run("export", "--bundle", folder / "stack.tar")
    pypi.requests.clear()
    target.run("import", "-y", folder / "stack.tar")
    assert files(target) == files(source)
    assert target.run("run", "tool").stdout == "ran\n"
    assert target.run("run", "plain-tool").stdout == "ran too\n"
    target.run("verify", "--enhanced")
    assert not target.json("import", "-y", folder / "stack.tar")["changed"]
    target.run("export", "--bundle", folder / "again.tar")
    target.run("import", "-y", folder / "again.tar", "--stack", "again")
    assert pypi.requests == [] and list((target.state / "tmp").iterdir()) == []


def test_a_stack_built_without_the_gpu_is_checked_on_it_and_refused_on_another(
    daemon, start, mirror, folder
):
    amd = mirror(daemon, "latest")
    daemon.install("pytorch", "--target", "gfx1100")
    bundle = folder / "stack.tar"
    assert "no kernels for gfx942" in daemon.refuses("export", "--target", "gfx942")
    daemon.run("export", "--bundle", "--target", "gfx1100", bundle)
    amd.requests.clear()
    said = start(sysroot.RX7900XTX).run("import", "-y", bundle).stderr
    assert "computes correctly on GPU 0 (gfx1100" in said and amd.requests == []
    other = start(sysroot.MI300X)
    assert "kernels for gfx1100, and this machine has gfx942" in other.refuses(
        "import", "-y", bundle
    )
    assert list((other.state / "store").iterdir()) == []


@pytest.mark.parametrize(
    ("pattern", "written", "cause"),
    [
        (r'glibc = ".*"', 'glibc = "9.99"', "needs glibc 9.99"),
        (r'arch = ".*"', 'arch = "riscv64"', "for riscv64"),
        (r'abi = ".*"', 'abi = "cp399"', "cp399"),
        (r"format = 1", "format = 2", "newer mlstack"),
        (r'url = "http://[^/]*', 'url = "file://', "not http or https"),
        (r'sha256 = "....', 'sha256 = "0000', "wrong hash"),
        (r'name = "part"', 'name = "../part"', "../part"),
        (r"(?s)\[tool\.mlstack\.end\].*", "", "cut short"),
        (r"(?s).*", "", "mlstack export"),
    ],
)
def test_a_lock_that_does_not_fit_is_refused_with_the_cause(
    source, target, folder, pattern, written, cause
):
    text, count = re.subn(pattern, written, source.run("export").stdout)
    assert count
    (folder / "lock").write_text(text)
    assert cause in target.refuses("import", "-y", folder / "lock")


def test_a_tampered_truncated_or_escaping_bundle_is_refused_with_the_cause(source, target, folder):
    bundle = folder / "stack.tar"
    source.run("export", "--bundle", bundle)
    whole = bundle.read_bytes()
    with tarfile.open(bundle) as tar:
        members = {member.name: tar.extractfile(member).read() for member in tar}
    part = "wheels/part-1-py3-none-any.whl"

    def refusal(changes):
        with tarfile.open(bundle, "w") as tar:
            for name, data in {**members, **changes}.items():
                member = tarfile.TarInfo(name)
                if isinstance(data, bytes):
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))
                elif data:
                    member.type, member.linkname = tarfile.SYMTYPE, data
                    tar.addfile(member)
        return target.refuses("import", "-y", bundle)

    assert "wrong SHA-256" in refusal({part: wheel("part", "1", files={"evil.py": ""}).data})
    assert "wrong SHA-256" in refusal({"pylock.toml": members["pylock.toml"] + b"\n"})
    assert f"lacks {part}" in refusal({part: None})
    assert "is a link" in refusal({part: str(folder / "elsewhere")})
    for name in ("../escaped", "wheels/../../escaped.whl", f"{folder}/escaped"):
        assert "unsafe" in refusal({name: b"x"})
    assert list(folder.rglob("escaped*")) == []
    for size in (600, whole.index(part.encode()) + 600, whole.rindex(b"SHA256SUMS")):
        bundle.write_bytes(whole[:size])
        assert "truncated" in target.refuses("import", "-y", bundle)
    bundle.write_bytes(whole)
    target.run("import", "-y", bundle)


def test_a_source_package_is_built_again_by_an_import_and_by_a_repair(daemon, target, pypi, folder):
    setup = "from setuptools import setup; setup(name='plain', version='1', py_modules=['plain'])"
    pypi.add(sdist("plain", "1", {"setup.py": setup, "plain.py": ""}))
    for machine in (daemon, target):
        machine.component("plain", "plain", check="import plain")
    daemon.install("plain")
    daemon.run("export", folder / "lock")
    target.run("import", "-y", folder / "lock")
    next(target.current().glob("lib/*/*/plain.py")).write_text("damaged")
    assert "Building plain" in target.run("repair").stderr


def test_a_lock_replaces_a_bundles_wheels_and_drops_no_pinned_component(
    source, target, pypi, folder
):
    source.run("export", "--bundle", folder / "stack.tar")
    source.run("export", folder / "lock")
    target.run("import", "-y", folder / "stack.tar")
    pypi.bytes_sent.clear()
    assert target.json("import", "-y", folder / "lock")["changed"]
    assert set(pypi.bytes_sent) == {"tool", "part"}
    target.component("numpy", "numpy")
    target.install("numpy")
    target.run("pin", "numpy")
    assert "mlstack unpin numpy" in target.refuses("import", "-y", folder / "lock")


def test_export_replaces_no_pipe_and_writes_no_lock_under_a_bundles_name(source, folder):
    os.mkfifo(folder / "pipe")
    assert "not a regular file" in source.refuses("export", folder / "pipe", status=2)
    assert "--bundle" in source.refuses("export", folder / "stack.tar", status=2)
