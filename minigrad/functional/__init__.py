"""Every operation, from `torch` and `torch.nn.functional` alike. Import it as `F`."""

from minigrad.functional import methods  # noqa: F401  (completes Variable)
from minigrad.functional.arithmetic import add, clamp, div, masked_fill, maximum, minimum, mul, pow, sub, where
from minigrad.functional.attention import scaled_dot_product_attention
from minigrad.functional.casting import clone
from minigrad.functional.comparisons import bitwise_and, bitwise_not, bitwise_or, eq, ge, gt, isfinite, isnan, le, lt, ne
from minigrad.functional.creation import arange, full, full_like, ones, ones_like, tensor, zeros, zeros_like
from minigrad.functional.entropy import cross_entropy, linear_cross_entropy
from minigrad.functional.dropping import dropout, dropout_with_mask
from minigrad.functional.indexing import gather, index_select
from minigrad.functional.joining import cat, chunk, split, stack, unbind
from minigrad.functional.normalization import add_layer_norm, layer_norm
from minigrad.functional.packed import packed_attention
from minigrad.functional.products import linear, linear_relu, matmul
from minigrad.functional.random import manual_seed, rand, rand_like, randn, randn_like
from minigrad.functional.reductions import all, amax, amin, any, argmax, argmin, max, mean, min, norm, sum
from minigrad.functional.rows import embedding
from minigrad.functional.sequences import Mask, Sequences, Tokens
from minigrad.functional.probabilities import log_softmax, softmax
from minigrad.functional.sorting import topk
from minigrad.functional.unary import abs, cos, exp, log, neg, relu, rsqrt, sigmoid, sin, sqrt, square, tanh
from minigrad.functional.views import flatten, permute, reshape, squeeze, transpose, unflatten, unsqueeze

__all__ = ["Mask", "Sequences", "Tokens", "abs", "add", "add_layer_norm", "all", "amax", "amin", "any", "arange", "argmax", "argmin", "bitwise_and", "bitwise_not", "bitwise_or", "cat", "chunk", "clamp", "clone", "cos", "cross_entropy", "div", "dropout", "dropout_with_mask", "embedding", "eq", "exp", "flatten", "full", "full_like", "gather", "ge", "gt", "index_select", "isfinite", "isnan", "layer_norm", "le", "linear", "linear_cross_entropy", "linear_relu", "log", "log_softmax", "lt", "manual_seed", "masked_fill", "matmul", "max", "maximum", "mean", "min", "minimum", "mul", "ne", "neg", "norm", "ones", "ones_like", "packed_attention", "permute", "pow", "rand", "rand_like", "randn", "randn_like", "relu", "reshape", "rsqrt", "scaled_dot_product_attention", "sigmoid", "sin", "softmax", "split", "sqrt", "square", "squeeze", "stack", "sub", "sum", "tanh", "tensor", "topk", "transpose", "unbind", "unflatten", "unsqueeze", "where", "zeros", "zeros_like"]
