"""Let the kernels of a CUDA graph run side by side where neither needs the other's result.

Outside the recording of a graph, `ahead` and `aside` are plain calls. The bits are the same.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from minigrad.autograd.modes import mode
from minigrad.autograd.tree import variables_in
from minigrad.autograd.variable import Storage

Result = TypeVar("Result")

SMALL = 2**22  # elements; work on more fills the GPU alone


def ahead(function: Callable[..., Result], *args: Any) -> Result:
    """`function(*args)`, from the graph's very start, unless an argument may change before here.

    Such calls keep their order, so they may share state that nothing else uses.
    """
    branches = mode.trace and mode.trace.branches
    return branches.ahead(function, args) if branches else function(*args)


def aside(function: Callable[..., Result], *args: Any) -> Result:
    """`function(*args)` in a backward pass, which goes on without it until the result is read."""
    branches = mode.trace and mode.trace.branches
    return branches.aside(function, args) if branches else function(*args)


class Branches:
    """The trunk is the stream that records. It tells this of every Variable that it uses."""

    def __init__(self, branches: Sequence[Any], began: int) -> None:
        self._early, *others = branches
        self._idle, self._began = deque(others), began
        self._busy: deque[tuple[Any, object]] = deque()  # each with the arguments that it reads
        self._used: set[Storage] = set()
        self._unfinished: set[Storage] = set()
        self._kept: list[object] = []
        self._on_trunk = True
        self._edited = False
        self._crowded = False  # Beside kernels that fill the GPU, even small ones do harm.

    def ahead(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        inputs = {x._storage for x in variables_in(args)}
        stale = any(self._edited or x in self._used or x.born > self._began for x in inputs)
        if stale or not self._on_trunk:
            return function(*args)
        self._used |= inputs
        result = self._run(self._early, function, args)
        self._kept.append(result)  # The branch is ahead of its readers, and must not reuse it.
        self._early.join()
        return result

    def aside(self, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        inputs = variables_in(args)
        self._crowded |= sum(x.numel() for x in inputs) > SMALL
        if self._crowded or not self._on_trunk:
            return function(*args)
        for x in inputs:
            self.use(x._storage)
        if not self._idle:
            self._join_oldest()
        branch = self._idle.popleft()
        self._busy.append((branch, args))  # The trunk must not reuse their memory meanwhile.
        branch.fork()
        result = self._run(branch, function, args)
        self._unfinished.update(y._storage for y in variables_in(result))
        return result

    def use(self, storage: Storage) -> None:
        if self._on_trunk:
            self._used.add(storage)
            if storage in self._unfinished:
                self.join()

    def before_edit(self) -> None:
        """Two Storages may share memory, so any edit may concern any branch."""
        self._edited = True
        self.join()

    def join(self) -> None:
        """Have the trunk wait for everything that was put aside."""
        if self._on_trunk:
            while self._busy:
                self._join_oldest()
            self._unfinished.clear()

    def _join_oldest(self) -> None:
        self._busy[0][0].join()
        self._idle.append(self._busy.popleft()[0])

    def _run(self, branch: Any, function: Callable[..., Result], args: tuple[Any, ...]) -> Result:
        self._on_trunk = False
        try:
            return branch.run(function, *args)
        finally:
            self._on_trunk = True
