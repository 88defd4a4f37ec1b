"""Dropout. A mask is stored as bits: element i is kept if bit i % 8 of byte i // 8 is set."""

import math
from functools import cache

import numpy as np

from minigrad.autograd.function import Context, Function
from minigrad.autograd.replaceable import on_arrays, replaceable
from minigrad.autograd.variable import Variable, wrap
from minigrad.backend import random
from minigrad.backend.devices import Array, Device, namespace, transfer
from minigrad.backend.dtypes import DType, bool_, uint8, widened
from minigrad.backend.symbols import Expression, Symbol
from minigrad.functional.arguments import Shape, check_floats, check_probability
from minigrad.functional.casting import cast, dense, widen
from minigrad.functional.elementwise.pointwise import evaluate
from minigrad.functional.inplace import edit
from minigrad.functional.random.generator import generator, next_key
from minigrad.functional.shape.views import reshaped

LEVELS = 2**16  # each element draws 16 random bits, so rates are multiples of 1 / LEVELS

SELU_LIMIT = -1.7580993408473766  # of selu(x) as x falls


def draw_bits(count: int, p: float, device: Device) -> Variable | None:
    """A mask for `count` elements, filled up to whole 32-bit words. None if all are kept."""
    return draw_words(-(-count // 32), p, device) if p else None


def draw_words(words: int, p: float, device: Device) -> Variable:
    """32-bit words, as bytes, in which each bit is clear with probability p."""
    return random_bits(wrap(random.state(device)), words, round(p * LEVELS))


@replaceable(edits="state")
def random_bits(state: Variable, words: int, threshold: int) -> Variable:
    draws = generator(next_key(state)).bit_generator.random_raw(8 * words).view(np.uint16)
    return wrap(transfer(np.packbits(draws >= threshold, bitorder="little"), state.device))


@on_arrays
def unpack(bits: Array, shape: Shape) -> Array:
    flags = namespace(bits).unpackbits(bits, bitorder="little")
    return flags[: math.prod(shape)].reshape(shape).view(bool_)


def survivor_scale(p: float) -> float:
    return 1 / (1 - p) if p < 1 else 0.0


class Dropout(Function):
    """y = scale x where the bit is set, and 0 elsewhere."""

    @staticmethod
    def forward(ctx: Context, x: Variable, bits: Variable, scale: float) -> Variable:
        ctx.save_for_backward(bits, scale)
        if not x.is_cuda or x.numel() % 8:
            return dropout_forward(x, bits, scale)
        # Eight elements to a byte make an elementwise formula, which fuses with its neighbours.
        rows = x.numel() // 8
        inputs = reshaped(dense(x), (rows, 8)), bits[:rows, None], _each_bit(x.device), scale
        return reshaped(evaluate(_by_bytes(x.dtype), inputs)[0], x.shape)

    @staticmethod
    def backward(ctx: Context, dy: Variable) -> tuple[Variable, None, None]:
        return Dropout.apply(dy, *ctx.saved_tensors), None, None


@cache
def _each_bit(device: Device) -> Variable:
    return wrap(transfer(np.uint8(1) << np.arange(8, dtype=np.uint8), device))


@cache
def _by_bytes(dtype: DType) -> Expression:
    wide = widened(dtype)
    x, byte, bit, scale = inputs = [Symbol(own) for own in (dtype, uint8, uint8, wide)]
    kept = Symbol.of("bitwise_and", [byte, bit], uint8)
    factor = Symbol.of("where", [kept, scale, wide.type(0)], wide)
    return Expression(inputs, [Symbol.of("multiply", [x.astype(wide), factor], wide).astype(dtype)])


@replaceable
def dropout_forward(x: Variable, bits: Variable, scale: float) -> Variable:
    return cast(widen(x) * unpack(bits, x.shape) * scale, x.dtype)


def apply_bits(x: Variable, bits: Variable | None, scale: float) -> Variable:
    return x if bits is None else Dropout.apply(x, bits, scale)


def dropout(
    input: Variable, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Variable:
    """Zero each element with probability p, and scale the others by 1 / (1 - p)."""
    if inplace:
        return edit(input, dropout, p, training) if training else input
    return apply_bits(input, _bits_for("dropout", input, p, training), survivor_scale(p))


def dropout_with_mask(
    input: Variable, p: float = 0.5, training: bool = True
) -> tuple[Variable, Variable]:
    """`dropout`, and booleans that are true for the elements that it kept."""
    bits = _bits_for("dropout_with_mask", input, p, training)
    kept = input.new_ones(input.shape, dtype=bool_) if bits is None else unpack(bits, input.shape)
    return apply_bits(input, bits, survivor_scale(p)), kept


def alpha_dropout(
    input: Variable, p: float = 0.5, training: bool = False, inplace: bool = False
) -> Variable:
    """Dropout for `selu`: to its lower limit, and then back to a mean of 0 and a variance of 1."""
    if inplace:
        return edit(input, alpha_dropout, p, training) if training else input
    if (bits := _bits_for("alpha_dropout", input, p, training)) is None:
        return input
    scale = ((1 - p) * (1 + p * SELU_LIMIT**2)) ** -0.5 if p < 1 else 0
    above = (widen(input) - SELU_LIMIT) * unpack(bits, input.shape)
    return cast((above + (1 - p) * SELU_LIMIT) * scale, input.dtype)


def _bits_for(name: str, x: Variable, p: float, training: bool) -> Variable | None:
    check_floats(name, x)
    check_probability(name, "p", p)
    return draw_bits(x.numel(), p if training else 0, x.device)
