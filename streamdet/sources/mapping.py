"""Map part of a file into memory, and survive if the file is then cut.

Touching a mapped page that the file no longer holds raises SIGBUS, which ends the process. Copying
the file instead costs the detector a sixth of its speed. So a handler puts zeros in place of the
window and marks it as lost, and its reader reports that. Windows lets no one cut a mapped file.
"""

import ctypes
import mmap
import signal
import sys
import threading
import weakref
from functools import cache
from typing import Any

import numpy as np

from streamdet.stream import Array

_MAP_FIXED = 0x10  # on Linux, macOS and the BSDs


class Window(mmap.mmap):
    """Mapped bytes of a file. The map goes when the last view of it does."""

    address: int
    end: int  # the offset in the file after its last byte
    failed_in: set[int]  # the threads that touched it after its pages were gone


_windows: list[weakref.ref[Window]] = []


def map_window(descriptor: int, offset: int, size: int) -> tuple[Window, Array]:
    """A window, and these bytes within it. They are the file's only while it has not failed."""
    skip = offset % mmap.ALLOCATIONGRANULARITY
    # A private map is writable, so kernels need no second build for read-only arrays.
    # Populating it ahead is slower than the system's own faults, which map in bulk.
    window = Window(descriptor, skip + size, access=mmap.ACCESS_COPY, offset=offset - skip)
    pages = np.frombuffer(window, np.uint8)
    window.address, window.end, window.failed_in = pages.ctypes.data, offset + size, set()
    if sys.platform != "win32":
        _windows.append(weakref.ref(window, _windows.remove))
        _guard().install()
    return window, pages[skip:]


def _is_cut(window: Window) -> bool:
    try:
        return window.size() < window.end
    except OSError:
        return True


if sys.platform != "win32":

    class _Guard:
        """The handler of SIGBUS. The signal module's own handlers run too late."""

        def __init__(self) -> None:
            address, number = ctypes.c_void_p, ctypes.c_int
            libc = ctypes.CDLL(None)
            self._signal, self._mmap = libc.signal, libc.mmap
            self._signal.argtypes, self._signal.restype = (number, address), address
            self._mmap.argtypes = (address, ctypes.c_size_t, number, number, number, ctypes.c_long)
            self._handler = ctypes.CFUNCTYPE(None, number)(self._handle)
            self._previous: Any = None

        def install(self) -> None:
            ours = ctypes.cast(self._handler, ctypes.c_void_p).value
            if (previous := self._signal(signal.SIGBUS, ours)) != ours:
                self._previous = previous

        def _handle(self, number: int) -> None:
            """When this returns, the instruction that failed runs again."""
            thread = threading.get_ident()
            alive = (reference() for reference in _windows.copy())
            suspects = [each for each in alive if each is not None and thread not in each.failed_in]
            if not suspects:
                # The fault is not in a window, so it goes to whoever handled it before.
                self._signal(number, self._previous)
                signal.raise_signal(number)
            # If no file has shrunk, a disk has failed, and any window may lie on it.
            for window in [each for each in suspects if _is_cut(each)] or suspects:
                window.failed_in.add(thread)
                access = mmap.PROT_READ | mmap.PROT_WRITE
                flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
                self._mmap(window.address, len(window), access, flags, -1, 0)

    _guard = cache(_Guard)
