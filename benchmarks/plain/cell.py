"""One model under one framework: `python -m benchmarks.plain.cell MODEL FOLDER`.

It compiles, and says so by a file in the folder. Then it times a round for each line of its input,
which it answers with an empty one. At the end of its input it prints its figures.
"""

import gc
import json
import math
import statistics
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.plain import images, text
from benchmarks.plain.framework import DEVICE, NAME, TOY, Batch, nn, torch

OURS = NAME == "minigrad"
MODELS = {name.lower(): x for module in (text, images) for name, x in vars(module).items()}


def make_optimizer(model: Any) -> Any:
    options = {} if OURS or TOY else {"fused": True, "capturable": True}
    return torch.optim.AdamW(model.parameters(), lr=1e-4, **options)


def update(model: Any, optimizer: Any, forward: Any, *batch: Any) -> Any:
    optimizer.zero_grad()
    with torch.autocast(torch.bfloat16) if OURS else torch.autocast(DEVICE, torch.bfloat16):
        loss = forward(*batch)
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    return loss.detach()


def steps_of(model: Any, batch: Batch) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each mode's name and a function that makes one update. The first is a compiled one."""
    step = partial(update, model, make_optimizer(model))
    if OURS:
        yield "step", partial(torch.compile(partial(step, model)), *batch)
    if OURS or not TOY:
        yield "module", (compiled := partial(step, torch.compile(model), *batch))
    yield "eager", partial(step, model, *batch)
    if not OURS and not TOY and not isinstance(model, text.Mixture):  # Its shapes follow the data.
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            loss = compiled()
        yield "step", lambda: graph.replay() or loss


def seconds(step: Callable[[], Any], count: int) -> float:
    began = time.perf_counter()
    for _ in range(count):
        loss = step()
    if not math.isfinite(loss.item()):
        raise ArithmeticError("the loss is not finite")
    return (time.perf_counter() - began) / count


def memory() -> int:
    """The most that the allocators have held."""
    return 0 if TOY else torch.cuda.max_memory_reserved()


def first_steps(step: Callable[[], Any]) -> dict[str, float]:
    """The time and memory of three calls. By the third, our step is replayed."""
    total = sum(seconds(step, 1) for _ in range(3))
    sizes = memory(), 0 if TOY else torch.cuda.memory_reserved()
    peak, last = (round(size / 2**30, 2) for size in sizes)
    return {"first_steps_s": round(total, 1), "peak_gib": peak, "later_gib": last}


def rounds_of(model: Any, batch: Batch) -> Iterator[dict[str, float]]:
    """Again and again, the seconds that a step takes in each mode. The first round warms up.

    A mixture's work changes as it learns to route, so a round's modes start from the same weights.
    """
    modes: Iterable[tuple[str, Callable[[], Any]]] = steps_of(model, batch)
    while True:
        start, times, steps = {name: x.clone() for name, x in model.state_dict().items()}, {}, {}
        for mode, step in modes:
            model.load_state_dict(start)
            seconds(step, 1)  # The process has been waiting, or in another mode.
            times[mode], steps[mode] = seconds(step, 2 if TOY else 8), step
        modes = reversed(steps.items())  # so that no mode always comes first after the wait
        yield times


def release() -> None:
    """Leave the card's memory to the other cells."""
    gc.collect()
    if not TOY:
        torch.cuda.empty_cache()


def main(name: str, folder: Path) -> None:
    torch.manual_seed(0)
    model = MODELS[name]().to(DEVICE)
    if not OURS and not TOY:
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_stream(torch.cuda.Stream())  # A graph cannot be captured on the default one.
        model = model.to(memory_format=torch.channels_last)
    batch = model.batch()
    figures = first_steps(next(steps_of(model, batch))[1])
    model.zero_grad()
    release()
    (folder / f"{NAME}-{name}").touch()
    rounds, times = rounds_of(model, batch), []
    for _ in sys.stdin:
        times.append(next(rounds))
        print(flush=True)
    for mode in times.pop(0) if times else ():
        figures[f"{mode}_ms"] = round(1e3 * statistics.median(x[mode] for x in times), 2)
    print(json.dumps(figures))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
