"""`minigrad evaluate`: score a run's translations, or a file of them."""

import argparse
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

from minigrad.cli.arguments import Commands, command_on_run, open_run
from minigrad.data.errors import InputError
from minigrad.tasks.scores import BleuTokenizer
from minigrad.tasks.translation.evaluation import score_file, score_run
from minigrad.tasks.translation.published import is_published
from minigrad.tasks.translation.translator import Translator


def add_to(commands: Commands) -> None:
    about = "score translations with BLEU and chrF"
    scored = "a run's folder, a published model, or a file of translations"
    add = command_on_run(commands, "evaluate", run, about, scored).add_argument
    add("--source", type=Path, help="lines to translate (default: the run's held-out data)")
    add("--reference", type=Path, action="append", default=[], help="repeat it for several")
    add("--beam", type=int, help="1 is greedy (default: the run's decoding.beam)")
    add("--prefix", metavar="TEXT", help="goes before each source (default: data.source_prefix)")
    about = "BLEU's (default: the run's, or for a file auto, which suits the references)"
    add("--tokenizer", choices=get_args(BleuTokenizer), help=about)


def run(options: argparse.Namespace) -> None:
    path, source, references = Path(options.run), options.source, options.reference
    lines: Iterable[str]
    if path.is_dir() or ((source or not references) and is_published(options.run)):
        if bool(source) != bool(references):
            raise InputError("--source and --reference go together.")
        translator = open_run(options)
        if not isinstance(translator, Translator):
            raise InputError(f"{path} is not a translation run. Its scores are in scores.json.")
        lines = score_run(
            translator, source, references, options.beam, options.prefix, options.tokenizer
        )
    elif not path.exists():
        raise InputError(f"{path} is neither a run's folder nor a file.")
    elif source or options.beam is not None or options.prefix or not references:
        raise InputError(
            "a file of translations takes --reference, and no --source, --beam or --prefix."
        )
    else:
        lines = score_file(path, references, options.tokenizer)
    for line in lines:
        print(line, flush=True)
