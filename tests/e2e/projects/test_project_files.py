"""`mlstack sync` reads each kind of dependency file, and says what is wrong with a broken one."""

import hashlib

import pytest

from tests.support.packages import Dist, wheel
from tests.support.projects import BUILD_SYSTEM
from tests.support.rocm import PYTHON_SERIES

HEAD = '[project]\nname = "demo"\nversion = "1"\n'


def added(result):
    return {each["name"]: each["to"] for each in result["venv_changes"]}


def package(name, requires=()):
    table = f'[project]\nname = "{name}"\nversion = "1"\ndependencies = {list(requires)}\n'
    return {"pyproject.toml": table + BUILD_SYSTEM, f"{name}.py": ""}


def test_requirements_with_includes_constraints_indexes_urls_git_and_folders(lab, serve, forge):
    inhouse = serve(wheel("inhouse", "1"), wheel("direct", "1"))
    inhouse.add(Dist("remote", "remote.txt", b"tiny<3"))
    inhouse.login = "me:secret"
    forge.commit("tool", package("tool", ["xformers"]))
    with_login = inhouse.origin.replace("://", "://me:${TOKEN}@")
    main = f"""-r more/base.txt
-c pins.txt --extra-index-url {with_login}/simple
inhouse \\
   >=1  # ours
direct @ {with_login}/files/direct-1-py3-none-any.whl
git+{forge.url("tool")}@main
-e ./local
-c {with_login}/files/remote.txt
flash_attn @ file:///home/author/flash_attn-2.7.4+cu12-cp311-cp311-linux_x86_64.whl
tiny @ file:///croot/tiny_1700000000/work
pkg_resources==0.0.0
windows-only; sys_platform == "win32"
https://example.invalid/nunchaku-1.0%2Bcu128-cp311-cp311-linux_x86_64.whl
"""
    files = {
        "requirements.txt": main,
        "more/base.txt": "-r inner.txt",
        "more/inner.txt": "Plain",
        "pins.txt": "plain<2\nother==1.0\nnvidia-cublas==1",
    }
    project = lab.project(
        files | {f"local/{name}": text for name, text in package("local").items()}
    )
    result = project.sync("--without", "flash-attn", env={"TOKEN": "secret"})
    assert project.own() == {
        "plain": "1.5",
        "inhouse": "1",
        "direct": "1",
        "tool": "1",
        "local": "1",
        "tiny": "2",
    }
    assert result["actions"] == {
        "xformers": "drop",
        "nunchaku": "unavailable",
        "flash-attn": "drop",
        "pkg-resources": "drop",
    }
    assert "secret" not in (project.venv / "mlstack-project.json").read_text()
    project.write({"pins.txt": "plain<2"})
    assert not project.sync("--without", "flash-attn", env={"TOKEN": "secret"})["changed"]


def test_pyproject_with_extras_groups_sources_and_overrides(lab, serve):
    own = serve(wheel("plain", "0.5"), wheel("other", "9"))
    text = (
        HEAD
        + f"""dependencies = ["plain", "torch", "clash"]
[project.optional-dependencies]
Fast = ["demo[base]", "faiss-gpu"]
base = ["other"]
unused = ["tensorrt"]
[dependency-groups]
lint = [{{ include-group = "core" }}]
core = ["numpy==1.26.4"]
[tool.uv]
override-dependencies = ["tiny==1"]
index = [
  {{ name = "ours", url = "{own.url}", explicit = true }},
  {{ name = "cuda", url = "https://example.invalid/whl/cu128" }},
]
sources.plain = {{ index = "ours" }}
sources.torch = [{{ index = "cuda", marker = "sys_platform == 'linux'" }}]
"""
    )
    lab.pypi.add(wheel("clash", "1", ["tiny>=2"]))
    project = lab.project({"pyproject.toml": text})
    assert added(project.plan()) == {"plain": "0.5", "clash": "1", "tiny": "1"}
    more = added(project.plan("--extra", "fast", "--group", "lint"))
    assert {"other": "2.0", "faiss-cpu": "1.13.0", "numpy": "1.26.4"}.items() <= more.items()
    assert "its extras are base, fast, unused" in project.refuses("--extra", "nope")


