from table import positive, row


def weighted(F, logits, target, weight):
    return tuple(
        F.cross_entropy(logits, target, weight, reduction=reduction, label_smoothing=0.2)
        for reduction in ("mean", "none")
    )


row("cross_entropy with class weights", weighted, (4, 3), [2, -100, 0, 2], positive(3))
row("cross_entropy soft with class weights", weighted, (2, 3, 2), positive(2, 3, 2), positive(3))
