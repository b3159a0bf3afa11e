"""With this folder on PYTHONPATH, streamdet's modules see Python as it is on Windows.

They get copies of the system modules without the POSIX-only names, and with Windows' refusals.
Other packages get the real ones, since they know that they are on Linux.
"""

import builtins
import ctypes
import errno
import os
import re
import socket
import subprocess
import sys
import types
from functools import cache
from pathlib import Path

ABSENT_MODULES = {"fcntl", "grp", "posix", "pty", "pwd", "resource", "termios", "tty"}
ABSENT_NAMES = {
    "os": r"O_(NONBLOCK|CLOEXEC|NOFOLLOW|DIRECT\w*|SYNC|TMPFILE)|(pread|pwrite)v?|readv|writev"
    r"|fork\w*|killpg|get(e?[ug]id|pgid|pgrp|loadavg|priority)|set(sid|pgid|priority)|nice|mkfifo"
    r"|sched_\w+|posix_\w+|[gs]et_blocking|f?chown|fchmod|f?statvfs|sysconf|uname|sendfile|pipe2"
    r"|fdatasync|lockf|wait[34]?|waitid|WNOHANG|register_at_fork|memfd_create|eventfd",
    "signal": r"SIG(?!(ABRT|FPE|ILL|INT|SEGV|TERM|_IGN|_DFL)$)\w+|pthread_\w+|alarm|pause"
    r"|[gs]etitimer|sig(wait\w*|timedwait|pending|interrupt)",
    "socket": r"AF_UNIX|MSG_(DONTWAIT|NOSIGNAL|MORE)|SO_(REUSEPORT|RCVBUFFORCE)"
    r"|SOCK_NONBLOCK|CMSG\w+",
    "select": r"e?poll|E?POLL\w+|PIPE_BUF",
    "mmap": r"(MAP|PROT|MADV)_\w+",
    "time": r"clock_\w+|CLOCK_\w+|tzset",
}
NEW_PROCESS_GROUP = 0x200


class Popen(subprocess.Popen):
    def __init__(self, *arguments, creationflags=0, **options):
        posix_only = {"preexec_fn", "pass_fds", "process_group", "start_new_session"}
        if given := posix_only & options.keys():
            raise ValueError(f"{given} is not supported on Windows platforms")
        group = 0 if creationflags & NEW_PROCESS_GROUP else None
        super().__init__(*arguments, process_group=group, **options)

    def terminate(self):
        self.kill()  # TerminateProcess gives no notice


def select_sockets(select):
    def only_sockets(*arguments):
        if not all(isinstance(each, socket.socket) for group in arguments[:3] for each in group):
            raise OSError(errno.ENOTSOCK, "not a socket")
        return select(*arguments)

    return only_sockets


def load_library(name, *arguments):
    if name is None:
        raise TypeError("argument of type 'NoneType' is not iterable")
    return ctypes.CDLL(name, *arguments)


CHANGED = {
    "sys": lambda _: {"platform": "win32"},
    "os": lambda _: {"name": "nt"},
    "ctypes": lambda _: {"CDLL": load_library},
    "select": lambda real: {"select": select_sockets(real.select)},
    "subprocess": lambda _: {"Popen": Popen, "CREATE_NEW_PROCESS_GROUP": NEW_PROCESS_GROUP},
}


@cache
def as_on_windows(real):
    absent = ABSENT_NAMES.get(real.__name__, "")
    changed = CHANGED.get(real.__name__, lambda _: {})(real)

    class Module(types.ModuleType):
        def __getattr__(self, name):
            if re.fullmatch(absent, name):
                raise AttributeError(f"module {real.__name__!r} has no attribute {name!r}")
            return changed[name] if name in changed else getattr(real, name)

        def __setattr__(self, name, value):
            setattr(real, name, value)

    return Module(real.__name__)


def importing(name, globals=None, locals=None, fromlist=(), level=0, real=builtins.__import__):
    is_ours = str((globals or {}).get("__package__")).startswith("streamdet")
    if is_ours and name in ABSENT_MODULES:
        raise ModuleNotFoundError(f"No module named {name!r}")
    module = real(name, globals, locals, fromlist, level)
    return as_on_windows(module) if is_ours and name in {*ABSENT_NAMES, *CHANGED} else module


def refuse_to_move_open_files(event, arguments):
    if event in ("os.remove", "os.rename"):
        in_use = {os.path.realpath(link) for link in Path("/proc/self/fd").iterdir()}
        for path in arguments[: 1 + (event == "os.rename")]:
            if os.path.realpath(path) in in_use:
                raise PermissionError(errno.EACCES, "it is being used by another process", path)


builtins.__import__ = importing
sys.addaudithook(refuse_to_move_open_files)
