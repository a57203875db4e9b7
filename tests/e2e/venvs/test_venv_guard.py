"""Real pip and uv cannot bring CUDA into a venv over a ROCm stack, nor change the stack."""

import shutil

import pytest

from tests.e2e.venvs.test_venv import NOBODY, Venv, digest
from tests.support import sysroot
from tests.support.daemon import MLSTACK, PYTHON, UV
from tests.support.packages import wheel

TORCH = "2.14.0+rocm10.1.0"
PROJECT = '[project]\nname = "p"\nversion = "1"\nrequires-python = ">=3.10"\ndependencies = {}\n'


@pytest.fixture
def lab(start, serve, pypi):
    """A stack with torch and flash-attn from a channel that also owns apex."""
    daemon = start(sysroot.RX7900XTX)
    daemon.index = serve(
        wheel("torch", TORCH),
        wheel("flash-attn", "2.8.0+rocm10.1.0", ["torch"]),
        wheel("apex", "1.14.0+rocm10.1.0"),
    )
    owns = ["torch", "flash-attn", "apex"]
    daemon.table("channel.lab", rocm="10.1.0", index=daemon.index.url, owns=owns)
    daemon.table("runtimes", stack=[])
    daemon.component("base", "torch", "flash-attn")
    daemon.install("base", "--channel", "lab")
    pypi.add(
        wheel("flash-attn", "2.9.0"),
        wheel("apex", "0.9"),
        wheel("torchaudio", "2.11.1"),
        wheel("onnxruntime-gpu", "1.32.0"),
        wheel("jax-cuda12-plugin", "0.10"),
        wheel("nvidia-unheard-of-cu14", "1"),
        wheel("nvidia-ml-py", "13"),
        wheel("torchcodec", "0.16"),
        wheel("face", "1", ["onnxruntime-gpu", "jax-cuda12-plugin", "nvidia-unheard-of-cu14"]),
        wheel("voice", "1", ["torchaudio", "apex", "torchcodec"]),
        wheel("smallnet", "1", ["torch", "nvidia-ml-py"]),
        wheel("tiny", "1", files={"tiny.py": "main = print"}, scripts={"tiny": "tiny:main"}),
    )
    return daemon


@pytest.fixture
def venv(lab, pypi, folder):
    (folder / "home").mkdir()
    shutil.chown(folder / "home", 65534)
    venv = Venv(lab, folder / "home/.venv", pypi, NOBODY)
    venv.env |= {"UV_DEFAULT_INDEX": pypi.url, "UV_PYTHON_DOWNLOADS": "never"}
    venv.make()
    # The venv runs the client, which this user may not reach where it was built.
    shutil.copy(MLSTACK, folder / "mlstack")
    venv.env |= {"PATH": f"{folder}:{venv.env['PATH']}"}
    return venv


def installed(venv):
    return {path.name.split("-")[0] for path in venv.path.glob("lib/*/site-packages/*.dist-info")}


def refused(ran, *names):
    assert ran.returncode != 0 and "mlstack refuses" in ran.stderr, ran.stderr
    assert all(f"  {name} " in ran.stderr for name in names), ran.stderr


@pytest.mark.parametrize(("tool", "activated"), [("pip", False), ("uv", False), ("uv", True)])
def test_cuda_and_pypis_namesakes_are_refused_and_the_rest_installs(venv, tool, activated):
    def install(*words):
        return venv.install(tool, *words, activated=activated)

    # A first install that passes must not leave uv with an answer that it keeps.
    assert install("tiny", "smallnet").returncode == 0
    assert venv.call(venv.path / "bin/tiny").returncode == 0
    before = installed(venv)
    cuda = ["onnxruntime-gpu", "jax-cuda12-plugin", "nvidia-unheard-of-cu14"]
    refused(install("-q", "face", "voice"), *cuda, "torchaudio", "apex", "torchcodec")
    assert install("flash-attn>=2.9").returncode != 0
    assert installed(venv) == before
    venv.index = venv.daemon.index
    venv.env["UV_DEFAULT_INDEX"] = venv.index.url
    assert install("apex").returncode == 0


def test_a_refused_install_does_not_go_to_another_venv(venv):
    project = venv.path.parent / "project"
    assert venv.call(venv.uv, "venv", "--python", PYTHON, project / ".venv").returncode == 0
    refused(venv.call(venv.uv, "pip", "install", "face", activated=True, cwd=project))
    assert not list(project.rglob("*.dist-info"))


def test_constraints_of_the_users_own_and_pipes_do_not_get_around_it(venv):
    venv.env["PIP_CONSTRAINT"] = "/dev/null"
    refused(venv.install("pip", "flash-attn==2.9.0"), "flash-attn")
    refused(venv.install("uv", "-c", "/dev/null", "torch==2.16.0", activated=True), "torch")
    piped = venv.call("sh", "-c", f"echo face | {venv.uv} pip install -r -", activated=True)
    assert piped.returncode != 0 and "face" not in installed(venv)


