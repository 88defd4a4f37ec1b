"""Choose a command, run it, and turn its errors into a message and an exit status."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from tqdm import tqdm

from minigrad.cli import check, evaluate, export, generate, predict, run, score, train, translate
from minigrad.data.errors import InputError
from minigrad.training.reporting.printable import printable
from minigrad.training.reporting.streams import discard

OUT_OF_MEMORY = {
    "train": "Use smaller batches or a smaller model.",
    "check": "Check a smaller model: a fault seldom depends on the size.",
    "translate": "Use a smaller --beam or --batch-size, or another --device.",
    "score": "Use a smaller --batch-size, or another --device.",
    "evaluate": "Use a smaller --beam, or another --device.",
}


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 1 for a failed check, 2 for bad input."""
    words = sys.argv[1:] if arguments is None else list(arguments)
    if run.is_meant(words):  # The program's arguments, streams and errors are its own.
        return run.run(words[1:])
    _replace_closed_error_stream()
    options = _parse(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Write text as we read it, in any locale.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    log, handler = logging.getLogger("minigrad"), _AboveTheBar()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        if sys.stdout is None and options.name != "train":
            raise InputError("standard output is closed, so the results would be lost.")
        status = options.command(options)
        if sys.stdout is not None:
            sys.stdout.flush()
    except BrokenPipeError:  # The reader has had enough, as in `| head`.
        return 141
    except (InputError, OSError) as error:
        return _refuse(str(error))
    except MemoryError as error:
        detail = f": {str(error).rstrip('.')}" if str(error) else ""
        advice = OUT_OF_MEMORY.get(
            options.name, "Give less input at a time, or use another --device."
        )
        return _refuse(f"out of memory{detail}. {advice}")
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
        _discard_unwritten()
    return status or 0


def _parse(arguments: Sequence[str] | None) -> argparse.Namespace:
    parser = _parser()
    options, unknown = parser.parse_known_args(arguments)
    if "overrides" in options:  # argparse leaves out those that follow an option.
        options.overrides = options.overrides + [
            word for word in unknown if "=" in word and word[0] != "-"
        ]
        unknown = [word for word in unknown if word not in options.overrides]
    if "others" in options and not any(word.startswith("-") for word in unknown):
        options.others, unknown = options.others + unknown, []  # and likewise an ensemble's runs
    if unknown:
        advice = ". Write settings as key=value, as in device=cpu." if "config" in options else ""
        parser.error(f"unrecognized arguments: {printable(' '.join(unknown))}{advice}")
    return options


def _refuse(message: str) -> int:
    _say(f"minigrad: error: {message}")
    return 2


def _say(message: str) -> None:
    """Write a line above any progress bar. A message that cannot be written stops nothing."""
    with suppress(OSError):
        tqdm.write(printable(message, keep="\n"), file=sys.stderr)


def _replace_closed_error_stream() -> None:
    """Python sets a stream to None if the process starts with it closed, as by `2>&-`."""
    if sys.stderr is None:
        sys.stderr = Path(os.devnull).open("w", encoding="utf-8")  # noqa: SIM115


def _discard_unwritten() -> None:
    """Python would try to write it again as it exits, and change the exit status."""
    for stream in filter(None, (sys.stdout, sys.stderr)):
        try:
            stream.flush()
        except OSError:
            discard(stream.fileno())


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        _say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minigrad", description="Train models and use them.")
    commands = parser.add_subparsers(required=True, dest="name", metavar="COMMAND")
    for command in (train, check, translate, score, evaluate, export, generate, predict, run):
        command.add_to(commands)
    return parser
