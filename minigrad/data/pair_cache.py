"""Tokenised pairs on disk, to be memory-mapped."""

import json
import logging
import zlib
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from minigrad.data.batching import Integers
from minigrad.data.pairs import Pairs

log = logging.getLogger(__name__)

LAYOUT = 1  # A new number here makes every cache stale.


class PairCache:
    """The two arrays of `pairs.pack`, as raw numbers, and an index that is written after them.

    The index has a checksum of everything, so no crash leaves a cache that is taken for whole.
    `key` is JSON that says what the pairs were made from.
    """

    def __init__(self, folder: Path, key: Any, vocabulary_size: int) -> None:
        self._folder, self._index = folder, folder / "pairs.json"
        self._ids, self._lengths = folder / "pairs.ids", folder / "pairs.lengths"
        self._id_type = np.dtype("<u2" if vocabulary_size <= 1 << 16 else "<i4")
        self._key = {"layout": LAYOUT, "ids": self._id_type.str, "made_from": key}

    def load(self) -> tuple[Pairs, Any] | None:
        """The pairs and their notes; or None if they are missing, stale or damaged."""
        if not self._index.exists():
            return None
        with suppress(OSError, ValueError, KeyError, TypeError):
            index = json.loads(self._index.read_bytes())
            if index["key"] != self._key:
                return None
            if index["checksum"] == self._checksum(index["notes"]):
                return self._mapped(), index["notes"]
        log.warning(f"{self._folder} is damaged, and will be made again.")
        return None

    def save(self, blocks: Iterable[tuple[Integers, Integers]], notes: Any) -> Pairs:
        """Replace the cache, or else leave none. `notes` is read when `blocks` has run out."""
        new_folders = [*takewhile(lambda p: not p.exists(), [self._folder, *self._folder.parents])]
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            self._remove()  # Whoever has the old files mapped keeps them.
            with self._ids.open("wb") as ids_file, self._lengths.open("wb") as lengths_file:
                for ids, lengths in blocks:
                    ids_file.write(ids.astype(self._id_type).tobytes())
                    lengths_file.write(lengths.astype("<i4").tobytes())
            index = {"key": self._key, "notes": notes, "checksum": self._checksum(notes)}
            self._index.write_text(json.dumps(index, indent=2) + "\n")
            return self._mapped()
        except BaseException as error:
            with suppress(OSError):
                self._remove()
                for folder in new_folders:
                    folder.rmdir()
            if isinstance(error, OSError):
                error.filename = error.filename or str(self._folder)
            raise

    def _mapped(self) -> Pairs:
        ids = np.asarray(np.memmap(self._ids, self._id_type, "r"))
        return Pairs.from_packed(ids, np.fromfile(self._lengths, "<i4").reshape(-1, 2))

    def _checksum(self, notes: Any) -> int:
        crc = zlib.crc32(json.dumps(notes).encode())
        for path in (self._ids, self._lengths):
            with path.open("rb") as file:  # not mapped, so that it does not all become resident
                while block := file.read(1 << 20):
                    crc = zlib.crc32(block, crc)
        return crc

    def _remove(self) -> None:
        for path in (self._index, self._ids, self._lengths):
            path.unlink(missing_ok=True)
