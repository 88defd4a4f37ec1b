from table import call, flags, labels, refuses, row

row("slices", lambda F, x: (x[1], x[:, 1:], x[..., None, ::2], x[-1, 0, 2]), (2, 3, 4))
row("index 0-d", lambda F, x: (x[...], x[None], x[()]), ())
row("index rows", lambda F, x, i: x[i], (3, 2), [[0, 0], [-1, 2]])
row("index no rows", lambda F, x, i: x[i], (3, 2), labels(3, 0))
row("index arrays", lambda F, x, i: (x[i, :, i], x[:, i], x[0, :, i]), (3, 3, 3), [2, 0, 2])
row("index mask", lambda F, x, m: (x[m], x[..., m[0]]), (3, 2), flags(3, 2))
row("gather", lambda F, x, i: F.gather(x, 1, i), (3, 3), labels(3, 2, 5))
row("gather empty", lambda F, x, i: F.gather(x, 1, i), (3, 3), labels(3, 2, 0))
row("index_select", lambda F, x, i: F.index_select(x, 1, i), (2, 3, 2), labels(3, 4))
row("embedding", lambda F, i, w: F.embedding(i, w), labels(4, 2, 3), (5, 4))
row("embedding 0-d", lambda F, i, w: F.embedding(i, w), labels(4), (5, 3))
row("embedding empty", lambda F, i, w: F.embedding(i, w), labels(4, 0), (5, 3))
refuses("index", IndexError, "too many", lambda F, x: x[0, 0], (2,))
refuses("index range", IndexError, "index -3 is out of range", lambda F, x, i: x[i], (2,), [-3])
refuses("index floats", TypeError, "must be integers", lambda F, x, i: x[i], (2,), (1,))
refuses("gather", IndexError, "index 3 is out", lambda F, x, i: F.gather(x, 0, i), (3,), [3])
refuses(
    "embedding", IndexError, "id -1 is out of range for size 5", call("embedding"), [-1], (5, 2)
)
refuses(
    "embedding sparse", NotImplementedError, "sparse", call("embedding", sparse=True), [0], (5, 2)
)


def assign(F, x, v, i, m):
    y = x * 1
    y[1:, 0] = v
    y[i] = v
    y[m] = 2.0
    return y


def edit(F, x, v):
    y = x.contiguous() * 1
    y += v
    y[0] *= 3
    y.view(-1).sub_(1)
    y.T[1].add_(x[:, 0])
    return y


row("assignment", assign, (3, 2), (2,), [0], [[True, False], [False, False], [False, True]])
row("edits in place", edit, (3, 2), (2,))
