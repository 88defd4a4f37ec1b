"""The tables that a run prints."""

from collections.abc import Iterator, Mapping

from benchmarks.rows import OURS, Row
from benchmarks.workloads import Figures

Cells = Mapping[str, Figures]


def kernel_table(figures: Figures, shown: int = 25) -> Iterator[str]:
    yield f"{'part':<10}{'ms':>8}{'floor':>8}"
    for part, times in figures["parts"].items():
        yield f"{part:<10}{times['ms']:8.2f}{times['floor_ms']:8.2f}"
    yield f"{'part':<10}{'ms':>8}{'calls':>8}  kernel"
    for ms, calls, part, name in figures["kernels"][:shown]:
        yield f"{part:<10}{ms:8.2f}{calls:8.0f}  {name[:72]}"


def ratio_table(name: str, row: Row, cells: Cells, targets: bool) -> Iterator[str]:
    unit = row.unit and f"{row.unit}/s"
    yield f"{name:<44}{unit:>14}{'ms a step':>11}{'GiB':>7}{'ours is':>9}"
    for cell, figures in cells.items():
        if "failed" in figures:
            yield f"  {cell:<42}failed: {figures['failed'][:100]}"
            continue
        rate, ratio = figures.get("items_per_s"), _ratio(cells, "items_per_s", cell)
        columns = [
            "" if rate is None else f"{rate:,.{0 if rate >= 1000 else 1}f}",
            figures.get("ms_per_step", ""),
            figures.get("reserved_gib", ""),
            f"{ratio:.2f}x" if ratio and cell != OURS else "",
        ]
        yield "  {:<42}{:>14}{:>11}{:>7}{:>9}".format(cell, *columns).rstrip()
    for what, value, bound, limit in _outcomes(row, cells):
        met = value >= limit if bound == "at least" else value <= limit
        verdict = f" ({bound} {limit:g}: {'met' if met else 'MISSED'})" if targets else ""
        yield f"  {what}: {value:.2f}{verdict}"


def _outcomes(row: Row, cells: Cells) -> Iterator[tuple[str, float, str, float]]:
    """A failed or absent peer might have been the best, so a ratio without it says so."""
    absent = [peer for peer in row.peers if "failed" in cells.get(peer, {"failed": ""})]
    among = " that ran" if absent else ""
    peers = [cell for cell in cells if cell != OURS]
    speeds = [ratio for peer in peers if (ratio := _ratio(cells, "items_per_s", peer))]
    if row.ratio and speeds:
        yield f"speed over the fastest peer{among}", min(speeds), "at least", row.ratio
    compiled = [peer for peer in peers if {"compile", "graph"} & set(peer.split("+"))]
    sizes = [ratio for peer in compiled if (ratio := _ratio(cells, "reserved_gib", peer))]
    if row.memory_ratio and sizes:
        what = f"memory over the leanest compiled PyTorch{among}"
        yield what, max(sizes), "at most", row.memory_ratio
    for key, limit in row.limits.items():
        if value := _sound(cells, OURS).get(key):
            yield key, value, "at most", limit


def _ratio(cells: Cells, key: str, peer: str) -> float | None:
    ours, theirs = (_sound(cells, cell).get(key) for cell in (OURS, peer))
    return ours / theirs if ours and theirs else None


def _sound(cells: Cells, cell: str) -> Figures:
    figures = cells.get(cell, {})
    return {} if "failed" in figures else figures
