"""Gives the calling thread a private /run and a network with only loopback.

Stored files hold absolute paths and URLs, and hashes of both. In a private namespace each test
can use the very paths and ports of the recording, so no stored byte has to be rewritten.
"""

import contextlib
import ctypes
import fcntl
import os
import socket
import struct
import subprocess

# From Linux's sched.h, sockios.h and if.h. Python has os.unshare only from 3.12 on.
CLONE_FS, CLONE_NEWNS, CLONE_NEWNET = 0x200, 0x20000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 0x1


def call_libc(function, *args):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*args) != 0:
        error = ctypes.get_errno()
        raise OSError(error, f"{function}: {os.strerror(error)}")


def mount(*args):
    subprocess.run(["mount", "--no-mtab", *args], check=True)


@contextlib.contextmanager
def private_run_and_network():
    """Processes and threads that are started inside the block share its namespaces."""
    with (
        contextlib.chdir("."),
        open("/proc/thread-self/ns/mnt") as mounts,
        open("/proc/thread-self/ns/net") as network,
    ):
        call_libc("unshare", CLONE_NEWNS | CLONE_NEWNET)
        try:
            mount("--make-rprivate", "/")
            mount("-t", "tmpfs", "-o", "mode=755", "none", "/run")
            with socket.socket() as control:
                fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield
        finally:
            # setns refuses a thread that still shares its root folder with another thread.
            call_libc("unshare", CLONE_FS)
            call_libc("setns", mounts.fileno(), CLONE_NEWNS)
            call_libc("setns", network.fileno(), CLONE_NEWNET)
