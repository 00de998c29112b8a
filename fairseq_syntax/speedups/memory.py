"""Settings of glibc's allocator for a process that makes and frees thousands of tensors a second."""

import ctypes
import mmap
import platform
from functools import cache

_M_MXFAST, _M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = 1, -1, -3
_HUGE_BLOCKS, _BLOCK_BYTES = 4, 2**28


@cache
def keep_freed_memory() -> None:
    """Have glibc keep freed memory for reuse, in huge pages.

    By default it hands each large tensor back to the kernel, which must zero it again. That takes a tenth of
    an update on a CPU.
    """
    if platform.libc_ver()[0] != "glibc":
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
    # The gradient of a multilingual model's embedding would leave holes of a gigabyte.
    libc.mallopt(_M_MMAP_THRESHOLD, 2**29)
    # Each tensor's request would first merge the small blocks that these bins keep apart.
    libc.mallopt(_M_MXFAST, 0)
    _reserve_huge_pages(libc)


def _reserve_huge_pages(libc: ctypes.CDLL) -> None:
    """Grow the heap by blocks that the kernel may back with huge pages. They cost no memory until used.

    With small pages, an update's tensors overflow the CPU's cache of addresses.
    """
    libc.malloc.restype = ctypes.c_void_p
    blocks = [libc.malloc(ctypes.c_size_t(_BLOCK_BYTES)) for _ in range(_HUGE_BLOCKS)]
    for block in filter(None, blocks):
        first_page = ctypes.c_void_p(block - block % mmap.PAGESIZE)
        libc.madvise(first_page, ctypes.c_size_t(_BLOCK_BYTES), mmap.MADV_HUGEPAGE)
        libc.free(ctypes.c_void_p(block))
