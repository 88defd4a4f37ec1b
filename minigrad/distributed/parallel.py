"""Average a model's gradients over the ranks, while the backward pass is still making others."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from minigrad import nn
from minigrad.autograd import engine
from minigrad.autograd.modes import using, watch
from minigrad.autograd.tree import map_leaves
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike, as_device
from minigrad.distributed.capture import agree_on_capture
from minigrad.distributed.collectives import broadcast, finish_sums, start_sum
from minigrad.distributed.ranks import gather, init_process_group, world
from minigrad.functional.complex_pairs import parts_of
from minigrad.functional.creation import zeros


class DistributedDataParallel(nn.Module):
    """Every rank starts with rank 0's weights, and `backward` gives it the mean gradients.

    A parameter that only some ranks used counts as zero on the others. Buffers stay each rank's
    own. Under `mg.compile` on GPUs, the ranks' shapes must change at the same steps, or it raises.
    """

    def __init__(
        self,
        module: nn.Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        *,
        bucket_cap_mb: float = 25,
        find_unused_parameters: bool = False,  # They are always found.
    ) -> None:
        init_process_group()
        named = {as_device(x) for x in (*(device_ids or ()), output_device) if x is not None}
        if not named <= {x.device for x in module.parameters()}:
            raise ValueError("DistributedDataParallel: move the model to the device that you name")
        self._device = as_device(device_ids[0]) if device_ids else None
        self.module = module
        variables = [*module.parameters(), *parts_of(module.buffers())]
        if len(set(gather(str([(x.shape, x.dtype, x.is_cuda) for x in variables])))) > 1:
            raise ValueError(
                "DistributedDataParallel: the ranks have built different models, "
                "or only some of them have theirs on a GPU"
            )
        for x in variables:
            broadcast(x)
        self.averager = Averager(module.parameters(), bucket_cap_mb * 2**20)
        if world.comm is not None:
            engine.listeners[self.averager] = None

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if (device := self._device) is not None:
            args, kwargs = map_leaves(
                lambda x: x.to(device) if isinstance(x, Variable) else x, (args, kwargs)
            )
        return self.module(*args, **kwargs)

    def no_sync(self) -> AbstractContextManager[None]:
        """Inside it, gradients add up on their own rank. The next backward pass averages all."""
        return self.averager.paused()


class Bucket:
    """Several parameters' gradients side by side, so that one sum serves them all."""

    def __init__(self, parameters: list[Variable]) -> None:
        self.device, dtype = parameters[0].device, parameters[0].dtype
        self.values = zeros(sum(x.numel() for x in parameters), dtype=dtype, device=self.device)
        self.places: dict[Variable, Variable] = {}
        start = 0
        for x in parameters:
            self.places[x] = self.values[start : start + x.numel()].reshape(x.shape)
            start += x.numel()

    def send(self) -> None:
        for x, place in self.places.items():
            if x.grad is None:
                place.zero_()
            elif x.grad.requires_grad:
                raise NotImplementedError("DistributedDataParallel: backward(create_graph=True)")
            elif x.grad is not place:
                place.array, x.grad = x.grad, place
        start_sum(self.values.div_(world.size))


class Averager:
    """Sends each bucket once it is full, in an order that all ranks share."""

    def __init__(self, parameters: Iterable[Variable], bucket_bytes: float) -> None:
        # A backward pass reaches the last layers first.
        self._parameters = dict.fromkeys(reversed(list(parameters)))
        self._bucket_bytes = bucket_bytes
        self._buckets: list[Bucket] = []
        self._layout: list[Any] = []
        self._ready: set[Variable] = set()
        self._sent = 0
        self._listening = True

    @contextmanager
    def paused(self) -> Iterator[None]:
        before, self._listening = self._is_listening(), False
        try:
            yield
        finally:
            self._listening = before

    @using(watched=False)
    def gradient_is_ready(self, leaf: Variable) -> None:
        if leaf in self._parameters and self._is_listening():
            if leaf in self._ready:  # An exception ended the pass before this one.
                self._wait()
            if not self._ready:
                self._lay_out()
            self._ready.add(leaf)
            for bucket in self._buckets[self._sent :]:
                if not bucket.places.keys() <= self._ready:
                    break
                self._send(bucket)

    @using(watched=False)
    def backward_has_ended(self) -> None:
        if self._ready:  # Otherwise that was another model's pass.
            self.finish()

    @using(watched=False)
    def finish(self) -> None:
        """Average all the gradients that are not on their way yet, and wait for the means."""
        self._lay_out()
        for bucket in self._buckets[self._sent :]:
            self._send(bucket)
        self._wait()
        places = [pair for bucket in self._buckets for pair in bucket.places.items()]
        unused = gather([number for number, (x, _) in enumerate(places) if x.grad is None])
        for number in set(unused[world.rank]) - set.intersection(*map(set, unused)):
            x, place = places[number]
            x.grad = place

    def _send(self, bucket: Bucket) -> None:
        if not self._sent:
            agree_on_capture("the averaging of gradients")
        bucket.send()
        self._sent += 1

    def _wait(self) -> None:
        self._ready, self._sent = set(), 0
        finish_sums([bucket.values for bucket in self._buckets])

    def _is_listening(self) -> bool:
        watch(self, self._state)
        return self._listening

    def _state(self) -> tuple[object, ...]:
        """What a replay of the averaging relies on."""
        return self._listening, *[x for bucket in self._buckets for x in bucket.places.values()]

    def _lay_out(self) -> None:
        """Make the buckets, and again if a parameter has been frozen, thawed or moved."""
        layout = [(x.requires_grad, x.dtype, x.device) for x in self._parameters]
        if layout == self._layout:
            return
        groups: list[list[Variable]] = []
        room = 0.0
        for x in (x for x in self._parameters if x.requires_grad):
            if room <= 0 or (x.dtype, x.device) != (groups[-1][0].dtype, groups[-1][0].device):
                groups.append([])
                room = self._bucket_bytes
            groups[-1].append(x)
            room -= x.numel() * x.dtype.itemsize
        self._layout, self._buckets = layout, [Bucket(group) for group in groups]
