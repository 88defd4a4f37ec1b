from math import inf

from table import call, distinct, flags, labels, refuses, row

for name in ["sum", "mean", "amax", "amin"]:
    row(f"{name} all", call(name), distinct(2, 3))
    row(f"{name} dims", call(name, (2, 0)), distinct(2, 3, 2))
    row(f"{name} keepdim", call(name, -1, keepdim=True), distinct(2, 3))
    row(f"{name} 0-d", call(name, 0), ())
    row(f"{name} empty", call(name, 1), (0, 3))
    refuses(f"{name} range", IndexError, f"{name}: dim 2 is out of range", call(name, 2), (2, 3))
    refuses(f"{name} twice", ValueError, "twice", call(name, (0, -2)), (2, 3))
for name in ["max", "min", "argmax", "argmin"]:
    row(f"{name} all", call(name), distinct(2, 3))
    row(f"{name} dim", call(name, 0), distinct(3, 4))
    row(f"{name} keepdim", call(name, -1, keepdim=True), distinct(3, 4))
    row(f"{name} 0-d", call(name, 0), ())
    row(f"{name} empty", call(name, 1), (0, 3))
    refuses(name, ValueError, "no elements", call(name, 0), (0, 3))
for name in ["any", "all"]:
    row(name, lambda F, x, f=name: (getattr(F, f)(x), getattr(F, f)(x, 1, True)), flags(6, 2))
row("sum of nothing", call("sum", 0), (0, 3))
row("sum of integers", call("sum", 0), labels(9, 4, 2))
for p in [2, 1, 3, 0.5, -1, inf, -inf]:
    row(f"norm {p}", call("norm", p, 1), distinct(3, 4))
row("norm 0-d", call("norm"), ())
row("norm empty", call("norm"), (0,))
for largest in [True, False]:
    row(f"topk {largest}", call("topk", 2, 0, largest), distinct(5, 3))
row("topk 0-d", call("topk", 1), ())
row("topk empty", call("topk", 2), (0, 3))
refuses("mean", TypeError, "expected floats", call("mean"), labels(3, 2))
refuses("topk", ValueError, "cannot take 4 of 3", call("topk", 4), (3,))
