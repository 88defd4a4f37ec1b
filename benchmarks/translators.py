"""minigrad's cells beside CTranslate2: both get one trained model, whose outputs end on their own.

They are timed from lines to lines, so tokenising counts.
"""

import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import minigrad as mg
from benchmarks.news import News
from benchmarks.workloads import BEAM, Figures, Job, Stage, seconds

Translate = Callable[[list[str]], list[str]]

ALONE = 40  # sentences that are translated one at a time
ON_A_CPU = 128  # sentences


def throughput(job: Job) -> Stage:
    translate, lines = _ours(job), lines_for(job)
    outputs: list[str] = []
    first = seconds(lambda: outputs.extend(translate(lines)))
    figures = compared(job, outputs)
    _outputs_file(job).write_text(json.dumps(outputs), "utf-8")
    yield {"first_call_s": round(first, 2), **figures}
    yield {"items_per_s": round(len(lines) / seconds(partial(translate, lines), passes=3), 1)}


def latency(job: Job) -> Stage:
    return one_at_a_time(job, _ours(job))


def one_at_a_time(job: Job, translate: Translate) -> Stage:
    """The rate follows from the median time for a sentence."""
    calls = [partial(translate, [line]) for line in lines_for(job)[: ALONE if job.gpu else 8]]
    for call in calls[:3]:
        call()
    yield {}
    median = statistics.median(map(seconds, calls))
    yield {"items_per_s": round(1 / median, 2), "ms_for_one": round(1e3 * median, 1)}


def lines_for(job: Job) -> list[str]:
    return News(job).to_translate()[: None if job.gpu else ON_A_CPU]


def compared(job: Job, outputs: list[str]) -> Figures:
    """How much a translator wrote, and the share of its lines that are minigrad's, if that ran."""
    figures: Figures = {"output_words": sum(len(line.split()) for line in outputs)}
    if (file := _outputs_file(job)).exists():
        same = map(str.__eq__, outputs, json.loads(file.read_bytes()))
        figures["same_lines"] = round(sum(same) / len(outputs), 3)
    return figures


def _outputs_file(job: Job) -> Path:
    return job.scratch / f"translated-on-{job.device}.json"


def _ours(job: Job) -> Translate:
    return partial(mg.load_run(News(job).trained(), job.device).translate, beam=BEAM)
