import itertools

import minigrad as mg
from table import ROWS, Row, call, refuses, row

attention = "scaled_dot_product_attention"
qkv = (2, 3, 4), (2, 4, 4), (2, 4, 2)
row(attention, call(attention), *qkv)
row(f"{attention} causal", call(attention, is_causal=True, scale=0.3), *qkv)
row(f"{attention} boolean", call(attention), *qkv, [[True, False, True, True]] * 2 + [[False] * 4])
row(f"{attention} additive", call(attention), *qkv, (3, 4))
row(f"{attention} shared keys", call(attention), (2, 3, 4), (1, 2, 4), (1, 2, 4))
row(f"{attention} empty", call(attention), (2, 0, 4), (2, 2, 4), (2, 2, 4))
row(f"{attention} dropout", call(attention, dropout_p=0.3), *qkv, torch=None)
grouped = call(attention, enable_gqa=True, is_causal=True)
row(f"{attention} grouped", grouped, (2, 4, 3, 4), (2, 2, 3, 4), (2, 2, 3, 2))
refuses(f"{attention} grouped", ValueError, "do not divide", grouped, (3, 1, 2), *[(2, 1, 2)] * 2)
refuses(attention, ValueError, "do not fit", call(attention), (3, 4), (3, 2), (3, 2))
listed, cached = [[3, 0, -1], [1, 1, 2], [-1, -1, -1]], [(3, 2, 4), (4, 2, 4), (4, 2, 4)]


def by_copying(F, q, k, v, rows, bias=None):
    k, v = (x[rows].transpose(1, 2) for x in (k, v))
    mask = (rows >= 0)[:, None, None]
    mask = mask if bias is None else bias[:, None].masked_fill(~mask, float("-inf"))
    return F.scaled_dot_product_attention(q[:, :, None], k, v, mask)[:, :, 0]


def biased(F, q, k, v, rows, bias):
    return F.gathered_attention(q, k, v, rows, bias=bias)


gathered = call("gathered_attention")
row("gathered_attention", gathered, *cached, listed, torch=by_copying)
row("gathered_attention biased", biased, *cached, listed, (2, 3), torch=by_copying)
refuses("gathered_attention biased", ValueError, "does not fit", biased, *cached, listed, (3, 3))
refuses("gathered_attention", ValueError, "do not fit", gathered, *cached, listed[:2])
refuses("gathered_attention", IndexError, "row 4 is out of range", gathered, *cached, [[4]] * 3)


def sequences_for(x, lengths):
    """From Python's numbers, so that a compiled call can be replayed."""
    spare = len(x) - sum(lengths)
    index = [b for b, n in enumerate(lengths) for _ in range(n)] + [len(lengths)] * spare
    positions = [i for n in lengths for i in range(n)] + [0] * spare
    fields = [0, *itertools.accumulate(lengths)], index, positions
    fields = [mg.tensor(field, dtype=mg.int32, device=x.device) for field in fields]
    return mg.Sequences(*fields, max(lengths, default=0))


def packed(query_lengths, key_lengths, causal=False, p=0.0):
    """The function and inputs of a row, and the same a sentence at a time for PyTorch."""

    def function(F, q, k, v):
        queries, keys = sequences_for(q, query_lengths), sequences_for(k, key_lengths)
        return F.packed_attention(q, k, v, mg.Mask(queries, keys, causal), p)

    def by_sentence(F, q, k, v):
        sides = (q, query_lengths), (k, key_lengths), (v, key_lengths)
        sentences = zip(*[x[:-1].transpose(0, 1).split(n, 1) for x, n in sides], strict=True)
        ys = [F.scaled_dot_product_attention(*s, is_causal=causal) for s in sentences]
        return F.cat([F.cat(ys, 1).transpose(0, 1), q[-1:] * 0])

    shapes = [(sum(n) + 1, 2, 4) for n in (query_lengths, key_lengths, key_lengths)]
    return {"function": function, "inputs": shapes, "torch": None if p else by_sentence}


ROWS += [
    Row("packed_attention self", **packed([2, 0, 3], [2, 0, 3])),
    Row("packed_attention causal", **packed([3, 2], [3, 2], causal=True)),
    Row("packed_attention cross", **packed([1, 2, 0], [3, 0, 1])),
    Row("packed_attention dropout", **packed([3, 1], [2, 3], p=0.3)),
    Row("packed_attention empty", **packed([0], [0])),
]
refuses(
    "packed_attention", ValueError, "this mask needs", packed([1], [1])["function"], *[(2, 4)] * 3
)
