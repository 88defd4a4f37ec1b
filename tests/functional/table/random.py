from table import call, refuses, row

for shape in [(3, 7), (), (0,)]:
    row(f"dropout {shape}", call("dropout", 0.3), shape, torch=None)
    row(f"dropout_with_mask {shape}", call("dropout_with_mask", 0.3), shape, torch=None)
row("dropout of all or none", lambda F, x: (F.dropout(x, 1.0), F.dropout(x, 0.5, False)), (4,))
refuses("dropout", ValueError, "between 0 and 1", call("dropout", 1.5), (2,))

row("gumbel_softmax", call("gumbel_softmax", 2.0, dim=0), (4, 3), torch=None)
refuses("gumbel_softmax", TypeError, "expected floats", call("gumbel_softmax"), [1, 2])
refuses("gumbel_softmax tau", ValueError, "above 0", call("gumbel_softmax", 0), (2,))

row("alpha_dropout", call("alpha_dropout", 0.3, True), (3, 7), torch=None)
row("alpha_dropout of all", call("alpha_dropout", 1.0, True), (4,))

row("rrelu", call("rrelu", 0.1, 0.4), (3, 4))
row("rrelu in training", call("rrelu", training=True), (3, 4), torch=None)
row("rrelu of one slope", lambda F, x: F.rrelu(x * 1, 0.25, 0.25, True, True), (5,))
refuses("rrelu", ValueError, "above upper", call("rrelu", 0.5, 0.25), (2,))
