"""The processes of a job, and the small things that they tell each other through MPI."""

import json
import os
import sys
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import threadpoolctl

from minigrad.backend.devices import CPU, Device, as_device, count_gpus

Backend = Literal["nccl", "mpi"]

# Where Open MPI, MPICH and Slurm say how many processes they have started.
LAUNCHERS = "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"


@dataclass
class World:
    comm: Any = None  # None for a process on its own, which needs no MPI
    backend: Backend | None = None
    rank: int = 0
    size: int = 1
    local_rank: int = 0  # among the ranks on this host


world = World()


def init_process_group(backend: Backend | None = None) -> None:
    """Join the other ranks, if a launcher has started any. An uncaught exception then ends all.

    GPUs sum through NCCL, or through MPI and the host if ranks share one. `backend` fixes the
    choice, and starts MPI even for a single rank.
    """
    if backend not in (None, "nccl", "mpi"):
        raise ValueError(f"init_process_group: backend must be 'nccl' or 'mpi', not {backend!r}")
    launched = next((int(os.environ[name]) for name in LAUNCHERS if name in os.environ), 1)
    if world.comm is not None or (launched == 1 and backend is None):
        return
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
            f"the library that mpi4py loads, {MPI.get_vendor()[0]}, or give srun its --mpi option."
        )
    host = comm.Split_type(MPI.COMM_TYPE_SHARED)
    world.comm, world.backend = comm, backend
    world.rank, world.size, world.local_rank = comm.rank, comm.size, host.rank
    _share_cores(host.size)
    outer_hook = sys.excepthook

    def end_all(*exception: Any) -> None:
        outer_hook(*exception)
        abort_at_exit(1)

    sys.excepthook = end_all


def get_rank() -> int:
    return world.rank


def get_world_size() -> int:
    return world.size


def local_device() -> Device:
    """This rank's GPU: a host's ranks take its GPUs in turn. Without any, the CPU."""
    count = count_gpus()
    return as_device(f"cuda:{world.local_rank % count}") if count else CPU


def barrier() -> None:
    """Wait until every rank has come this far."""
    if world.comm is not None:
        world.comm.Barrier()


def gather(value: Any) -> list[Any]:
    """Every rank's value, on every rank. It travels as JSON, as mpi4py would pickle it."""
    if world.comm is None:
        return [value]
    own = np.frombuffer(json.dumps(value).encode(), np.uint8)
    sizes = np.empty(world.size, np.int64)
    world.comm.Allgather(np.array(own.size, np.int64), sizes)
    joined = np.empty(sizes.sum(), np.uint8)
    world.comm.Allgatherv(own, (joined, sizes.tolist()))
    return [json.loads(part.tobytes()) for part in np.split(joined, sizes.cumsum()[:-1])]


def abort_at_exit(status: int) -> None:
    """A rank that left in the ordinary way would wait for the others, and they for it."""
    if world.size > 1:
        from mpi4py.run import set_abort_status

        set_abort_status(status)


def _share_cores(ranks: int) -> None:
    """Each rank's BLAS would start a thread for every core of the host."""
    share = max(1, (os.cpu_count() or 1) // ranks)
    for library in threadpoolctl.ThreadpoolController().select(user_api="blas").lib_controllers:
        library.set_num_threads(min(share, library.num_threads))