def test_each_tool_keeps_its_own_order_of_indexes(lab, serve):
    own = serve(wheel("plain", "0.5"), wheel("inhouse", "1"))

    def plan(files, **options):
        return added(lab.project(files).plan(**options))

    extra = f"--extra-index-url {own.url}\n"
    assert plan({"requirements.txt": extra + "plain==1.5"}) == {"plain": "1.5"}
    pip = {"PIP_EXTRA_INDEX_URL": own.url}
    assert plan({"requirements.txt": "plain"}, env=pip) == {"plain": "0.5"}
    settings = f'[[index]]\nurl = "{own.url}"'
    assert plan({"requirements.txt": "plain", "uv.toml": settings}) == {"plain": "0.5"}
    poetry = f'''[tool.poetry]
dependencies.plain = "*"
source = [{{ name = "ours", url = "{own.url}", priority = "supplemental" }}]
'''
    assert plan({"pyproject.toml": poetry}) == {"plain": "2.0"}
    assert plan({"pyproject.toml": poetry.replace("plain", "inhouse")}) == {"inhouse": "1"}

    workspace = f'[tool.uv]\nworkspace.members = ["*/uv"]\nindex = [{{ url = "{own.url}" }}]'
    shared = lab.project({"pyproject.toml": workspace})
    assert plan({"requirements.txt": "plain"}, env={"TMPDIR": str(shared.path)}) == {"plain": "2.0"}
    own.login = "me:secret"
    assert "error" in lab.project({"requirements.txt": extra + "plain==1.5"}).plan(status=1)


def test_a_member_of_a_uv_workspace_has_its_roots_sources_and_lock(lab):
    root = '[tool.uv]\nworkspace.members = ["parts/*"]\nsources.b.workspace = true\n'
    files = {
        "pyproject.toml": root,
        "uv.lock": 'version = 1\n[[package]]\nname = "plain"\nversion = "1.5"\n',
    }
    for name, needs in {"a": ["b"], "b": ["plain"]}.items():
        files |= {f"parts/{name}/{file}": text for file, text in package(name, needs).items()}
    assert added(lab.project(files).plan("parts/a")) == {"a": "1", "b": "", "plain": "1.5"}


def test_hashes_hold_for_every_package_that_is_installed_as_it_was_pinned(lab):
    wrong = " --hash=sha256:" + "0" * 64
    lab.pypi.add(wheel("nvidia-ml-py", "12"))
    project = lab.project({"requirements.txt": "nvidia-ml-py==12" + wrong})
    assert "Hash mismatch" in project.refuses(status=1)
    project.write({"requirements.txt": "plain==1.0+cu124" + wrong})
    assert project.sync()["actions"] == {"plain": "replace"}


def test_poetrys_tables_and_lock(lab):
    text = """[tool.poetry]
name = "demo"
package-mode = false
extras = { more = ["tiny"] }
group.dev.dependencies.numpy = "~1.26"
[tool.poetry.dependencies]
python = "^3.10"
plain = "^1.0"
other = "*"
tiny = { version = "<3", optional = true }
torch = { version = "2.15.0+cu128", source = "cuda" }
absent = { version = "*", python = "<3.9" }
[[tool.poetry.source]]
name = "cuda"
url = "https://example.invalid/whl/cu128"
"""
    lock = '[[package]]\nname = "other"\nversion = "1.0"\n'
    project = lab.project({"pyproject.toml": text, "poetry.lock": lock})
    result = project.plan("--extra", "more", "--group", "dev")
    assert added(result) == {"plain": "1.5", "other": "1.0", "tiny": "2", "numpy": "1.26.4"}
    assert result["actions"] == {"torch": "replace"}


@pytest.mark.parametrize("name", ["uv.lock", "pylock.toml"])
def test_a_lock_that_uv_wrote_keeps_its_versions_commits_and_hashes(lab, serve, forge, name):
    index = serve(*lab.pypi._files.values(), wheel("moves", "1"))
    commit = forge.commit("tool", package("tool"))
    needs = ["smallnet", "moves", f"tool @ git+{forge.url('tool')}"]
    text = f'requires-python = ">=3.11"\ndependencies = {needs}\n'
    project = lab.project({"pyproject.toml": HEAD + text})
    project.env["UV_DEFAULT_INDEX"] = index.url
    project.run("run", "--stack", "default", "uv", "export", "-q", "-o", "pylock.toml")
    (project.path / ("pylock.toml" if name == "uv.lock" else "uv.lock")).unlink()
    index.add(wheel("moves", "2"), wheel("moves", "1", files={"moves.py": "tampered"}))
    forge.commit("tool", {"tool.py": "raise SystemExit"})
    assert "Hash mismatch" in project.refuses(status=1)

    index.add(honest := wheel("moves", "1"))
    locked = (project.path / name).read_text()
    old = locked[locked.index("moves-1-py3") :].partition("sha256")[2].lstrip(':= "')[:64]
    project.write({name: locked.replace(old, hashlib.sha256(honest.data).hexdigest())})
    result = project.sync(env={"UV_CACHE_DIR": str(project.home / "fresh")})
    assert name in result["files"] and project.own() == {"smallnet": "1", "moves": "1", "tool": "1"}
    assert {"torch": "relax", "nvidia-cublas": "drop"}.items() <= result["actions"].items()
    assert commit in next(project.venv.rglob("tool-1.dist-info/direct_url.json")).read_text()


