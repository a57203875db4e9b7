"""A Debian with systemd and no compiler, whose index is reached by name and over TLS."""

import contextlib
import hashlib
import platform
import shutil

from tests.support import rocm
from tests.support.daemon import UV, toml, wait_until
from tests.support.index import Index, make_tls
from tests.support.packages import wheel
from tests.system import container, release

PACKAGES = [
    "systemd-sysv",
    "dbus",
    "sudo",
    "passwd",
    "mount",
    "ca-certificates",
    "python3",
    "bubblewrap",
]
# Like sssd's and LDAP's, the module of extrausers is loaded by the machine's own glibc.
PACKAGES += ["libnss-extrausers", "dnsmasq-base"]
DEMO = '[component.demo]\nrequirements = ["demo"]\ntier = "validated"\ncheck = "import demo"\n'
DIRECTORY = {"passwd": "dana:x:5000:5000::/home/dana:/bin/sh\n", "group": "dana:x:5000:\n"}


def uv_wheel():
    """The real uv, under a version of its own."""
    stored = {"uv-9.9.data/scripts/uv": UV.read_bytes()}
    tag = f"py3-none-manylinux2014_{platform.machine()}"
    return wheel("uv", "9.9", files={}, tag=tag, stored=stored)


@contextlib.contextmanager
def booted(suite, *more_packages):
    """dana comes from a directory service and may use sudo. bob is a local user with no rights."""
    own = ["policykit-1", "python3-distutils"] if suite == "bullseye" else ["polkitd"]
    with container.copy_of(container.image_with([*PACKAGES, *own, *more_packages], suite)) as box:
        for name, text in DIRECTORY.items():
            box.write(f"/var/lib/extrausers/{name}", text)
        box.write(
            "/etc/nsswitch.conf",
            "passwd: files extrausers\ngroup: files extrausers\nhosts: files dns\n",
        )
        box.write("/etc/sudoers.d/dana", "Defaults !pam_acct_mgmt, !fqdn\ndana ALL=NOPASSWD: ALL\n")
        box.boot()
        box.python = box.run("python3", "-V").stdout.split()[1].rpartition(".")[0]
        box.run("useradd", "--create-home", "--user-group", "bob")
        box.run("install", "-d", "-o", "dana", "-g", "dana", "/home/dana")
        # As with systemd-resolved, the file is a link into /run.
        box.run("sh", "-c", "echo nameserver 127.0.0.1 >/run/resolv.conf")
        box.run("ln", "-sf", "/run/resolv.conf", "/etc/resolv.conf")
        box.run("dnsmasq", "--no-resolv", "--address=/index.test/127.0.0.1")

        tls, uv = make_tls(box.root / "srv"), uv_wheel()
        box.run("cp", "/srv/ca.pem", "/usr/local/share/ca-certificates/site.crt")
        box.run("update-ca-certificates")
        dists = [uv, wheel("demo", "1.0.0"), *rocm.pypi_packages()]
        box.index = box.on_its_network(lambda: Index(*dists, tls=tls))
        box.publisher = release.Publisher(box.index)
        box.settings = {"pypi_index": box.index.url.replace("127.0.0.1", "index.test")}
        pin = {"uv_version": "9.9", "uv_sha256": [hashlib.sha256(uv.data).hexdigest()]}
        box.catalog = toml({"packages": pin}) + DEMO
        with contextlib.closing(box.index):
            yield box


def configure(box, folder="/etc/mlstack"):
    box.write(f"{folder}/mlstackd.toml", toml(box.settings | box.publisher.settings))
    box.write(f"{folder}/catalog.d/site.toml", box.catalog)


def copy_in(box, file):
    shutil.copy(file, box.root / "srv")
    return f"/srv/{file.name}"


def demo_version(box, user="dana"):
    code = "import demo; print(demo.__version__)"
    return box.run("mlstack", "run", "python", "-c", code, user=user).stdout.strip()


def a_member_updates_polls_and_rolls_back(box, newer):
    """Leaves the version of demo as it was."""

    def active():
        name = "org.mlstack.Daemon1"
        words = ["get-property", name, "/org/mlstack/Daemon1", name, "ActiveGeneration"]
        return box.run("busctl", *words, user="bob").stdout

    before, version = active(), demo_version(box)
    box.index.add(wheel("demo", newer))
    refused = box.run("mlstack", "install", "-y", f"demo=={newer}", user="bob", status=2)
    assert "not authorized" in refused.stderr
    box.run("mlstack", "install", "-y", f"demo=={newer}", user="dana")
    assert demo_version(box) == newer
    wait_until(lambda: active() != before, 10)
    box.run("mlstack", "rollback", user="dana")
    assert demo_version(box, user="bob") == version
    wait_until(lambda: active() == before, 10)
