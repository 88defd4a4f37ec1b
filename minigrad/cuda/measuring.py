"""The time and the memory that a block's kernels take."""

from typing import Any, Self

import cupy


class Measurement(cupy.cuda.MemoryHook):  # type: ignore[misc]
    """The block is also an NVTX range, which Nsight shows."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.allocations: list[int] = []
        self._start, self._end = cupy.cuda.Event(), cupy.cuda.Event()

    def __enter__(self) -> Self:
        super().__enter__()
        cupy.cuda.nvtx.RangePush(self.name)
        self._start.record()
        return self

    def __exit__(self, *exception: object) -> None:
        self._end.record()
        cupy.cuda.nvtx.RangePop()
        super().__exit__(*exception)

    def malloc_postprocess(self, *, mem_size: int, **others: Any) -> None:
        self.allocations.append(mem_size)

    def milliseconds(self) -> float:
        self._end.synchronize()
        return cupy.cuda.get_elapsed_time(self._start, self._end)
