"""Keeps the C library from handing each update's memory back to the system, to be faulted in again by the next."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From malloc.h.


def keep_freed_memory() -> None:
    """glibc maps each large block afresh, and unmaps it when it is freed. This lasts as long as the process."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)
