from table import call, labels, refuses, row

for a, b in [
    ((3, 4), (4, 2)),
    ((4,), (4,)),
    ((4,), (2, 4, 3)),
    ((2, 3, 4), (4,)),
    ((2, 1, 2, 3), (3, 3, 2)),
    ((3, 1), (1, 2)),
    ((2, 0), (0, 3)),
    ((0, 2, 3), (3, 2)),
]:
    row(f"matmul {a} {b}", call("matmul"), a, b)
for x in [(2, 3, 4), (4,), (0, 4)]:
    row(f"linear {x}", call("linear"), x, (3, 4), (3,))
    row(
        f"linear_relu {x}",
        call("linear_relu"),
        x,
        (3, 4),
        (3,),
        torch=lambda F, *a: F.linear(*a).relu(),
    )
row("linear without bias", call("linear"), (2, 4), (3, 4))
refuses("matmul", ValueError, r"shape \(2, 3\) by shape \(2, 3\)", call("matmul"), (2, 3), (2, 3))
refuses("matmul types", TypeError, "float64 by int64", call("matmul"), (2,), labels(2, 2))
refuses("linear", ValueError, "takes 4 features", call("linear"), (2, 3), (3, 4))
refuses("linear bias", ValueError, "bias has shape", call("linear"), (2, 4), (3, 4), (4,))
