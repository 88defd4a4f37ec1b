"""Arrays from IDX and .npz files."""

import math
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigrad.data.errors import InputError
from minigrad.data.text import read_bytes

IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}


def read_idx(path: Path) -> NDArray[Any]:
    """MNIST's format: two zero bytes, the type, the rank, each size in 4 bytes, and the values."""
    content = read_bytes(path)
    if len(content) < 4 or content[:2] != b"\0\0" or content[2] not in IDX_TYPES:
        raise InputError(f"{path} is not an IDX file.")
    dtype, start = np.dtype(IDX_TYPES[content[2]]), 4 + 4 * content[3]
    shape = [int.from_bytes(content[place : place + 4]) for place in range(4, start, 4)]
    if len(content) != (size := start + math.prod(shape) * dtype.itemsize):
        raise InputError(f"{path} has {len(content):,} bytes, but its header asks for {size:,}.")
    return np.frombuffer(content, dtype, offset=start).reshape(shape)


def read_npz(path: Path, *required: str) -> dict[str, NDArray[Any]]:
    try:
        with path.open("rb") as file:
            arrays = dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"cannot read {path}: {getattr(error, 'strerror', '') or error}") from None
    for name in required:
        if name not in arrays:
            raise InputError(f"{path} has no array called {name}, only: {', '.join(arrays)}.")
    return arrays


def as_labels(labels: Any, count: int, origin: str) -> NDArray[np.int64]:
    array = np.asarray(labels)
    if array.shape not in ((count,), (count, 1)) or array.dtype.kind not in "iu":
        raise InputError(
            f"{origin}: the labels must be {count} integers, not {array.dtype} {array.shape}."
        )
    return array.astype(np.int64).reshape(count)
