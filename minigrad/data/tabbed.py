"""Sentence pairs from a file with a pair on each line, separated by a tab."""

import csv
import re
from collections.abc import Iterator
from pathlib import Path

from minigrad.data.errors import InputError
from minigrad.data.text import Block, stream_lines, trim

QUOTED_CELL = re.compile(r'"(?:[^"]|"")*"')  # as a spreadsheet writes one


def stream_tabbed(
    path: Path, columns: tuple[int, int] | None, header_lines: int, quoted: bool | None
) -> Iterator[Block]:
    """The pairs in two columns, which count from 1. With None, there must be no others.

    `quoted` says whether quotation marks wrap cells or are text. With None they are text, and the
    file is refused if every one of them could be a wrapper.
    """
    source, target = columns or (1, 2)
    number, first_wrapped, has_plain_marks = 0, 0, False
    for lines in stream_lines(path):
        block: Block = [], []
        for line in lines:
            number += 1
            if number <= header_lines:
                continue
            try:
                cells = _cells(line.lstrip("\ufeff"), bool(quoted), columns)
            except ValueError as error:
                raise InputError(f"{path}, line {number}: {error}.") from None
            if quoted is None and not has_plain_marks and '"' in line:
                has_plain_marks = not all(QUOTED_CELL.fullmatch(c) for c in cells if '"' in c)
                first_wrapped = first_wrapped or number
            block[0].append(cells[source - 1] if cells else "")
            block[1].append(cells[target - 1] if cells else "")
        if block[0]:
            yield block
    if first_wrapped and not has_plain_marks:
        raise InputError(
            f"{path}, line {first_wrapped}: a cell is in quotation marks. Beside tsv, write "
            "`quoted: true` if a spreadsheet added them, or `quoted: false` if they are text."
        )


def _cells(line: str, quoted: bool, columns: tuple[int, int] | None) -> list[str]:
    """The trimmed cells. A blank line has none."""
    try:
        cells = next(csv.reader([line], "excel-tab", strict=True)) if quoted else line.split("\t")
    except csv.Error as error:
        raise ValueError(f"a quoted cell must end at a tab or with its line ({error})") from None
    cells = [trim(cell) for cell in cells]
    if not any(cells):
        return []
    if len(cells) == 1:
        raise ValueError(
            "there is no tab between a source and a target. "
            "If the line is a title, count it in `header_lines`"
        )
    if columns and len(cells) < max(columns):
        raise ValueError(f"there are {len(cells)} columns, but `columns` asks for {max(columns)}")
    if not columns and any(cells[2:]):
        raise ValueError(
            f"there are {len(cells)} columns. Remove the spare tabs, or choose the source and "
            "the target beside tsv, as in `columns: [1, 2]`"
        )
    return cells
