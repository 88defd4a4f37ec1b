"""From a trained model to sequences of token ids: beam search, sampling, and what they ask of it.

A model decodes with what `cache` has. `beam` is a step of the search, which `search` repeats for
any decoder, and `replayed` for those that `fixed` can give shapes that never change. Nothing here
knows of text or configs. It may import `compiler` and the layers below that.
"""

from minigrad.decoding.cache import Cache, Decoding, attention

__all__ = ["Cache", "Decoding", "attention"]
