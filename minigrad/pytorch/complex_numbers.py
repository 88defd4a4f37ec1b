"""PyTorch's names for complex arrays."""

from typing import Any

from minigrad.functional.complex_pairs import (
    Complex,
    as_complex,
    from_copies,
    polar,
    view_as_complex,
    view_as_real,
)
from minigrad.pytorch import overrides


def attach() -> None:
    Complex.on_creation = overrides.make_functions_ask


NAMES: dict[str, dict[str, Any]] = {
    "": {
        "angle": lambda input: as_complex(input).angle(),
        "complex": from_copies,
        "conj": lambda input: input.conj() if isinstance(input, Complex) else input,
        "imag": lambda input: input.imag,
        "is_complex": lambda input: input.is_complex(),
        "polar": polar,
        "real": lambda input: input.real if isinstance(input, Complex) else input,
        "view_as_complex": view_as_complex,
        "view_as_real": view_as_real,
    }
}
