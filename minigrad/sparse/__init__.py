"""Sparse matrices in CSR and CSC layout, and their products with dense ones."""

from minigrad.sparse.building import csc, csr, from_dense, from_scipy
from minigrad.sparse.matrix import Matrix, mm

__all__ = ["Matrix", "csc", "csr", "from_dense", "from_scipy", "mm"]
