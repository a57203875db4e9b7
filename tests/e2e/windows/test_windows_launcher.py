"""mlstack.exe under Wine. The stand-in for wsl.exe has this process run each Linux command."""

import json
import os
import re
import shutil
import socketserver
import struct
import subprocess
import sys
import threading

import pytest

from tests.support.daemon import BUILD, ROOT

LAUNCHER = BUILD / "bin/mlstack.exe"
# Debian's Wine has no preloader to reserve the addresses that Windows fixes. About one start in
# 6,000 would find its randomly placed heap on one of them, and exit with status 1.
WINE = ["setarch", "--addr-no-randomize", "wine"]
COMPILER = "x86_64-w64-mingw32-g++"
OWN_OPTIONS = re.compile(r'"[^"]*" (?:-d (\S+) )?(?:-u (\S+) )?--cd "([^"]*)" --exec ')
ECHO = f"exec {sys.executable} -c 'import json, sys; print(json.dumps(sys.argv[1:]))' \"$@\""


class Relay(socketserver.StreamRequestHandler):
    def field(self):
        return self.rfile.read(struct.unpack("<i", self.rfile.read(4))[0])

    def handle(self):
        line, words, utf8 = (self.field().decode("utf-16-le") for _ in range(3))
        words = words.split("\0")[:-1]
        distro, user, folder = OWN_OPTIONS.match(line).groups()
        call = {"distro": distro, "user": user, "folder": folder}
        call["command"] = words[words.index("--exec") + 1 :]
        errors, output, status = self.server.wsl.answer(call, self.field(), utf8 == "1")
        for field in (errors, output):
            self.wfile.write(struct.pack("<i", len(field)) + field)
        self.wfile.write(struct.pack("<i", status))


class Wsl:
    """Its distros have only the programs that a test gives them."""

    def __init__(self, prefix, programs, port):
        self.prefix, self.programs, self.port = prefix, programs, port
        self.distros, self.calls, self.warning = ["Ubuntu", "Lab"], [], ""
        self.knows_utf8 = True
        self.program("uname", "echo 6.6.87.2-microsoft-standard-WSL2")
        self.program("wslpath", "echo /mnt/c/")
        self.program("systemctl", "echo degraded; exit 1")
        self.program("mlstack", ECHO)

    def program(self, name, code):
        (self.programs / name).write_text(f"#!/bin/sh\n{code}\n")
        (self.programs / name).chmod(0o755)

    def answer(self, call, data, wants_utf8):
        encoding = "utf-8" if wants_utf8 and self.knows_utf8 else "utf-16-le"
        self.calls.append(call)
        name = call["distro"] or next(iter(self.distros), None)
        if name not in self.distros:
            message = "Keine Distribution verfügbar.\r\nFehlercode: Wsl/WSL_E_DISTRO_NOT_FOUND\r\n"
            return b"", message.encode(encoding), -1
        variables = {"PATH": str(self.programs), "WSL_DISTRO_NAME": name}
        done = subprocess.run(call["command"], input=data, env=variables, capture_output=True)
        return self.warning.encode(encoding) + done.stderr, done.stdout, done.returncode

    def run(self, *words, data=b"", **variables):
        return subprocess.run(
            [*WINE, LAUNCHER, *words],
            cwd=self.prefix / "drive_c/my wörk",
            env=wine_variables(self.prefix, WSL_STANDIN_PORT=str(self.port), **variables),
            input=data,
            capture_output=True,
            timeout=60,
        )

    def output(self, *words, **variables):
        done = self.run(*words, **variables)
        assert done.returncode == 0, done.stderr
        return done.stdout.decode()

    def received(self, *words):
        return json.loads(self.output(*words))

    def refusal(self, *words, **variables):
        done = self.run(*words, **variables)
        assert (done.returncode, done.stdout) == (2, b""), done.stderr
        assert b"\nhint: " in done.stderr
        assert not any(call["command"][0] != "/bin/sh" for call in self.calls)
        return done.stderr.decode()


