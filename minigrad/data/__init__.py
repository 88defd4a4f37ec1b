"""Text, images and arrays from files; tokenizers, augmentation and batches."""

from minigrad.data.errors import InputError

__all__ = ["InputError"]
