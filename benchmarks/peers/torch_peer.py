"""PyTorch's training step: forward, backward, clipping and a fused update.

`eager` and `compile` run length-sorted padded batches, as a real trainer does. `graph` is the best
case: compiled, replayed as one CUDA graph, every sentence one length. Batches wait on the device.
"""

import time
from typing import Any

import numpy as np
import torch
import torch._inductor.config
from torch import Tensor, nn
from torch._inductor.runtime import benchmarking, compile_tasks

from benchmarks.agreement import compare
from benchmarks.peers.torch_models import PAD, ImageLoss, TranslationLoss, outcome
from benchmarks.workloads import (
    CLASSES,
    Figures,
    Images,
    Job,
    Stage,
    Text,
    gib,
    one_shape,
    sentence_lengths,
    speed,
)

Batch = tuple[Tensor, ...]


def padded_batches(load: Text, count: int) -> list[Batch]:
    """Length-sorted batches of at most batch_tokens padded tokens a side, in shuffled order."""
    lengths = sentence_lengths(load)
    lengths = lengths[np.argsort(lengths.max(1), kind="stable")]
    groups, start = [], 0
    for end, longest in enumerate(lengths.max(1)):
        if (end - start + 1) * longest > load.batch_tokens:
            groups.append(lengths[start:end])
            start = end

    def ids(row_lengths: Any) -> Tensor:
        real = torch.arange(row_lengths.max()) < torch.as_tensor(row_lengths)[:, None]
        return torch.randint(1, load.vocabulary_size, real.shape) * real

    order = np.random.default_rng(0).permutation(len(groups))[:count]
    return [(ids(groups[i][:, 0]), ids(groups[i][:, 1] + 1)) for i in order]


def make_batches(job: Job) -> list[Batch]:
    load = job.load
    if isinstance(load, Images):
        images = torch.randn(load.batch_size, load.side, load.side, 3).permute(0, 3, 1, 2)
        return [(images, torch.randint(CLASSES, (load.batch_size,)))]
    if "graph" in job.options:
        rows, length = one_shape(load)
        return [tuple(torch.randint(1, load.vocabulary_size, (rows, length + n)) for n in (0, 1))]
    return padded_batches(load, job.steps)


def make_model(job: Job, bfloat16: bool) -> nn.Module:
    torch.manual_seed(0)
    if isinstance(job.load, Images):
        return ImageLoss(job.load)
    stream = torch.bfloat16 if bfloat16 and "stream16" in job.options else torch.float32
    return TranslationLoss(job.load, "graph" not in job.options, stream)


def choose_kernels(job: Job) -> None:
    attention = min(job.options & {"cudnn", "flash", "math"}, default="efficient")
    torch.backends.cudnn.benchmark = True
    torch.backends.cuda.enable_cudnn_sdp(attention == "cudnn")
    torch.backends.cuda.enable_flash_sdp(attention == "flash")
    torch.backends.cuda.enable_mem_efficient_sdp(attention != "math")
    torch.backends.cuda.allow_fp16_bf16_reduction_math_sdp(True)
    if "compile" in job.options and isinstance(job.load, Text):
        # PyTorch 2.11 crashes in this pass on dynamic shapes.
        torch._inductor.config.triton.coalesce_tiling_analysis = False
    if "autotune" in job.options:
        help_tuner()


def help_tuner() -> None:
    """Keep max-autotune from compiling each candidate twice, and from timing the host."""
    # Only its workers choose PyTorch's ptxas, so their results miss this process's cache.
    compile_tasks._set_triton_ptxas_path()
    make_events = benchmarking.benchmarker.get_event_pairs

    def after_a_head_start(*arguments: Any, **options: Any) -> Any:
        """A call of cuBLAS can take longer than its kernel, which a graph's replay does not."""
        events = make_events(*arguments, **options)
        torch.cuda._sleep(5_000_000)  # the GPU's cycles, in which the host fills the queue
        return events

    benchmarking.benchmarker.get_event_pairs = after_a_head_start


def check(job: Job, batch: Batch) -> Figures:
    """Of some rows in evaluation mode, and not compiled, as that would double the wait."""
    parts = [([x[:32] for x in batch], 1.0)]
    found, reference = (
        outcome(make_model(job, bfloat16).eval(), parts, job.device, bfloat16)
        for bfloat16 in (job.bfloat16, False)
    )
    return compare(found, reference, job.bfloat16)


def clip(gradients: list[Tensor]) -> None:
    """clip_grad_norm_, in a form that compiles as one graph."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    torch._foreach_mul_(gradients, (1.0 / (norm + 1e-6)).clamp(max=1.0))


def measure(job: Job) -> Stage:
    choose_kernels(job)
    batches = make_batches(job)
    figures = check(job, batches[0])
    if job.gpu:  # The check must not count in the peak.
        torch._C._cuda_clearCublasWorkspaces()
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()

    model, captured = make_model(job, job.bfloat16), job.gpu and "graph" in job.options
    parameters = list(model.to(job.device).parameters())
    if isinstance(job.load, Images):
        optimizer = torch.optim.SGD(parameters, 0.01, momentum=0.9, fused=True)
        items = job.load.batch_size
    else:
        optimizer = torch.optim.AdamW(parameters, 1e-4, fused=True, capturable=captured)
        items = sum(int((target[:, 1:] != PAD).sum()) for _, target in batches)
    batches = [tuple(x.to(job.device) for x in batch) for batch in batches]
    if job.options & {"compile", "graph"}:
        mode = "max-autotune-no-cudagraphs" if "autotune" in job.options else None
        model = torch.compile(model, dynamic=len(batches) > 1, mode=mode)
    compiled_clip = torch.compile(clip, dynamic=False) if "clipping" in job.options else None

    def step(batch: Batch) -> None:
        optimizer.zero_grad()
        with torch.autocast(job.device, torch.bfloat16, enabled=job.bfloat16):
            loss = model(*batch)
        loss.backward()
        if compiled_clip:
            compiled_clip([x.grad for x in parameters])
        else:
            nn.utils.clip_grad_norm_(parameters, 1.0)
        optimizer.step()

    wait = torch.cuda.synchronize if job.gpu else lambda: None
    began = time.perf_counter()
    if job.gpu:
        wait()
        torch.cuda.set_stream(torch.cuda.Stream())
    for batch in batches if len(batches) > 1 else batches * 3:
        step(batch)
    graph = torch.cuda.CUDAGraph() if captured else None
    if graph:
        with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
            step(batches[0])
    wait()
    yield figures | {"warm_up_s": round(time.perf_counter() - began, 1)}

    rounds = job.steps // len(batches)

    def run() -> None:
        for batch in batches * rounds:
            graph.replay() if graph else step(batch)
        wait()

    figures = speed(run, items * rounds, len(batches) * rounds)
    if job.gpu:
        figures["peak_gib"] = gib(torch.cuda.max_memory_allocated())
        figures["reserved_gib"] = gib(torch.cuda.max_memory_reserved())
    yield figures
