"""Linux system calls that Python doesn't wrap."""

from __future__ import annotations

import ctypes
import os
import socket
import struct

libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
SIGKILL = 9
CLONE_NEWNS, CLONE_NEWUSER, CLONE_NEWNET = 0x20000, 0x10000000, 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
MS_NOSUID, MS_NODEV, MS_REC, MS_PRIVATE = 2, 4, 0x4000, 0x40000
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
CAPABILITY_VERSION_3 = 0x20080522
BYTES_A_FILE = 13_000


def call(function: str, *arguments: object) -> int:
    widened = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    result: int = getattr(libc, function)(*widened)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{function}: {os.strerror(number)}")
    return result


def prctl(option: int, *arguments: object) -> None:
    call("prctl", option, *arguments, *[0] * (4 - len(arguments)))


def die_with_parent() -> None:
    libc.prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0)


def drop_privileges() -> None:
    """Leaves root with no more power than the owner of root's files."""
    call("capset", ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0)), bytes(24))


def make_private_mounts(scratch: str, size: int) -> bool:
    """A read-only view of everything, with a bounded scratch folder and `/dev/shm` of our own."""
    # Some systems allow the namespace and then refuse its use, which can't be undone. So try it in a child.
    trial = os.fork()
    if not trial:
        try:
            _enter_namespace(scratch, size)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1]:
        return False
    _enter_namespace(scratch, size)
    return True


def make_private_network() -> bool:
    """Loopback alone, on which a project's tests may serve and call each other."""
    try:
        call("unshare", CLONE_NEWNET)
        with socket.socket() as handle:
            call(
                "ioctl",
                handle.fileno(),
                SIOCSIFFLAGS,
                ctypes.create_string_buffer(struct.pack("16sH22x", b"lo", IFF_UP)),
            )
    except OSError:
        return False
    return True


def _enter_namespace(scratch: str, size: int) -> None:
    user, group = os.geteuid(), os.getegid()
    call("unshare", CLONE_NEWUSER | CLONE_NEWNS)
    for name, text in (
        ("setgroups", "deny"),
        ("uid_map", f"{user} {user} 1"),
        ("gid_map", f"{group} {group} 1"),
    ):
        with open(f"/proc/self/{name}", "w") as file:
            file.write(text)
    call("mount", None, b"/", None, MS_REC | MS_PRIVATE, None)
    read_only = struct.pack("QQQQ", MOUNT_ATTR_RDONLY, 0, 0, 0)
    call("syscall", MOUNT_SETATTR, AT_FDCWD, b"/", AT_RECURSIVE, read_only, len(read_only))
    options = f"size={size},nr_inodes={size // BYTES_A_FILE},mode=700".encode()
    for folder in ("/dev/shm", scratch):
        os.makedirs(folder, exist_ok=True)
        call("mount", b"tmpfs", os.fsencode(folder), b"tmpfs", MS_NOSUID | MS_NODEV, options)
