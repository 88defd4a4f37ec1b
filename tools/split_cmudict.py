"""Make the files of the `cmudict` recipe from the CMU Pronouncing Dictionary.

    python tools/split_cmudict.py FOLDER configs/cmudict

FOLDER holds `cmudict.dict` and `LICENSE` from github.com/cmusphinx/cmudict.
"""

import argparse
import gzip
import re
import shutil
import zlib
from pathlib import Path


def read_entries(path: Path) -> list[tuple[str, str]]:
    """Distinct (word, phonemes) pairs without stress, for words of letters and apostrophes."""
    entries = set()
    for line in path.read_text(encoding="utf-8").splitlines():
        word, phonemes = line.partition("#")[0].strip().split(" ", 1)
        word = re.sub(r"\(\d+\)$", "", word)  # read(2) is a second pronunciation of read
        if re.fullmatch(r"[a-z][a-z']*", word):
            entries.add((word, re.sub(r"\d", "", phonemes)))
    return sorted(entries)


def split_of(word: str) -> str:
    """By the word alone, so that all its pronunciations stay together."""
    checksum = zlib.crc32(word.encode())
    return "test" if checksum % 20 == 0 else "valid" if checksum % 100 == 1 else "train"


def main() -> None:
    parser = argparse.ArgumentParser(description="Split CMUdict for the cmudict recipe.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("output", type=Path)
    options = parser.parse_args()
    entries = read_entries(options.folder / "cmudict.dict")
    for split in ("train", "valid", "test"):
        chosen = [entry for entry in entries if split_of(entry[0]) == split]
        for column, side in enumerate(("words", "phonemes")):
            text = "".join(f"{entry[column]}\n" for entry in chosen)
            path = options.output / f"{split}.{side}.gz"
            path.write_bytes(gzip.compress(text.encode(), mtime=0))
        print(f"{split}: {len(chosen):,} pairs, {len(dict(chosen)):,} words")
    shutil.copyfile(options.folder / "LICENSE", options.output / "LICENSE")


if __name__ == "__main__":
    main()
