from math import inf

from table import call, distinct, flags, labels, positive, refuses, row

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
refuses("mean", TypeError, "expected floats", call("mean"), labels(3, 2))

for name in ["var", "std", "var_mean", "std_mean"]:
    row(f"{name} all", call(name), (2, 3))
    row(f"{name} dims", call(name, (2, 0), keepdim=True, correction=2), (2, 3, 2))
    row(f"{name} biased", call(name, 1, unbiased=False), (2, 3))
    row(f"{name} biased by position", call(name, False), (2, 3))
row("var 0-d", call("var", correction=0), ())
for name in ["logsumexp", "prod", "cumsum", "cumprod", "nansum", "nanmean", "var", "std"]:
    row(f"{name} dim", call(name, 0), (5, 2))
    refuses(f"{name} range", IndexError, f"{name}: dim 2 is out of range", call(name, 2), (2, 3))
for name in ["logsumexp", "prod", "cumsum", "cumprod"]:
    row(f"{name} 0-d", call(name, 0), ())
    row(f"{name} length 1", call(name, -1), (2, 1))
    row(f"{name} of nothing", call(name, 0), (0, 3))
    row(f"{name} empty", call(name, 1), (0, 3))
    row(f"{name} of integers", call(name, 1), labels(4, 2, 3))
for name in ["prod", "cumprod"]:
    row(f"{name} with zeros", call(name, 1), [[2.0, 0.0, 3.0], [0.0, 0.5, 0.0]])
row("prod all", call("prod"), positive(2, 3))
row("logsumexp dims", call("logsumexp", (2, 0), True), (2, 3, 2))
row("cumsum of booleans", call("cumsum", 0), flags(5))
row("count_nonzero", call("count_nonzero", 0), labels(2, 4, 3))
row("diff", lambda F, x, y: (F.diff(x), F.diff(x, 2, 0, prepend=y)), (3, 2), (1, 2))
row("mulsum", call("mulsum", (2, 0)), (2, 3, 2), (3, 1), torch=lambda F, a, b: (a * b).sum((0, 2)))
row("mulsum 0-d", call("mulsum"), (), (), torch=call("mul"))
refuses("var", ValueError, "not both", call("var", unbiased=True, correction=1), (3,))
refuses("mulsum", ValueError, "twice", call("mulsum", (0, 0)), (3,), (3,))

for name in ["cummax", "cummin", "logcumsumexp"]:
    row(name, call(name, -1), distinct(2, 5))
    row(f"{name} 0-d", call(name, 0), ())
    row(f"{name} empty", call(name, 0), (0, 2))
row("cummax of ties", lambda F, x: (*x.cummax(0), *(x > 0).cummin(0)), labels(3, 9, 2))
row("cummin with NaN", lambda F, x: (x / x * x).cummin(0).indices, [2, 1, 0, -1, 0, 3])
row("aminmax", lambda F, x: (*F.aminmax(x), *x.aminmax(dim=0, keepdim=True)), distinct(2, 3))
row("dist", call("dist", 3), (2, 3), (3,))
row("norm in a type", lambda F, x: x.half().norm(dim=0, dtype=x.double().dtype), [[1, 2], [300, 4]])

row(
    "trapezoid",
    lambda F, y, x: (
        F.trapezoid(y, dx=2),
        F.trapezoid(y, x, dim=0),
        F.trapezoid(y, x[:, None], dim=0),
    ),
    (3, 2),
    (3,),
)

row("cov", lambda F, x: (F.cov(x), F.cov(x[0], correction=0)), (2, 4))
row("corrcoef", call("corrcoef"), distinct(3, 5))
row("norm 0", call("norm", 0, 1), distinct(2, 3))
row("diff of order 0", lambda F, x: F.diff(x, 0, prepend=x), (2,))

row("renorm", call("renorm", 2, 0, 1.0), [[0.25, -0.5], [3.0, 4.0]])
row("renorm of a middle axis", call("renorm", 1, -2, 0.5), (2, 3, 2))
refuses("renorm", ValueError, "at least 2 axes", call("renorm", 2, 0, 1.0), (3,))
row("gradient", call("gradient"), (2, 4))
row("gradient spaced", call("gradient", spacing=[0.5], dim=[-1]), [[1, 4, 9, 11]])
refuses("gradient", NotImplementedError, "edge_order", call("gradient", edge_order=2), (3,))
