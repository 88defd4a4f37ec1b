import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.functional as F
from minigrad import optim, sparse
from minigrad.models.gcn import GCN, normalized_adjacency


def test_a_link_counts_once_however_it_is_listed():
    linked = np.array([[1, 1, 0, 0], [1, 1, 1, 0], [0, 1, 1, 0], [0, 0, 0, 1]])
    scale = linked.sum(1) ** -0.5
    adjacency = normalized_adjacency(np.array([[0, 1, 1, 1, 2], [1, 0, 2, 2, 2]]), 4)
    assert_allclose(adjacency.to_dense(), scale[:, None] * linked * scale, 1e-6)
    with pytest.raises(ValueError, match="not among the 2"):
        normalized_adjacency([[0], [2]], 2)


def test_dense_and_sparse_features_follow_the_formula(device):
    adjacency = normalized_adjacency([[0, 1, 3], [1, 2, 4]], 5).to(device)
    features = (mg.rand(5, 6) < 0.5).float().to(device)
    model = GCN(6, 3).to(device).eval()
    a, (first, second) = adjacency.to_dense().numpy(), map(np.asarray, model.parameters())
    expected = a @ np.maximum(a @ features.numpy() @ first.T, 0) @ second.T
    for x in features, sparse.from_dense(features), sparse.from_dense(features).with_values(None):
        assert_allclose(model(x, adjacency), expected, atol=1e-6)


def test_one_label_in_each_clique_teaches_the_rest(device):
    clique = np.array(np.triu_indices(5, 1))
    adjacency = normalized_adjacency(np.hstack([clique, clique + 5]), 10).to(device)
    features = sparse.from_dense(mg.tensor(np.eye(10, dtype=np.float32), device=device))
    known, labels = mg.tensor([0, 5], device=device), mg.tensor([0, 1], device=device)
    model = GCN(10, 2).to(device)
    optimizer = optim.Adam(model.parameters(), 0.05)

    @mg.compile
    def step(features, adjacency):
        optimizer.zero_grad()
        F.cross_entropy(model(features, adjacency)[known], labels).backward()
        optimizer.step()

    for _ in range(30):
        step(features, adjacency)
    assert model.eval()(features, adjacency).argmax(1).tolist() == [0] * 5 + [1] * 5
