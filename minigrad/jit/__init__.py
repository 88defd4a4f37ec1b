"""Run Python once, and its kernels many times."""

from minigrad.jit.replay import compile

__all__ = ["compile"]
