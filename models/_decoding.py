"""A run folder of format 1 may hold a copy of transformer.py that imports these names from here."""

from minigrad.decoding.cache import Cache, Decoding, Pair

__all__ = ["Cache", "Decoding", "Pair"]
