"""Linux system calls that Python doesn't wrap."""

from __future__ import annotations

import ctypes
import os
import struct

libc = ctypes.CDLL(None, use_errno=True)

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
SIGKILL = 9
CLONE_NEWNS, CLONE_NEWUSER = 0x20000, 0x10000000
MS_NOSUID, MS_NODEV, MS_REC, MS_PRIVATE = 2, 4, 0x4000, 0x40000
MOUNT_SETATTR, AT_FDCWD, AT_RECURSIVE, MOUNT_ATTR_RDONLY = 442, -100, 0x8000, 1
CAPABILITY_VERSION_3 = 0x20080522
SCRATCH_OPTIONS = b"size=256m,nr_inodes=20000,mode=700"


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
    prctl(PR_SET_NO_NEW_PRIVS, 1)
    call("capset", ctypes.create_string_buffer(struct.pack("Ii", CAPABILITY_VERSION_3, 0)), bytes(24))


def make_private_mounts(scratch: str) -> bool:
    """A read-only view of everything, with a bounded scratch folder and `/dev/shm` of our own."""
    # Some systems allow the namespace and then refuse its use, which can't be undone. So try it in a child.
    trial = os.fork()
    if not trial:
        try:
            _enter_namespace(scratch)
            os._exit(0)
        finally:
            os._exit(1)
    if os.waitpid(trial, 0)[1]:
        return False
    _enter_namespace(scratch)
    return True


def _enter_namespace(scratch: str) -> None:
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
    for folder in ("/dev/shm", scratch):
        os.makedirs(folder, exist_ok=True)
        call("mount", b"tmpfs", os.fsencode(folder), b"tmpfs", MS_NOSUID | MS_NODEV, SCRATCH_OPTIONS)
