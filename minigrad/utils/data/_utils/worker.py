"""A worker process: it answers each task with a batch, and ends when its parent does."""

import ctypes
import gc
import multiprocessing
import os
import pickle
import random
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np
import threadpoolctl

from minigrad.backend import random as our_random
from minigrad.utils.data._utils.fetch import Fetcher
from minigrad.utils.data._utils.shared_memory import Packer, Parcel, Slot

PR_SET_PDEATHSIG = 1  # Linux's request for a signal when the thread that started a process ends
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # settings of glibc's allocator


@dataclass(frozen=True)
class WorkerInfo:
    id: int
    num_workers: int
    seed: int  # new in each epoch
    dataset: Any  # this worker's copy


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """Which of a loader's workers this is. None in the main process."""
    return _info


class Task(NamedTuple):
    epoch: int
    seed: int
    indices: Any
    slot: int | None


class Failure(NamedTuple):
    """Sent in the place of a batch."""

    error: BaseException


@dataclass
class Worker:
    id: int
    num_workers: int
    fetcher: Fetcher
    init_fn: Callable[[int], None] | None
    slots: list[Slot]
    epoch: int | None = None

    def run(self, connection: Connection, started_by_main_thread: bool) -> None:
        _detach_from_parent()
        _keep_freed_memory()
        if sys.platform == "linux" and started_by_main_thread:
            # This ends even a worker whose mailbox is held up by code that keeps the GIL.
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        mailbox = Mailbox(connection)
        while task := mailbox.receive():
            mailbox.send(self._answer(task))

    def _answer(self, task: Task) -> Parcel:
        try:
            if task.epoch != self.epoch:
                self._begin_epoch(task)
            packer = Packer(None if task.slot is None else self.slots[task.slot])
            return packer.pack(self.fetcher.fetch(task.indices, packer.empty))
        except Exception as error:
            return Packer(None).pack(Failure(_portable(error, self.id)))

    def _begin_epoch(self, task: Task) -> None:
        global _info
        _info = WorkerInfo(self.id, self.num_workers, task.seed + self.id, self.fetcher.dataset)
        _seed_everything(_info.seed)
        if self.init_fn and self.epoch is None:
            self.init_fn(self.id)
        self.fetcher.begin_epoch()
        self.epoch = task.epoch


class Mailbox:
    """Reads and writes the pipe on threads, so that a full pipe holds up neither side."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._tasks: SimpleQueue[Task | None] = SimpleQueue()
        self._parcels: SimpleQueue[Parcel] = SimpleQueue()
        self._stopping = False
        for target in (self._read, self._write):
            threading.Thread(target=target, daemon=True).start()

    def receive(self) -> Task | None:
        """None once the parent has said to stop, even if tasks are left."""
        return None if self._stopping else self._tasks.get()

    def send(self, parcel: Parcel) -> None:
        self._parcels.put(parcel)

    def _read(self) -> None:
        # The pipe may outlive the parent, as the parent's later children inherit its end.
        parent, parent_id = multiprocessing.parent_process(), os.getppid()
        try:
            while parent and parent.is_alive() and os.getppid() == parent_id:
                if self._connection.poll(0.2):
                    task = self._connection.recv()
                    self._stopping = task is None
                    self._tasks.put(task)
        finally:
            os._exit(1)

    def _write(self) -> None:
        with suppress(OSError):  # The parent has gone, and `_read` will see that.
            while True:
                self._connection.send(self._parcels.get())


def _detach_from_parent() -> None:
    """A forked worker has copies of its parent's handlers and GPU objects. It must use none."""
    gc.freeze()  # Collecting the parent's garbage might call CUDA, which a forked child cannot.
    gc.enable()
    _parents_gpu_states.extend(our_random.forget_gpus())  # Seeding would write to the GPU.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    threadpoolctl.threadpool_limits(1)  # The workers share the cores.


_parents_gpu_states: list[Any] = []  # They are kept, so that they are not freed.


def _keep_freed_memory() -> None:
    """glibc would give the samples' pages back after each batch, and new pages are slow to fill."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(M_TRIM_THRESHOLD, 2**30)
        mallopt(M_MMAP_THRESHOLD, 2**25)  # the most that it allows


def _seed_everything(seed: int) -> None:
    our_random.reseed(seed)
    random.seed(seed)
    np.random.seed(np.random.SeedSequence(seed).generate_state(4))  # noqa: NPY002
    if torch := sys.modules.get("torch"):  # A dataset may use torchvision's random transforms.
        torch.manual_seed(seed)


def _portable(error: Exception, worker: int) -> Exception:
    """The error with its traceback as a note, or a RuntimeError if it cannot be sent."""
    where = "".join(traceback.format_exception(error)).rstrip()
    summary = f"{type(error).__name__}: {error}"
    try:
        error.add_note(summary)  # Some classes, such as CuPy's, lose their notes on the way.
        copy = pickle.loads(pickle.dumps(error))
        copy.__notes__.remove(summary)
    except Exception:
        copy = RuntimeError(summary)
    if isinstance(copy, StopIteration):  # It would end the caller's loop.
        copy = RuntimeError(summary)
    copy.add_note(f"This happened in worker {worker} of a DataLoader:\n{where}")
    if "cudaErrorInitializationError" in summary or "CUDA_ERROR_NOT_INITIALIZED" in summary:
        copy.add_note("A forked worker cannot use the GPU. Keep the dataset on the CPU.")
    return copy
