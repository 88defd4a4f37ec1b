"""Recurrent networks over padded sequences. On the GPU, run them under `mg.compile`."""

from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import check_probability, refuse
from minigrad.nn.cells import Recurrent, State, checked_nonlinearity, gru_step, lstm_step, rnn_step
from minigrad.nn.module import Parameter


class Network(Recurrent):
    """Input (T, B, input_size) -> output (T, B, directions * hidden_size), and the last state.

    A state is (layers * directions, B, hidden_size). B may be absent, and with `batch_first` it
    comes first in the input and output only. Dropout acts between layers.
    """

    _has_cell = False

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: DeviceLike = None,
        dtype: DType | None = None,
    ) -> None:
        super().__init__()
        name = type(self).__name__
        check_probability(name, "dropout", dropout)
        refuse(name, proj_size=proj_size and not self._has_cell)
        if num_layers < 1 or not 0 <= proj_size < hidden_size:
            raise ValueError(f"{name}: needs num_layers > 0 and hidden_size > proj_size >= 0")
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.bias, self.batch_first, self.dropout = bias, batch_first, dropout
        self.bidirectional, self.proj_size = bidirectional, proj_size
        outputs = proj_size or hidden_size
        for layer in range(num_layers):
            inputs = outputs * (1 + bidirectional) if layer else input_size
            for suffix in self._suffixes(layer):
                self._add_weights(suffix, inputs, outputs, device=device, dtype=dtype)
                if proj_size:
                    projection = F.zeros(proj_size, hidden_size, device=device, dtype=dtype)
                    self.register_parameter(f"weight_hr{suffix}", Parameter(projection))
        self.reset_parameters()

    def _suffixes(self, layer: int) -> list[str]:
        return [f"_l{layer}", f"_l{layer}_reverse"][: 1 + self.bidirectional]

    def forward(self, input: Variable, hx: Any = None) -> tuple[Variable, Any]:
        self._check_input(input, (2, 3))
        swapped = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swapped else input
        if len(x) == 0:
            raise ValueError(
                f"{type(self).__name__}: the input of shape {input.shape} has no steps"
            )
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + self._has_cell]
        shapes = [(self.num_layers * (1 + self.bidirectional), *x.shape[1:-1], n) for n in widths]
        first_states = zip(*self._first_state(x, hx, shapes), strict=True)
        last_states: list[State] = []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            runs = [self._run(x, next(first_states), suffix) for suffix in self._suffixes(layer)]
            x = F.cat([y for y, _ in runs], -1) if self.bidirectional else runs[0][0]
            last_states += [state for _, state in runs]
        last = tuple(F.stack(parts) for parts in zip(*last_states, strict=True))
        return x.transpose(0, 1) if swapped else x, last if self._has_cell else last[0]

    def _run(self, input: Variable, state: State, suffix: str) -> tuple[Variable, State]:
        """One layer in one direction. The input's share of every step is one matrix product."""
        direction = -1 if suffix.endswith("reverse") else 1
        outputs = []
        for x in self._affine(input, f"ih{suffix}").unbind()[::direction]:
            state = self._step(x, self._affine(state[0], f"hh{suffix}"), state)
            if self.proj_size:
                state = F.linear(state[0], getattr(self, f"weight_hr{suffix}")), state[1]
            outputs.append(state[0])
        return F.stack(outputs[::direction]), state


class RNN(Network):
    """Layers of `RNNCell`: (input, h) -> (output, h)."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = checked_nonlinearity(nonlinearity)

    def _step(self, x: Variable, h: Variable, state: State) -> State:
        return rnn_step(x, h, self.nonlinearity)


class LSTM(Network):
    """Layers of `LSTMCell`: (input, (h, c)) -> (output, (h, c)). `proj_size` narrows h."""

    _gates, _has_cell, _step = 4, True, staticmethod(lstm_step)


class GRU(Network):
    """Layers of `GRUCell`: (input, h) -> (output, h)."""

    _gates, _step = 3, staticmethod(gru_step)
