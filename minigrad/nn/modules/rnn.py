"""Recurrent networks. On the GPU, run them under `mg.compile`."""

from typing import Any

import minigrad.functional as F
from minigrad.autograd.variable import Variable
from minigrad.backend.devices import DeviceLike
from minigrad.backend.dtypes import DType
from minigrad.functional.arguments import Shape, check_probability, refuse
from minigrad.functional.sequences.recurrence import Cell, recurrence
from minigrad.nn.modules.rnn_cells import (
    Recurrent,
    State,
    checked_nonlinearity,
    gru_cell,
    gru_step,
    lstm_cell,
    lstm_step,
    relu_cell,
    rnn_step,
    tanh_cell,
)
from minigrad.nn.parameter import Parameter
from minigrad.nn.utils.rnn import PackedSequence


class Network(Recurrent):
    """Input (T, B, input_size) -> output (T, B, directions * hidden_size), and the last state.

    A state is (layers * directions, B, hidden_size). B may be absent, and with `batch_first` it
    comes first in the input and output only. Dropout acts between layers. A PackedSequence
    gives one, with each sequence's state after its own last step.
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

    @property
    def all_weights(self) -> list[list[Parameter]]:
        """The parameters of each layer in each direction."""
        kinds = "weight_ih", "weight_hh", "bias_ih", "bias_hh", "weight_hr"
        suffixes = [x for layer in range(self.num_layers) for x in self._suffixes(layer)]
        found = [[getattr(self, kind + suffix, None) for kind in kinds] for suffix in suffixes]
        return [[x for x in own if x is not None] for own in found]

    def flatten_parameters(self) -> None:
        """Nothing to do: the weights need no special layout."""

    def forward(self, input: Variable | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        run: Any = self._packed if isinstance(input, PackedSequence) else self._padded
        output, last = run(input, hx)
        return output, last if self._has_cell else last[0]

    def _padded(self, input: Variable, hx: Any) -> tuple[Variable, State]:
        self._check_input(input, (2, 3))
        swapped = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swapped else input
        if len(x) == 0:
            raise ValueError(
                f"{type(self).__name__}: the input of shape {input.shape} has no steps"
            )
        y, last = self._layers(x, self._first_states(x, hx, x.shape[1:-1]), None)
        return y.transpose(0, 1) if swapped else y, last

    def _packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, State]:
        x, sizes = input.data, input.batch_sizes.tolist()
        self._check_input(x, (2,))
        first = _reordered(self._first_states(x, hx, (sizes[0],)), input.sorted_indices)
        y, last = self._layers(x, first, sizes)
        return input._replace(data=y), _reordered(last, input.unsorted_indices)

    def _first_states(self, x: Variable, hx: Any, batch: Shape) -> State:
        widths = [self.proj_size or self.hidden_size, self.hidden_size][: 1 + self._has_cell]
        runs = self.num_layers * (1 + self.bidirectional)
        return self._first_state(x, hx, [(runs, *batch, width) for width in widths])

    def _layers(self, x: Variable, first: State, sizes: list[int] | None) -> tuple[Variable, State]:
        """x is (T, ..., features), or with `sizes`, steps of so many rows, end to end."""
        states = zip(*first, strict=True)
        last: list[State] = []
        for layer in range(self.num_layers):
            x = F.dropout(x, self.dropout, self.training) if layer else x
            runs = [self._run(x, next(states), suffix, sizes) for suffix in self._suffixes(layer)]
            x = F.cat([y for y, _ in runs], -1) if self.bidirectional else runs[0][0]
            last += [state for _, state in runs]
        return x, tuple(F.stack(parts) for parts in zip(*last, strict=True))

    def _run(
        self, input: Variable, state: State, suffix: str, sizes: list[int] | None
    ) -> tuple[Variable, State]:
        """One layer in one direction. The input's share of every step is one matrix product."""
        direction = -1 if suffix.endswith("reverse") else 1
        shares, outputs = self._affine(input, f"ih{suffix}"), []
        if _runs_as_one(shares) and not (sizes or self.proj_size):
            weight, bias = (
                getattr(self, f"weight_hh{suffix}"),
                getattr(self, f"bias_hh{suffix}", None),
            )
            y, *last = recurrence(self._cell(), shares[::direction], weight, bias, state)
            return y[::direction] if direction < 0 else y, tuple(last)
        for x in (shares.split(sizes) if sizes else shares.unbind())[::direction]:
            if sizes and len(x) < sizes[0]:  # the shorter sequences keep their state
                new = self._advance(x, tuple(part[: len(x)] for part in state), suffix)
                state = tuple(F.cat([a, b[len(x) :]]) for a, b in zip(new, state, strict=True))
            else:
                state = new = self._advance(x, state, suffix)
            outputs.append(new[0])
        return (F.cat if sizes else F.stack)(outputs[::direction]), state

    def _cell(self) -> Cell:
        raise NotImplementedError

    def _advance(self, x: Variable, state: State, suffix: str) -> State:
        state = self._step(x, self._affine(state[0], f"hh{suffix}"), state)
        if self.proj_size:
            return F.linear(state[0], getattr(self, f"weight_hr{suffix}")), state[1]
        return state


def _runs_as_one(shares: Variable) -> bool:
    """That saves launches, which a CPU does not have."""
    return shares.is_cuda and shares.ndim == 3 and shares.numel() > 0


def _reordered(state: State, order: Variable | None) -> State:
    return state if order is None else tuple(part.index_select(1, order) for part in state)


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
        self.mode = f"RNN_{nonlinearity.upper()}"

    def _step(self, x: Variable, h: Variable, state: State) -> State:
        return rnn_step(x, h, self.nonlinearity)

    def _cell(self) -> Cell:
        return tanh_cell if self.nonlinearity == "tanh" else relu_cell


class LSTM(Network):
    """Layers of `LSTMCell`: (input, (h, c)) -> (output, (h, c)). `proj_size` narrows h."""

    mode = "LSTM"
    _gates, _has_cell, _step = 4, True, staticmethod(lstm_step)

    def _cell(self) -> Cell:
        return lstm_cell


class GRU(Network):
    """Layers of `GRUCell`: (input, h) -> (output, h)."""

    mode = "GRU"
    _gates, _step = 3, staticmethod(gru_step)

    def _cell(self) -> Cell:
        return gru_cell
