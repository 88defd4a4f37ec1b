"""`minigrad translate`: translate the lines of standard input, as they come."""

import argparse
import sys
from io import BufferedIOBase
from itertools import chain
from pathlib import Path
from typing import Any, cast

from minigrad.cli.arguments import Commands, command_on_translators, open_translator
from minigrad.data.errors import InputError
from minigrad.data.normalization import is_blank
from minigrad.data.windows import windows_of
from minigrad.tasks.translation.options import Options
from minigrad.tasks.translation.translator import Translator
from minigrad.training.reporting.printable import printable


def add_to(commands: Commands) -> None:
    about = "translate the lines of standard input"
    command = command_on_translators(commands, "translate", run, about)
    add = command.add_argument
    add("--n-best", type=int, metavar="N", help="up to N for each line: its number, score and text")
    add("--attention", type=Path, metavar="FILE.png", help="plot the first line's cross-attention")
    add("--start", metavar="TEXT", help="begin every output with this")

    add = command.add_argument_group(
        "search", "The defaults are the run's decoding keys."
    ).add_argument
    add("--beam", type=int, metavar="N", help="1 is greedy")
    add("--max-length", type=int, metavar="N", help="the most tokens in an output")
    add("--length-penalty", type=float, metavar="A", help="rank by log-probability / length^A")
    add("--repetition-penalty", type=float, metavar="P", help="over 1 makes repeats less likely")
    add("--no-repeat-ngram", type=int, metavar="N", help="no N tokens occur twice in an output")

    add = command.add_argument_group("sampling").add_argument
    add("--sample", action="store_const", const=True, help="draw each token; the next 3 imply it")
    add("--temperature", type=float, metavar="T", help="0 takes the likeliest (default: 1)")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, metavar="P", help="and the fewest that hold P")
    add("--seed", type=int, help="with a line's number, it fixes the draws (default: 0)")


def run(options: argparse.Namespace) -> None:
    if sys.stdin is None:
        raise InputError("standard input is closed. Give the lines there, as in `< source.txt`.")
    for name in options.others:
        if Path(name).is_file():
            raise InputError(f"{name} is a file, not a run. To translate it, write `< {name}`.")
    translator = open_translator("translate", options)
    for flag, method in [("n_best", "n_best"), ("attention", "plot_attention")]:
        if getattr(options, flag) is not None and not hasattr(translator, method):
            raise InputError(f"the task of {options.run} gives no {method}.")
    given = {key: getattr(options, key, None) for key in Options.model_fields}
    given = {key: value for key, value in given.items() if value is not None or key == "beam"}
    is_ours = isinstance(translator, Translator)  # A user's task may bring its own kind.
    if is_ours:  # A wrong option is refused before any input has to come.
        _print_translations(translator, [], 1, options.n_best, given)
    elif others := sorted(given.keys() - {"beam"}):
        raise InputError(f"the task of {options.run} takes no --{others[0].replace('_', '-')}.")

    def choices(first_line: int) -> dict[str, Any]:
        return given | {"first_line": first_line} if is_ours else given

    windows = windows_of(cast(BufferedIOBase, sys.stdin.buffer), "standard input")
    if options.attention:  # First, as it may be refused.
        windows = iter(read := list(windows))
        numbered = enumerate(chain.from_iterable(read), 1)
        number, line = next(((n, line) for n, line in numbered if not is_blank(line)), (1, ""))
        if options.n_best is not None:  # The picture shows the best of that list.
            given["beam"] = translator.choose_beam(options.beam, options.n_best)
        translator.plot_attention(line, options.attention, **choices(number))
    first_line = 1
    for lines in windows:
        _print_translations(translator, lines, first_line, options.n_best, choices(first_line))
        sys.stdout.flush()
        first_line += len(lines)


def _print_translations(
    translator: Any, lines: list[str], first_line: int, n_best: int | None, choices: dict[str, Any]
) -> None:
    if n_best is None:
        for line in translator.translate(lines, **choices):
            print(printable(line, keep="\t"))
        return
    for number, candidates in enumerate(translator.n_best(lines, n_best, **choices), first_line):
        for text, score in candidates:
            print(f"{number}\t{score:.4f}\t{printable(text)}")
