"""How many sources are searched at once. It follows from the settings and the card's size alone."""

from functools import cache
from typing import NamedTuple, Self

from minigrad.backend.devices import CPU, Device, namespace
from minigrad.decoding.constraints import Rules
from minigrad.tasks.translation.options import Options

MOST_ROWS, FEWEST_ROWS, CPU_ROWS = 5120, 160, 2560  # counted over all of a batch's beams
SPARE_STEPS = 8  # Sentences that have ended stay in their batch for a while.
SHARE = 16  # The keys and values may take this part of a card, and so may the logits.
MOST_BYTES = 2**32  # A larger share would make no batch quicker.
CPU_PLACES = 2**16
USUAL_BYTES_PER_PLACE = 2**14  # for a model whose cache we cannot measure


class BatchLimits(NamedTuple):
    """A place holds one token's keys and values."""

    options: Options
    rows: int
    places: int
    plans_outputs: bool  # whether the places of the outputs are reserved beforehand

    @classmethod
    def of(
        cls, options: Options, logits: int, bytes_per_place: int | None, card: int | None
    ) -> Self:
        """`logits` counts those of one row, in all models. `card` is the GPU's memory, if any."""
        if card is None:  # Sampling works on several copies of the logits, in float64.
            return cls(options, CPU_ROWS // (8 if options.sample else 1), CPU_PLACES, False)
        bytes_per_logit = 64 if options.sample else 8 if options.rules == Rules() else 16
        rows, share = MOST_ROWS, min(card // SHARE, MOST_BYTES)
        while rows > FEWEST_ROWS and rows * logits * bytes_per_logit > share:
            rows //= 2
        fitting = max(1, share // (bytes_per_place or USUAL_BYTES_PER_PLACE))
        return cls(options, rows, 1 << (fitting.bit_length() - 1), bytes_per_place is not None)

    def places_for(self, source: int, limit: int) -> int:
        """Those that a source of so many tokens is expected to take.

        Outputs are about as long as their sources, or half as long as their limits. A limit that is
        far off says nothing.
        """
        if not self.plans_outputs:
            return source * self.options.beam
        tokens = min(limit, max(source, min(limit // 2, 2 * source + 32)))
        return source + (tokens + SPARE_STEPS) * self.options.beam

    def sentences(self, places_each: int) -> int:
        return self.options.batch_size or min(
            self.rows // self.options.beam, self.places // places_each
        )

    def reserved(self, needed: int) -> int:
        """The places to reserve. There are few choices, as a new one voids the recorded steps."""
        places = self.places
        while places < needed:
            places *= 2
        while places // 4 >= needed:
            places //= 4
        return places


@cache
def card_memory(device: Device) -> int | None:
    """The GPU's total memory in bytes."""
    return None if device == CPU else namespace(device).cuda.Device().mem_info[1]
