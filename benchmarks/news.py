"""minigrad's cells on real text: train.py, its start, and translation."""

import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Mapping
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from unittest import mock

import minigrad as mg
from benchmarks import steps
from benchmarks.processes import caches_in
from benchmarks.workloads import BEAM, Figures, Job, Stage, seconds
from minigrad.data.pairs import Pairs
from minigrad.data.text import read_parallel
from minigrad.data.tokenizers import EOS, Subwords

TRAIN = Path(__file__).parent.parent / "train.py"


class News:
    """The text in --data, and runs of the job's model on it."""

    def __init__(self, job: Job) -> None:
        assert job.data
        self._job, self._files = job, (job.data / "train.en.gz", job.data / "train.de.gz")
        self.sources, self.targets = read_parallel(*self._files)
        self.steps = 40 if job.toy else 2000

    def train(
        self,
        output: Path,
        until: int | None,
        environment: Mapping[str, str] = {},
        changes: Mapping[str, object] = {},
        **training: int,
    ) -> dict[int, float]:
        """Seconds from the command to each step in its log. It is killed at step `until`."""
        job, load, (source, target) = self._job, self._job.text, map(str, self._files)
        data = {"train": {"source": source, "target": target}, "max_length": 1000}
        recipe = {
            "output": str(output),
            "device": job.device,
            "precision": "bfloat16" if job.bfloat16 else "float32",
            "data": data | {"batch_tokens": load.batch_tokens},
            "tokenizer": {"vocabulary_size": load.vocabulary_size},
            "model": steps.model_arguments(load),
            "optimizer": {"lr": 1e-4},
            "training": training,
            "decoding": {"length_ratio": 1, "length_margin": 1},
            **changes,
        }
        (file := job.scratch / "news.yaml").write_text(json.dumps(recipe), "utf-8")
        command, began, logged = [sys.executable, str(TRAIN), str(file)], time.perf_counter(), {}
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, env={**os.environ, **environment}
        ) as process:
            for line in process.stderr or ():
                if not (step := re.match(r"step (\d+):", line)):
                    print(line, end="", file=sys.stderr)
                    continue
                logged[int(step[1])] = time.perf_counter() - began
                if until in logged:
                    process.kill()
                    return logged
        if process.returncode or until:
            raise RuntimeError(f"train.py ended with status {process.returncode}")
        return logged

    def run(self) -> Path:
        """A finished run of one step, made by the first cell that needs its tokenizer or model."""
        folder = self._job.scratch / "one-step"
        if not (folder / "model.safetensors").exists():
            self.train(folder, None, steps=1)
        return folder

    def trained(self) -> Path:
        """A run that has learnt to end its sentences. It trains on a GPU if there is one."""
        folder, device = self._job.scratch / "trained", "cpu" if self._job.toy else "auto"
        if not (folder / "model.safetensors").exists():
            changes = {"device": device, "precision": "auto", "decoding": {}}
            count = 10 if self._job.toy else 1200
            self.train(folder, None, {}, changes | {"optimizer": {"lr": 1e-3}}, steps=count)
        return folder

    def tokenizer(self) -> Subwords:
        tokenizer = Subwords((self.run() / "tokenizer.model").read_bytes())
        if tokenizer.size != self._job.text.vocabulary_size:
            raise ValueError(f"--data has text for only {tokenizer.size} subwords")
        return tokenizer

    def to_translate(self) -> list[str]:
        return [line for line in self.sources if line][: 20 if self._job.toy else 3000]

    def check_output_length(self, tokens: int) -> Figures:
        """Every translator must write a token more than each source has, and then EOS."""
        wanted = sum(len(ids) + 1 for ids in self.tokenizer().encode(self.to_translate()))
        fault = {} if tokens == wanted else {"failed": f"wrote {tokens} tokens, and not {wanted}"}
        return {"output_tokens": tokens, **fault}


def train(job: Job) -> Stage:
    """Steps a second from the first line of the log to the last, with a checkpoint half way."""
    news = News(job)
    every = {"log_every": news.steps // 40, "checkpoint_every": news.steps // 2}
    logged = news.train(job.scratch / "train", news.steps, {}, {}, steps=news.steps, **every)
    first = min(logged)
    yield _step_rate(news.steps - first, logged[news.steps] - logged[first])


def bare(job: Job) -> Stage:
    """As many steps on the same text, with nothing between them."""
    news = News(job)
    pairs = Pairs(*map(news.tokenizer().encode, (news.sources, news.targets)))
    training = steps.transformer(job, pairs)
    training.run(training.batches)
    yield {}
    batches = list(islice(cycle(training.batches), news.steps))
    yield _step_rate(news.steps, seconds(partial(training.run, batches)))


def start(job: Job) -> Stage:
    """From the command to the end of its first step. It resumes, so the tokenizer is learnt."""
    news, caches = News(job), caches_in(job.scratch / "start")
    for key in ("cold_start_s", "warm_start_s"):
        yield {key: round(news.train(news.run(), 2, caches, steps=1000, log_every=1)[2], 1)}


def translate(job: Job) -> Stage:
    news = News(job)
    translator, lines = mg.load_run(news.run(), job.device), news.to_translate()
    # With a logit of 0, EOS is never among the best, so every output runs to its limit.
    translator.model.output_embedding.array[EOS] = 0
    run = partial(translator.translate, lines, beam=BEAM)
    with mock.patch.object(Subwords, "decode", autospec=True, side_effect=Subwords.decode) as spy:
        run()
    yield news.check_output_length(sum(len(call.args[1]) for call in spy.call_args_list))
    yield {"items_per_s": round(len(lines) / seconds(run, passes=3), 1)}


def _step_rate(count: int, elapsed: float) -> Figures:
    return {
        "items_per_s": round(count / elapsed, 2),
        "ms_per_step": round(1e3 * elapsed / count, 2),
    }
