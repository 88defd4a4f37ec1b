"""Copy a large array to the GPU. It goes through pinned memory, which one core is slow to fill."""

import os
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

SHARE = 2**22  # bytes, the least that is worth a thread
MOST_THREADS = 6
MOST_PENDING = 2  # uploads, whose pinned memory is kept until the GPU has read it

_pending: deque[tuple[Any, Any]] = deque()
_lock = threading.Lock()


def upload(array: np.ndarray[Any, Any]) -> Any:
    """The array may be changed as soon as this returns."""
    cupy = sys.modules["cupy"]
    threads = min(array.nbytes // SHARE, MOST_THREADS, os.cpu_count() or 1)
    if threads < 2 or not array.flags.c_contiguous or array.nbytes > 2**30:
        return cupy.asarray(array)
    with _lock:
        while len(_pending) >= MOST_PENDING:
            _pending[0][0].synchronize()
            _pending.popleft()
    pinned = cupy.cuda.alloc_pinned_memory(array.nbytes)
    sides = np.frombuffer(pinned, np.uint8, array.nbytes), array.reshape(-1).view(np.uint8)
    with ThreadPoolExecutor(threads) as pool:
        list(pool.map(np.copyto, *[np.array_split(side, threads) for side in sides]))
    copy, stream = cupy.empty(array.shape, array.dtype), cupy.cuda.get_current_stream()
    copy.data.copy_from_host_async(pinned.ptr, array.nbytes, stream)
    _pending.append((stream.record(), pinned))
    return copy
