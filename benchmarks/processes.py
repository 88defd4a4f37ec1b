"""A process for each stage of a cell, so that a crash or a memory pool reaches no other."""

import multiprocessing
import os
import pkgutil
import signal
import time
import traceback
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

from benchmarks.workloads import Figures, Job


class Call(NamedTuple):
    stage: str  # module:function
    job: Job
    caches: Path


def caches_in(folder: Path) -> dict[str, str]:
    """Where compiled kernels are kept. Inductor's cache cannot tell attention settings apart."""
    names = "CUPY_CACHE_DIR", "CUDA_CACHE_PATH", "TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"
    return {name: str(folder / name.lower()) for name in names}


def run(calls: Sequence[Call], timeout: float) -> list[Figures]:
    """Warm up side by side, then measure one at a time. Each of the two has `timeout` seconds."""
    with ExitStack() as stack:
        workers = [Worker(call, timeout) for call in calls]
        for worker in workers:
            stack.callback(worker.stop)
        for worker in workers:
            worker.receive()
        for worker in workers:
            worker.proceed()
            worker.receive()
            worker.stop()
    return [worker.figures for worker in workers]


class Worker:
    def __init__(self, call: Call, timeout: float) -> None:
        self.figures: Figures = {}
        self._timeout, self._deadline = timeout, time.time() + timeout
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        job = replace(call.job, launched=time.time())
        self._process = context.Process(target=_serve, args=(far_end, call._replace(job=job)))
        self._process.start()
        far_end.close()

    def proceed(self) -> None:
        self._deadline = time.time() + self._timeout
        with suppress(OSError):  # `receive` says that it has died
            self._pipe.send(None)

    def receive(self) -> None:
        if self._pipe.closed:
            return
        try:
            if self._pipe.poll(max(self._deadline - time.time(), 0)):
                figures, crashed = self._pipe.recv()
            else:
                figures, crashed = {"failed": f"took over {self._timeout:g} s"}, True
        except (EOFError, OSError):
            self._process.join(5)
            figures, crashed = {"failed": f"died with status {self._process.exitcode}"}, True
        self.figures |= figures
        if crashed:
            self.stop()

    def stop(self) -> None:
        """With the compilers or the train.py that it started."""
        if not self._pipe.closed:
            self._pipe.close()
            assert self._process.pid
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._process.kill()
            self._process.join()


def _serve(pipe: Connection, call: Call) -> None:
    os.setpgrp()
    os.dup2(2, 1)  # standard output is for the results
    os.environ.update(caches_in(call.caches), XLA_PYTHON_CLIENT_PREALLOCATE="false")
    try:
        stage = pkgutil.resolve_name(call.stage)(call.job)
        for _ in range(2):
            pipe.send((next(stage, {}), False))
            pipe.recv()
    except EOFError:
        return
    except Exception as error:
        traceback.print_exc()
        pipe.send(({"failed": f"{type(error).__name__}: {error}".splitlines()[0]}, True))
