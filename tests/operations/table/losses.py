from table import call, labels, positive, refuses, row


def torch_linear_loss(options):
    return lambda F, x, w, y, b: F.cross_entropy(F.linear(x, w, b), y, **options)


for reduction in ["mean", "sum", "none"]:
    options = {"reduction": reduction, "label_smoothing": 0.2}
    row(f"cross_entropy {reduction}", call("cross_entropy", **options), (4, 8), [1, -100, 7, 1])
    row(
        f"linear_cross_entropy {reduction}",
        lambda F, x, w, y, b, o=options: F.linear_cross_entropy(x, w, y, linear_bias=b, **o),
        *((3, 2), (5, 2), [4, -100, 0], (5,)),
        torch=torch_linear_loss(options),
    )
row("cross_entropy ignoring a class", call("cross_entropy", ignore_index=0), (3, 3), [1, 0, 2])
row("cross_entropy of one", call("cross_entropy"), (3,), 1)
row("cross_entropy of images", call("cross_entropy", reduction="none"), (2, 3, 2), labels(3, 2, 2))
row("cross_entropy empty", call("cross_entropy", reduction="sum"), (0, 3), labels(3, 0))
row("cross_entropy soft", call("cross_entropy", label_smoothing=0.1), (2, 3), positive(2, 3))
row(
    "linear_cross_entropy empty",
    call("linear_cross_entropy", reduction="sum"),
    *((0, 2), (3, 2), labels(3, 0)),
    torch=lambda F, x, w, y: F.cross_entropy(x @ w.T, y, reduction="sum"),
)
refuses("cross_entropy", IndexError, "label 3 is out of range", call("cross_entropy"), (1, 3), [3])
refuses("cross_entropy shape", ValueError, "target has shape", call("cross_entropy"), (2, 3), [1])
refuses("reduction", ValueError, "'avg'", call("cross_entropy", reduction="avg"), (1, 3), [1])
