"""The comparisons and their targets. A cell is named by its framework and options, joined by +."""

from collections.abc import Mapping
from typing import NamedTuple

from benchmarks import chain
from benchmarks.workloads import Job, Stage

OURS = "minigrad"

OPTIONS = {
    "torch": {
        *("eager", "compile", "graph"),
        *("efficient", "flash", "cudnn", "math"),
        *("autotune", "clipping", "stream16"),
    },
    "jax": {"rbg"},
    "ctranslate2": {"int8"},
}
STEP = {  # each framework's stages, which have a process each
    OURS: ["steps:first_step", "kernels:inspect", "steps:measure"],
    "torch": ["peers.torch_peer:measure"],
    "jax": ["peers.jax_peer:measure"],
}


class Row(NamedTuple):
    workload: str
    unit: str
    stages: Mapping[str, list[str]]
    peers: tuple[str, ...] = ()
    ratio: float | None = None  # the target, over the fastest peer
    side_by_side: int = 1  # how many peers fit on a card of 80 GB
    options: frozenset[str] = frozenset()  # ours
    memory_ratio: float | None = None  # at most, over compiled PyTorch's least reserved memory
    limits: Mapping[str, float] = {}  # at most


ATTENTION = "efficient", "flash", "cudnn"
BEST = "jax", *(f"torch+graph+{attention}+stream16+clipping" for attention in ("math", *ATTENTION))
TUNED = {name: f"torch+graph+{name}+stream16+clipping+autotune" for name in ("math", "efficient")}
EAGER = tuple(f"torch+eager+{attention}" for attention in ATTENTION)
TRAIN = {OURS: ["news:train"], "bare": ["news:bare"]}
START = {OURS: ["news:start"]}
TRANSLATE = {OURS: ["news:translate"], "transformers": ["peers.transformers_peer:measure"]}
THROUGHPUT, LATENCY = (
    {OURS: [f"translators:{stage}"], "ctranslate2": [f"peers.ctranslate2_peer:{stage}"]}
    for stage in ("throughput", "latency")
)
CHAIN = {OURS: ["rows:our_chain"], "torch": ["rows:torch_chain"]}

ROWS = {
    "base": Row(
        "base", "tokens", STEP, (*BEST, "torch+compile", TUNED["math"]), 1.5, 6, memory_ratio=0.7
    ),
    "tiny": Row("tiny", "tokens", STEP, (*BEST, TUNED["efficient"]), 1.5, 8),
    "big": Row("big", "tokens", STEP, (*BEST, TUNED["math"]), 1.25, 3),
    "long": Row("long", "tokens", STEP, BEST[2:], 1.25, 3),
    "odd": Row("odd", "tokens", STEP),  # to be set beside `base`
    "resnet50": Row("resnet50", "images", STEP, ("torch+graph",), 1.0),
    "train": Row("base", "steps", TRAIN, ("bare",), 0.95),
    "start": Row("base", "", START, limits={"cold_start_s": 15, "warm_start_s": 5}),
    "translate": Row("base", "sentences", TRANSLATE, ("transformers",), 3.0),
    "ctranslate2": Row("base", "sentences", THROUGHPUT, ("ctranslate2",), 1.5),
    "one-sentence": Row("base", "sentences", LATENCY, ("ctranslate2",), 2.0),
    "eager": Row("base", "tokens", STEP, EAGER, 1.0, 3, frozenset({"eager"})),
    "chain": Row("tiny", "operations", CHAIN, ("torch",), 0.5),
}
CPU_ROWS = {"tiny": Row("tiny", "tokens", STEP, ("torch+eager",), 0.7), "chain": ROWS["chain"]}
ON_NEWS = {"train", "start", "translate", "ctranslate2", "one-sentence"}


def our_chain(job: Job, framework: str = OURS) -> Stage:
    figures = chain.measure(framework, 0.1 if job.toy else 10)  # to outlast a busy spell
    yield figures | {"items_per_s": round(1e6 / figures["us_per_operation"])}


def torch_chain(job: Job) -> Stage:
    return our_chain(job, "torch")
