"""Data parallelism: `mpirun` or `srun` starts the ranks, and NCCL or MPI sums their gradients.

`ranks.py` knows the job's processes, `collectives.py` sums arrays over them, and `parallel.py`
averages a model's gradients. This package may import `compiler`, `optim`, `nn` and the layers below
those.
"""

from minigrad.distributed.collectives import all_reduce, broadcast
from minigrad.distributed.parallel import DistributedDataParallel
from minigrad.distributed.ranks import (
    barrier,
    destroy_process_group,
    get_rank,
    get_world_size,
    init_process_group,
    local_device,
)

__all__ = [
    "DistributedDataParallel",
    "all_reduce",
    "barrier",
    "broadcast",
    "destroy_process_group",
    "get_rank",
    "get_world_size",
    "init_process_group",
    "local_device",
]
