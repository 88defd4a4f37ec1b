"""`torch.profiler`: what `mg.profile` measures, with PyTorch's schedules, tables and traces."""

import enum
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass, field, replace
from functools import wraps
from pathlib import Path
from typing import Any, Self

from minigrad.autograd import Context
from minigrad.autograd.modes import mode, using
from minigrad.autograd.monitor import Run
from minigrad.autograd.tree import variables_in
from minigrad.debugging.profiler import Recorder
from minigrad.functional.arguments import refuse

ProfilerActivity = enum.Enum("ProfilerActivity", "CPU XPU MTIA CUDA", start=0)
ProfilerAction: Any = enum.Enum("ProfilerAction", "NONE WARMUP RECORD RECORD_AND_SAVE", start=0)  # type: ignore[misc]


@dataclass
class Event:
    """An operation or a named block, or the sum of several. Times are in microseconds."""

    key: str
    began: float
    cpu_time_total: float
    self_cpu_time_total: float  # without the events inside it
    input_shapes: list[list[int]] = field(default_factory=list)
    count: int = 1
    on_device: tuple[Callable[[], float], ...] = ()  # Each waits, and gives milliseconds.
    is_block: bool = False

    @property
    def name(self) -> str:
        return self.key

    @property
    def device_time_total(self) -> float:
        return 1e3 * sum(read() for read in self.on_device)

    @property
    def self_device_time_total(self) -> float:
        return 0 if self.is_block else self.device_time_total


class EventList(list[Event]):
    def table(self, sort_by: str | None = None, row_limit: int = 100) -> str:
        rows: list[Event] = self
        if sort_by:
            measure = sort_by.replace("cuda", "device")
            rows = sorted(self, key=lambda event: getattr(event, measure), reverse=True)
        width = max([4, *[len(event.key) for event in rows]])
        lines = [f"{'name':<{width}}  self CPU ms  CPU ms  GPU ms  calls"]
        for x in rows if row_limit < 0 else rows[:row_limit]:
            host = f"{x.self_cpu_time_total / 1e3:13.3f}{x.cpu_time_total / 1e3:8.2f}"
            row = f"{x.key:<{width}}{host}{x.device_time_total / 1e3:8.2f}{x.count:7}"
            lines.append(f"{row}  {x.input_shapes or ''}".rstrip())
        return "\n".join(lines)

    __str__ = table


def _now() -> float:
    return 1e6 * time.perf_counter()


class _Timeline(Recorder):
    def __init__(self, record_shapes: bool) -> None:
        super().__init__(None)
        self.events, self._record_shapes = EventList(), record_shapes

    def operation(self, name: str, run: Run, args: Sequence[Any]) -> Any:
        began, results = _now(), super().operation(name, run, args)
        self._add_operation(began, args)
        return results

    def derivative(self, node: Context, run: Run, gradients: Sequence[Any]) -> Any:
        began, results = _now(), super().derivative(node, run, gradients)
        self._add_operation(began, gradients)
        return results

    def _add_operation(self, began: float, args: Sequence[Any]) -> None:
        took, span, inputs = _now() - began, self.spans.pop(), list(variables_in(args))
        shapes = [list(x.shape) for x in inputs if self._record_shapes]
        on_device = (span.milliseconds,) if any(x.is_cuda for x in inputs) else ()
        self.events.append(Event(span.operation, began, took, took, shapes, 1, on_device))

    def add_block(self, name: str, began: float, first: int) -> None:
        """`first` is the number of events that there were when the block began."""
        took, inside = _now() - began, self.events[first:]
        own = took - sum(x.self_cpu_time_total for x in inside)
        on_device = tuple(read for x in inside if not x.is_block for read in x.on_device)
        self.events.append(Event(name, began, took, own, on_device=on_device, is_block=True))


class record_function:
    """A block or a function that has its own name in a profile. Outside one, it does nothing."""

    def __init__(self, name: str, args: str | None = None) -> None:
        self.name = name
        self._open: list[tuple[_Timeline, float, int]] = []

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return call

    def __enter__(self) -> Self:
        if isinstance(mode.monitor, _Timeline):
            self._open.append((mode.monitor, _now(), len(mode.monitor.events)))
        return self

    def __exit__(self, *exception: object) -> None:
        if self._open:
            timeline, began, first = self._open.pop()
            timeline.add_block(self.name, began, first)


def schedule(
    *, wait: int, warmup: int, active: int, repeat: int = 0, skip_first: int = 0
) -> Callable[[int], Any]:
    """What to do at each step, in cycles. They go on for ever if `repeat` is 0."""
    if active < 1 or min(wait, warmup, repeat, skip_first) < 0:
        raise ValueError("schedule: active must be at least 1, and no number may be negative")
    actions = [ProfilerAction.NONE] * wait + [ProfilerAction.WARMUP] * warmup
    actions += [ProfilerAction.RECORD] * (active - 1) + [ProfilerAction.RECORD_AND_SAVE]

    def action_at(step: int) -> Any:
        cycle, place = divmod(step - skip_first, len(actions))
        return ProfilerAction.NONE if cycle < 0 or 0 < repeat <= cycle else actions[place]

    return action_at


