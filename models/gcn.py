"""The two-layer graph convolutional network of Kipf and Welling (2017)."""

from typing import Any

import numpy as np
import scipy  # which loads `sparse` when that is used

import minigrad as mg
import minigrad.functional as F
from minigrad import Variable, nn, sparse

__all__ = ["GCN", "normalized_adjacency"]


class GraphConvolution(nn.Module):
    """adjacency dropout(x) W^T: (nodes, in_features) -> (nodes, out_features)."""

    def __init__(self, in_features: int, out_features: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.weight = nn.Parameter(nn.init.xavier_uniform_(mg.zeros(out_features, in_features)))

    def forward(self, x: Variable | sparse.Matrix, adjacency: sparse.Matrix) -> Variable:
        if isinstance(x, Variable):
            return adjacency @ F.linear(self.dropout(x), self.weight)
        values = self.weight.new_ones(x.nnz) if x.values is None else x.values
        return adjacency @ (x.with_values(self.dropout(values)) @ self.weight.T)


class GCN(nn.Module):
    """Features (nodes, in_features), dense or sparse, and an adjacency -> logits (nodes, classes).

    The paper decays the weights of `first` only.
    """

    def __init__(
        self, in_features: int, classes: int, *, hidden_width: int = 16, dropout: float = 0.5
    ) -> None:
        super().__init__()
        if min(in_features, classes, hidden_width) < 1:
            raise ValueError("GCN: every size must be at least 1")
        self.first = GraphConvolution(in_features, hidden_width, dropout)
        self.second = GraphConvolution(hidden_width, classes, dropout)

    def forward(self, features: Variable | sparse.Matrix, adjacency: sparse.Matrix) -> Variable:
        return self.second(self.first(features, adjacency).relu(), adjacency)


def normalized_adjacency(edge_index: Any, nodes: int) -> sparse.Matrix:
    """D^-1/2 (A + I) D^-1/2 on the CPU, for the links that `edge_index` (2, E) lists.

    A link counts once and in both directions, however it is listed. So does a node's own loop.
    """
    edges = np.asarray(edge_index)
    if edges.ndim != 2 or len(edges) != 2 or edges.dtype.kind not in "iu":
        raise ValueError(f"edge_index must be integers (2, E), not {edges.dtype} {edges.shape}")
    if edges.size and not 0 <= edges.min() <= edges.max() < nodes:
        raise ValueError(f"edge_index names a node that is not among the {nodes}")
    loops = np.tile(np.arange(nodes), (2, 1))
    rows, columns = np.unique(np.hstack([edges, edges[::-1], loops], dtype=np.int64), axis=1)
    scale = np.bincount(rows) ** -0.5
    values = (scale[rows] * scale[columns]).astype(np.float32)
    return sparse.from_scipy(scipy.sparse.coo_array((values, (rows, columns)), (nodes, nodes)))
