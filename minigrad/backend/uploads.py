"""Copy an array to the GPU. A large one travels while the GPU is still at its earlier work."""

import os
import sys
import threading
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import numpy as np

SHARE = 2**22  # bytes, the least that is worth a thread
PIECE = 2**27  # bytes, the most that travels at once
MOST_THREADS = 6
MOST_PENDING = 3  # pieces

# For each piece: the event of its arrival, and the memory that it passes through until then.
_pending: deque[tuple[Any, ...]] = deque()
_lock = threading.RLock()


def upload(array: np.ndarray[Any, Any]) -> Any:
    """The array may be changed as soon as this returns."""
    cupy = sys.modules["cupy"]
    if array.nbytes < SHARE or not array.flags.c_contiguous:
        return cupy.asarray(array)
    copy, source = cupy.empty(array.shape, array.dtype), array.reshape(-1).view(np.uint8)
    release()
    with _lock:
        for start in range(0, source.size, PIECE):
            if len(_pending) == MOST_PENDING:
                _pending[0][0].synchronize()
                _pending.popleft()
            _pending.append(_send(source[start : start + PIECE], copy.data + start))
    return copy


def release() -> None:
    """Let go of the memory through which the finished uploads have passed."""
    with _lock:
        while _pending and _pending[0][0].done:
            _pending.popleft()


def _send(source: np.ndarray[Any, Any], target: Any) -> tuple[Any, ...]:
    """Earlier kernels may still be using the target's memory, so the bytes land elsewhere first."""
    cuda, size = sys.modules["cupy"].cuda, source.size
    pinned = cuda.alloc_pinned_memory(size)
    _copy_on_threads(np.frombuffer(pinned, np.uint8, size), source)
    main = cuda.get_current_stream()
    with _stream() as aside:  # CuPy's pool keeps each stream's memory apart.
        landing = cuda.alloc(size)
        landing.copy_from_host_async(pinned.ptr, size, aside)
        main.wait_event(aside.record())
    target.copy_from_device_async(landing, size, main)
    return main.record(), pinned, landing


def _copy_on_threads(target: np.ndarray[Any, Any], source: np.ndarray[Any, Any]) -> None:
    """One core fills memory more slowly than the GPU can read it."""
    count = max(min(source.size // SHARE, MOST_THREADS, os.cpu_count() or 1), 1)
    list(_threads().map(np.copyto, np.array_split(target, count), np.array_split(source, count)))


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(MOST_THREADS)


@cache
def _stream() -> Any:
    return sys.modules["cupy"].cuda.Stream(non_blocking=True)
