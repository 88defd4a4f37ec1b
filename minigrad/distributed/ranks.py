"""The processes of a job, and the small things that they tell each other through MPI."""

import atexit
import json
import os
import sys
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, Literal

import numpy as np
import threadpoolctl

from minigrad.backend.devices import CPU, Device, as_device, count_gpus
from minigrad.distributed.launchers import count_launched
from minigrad.distributed.watchdog import watchdog

Backend = Literal["nccl", "mpi"]

TIMEOUT_SECONDS = 1800


@dataclass
class World:
    comm: Any = None  # None for a process on its own, which needs no MPI
    backend: Backend | None = None
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among the ranks on this host


world = World()


def init_process_group(backend: Backend | None = None, *, timeout: timedelta | None = None) -> None:
    """Join the other ranks, if a launcher has started any. An uncaught exception then ends all.

    GPUs sum through NCCL, or through MPI and the host if ranks share one. `backend` fixes the
    choice, and starts MPI even for a single rank. The job ends if a rank waits for the others for
    longer than `timeout`: by default 30 minutes, or the seconds in MINIGRAD_TIMEOUT.
    """
    if backend not in (None, "nccl", "mpi"):
        raise ValueError(f"init_process_group: backend must be 'nccl' or 'mpi', not {backend!r}")
    launched = count_launched()
    if world.comm is not None or (launched == 1 and backend is None):
        return
    seconds = _seconds(timeout)
    try:
        from mpi4py import MPI
    except ImportError:
        raise RuntimeError(
            "several ranks need the mpi extra: in minigrad's checkout, run pip install -e '.[mpi]'"
        ) from None
    comm = MPI.COMM_WORLD
    if comm.size != launched:
        raise RuntimeError(
            f"{launched} processes were started, but MPI joined {comm.size}. Use the mpirun of "
            f"the library that mpi4py loads, {MPI.get_vendor()[0]}, or give srun --mpi=pmix."
        )
    host = comm.Split_type(MPI.COMM_TYPE_SHARED)
    world.comm, world.backend = comm, backend
    world.rank, world.size, world.local_rank = comm.rank, comm.size, host.rank
    _share_cores(host.size)
    outer_hook = sys.excepthook

    def end_all(*exception: Any) -> None:
        outer_hook(*exception)
        abort_at_exit(1)

    def give_up(purpose: str) -> None:
        _abort(
            f"rank {world.rank} has waited {seconds:g} s for the others in {purpose}. "
            "If they are only slow, set MINIGRAD_TIMEOUT to more seconds."
        )

    sys.excepthook = end_all
    watchdog.start(seconds, give_up)
    atexit.register(_leave_together)


def destroy_process_group() -> None:
    """Wait for the other ranks to end their shared work too. This process is then on its own."""
    gather(None, "the end of its process group", patient=True)
    atexit.unregister(_leave_together)
    vars(world).update(vars(World()))


def get_rank() -> int:
    return world.rank


def get_world_size() -> int:
    return world.size


def local_device() -> Device:
    """This rank's GPU: a host's ranks take its GPUs in turn. Without any, the CPU."""
    count = count_gpus()
    return as_device(f"cuda:{world.local_rank % count}") if count else CPU


def barrier() -> None:
    """Wait until every rank has come this far. It has no timeout, so one may do long work first."""
    gather(None, "a barrier", patient=True)


def gather(value: Any, purpose: str = "an exchange", *, patient: bool = False) -> list[Any]:
    """Every rank's value, on every rank. It travels as JSON, as mpi4py would pickle it.

    All that ranks do together begins with this. So ranks that have come for different purposes get
    an error, where they would wait for each other or mix up their messages.
    """
    if world.comm is None:
        return [value]
    own = np.frombuffer(json.dumps([purpose, value]).encode(), np.uint8)
    sizes = np.empty(world.size, np.int64)
    with nullcontext() if patient else watchdog.waiting(purpose):
        world.comm.Allgather(np.array(own.size, np.int64), sizes)
        joined = np.empty(sizes.sum(), np.uint8)
        world.comm.Allgatherv(own, (joined, sizes.tolist()))
    said = [json.loads(part.tobytes()) for part in np.split(joined, sizes.cumsum()[:-1])]
    for rank, (other, _) in enumerate(said):
        if other != purpose:
            raise RuntimeError(
                f"the ranks are out of step: rank {world.rank} has reached {purpose}, "
                f"and rank {rank} has reached {other}"
            )
    return [value for _, value in said]


def abort_at_exit(status: int) -> None:
    """A rank that left in the ordinary way would wait for the others, and they for it."""
    if world.size > 1:
        from mpi4py.run import set_abort_status

        atexit.unregister(_leave_together)
        set_abort_status(status)


def _leave_together() -> None:
    """A rank that calls `sys.exit` early would otherwise leave the others waiting."""
    from mpi4py import MPI

    if not MPI.Is_finalized():
        try:
            gather(None, "the end of its program", patient=True)
        except RuntimeError as error:
            _abort(str(error))


def _abort(reason: str) -> None:
    try:
        print(f"minigrad: error: {reason}", file=sys.stderr, flush=True)
    finally:
        world.comm.Abort(1)


def _seconds(timeout: timedelta | None) -> float:
    given = os.environ.get("MINIGRAD_TIMEOUT", TIMEOUT_SECONDS)
    with suppress(ValueError):
        if (seconds := float(given) if timeout is None else timeout.total_seconds()) > 0:
            return seconds
    wrong = f"MINIGRAD_TIMEOUT is {given!r}" if timeout is None else f"the timeout is {timeout}"
    raise RuntimeError(f"{wrong}, but it must be a positive number of seconds")


def _share_cores(ranks: int) -> None:
    """Each rank's BLAS would start a thread for every core of the host."""
    share = max(1, (os.cpu_count() or 1) // ranks)
    for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
        library.set_num_threads(min(share, library.num_threads))
