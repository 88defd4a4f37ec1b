"""Importing this registers every GPU routine."""

from minigrad.cuda import (  # noqa: F401
    attention,
    columns,
    convert,
    cross_entropy,
    layer_norm,
    products,
    random,
    rows,
    softmax,
    top,
    update,
)