class profile:
    """Times operations on both devices. While it records, `mg.compile` runs its function as it is.

    Its events are those of the last cycle. `on_trace_ready` gets it at the end of each.
    """

    def __init__(
        self,
        *,
        activities: Iterable[Any] | None = None,
        schedule: Callable[[int], Any] | None = None,
        on_trace_ready: Callable[["profile"], Any] | None = None,
        record_shapes: bool = False,
        profile_memory: bool = False,
        with_stack: bool = False,
        with_flops: bool = False,
        with_modules: bool = False,  # In PyTorch too, it only concerns TorchScript.
    ) -> None:
        refuse(
            "profile", profile_memory=profile_memory, with_stack=with_stack, with_flops=with_flops
        )
        self.schedule = schedule or (lambda step: ProfilerAction.RECORD)
        self.on_trace_ready, self.record_shapes, self.step_num = on_trace_ready, record_shapes, 0
        self._timeline, self._recording = _Timeline(record_shapes), ExitStack()
        self._is_recording = False

    def start(self) -> None:
        if not self._is_recording and self._is_due():
            self._timeline, self._is_recording = _Timeline(self.record_shapes), True
            self._recording.enter_context(using(monitor=self._timeline))

    def stop(self) -> None:
        if self._is_recording:
            self._recording.close()
            self._is_recording = False
            if self.on_trace_ready:
                self.on_trace_ready(self)

    def step(self) -> None:
        cycle_ends = self.schedule(self.step_num) is ProfilerAction.RECORD_AND_SAVE
        self.step_num += 1
        if cycle_ends or not self._is_due():
            self.stop()
        self.start()

    def _is_due(self) -> bool:
        action = self.schedule(self.step_num)
        return action in (ProfilerAction.RECORD, ProfilerAction.RECORD_AND_SAVE)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def events(self) -> EventList:
        return self._timeline.events

    def key_averages(self, group_by_input_shape: bool = False) -> EventList:
        """One sum for each name."""
        groups: dict[tuple[str, str], list[Event]] = {}
        for x in self.events():
            groups.setdefault((x.key, str(x.input_shapes) * group_by_input_shape), []).append(x)
        return EventList(
            replace(
                own[0],
                cpu_time_total=sum(x.cpu_time_total for x in own),
                self_cpu_time_total=sum(x.self_cpu_time_total for x in own),
                input_shapes=own[0].input_shapes if group_by_input_shape else [],
                count=len(own),
                on_device=tuple(read for x in own for read in x.on_device),
            )
            for own in groups.values()
        )

    def export_chrome_trace(self, path: str | Path) -> None:
        """The host's timeline, for Perfetto or Chrome. Each event also has its GPU time."""
        events = [
            {"name": x.key, "ph": "X", "ts": x.began, "dur": x.cpu_time_total, "pid": 0, "tid": 0}
            | {"args": {"Input Dims": x.input_shapes, "GPU us": x.device_time_total}}
            for x in self.events()
        ]
        Path(path).write_text(json.dumps({"traceEvents": events}), encoding="utf-8")


def older_profile(
    enabled: bool = True, *, use_cuda: bool = False, use_device: str | None = None, **options: Any
) -> AbstractContextManager[profile | None]:
    return profile(**options) if enabled else nullcontext()


def emit_nvtx(enabled: bool = True) -> AbstractContextManager[profile | None]:
    """While a profile records, each operation on the GPU is an NVTX range."""
    return older_profile(enabled)


def tensorboard_trace_handler(
    dir_name: str | Path, worker_name: str | None = None
) -> Callable[[profile], None]:
    """An `on_trace_ready` that writes each cycle's trace into this folder."""

    def write(profiler: profile) -> None:
        Path(dir_name).mkdir(parents=True, exist_ok=True)
        name = f"{worker_name or os.getpid()}.{time.time_ns()}.pt.trace.json"
        profiler.export_chrome_trace(Path(dir_name, name))

    return write


NAMES: dict[str, dict[str, Any]] = {
    "autograd.profiler": {
        "EventList": EventList,
        "emit_nvtx": emit_nvtx,
        "profile": older_profile,
        "record_function": record_function,
    },
    "profiler": {
        "ProfilerAction": ProfilerAction,
        "ProfilerActivity": ProfilerActivity,
        "profile": profile,
        "record_function": record_function,
        "schedule": schedule,
        "tensorboard_trace_handler": tensorboard_trace_handler,
    },
}