def test_a_conda_environment_becomes_wheels(lab):
    text = f"""name: demo
channels: [pytorch, nvidia]
dependencies:
  - python={PYTHON_SERIES}.5
  - pytorch::pytorch=2.15.0=py3.11_cuda12.4_0
  - pytorch-cuda=12.4
  - ffmpeg
  - _libgcc_mutex=0.1=main
  - libcst
  - numpy=1.26
  - plain >=1,<2
  - other=1.7
  - only-on-conda
  - pip:
    - -r file:extra.txt
"""
    lab.pypi.add(wheel("libcst", "1"))
    result = lab.project({"environment.yml": text, "extra.txt": "tiny==1"}).plan()
    assert added(result) == {
        "numpy": "1.26.4",
        "plain": "1.5",
        "other": "2.0",
        "tiny": "1",
        "libcst": "1",
    }
    assert result["actions"] == {"other": "relax", "only-on-conda": "unavailable"}
    assert "pytorch-cuda, ffmpeg" in result["notices"][0]


@pytest.mark.parametrize(
    ("files", "chosen", "packages"),
    [
        (
            {
                "requirements.txt": "plain\nxformers",
                "requirements-rocm.txt": "plain==1.0",
                "requirements-rocm-windows.txt": "x",
            },
            ["requirements-rocm.txt"],
            {"plain": "1.0"},
        ),
        (
            {"requirements.txt": "plain\nother\ntorch==2.6.0", "requirements_amd.txt": "torch"},
            ["requirements_amd.txt", "requirements.txt"],
            {"plain": "2.0", "other": "2.0"},
        ),
        (
            {
                "pyproject.toml": HEAD
                + 'optional-dependencies = { rocm = ["plain"], cuda = ["other"] }'
            },
            ["pyproject.toml"],
            {"plain": "2.0"},
        ),
        (
            {"pyproject.toml": HEAD + 'dependencies = ["plain"]', "requirements.txt": "plain<2"},
            ["pyproject.toml", "requirements.txt"],
            {"plain": "1.5"},
        ),
        (
            {
                "pyproject.toml": "[tool.ruff]",
                "Requirements.TXT": "\ufeffplain==1.0 \r\n".encode("utf-16-le"),
                "requirements-dev.txt": "x",
            },
            ["Requirements.TXT"],
            {"plain": "1.0"},
        ),
        (
            {
                "pyproject.toml": HEAD
                + 'dynamic = ["dependencies"]\n'
                + BUILD_SYSTEM
                + '[tool.setuptools.dynamic]\ndependencies.file = ["requirements.txt"]',
                "requirements.txt": "plain",
            },
            ["pyproject.toml", "requirements.txt"],
            {"plain": "2.0", "demo": ""},
        ),
        (
            {
                "setup.py": "from setuptools import setup\n"
                "setup(name='old', install_requires=['plain'])"
            },
            ["setup.py"],
            {"plain": "2.0", "old": ""},
        ),
    ],
)
def test_the_right_file_is_chosen(lab, files, chosen, packages):
    project = lab.project(files)
    before = project.snapshot()
    result = project.plan()
    assert (result["files"], added(result)) == (chosen, packages)
    assert "relax" not in result["actions"].values() and project.snapshot() == before


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"README.md": ""}, "has no requirements.txt"),
        (
            {"requirements-a.txt": "", "requirements-b.txt": ""},
            "could be meant: requirements-a.txt, requirements-b.txt",
        ),
        (
            {"requirements.txt": "plain\n\ntorch=2.1"},
            "requirements.txt:3: `torch=2.1` is not a requirement",
        ),
        ({"requirements.txt": "--bogus"}, "requirements.txt:1: `--bogus` is no option"),
        (
            {"requirements.txt": "-r a.txt", "a.txt": "\n-r ./requirements.txt"},
            "a.txt:2: a cycle of -r: requirements.txt -> a.txt -> requirements.txt",
        ),
        ({"requirements.txt": "-r gone.txt"}, "requirements.txt:1: gone.txt does not exist"),
        ({"requirements.txt": "-r /dev/zero"}, "/dev/zero is not a file of at most 32 MiB"),
        (
            {"pyproject.toml": HEAD + "dependencies = [\n'a' 'b']"},
            "pyproject.toml:5: not valid TOML",
        ),
        (
            {"pyproject.toml": HEAD + "dependencies = [\n'torch >> 1']"},
            "pyproject.toml:5: `torch >> 1`",
        ),
        ({"pyproject.toml": HEAD + "dependencies = 'torch'"}, "must be a list of strings"),
        ({"pyproject.toml": HEAD, "uv.lock": "version = 2"}, "uv.lock has the format 2"),
        ({"pylock.toml": ""}, "pylock.toml is empty"),
        ({"pyproject.toml": HEAD + "dependencies = ["}, "pyproject.toml:4: not valid TOML"),
        ({"pylock.toml": "lock-version = '1.0'\n[[packages]]"}, "lacks the key 'name'"),
        ({"environment.yml": "dependencies:\n  - a\n b: ["}, "environment.yml:3: not valid YAML"),
    ],
)
def test_bad_input_is_named_and_nothing_is_made(lab, files, message):
    assert message in lab.project(files).refuses()
