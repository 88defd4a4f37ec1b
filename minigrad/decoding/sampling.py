"""Draw a text from a language model, one token after another."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from minigrad.autograd import Variable
from minigrad.backend.devices import Device


@dataclass(frozen=True)
class Sampler:
    """softmax(logits / temperature), cut to the `top_k` likeliest tokens, and then to the fewest
    of those that hold `top_p` of their probability. A temperature of 0 takes the likeliest.
    """

    temperature: float = 1.0
    top_k: int | None = None
    top_p: float = 1.0

    def __post_init__(self) -> None:
        if not 0 <= self.temperature < np.inf:
            raise ValueError(f"the temperature must be 0 or more, but is {self.temperature}")
        if self.top_k is not None and self.top_k < 1:
            raise ValueError(f"top-k must be 1 or more, but is {self.top_k}")
        if not 0 < self.top_p <= 1:
            raise ValueError(f"top-p must be over 0 and at most 1, but is {self.top_p}")

    def probabilities(self, logits: NDArray[Any]) -> NDArray[Any]:
        """(V,) -> (V,)"""
        if not np.isfinite(logits.max()):
            raise ValueError("the model gave no finite score")
        order = np.argsort(-logits, kind="stable")[: self.top_k if self.temperature else 1]
        with np.errstate(over="ignore"):  # A tiny temperature takes a gap to -inf, as it should.
            gaps = (logits[order].astype(np.float64) - logits.max()) / (self.temperature or 1)
        weights = np.exp(gaps)
        weights[weights.cumsum() - weights >= self.top_p * weights.sum()] = 0
        probabilities = np.zeros(len(logits))
        probabilities[order] = weights / weights.sum()
        return probabilities

    def tokens(
        self,
        step: Callable[[Variable], Variable],
        prompt: Sequence[int],
        unwritable: Sequence[int],
        random: np.random.Generator,
        device: Device,
    ) -> Iterator[int]:
        """The tokens after `prompt`, without end. `step` maps new ids (1, n) to logits (1, V)."""
        ids = list(prompt)
        while True:
            logits = step(Variable(np.array([ids], np.int64)).to(device))[0].float().numpy().copy()
            logits[list(unwritable)] = -np.inf
            ids = [int(random.choice(len(logits), p=self.probabilities(logits)))]
            yield ids[0]


def stepper(model: Any, window: int) -> Callable[[Variable], Variable]:
    """The model's own cached `step`, or else one that reads the last `window` tokens afresh."""
    if hasattr(model, "start_decoding"):
        return model.start_decoding().step
    text: list[int] = []

    def step(ids: Variable) -> Variable:
        text.extend(ids[0].tolist())
        return model(ids.new_tensor([text[-window:]]))[:, -1]

    return step
