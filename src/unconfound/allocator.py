"""What the C allocator does with freed memory."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # glibc's numbers for these options


def keep_freed_memory() -> None:
    """glibc hands each step's tensors back to the system, then pays page faults for new ones.

    Keeping them saves a fifth of the CPU time of a small CNN's training step. The setting lasts,
    so it is for processes that are ours: the command line and benchmark workers.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(_TRIM_THRESHOLD, 256 * 2**20)


def release_freed_memory() -> None:
    """Before new work of another kind: what other threads have freed, this one cannot reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
