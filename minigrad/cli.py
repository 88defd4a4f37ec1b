"""The `minigrad` command."""

import argparse
import io
import logging
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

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
    translate = _method_of_run(options)
    lines = split_lines(decode(sys.stdin.buffer.read(), "standard input"))
    for line in translate(lines, beam=options.beam):
        print(line)


def _generate(options: argparse.Namespace) -> None:
    choices = {name: getattr(options, name) for name in ("temperature", "top_k", "top_p", "seed")}
    print(_method_of_run(options)(options.prompt, options.tokens, **choices))


def _predict(options: argparse.Namespace) -> None:
    for line in _method_of_run(options)(options.files, options.output):
        print(line)


def _method_of_run(options: argparse.Namespace) -> Callable[..., Any]:
    """A loaded run has a method with the name of each command that suits it."""
    run = load_run(options.run, options.device)
    if not hasattr(run, options.name):
        suited = [name for name in ("translate", "generate", "predict") if hasattr(run, name)]
        advice = f"minigrad {suited[0]}" if suited else "mg.load_run"
        raise InputError(f"the model in {options.run} cannot {options.name}. Use {advice}.")
    return getattr(run, options.name)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="minigrad", description="Train models and use them.")
    commands = parser.add_subparsers(required=True, dest="name", metavar="COMMAND")

    about = "train a model; the same command again resumes"
    command = commands.add_parser("train", help=about, description=about)
    command.add_argument("config", help="a YAML file, or a shipped recipe, such as cmudict")
    command.add_argument(
        "overrides", nargs="*", default=[], metavar="key=value", help="as in training.steps=200"
    )
    command.set_defaults(command=_train)

    def using_a_run(name: str, function: Callable[..., None], about: str) -> Any:
        command = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        command.add_argument("run", help="a finished run's folder")
        command.add_argument("--device", default="auto", help="auto, cpu, cuda or cuda:N")
        command.set_defaults(command=function)
        return command.add_argument

    add = using_a_run("translate", _translate, "translate the lines of standard input")
    add("--beam", type=int, help="1 is greedy (default: the run's decoding.beam)")

    add = using_a_run("generate", _generate, "draw text from a language model")
    add("--prompt", default="", help="the text to continue")
    add("--tokens", type=int, default=500, help="how many to draw (default: 500)")
    add("--temperature", type=float, default=1.0, help="0 takes the likeliest (default: 1)")
    add("--top-k", type=int, metavar="K", help="draw from the K likeliest tokens")
    add("--top-p", type=float, default=1.0, metavar="P", help="and the fewest that hold P")
    add("--seed", type=int, help="repeats a text (default: a new one each time)")

    add = using_a_run("predict", _predict, "classify or denoise images, or classify nodes")
    add("files", nargs="+", type=Path, help="pictures, folders of them, IDX or .npz files")
    add("--output", type=Path, default=Path(), help="the folder for denoised pictures")
    return parser
