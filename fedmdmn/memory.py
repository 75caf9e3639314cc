"""Have glibc reuse freed activations, not return them: page faults can cost a third of a step."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

_BLOCK = 2**25 - 2**16
"""Bytes: nearly the most that glibc will come to take from its heap, and not map apart."""


@cache
def _on_glibc() -> bool:
    return platform.libc_ver()[0] == "glibc"


def keep_freed_memory() -> None:
    """For good, in a process that is ours: the command and its workers."""
    if _on_glibc():
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**27)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)


def return_freed_memory() -> None:
    if _on_glibc():
        ctypes.CDLL(None).malloc_trim(0)


@contextmanager
def reusing_freed_memory() -> Iterator[None]:
    """For a while, in a caller's process, whose allocator's settings could not be put back.

    The heap shrinks only from its top, so a block that is held there keeps the room below it. No
    block is written to, so none takes up memory.
    """
    import numpy as np

    np.empty(_BLOCK, np.uint8)  # once it has freed one of this size, glibc takes them from the heap
    top = [np.empty(_BLOCK, np.uint8) for _ in range(6)][-1]
    try:
        yield
    finally:
        del top
        return_freed_memory()
