"""Time minigrad beside its peers. Prints a JSON line for each cell, and then a table of ratios."""

import argparse
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import minigrad as mg
from benchmarks import processes, report
from benchmarks.rows import CPU_ROWS, ON_NEWS, OPTIONS, OURS, ROWS, Row
from benchmarks.workloads import TOYS, WORKLOADS, Figures, Job


def main() -> int:
    """The exit status is 1 if a cell failed."""
    arguments, rows = _parse()
    results: dict[str, dict[str, Figures]] = {name: {} for name in rows}
    with tempfile.TemporaryDirectory(prefix="minigrad-benchmarks-") as scratch:
        for name, row in rows.items():
            load = WORKLOADS[row.workload]
            load = TOYS[type(load)] if arguments.toy else load
            job = Job(load, arguments.device, arguments.toy, Path(scratch), arguments.data)
            for cell, figures in _run_row(name, row, job, arguments):
                results[name][cell] = figures
                if figures.get("kernels"):
                    print(*report.kernel_table(figures), sep="\n")
                line = {"workload": name, "mode": cell} | figures
                print(json.dumps({k: v for k, v in line.items() if k != "kernels"}), flush=True)

    cells = [figures for row in results.values() for figures in row.values()]
    if len(cells) > 1 or not arguments.only:
        for name, row in rows.items():
            targets = not arguments.toy and (arguments.device == "cuda" or name in CPU_ROWS)
            print("", *report.ratio_table(name, row, results[name], targets), sep="\n")
    return any("failed" in figures for figures in cells)


def _run_row(
    name: str, row: Row, job: Job, arguments: argparse.Namespace
) -> Iterator[tuple[str, Figures]]:
    def run(cells: list[str], stage: int = 0) -> list[Figures]:
        print(f"{name}: {' '.join(cells)}", file=sys.stderr)
        calls = []
        for cell in cells:
            framework, *options = cell.split("+")
            own = replace(job, options=row.options if cell == OURS else frozenset(options))
            function = f"benchmarks.{row.stages[framework][stage]}"
            calls.append(processes.Call(function, own, job.scratch / "caches" / name / cell))
        return processes.run(calls, arguments.timeout)

    cells = list(dict.fromkeys(arguments.only or [OURS, *row.peers]))
    if OURS in cells:
        cells.remove(OURS)
        figures: Figures = {}
        for stage in range(len(row.stages[OURS])):
            figures = run([OURS], stage)[0] | figures  # the first failure is the one shown
        yield OURS, figures
    for group in _groups(cells, arguments.side_by_side or row.side_by_side):
        for cell, figures in zip(group, run(group), strict=True):
            crowded = re.search("memory|alloc|exhausted", figures.get("failed", ""), re.IGNORECASE)
            yield cell, run([cell])[0] if crowded and len(group) > 1 else figures


def _groups(cells: list[str], size: int) -> list[list[str]]:
    """The peers that warm up together. max-autotune goes alone, as others would mislead it."""
    alone = [[cell] for cell in cells if "autotune" in cell.split("+")]
    others = [cell for cell in cells if [cell] not in alone]
    return [others[start : start + size] for start in range(0, len(others), size)] + alone


def _parse() -> tuple[argparse.Namespace, dict[str, Row]]:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"{', '.join(ROWS)} (default: all for the device)")
    add("--only", nargs="+", metavar="CELL", help="such as minigrad, jax+rbg or torch+graph+math")
    add("--device", choices=["cpu", "cuda"], help="default: cuda if there is a GPU")
    add("--data", type=Path, metavar="FOLDER", help="news text, as train.en.gz and train.de.gz")
    add("--toy", action="store_true", help="run the same code at a size that means nothing")
    add("--side-by-side", type=int, choices=range(1, 17), metavar="N", help="peers to warm at once")
    add("--timeout", type=float, default=900, metavar="S", help="for a warm-up or a measurement")
    arguments = parser.parse_args()

    if arguments.device != "cpu":
        if arguments.device and not mg.cuda.is_available():
            parser.error("no CUDA GPU is usable")
        arguments.device = "cuda" if mg.cuda.is_available() else "cpu"
    on_cpu = arguments.device == "cpu"
    table = ROWS | CPU_ROWS if on_cpu else ROWS
    names = arguments.rows or list(CPU_ROWS if on_cpu and not arguments.toy else table)
    if arguments.data:
        arguments.data = arguments.data.absolute()
        if not all((arguments.data / f"train.{side}.gz").is_file() for side in ("en", "de")):
            parser.error(f"{arguments.data} must hold train.en.gz and train.de.gz")
    elif lacking := [name for name in names if name in ON_NEWS]:
        if arguments.rows:
            parser.error(f"{lacking[0]} needs --data")
        print(f"Without --data, these rows are left out: {', '.join(lacking)}.", file=sys.stderr)
        names = [name for name in names if name not in lacking]

    for name in names:
        if name not in table:
            parser.error(f"there is no row {name!r}: choose from {', '.join(table)}")
        for cell in arguments.only or ():
            framework, *options = cell.split("+")
            if framework not in table[name].stages:
                parser.error(f"{name} has no {framework}: it has {', '.join(table[name].stages)}")
            if not set(options) <= (known := OPTIONS.get(framework, set())):
                parser.error(
                    f"the options of {framework} are: {', '.join(sorted(known)) or 'none'}"
                )
    return arguments, {name: table[name] for name in names}


if __name__ == "__main__":
    sys.exit(main())
