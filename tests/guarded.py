"""Arrays that lie against unreadable pages, so that one byte too far kills the process."""

import ctypes
import mmap

import numpy as np

_libc = ctypes.CDLL(None)
PAGE = mmap.PAGESIZE


def guarded(shape, strides, dtype, at_end, misaligned=False):
    """An array with these strides, in elements, that touches the guard at one of its ends."""
    dtype = np.dtype(dtype)
    reaches = [max(n - 1, 0) * s * dtype.itemsize for n, s in zip(shape, strides, strict=True)]
    nbytes = sum(map(abs, reaches)) + dtype.itemsize + misaligned
    usable = -(-nbytes // PAGE) * PAGE
    memory = np.frombuffer(mmap.mmap(-1, usable + 2 * PAGE), np.uint8)
    memory[:] = 0xFF  # NaN in every float type, so that reading a gap shows.
    for start in (0, PAGE + usable):
        assert not _libc.mprotect(
            ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(PAGE), 0
        )
    first = (usable - nbytes if at_end else misaligned) - sum(r for r in reaches if r < 0)
    return np.ndarray(
        shape, dtype, memory[PAGE:-PAGE], first, [s * dtype.itemsize for s in strides]
    )


def surroundings(array):
    """A copy of the usable memory around a guarded array, with its own entries blanked."""
    memory = array.base[PAGE:-PAGE]
    copy = memory.copy()
    offset = array.ctypes.data - memory.ctypes.data
    np.ndarray(array.shape, array.dtype, copy, offset, array.strides)[...] = 0
    return copy
