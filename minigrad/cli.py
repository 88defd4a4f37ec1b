"""The `minigrad` command."""

import argparse
import io
import logging
import sys
from collections.abc import Sequence

from tqdm import tqdm

from minigrad.data.errors import InputError
from minigrad.data.text import decode, split_lines
from minigrad.training.runs import load_run, train


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status: 2 for bad input."""
    options = _parser().parse_args(arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Write text as we read it, in any locale.
        sys.stdout.reconfigure(encoding="utf-8", newline="\n")
    log, handler = logging.getLogger("minigrad"), _AboveTheBar()
    log.setLevel(logging.INFO)
    log.addHandler(handler)
    try:
        options.command(options)
    except (InputError, OSError) as error:
        print(f"minigrad: error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(handler)
    return 0


class _AboveTheBar(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        tqdm.write(prefix + record.getMessage(), file=sys.stderr)


def _train(options: argparse.Namespace) -> None:
    train(options.config, options.overrides)


def _translate(options: argparse.Namespace) -> None:
    translator = load_run(options.run, options.device)
    lines = split_lines(decode(sys.stdin.buffer.read(), "standard input"))
    for line in translator.translate(lines, beam=options.beam):
        print(line)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minigrad", description="Train models and use them.")
    commands = parser.add_subparsers(required=True, dest="name", metavar="COMMAND")

    about = "train a model; the same command again resumes"
    command = commands.add_parser("train", help=about, description=about)
    command.add_argument("config", help="a YAML file, or a shipped recipe: cmudict, multi30k")
    command.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="as in training.steps=200"
    )
    command.set_defaults(command=_train)

    about = "translate the lines of standard input"
    command = commands.add_parser("translate", help=about, description=about, allow_abbrev=False)
    command.add_argument("run", help="a finished run's folder")
    command.add_argument("--beam", type=int, help="1 is greedy (default: the run's decoding.beam)")
    command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
    command.set_defaults(command=_translate)
    return parser
