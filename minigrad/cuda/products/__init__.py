"""Routines for the formulas of `functional/products`.

`matmul.py` calls cuBLASLt, and `linear.py` builds a layer on it. `feed_forward.py` and `sparse.py`
launch kernels of our own, the first through `tiled.py`. This package may import `backend`, and of
`cuda` the files at its top and `libraries`.
"""