def wine_variables(prefix, **more):
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(prefix),
        "LC_ALL": "C.UTF-8",
        "WINEPREFIX": str(prefix),
        "WINEDEBUG": "-all",
        # These would offer downloads, and write desktop menus.
        "WINEDLLOVERRIDES": "mscoree,mshtml,winemenubuilder.exe=",
        **more,
    }


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    if not (shutil.which("wine") and shutil.which(COMPILER)):
        pytest.skip("needs Wine and MinGW")
    prefix = tmp_path_factory.mktemp("wine")
    # Wine's services outlive the program that starts them, and would hold its pipes open.
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    quiet["env"] = wine_variables(prefix)
    subprocess.run(["wineserver", "-p"], check=True, **quiet)
    try:
        subprocess.run([*WINE, "wineboot", "--init"], check=True, timeout=300, **quiet)
        source = ROOT / "tests/standins/wsl_standin.cc"
        flags = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-municode", "-static"]
        standin = prefix / "drive_c/windows/system32/wsl.exe"
        subprocess.run([COMPILER, *flags, source, "-lws2_32", "-o", standin], check=True)
        (prefix / "drive_c/my wörk/src").mkdir(parents=True)
        yield prefix
    finally:
        # The server of this prefix, and no other.
        subprocess.run(["wineserver", "-k"], **quiet)
        subprocess.run(["wineserver", "-w"], **quiet)
        shutil.rmtree(prefix)


@pytest.fixture
def wsl(prefix, folder):
    with socketserver.TCPServer(("127.0.0.1", 0), Relay) as server:
        server.wsl = Wsl(prefix, folder, server.server_address[1])
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server.wsl
        server.shutdown()


def test_arguments_arrive_exactly_as_given(wsl):
    words = [
        "run",
        "--",
        "",
        "a b",
        'say "hi"',
        'a\\"b',
        "two words\\",
        "\t",
        "a\nb",
        "$(id); `id`",
    ]
    words += ["%PATH%", "*", "a&b|c", "模型😀", r"print('a\n')", r"\d+", r"\\w", "\\", "C:", "-"]
    assert wsl.received(*words) == words
    assert wsl.calls[-1] == {
        "distro": None,
        "user": None,
        "folder": "C:\\my wörk",
        "command": ["mlstack", *words],
    }


def test_streams_and_the_exit_status_are_passed_on(wsl):
    wsl.program("mlstack", "/bin/cat; echo trouble >&2; exit 37")
    data = bytes(range(256)) * 500
    done = wsl.run("run", "cat", data=data)
    assert (done.returncode, done.stdout, done.stderr) == (37, data, b"trouble\n")


def test_the_variable_chooses_the_distro(wsl):
    wsl.output("status", MLSTACK_WSL_DISTRO="Lab")
    assert {call["distro"] for call in wsl.calls} == {"Lab"}
    assert (
        wsl.output("wsl-path", "/etc", MLSTACK_WSL_DISTRO="Lab") == "\\\\wsl.localhost\\Lab\\etc\n"
    )


def test_windows_paths_in_arguments_are_translated(wsl):
    paths = {
        r"C:\Users\Zoë M\a.toml": "/mnt/c/Users/Zoë M/a.toml",
        "d:/data": "/mnt/d/data",
        "E:\\": "/mnt/e/",
        r"\\?\C:\long": "/mnt/c/long",
        r"new\a.toml": "new/a.toml",
        r"..\a": "../a",
        r"\top\a": "/mnt/c/top/a",
        r"--output=C:\a=b": "--output=/mnt/c/a=b",
        r"-oC:\x": "-o/mnt/c/x",
        r"\\wsl$\Ubuntu\home\me": "/home/me",
        r"\\WSL.localhost\ubuntu": "/",
        r"\\?\UNC\wsl$\Ubuntu\etc": "/etc",
        r"/home/odd\name": r"/home/odd\name",
        "https://example.invalid/a": "https://example.invalid/a",
    }
    assert wsl.received("import", *paths) == ["import", *paths.values()]


def test_a_relative_path_for_another_program_must_begin_with_what_exists(wsl):
    given = ["--stack", "a", "run", r"src\train.py", r"--out=.\new", r"one\ntwo", r"C:\x"]
    assert wsl.received(*given)[3:] == ["src/train.py", "--out=./new", r"one\ntwo", "/mnt/c/x"]


@pytest.mark.parametrize("path", [r"\\wsl$\Lab\home\a", r"\\server\Ubuntu\a"])
def test_a_path_that_the_distro_cannot_reach_is_refused(wsl, path):
    assert f"Ubuntu cannot reach {path}" in wsl.refusal("import", path)


