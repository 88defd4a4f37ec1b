"""Routines for the formulas of `functional/losses`.

Cross-entropy and R-Drop have kernels of their own. The other losses run on generated ones. This
package may import `backend`, and of `cuda` the files at its top, `libraries` and `products`.
"""