def test_uv_projects_get_no_cuda_and_are_left_as_they_were(venv):
    home = venv.path.parent
    project = home / "pyproject.toml"

    def uv(*words, **options):
        return venv.call(venv.uv, *words, cwd=home, **options)

    project.write_text(PROJECT.format([]))
    shutil.chown(project, 65534)
    assert uv("add", "tiny").returncode == 0
    files = project.read_text(), (home / "uv.lock").read_text()
    refused(uv("add", "smallnet"), "torch", "nvidia-cublas")
    refused(uv("add", "--optional", "gpu", "face", activated=True), "onnxruntime-gpu")
    assert (project.read_text(), (home / "uv.lock").read_text()) == files

    project.write_text(PROJECT.format(["smallnet"]))
    refused(uv("sync"), "torch")
    refused(uv("run", "python", "-c", "pass", "--no-sync"), "torch")
    assert uv("pip", "install", "-r", "pyproject.toml").returncode == 0
    assert uv("run", "--no-sync", "python", "-c", "import smallnet, torch").returncode == 0

    # An exact sync removes what tells installers of the stack's packages. It comes back.
    project.write_text(PROJECT.format(["tiny"]))
    assert uv("sync").returncode == 0 and "torch" not in installed(venv)
    assert uv("pip", "install", "smallnet", activated=True).returncode == 0

    # Another project is not this venv's business.
    other = home / "other"
    other.mkdir()
    shutil.chown(other, 65534)
    (other / "pyproject.toml").write_text(PROJECT.format(["face"]))
    ran = venv.call("env", "-u", "UV_CONSTRAINT", venv.uv, "sync", cwd=other, activated=True)
    assert ran.returncode == 0, ran.stderr


def test_what_uv_remembers_of_an_earlier_venv_at_the_path_is_forgotten(venv):
    shutil.rmtree(venv.path)
    assert venv.call(venv.uv, "venv", "--python", PYTHON, venv.path).returncode == 0
    assert venv.install("uv", "tiny").returncode == 0
    shutil.rmtree(venv.path)
    venv.make(env=venv.env)
    refused(venv.install("uv", "face"), "onnxruntime-gpu")


def test_root_cannot_change_a_generation_with_pip_or_uv(lab, pypi, folder):
    generation = lab.current().resolve()
    before = digest(generation)
    (folder / "pyproject.toml").write_text(PROJECT.format(["tiny"]))
    env = {"HOME": str(folder), "UV_DEFAULT_INDEX": pypi.url, "PIP_INDEX_URL": pypi.url}
    options = {"env": {**env, "UV_BREAK_SYSTEM_PACKAGES": "1"}, "cwd": folder}
    lab.run("venv", folder / "other", env=env)
    assert TORCH in lab.run("run", "--", UV, "pip", "freeze", **options).stdout
    for words in [
        (UV, "pip", "install", "torch==2.16.0"),
        (UV, "pip", "uninstall", "torch"),
        (UV, "pip", "install", "--system", "--python", lab.current() / "bin/python", "tiny"),
        (UV, "sync", "--active"),
        (folder / "other/bin/pip", "--python", generation / "bin/python", "install", "tiny"),
    ]:
        process = lab.popen("run", "--", *words, **options)
        assert "mlstack venv DIR" in process.communicate()[1] and process.returncode != 0, words
    lab.run("run", "--", UV, "pip", "install", "--target", folder / "mine", "tiny", **options)
    lab.run("run", "--", UV, "sync", **options)
    assert digest(generation) == before
    lab.run("verify", "--enhanced")


def test_doctor_names_what_got_in_and_its_cure_works(venv):
    venv.smuggle("torch==2.16.0", "flash-attn", "onnxruntime-gpu", "nvidia-ml-py")
    version, warning = venv.python("import flash_attn; print(flash_attn.__version__)")
    assert version == "2.8.0+rocm10.1.0" and "flash-attn 2.9.0" in warning

    def findings():
        found = venv.daemon.doctor("--python", venv.path, **NOBODY)
        return {each["id"]: each for each in found if each["id"] != "kfd-permission"}

    found = findings()
    assert set(found) == {"stack-package-replaced", "cuda-only-package"}
    assert "torch 2.16.0" in found["stack-package-replaced"]["evidence"]
    assert found["cuda-only-package"]["fix"].endswith(" -y nvidia-cublas onnxruntime-gpu")
    venv.env |= venv.daemon.client_env | {"PATH": venv.env["PATH"]}
    for finding in found.values():
        for command in finding["commands"]:
            ran = venv.call("sh", "-c", command)
            assert ran.returncode == 0, ran.stderr
    assert findings() == {} and venv.torch() == (TORCH, "")