@pytest.mark.parametrize(
    ("drive", "linux", "windows"),
    [
        ("/mnt/c/", "/mnt/c/Zoë M/a", r"C:\Zoë M\a"),
        ("/mnt/c/", "/mnt/cdrom/a", r"\\wsl.localhost\Ubuntu\mnt\cdrom\a"),
        ("/mnt/c/", "/tmp/12:30", "\\\\wsl.localhost\\Ubuntu\\tmp\\12\uf03a30"),
        ("/mnt/c/", "a/b", r"a\b"),
        ("/c/", "/d/a", r"D:\a"),
    ],
)
def test_wsl_path_translates_both_ways(wsl, drive, linux, windows):
    wsl.program("wslpath", f"echo {drive}")
    assert wsl.output("wsl-path", linux) == f"{windows}\n"
    assert wsl.output("wsl-path", windows) == f"{linux}\n"


def test_only_a_path_for_a_person_is_shown_as_windows_has_it(wsl):
    wsl.program("mlstack", "echo '/home/zoë/a b.html'; exit 1")
    for words in (["report"], ["--stack", "run", "report"], ["app", "comfyui", "--unit"]):
        done = wsl.run(*words)
        assert done.stdout.decode() == "\\\\wsl.localhost\\Ubuntu\\home\\zoë\\a b.html\n"
        assert done.returncode == 1
    for words in (["report", "--json"], ["run", "report"], ["app", "comfyui", "--", "--unit"]):
        assert wsl.run(*words).stdout.decode() == "/home/zoë/a b.html\n"


@pytest.mark.parametrize("verb", ["start", "stop"])
def test_the_service_and_its_socket_are_driven_as_root(wsl, verb):
    wsl.program("systemctl", "echo running")
    wsl.output("service", verb)
    assert wsl.calls[-1]["command"] == ["systemctl", verb, "mlstackd.socket", "mlstackd.service"]
    assert wsl.calls[-1]["user"] == "root"
    wsl.program("systemctl", "echo running; echo Job failed >&2; exit 5")
    done = wsl.run("service", verb)
    assert done.returncode == 1
    assert b"Job failed" in done.stderr and b"journalctl" in done.stderr


@pytest.mark.parametrize(
    ("socket", "service", "status"),
    [("active", "inactive", 0), ("inactive", "inactive", 1), ("active", "failed", 1)],
)
def test_service_status_tells_whether_a_command_would_be_answered(wsl, socket, service, status):
    wsl.program("systemctl", f"echo {socket}; echo {service}")
    done = wsl.run("service", "status")
    assert done.stdout.decode() == f"mlstackd in Ubuntu: service {service}, socket {socket}\n"
    assert done.returncode == status


@pytest.mark.parametrize("words", [["service"], ["service", "mask"], ["wsl-path", "a", "b"]])
def test_its_own_commands_refuse_other_arguments(wsl, words):
    assert f"{words[0]} needs one" in wsl.refusal(*words)


def test_help_names_its_own_commands_before_those_of_the_distro(wsl):
    assert re.search(r'(?s)service start.*wsl-path.*\["--help"\]', wsl.output("--help"))


def test_a_wsl_exe_in_the_current_folder_is_not_used(wsl, prefix):
    real, planted = prefix / "drive_c/windows/system32/wsl.exe", prefix / "drive_c/my wörk/wsl.exe"
    real.rename(planted)
    try:
        assert "WSL is not installed" in wsl.refusal("status", WINEPATH=".")
        assert not wsl.calls
    finally:
        planted.rename(real)


@pytest.mark.parametrize(("knows_utf8", "word"), [(True, "verfügbar.\n"), (False, "verf")])
def test_without_a_distro_the_message_of_wsl_is_readable(wsl, knows_utf8, word):
    wsl.distros, wsl.knows_utf8 = [], knows_utf8
    message = wsl.refusal("status")
    assert f"Keine Distribution {word}" in message and "wsl --install" in message


def test_a_wrong_distro_name_is_blamed_on_the_variable(wsl):
    for name in ("Nope", "Lab --exec id"):
        message = wsl.refusal("status", MLSTACK_WSL_DISTRO=name)
        assert name in message and "MLSTACK_WSL_DISTRO" in message


@pytest.mark.parametrize(
    ("program", "code", "advice"),
    [
        ("uname", "echo 4.4.0-22621-Microsoft", "wsl --set-version Ubuntu 2"),
        ("systemctl", "echo offline; exit 1", "systemd=true"),
        ("systemctl", None, "systemd=true"),
        ("mlstack", None, "mlstack is not installed in Ubuntu"),
    ],
)
def test_a_distro_that_is_not_ready_gets_advice(wsl, program, code, advice):
    wsl.warning = "wsl: A localhost proxy configuration was detected.\r\n"
    wsl.program(program, code) if code else (wsl.programs / program).unlink()
    assert advice in wsl.refusal("status")
    assert advice in wsl.refusal("service", "start")
