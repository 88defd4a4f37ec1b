"""CTranslate2 with the weights of our run, as `minigrad export` writes them.

It has float16 on a GPU, and float32 or the option `int8` on a CPU, with as many threads as NumPy.
Its wheel opens libcublas.so.12. Where there is only CUDA 13, put a link of that name to
libcublas.so.13 in a folder on LD_LIBRARY_PATH.
"""

from functools import partial

import threadpoolctl

from benchmarks.news import News
from benchmarks.translators import compared, lines_for, one_at_a_time
from benchmarks.workloads import BEAM, Job, Stage, seconds
from minigrad.export import export
from minigrad.export.standalone import Translator


def throughput(job: Job) -> Stage:
    """At the best of some batch sizes."""
    translator, lines = _translator(job), lines_for(job)
    batch_sizes = (128, 256, 512, 1024) if job.gpu else (16, 64)
    yield compared(job, translate(translator, batch_sizes[-1], lines))
    runs = {size: partial(translate, translator, size, lines) for size in batch_sizes}
    best = min(runs, key=lambda size: seconds(runs[size]))
    yield {"items_per_s": round(len(lines) / seconds(runs[best], passes=3), 1), "batch_size": best}


def latency(job: Job) -> Stage:
    return one_at_a_time(job, partial(translate, _translator(job), 1))


def translate(translator: Translator, batch_size: int, lines: list[str]) -> list[str]:
    """A batch has one limit on its outputs, so each gets that of its longest source."""
    sources, outputs = list(map(translator.source.encode, lines)), [""] * len(lines)
    order, batches = sorted(range(len(lines)), key=lambda row: -len(sources[row])), []
    for start in range(0, len(lines), batch_size):
        batch = [sources[row] for row in order[start : start + batch_size]]
        limit = translator.settings["output_limits"][len(batch[0])]
        batches += translator.engine.translate_batch(
            batch, beam_size=BEAM, max_decoding_length=limit, asynchronous=True
        )
    for row, found in zip(order, batches, strict=True):
        outputs[row] = translator.target.decode(found.result().hypotheses[0])
    return outputs


def _translator(job: Job) -> Translator:
    if not (folder := job.scratch / "ctranslate2").exists():
        export(News(job).trained(), folder, "ctranslate2")
    usual = "float16" if job.gpu else "float32"
    kind = f"int8_{usual}" if "int8" in job.options else usual
    threads = max(
        x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"
    )
    return Translator(folder, device=job.device, compute_type=kind, intra_threads=threads)
