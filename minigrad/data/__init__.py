"""Text files, tokenizers and batches."""

from minigrad.data.errors import InputError

__all__ = ["InputError"]
