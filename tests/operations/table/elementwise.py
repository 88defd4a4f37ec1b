from table import call, distinct, flags, positive, refuses, row

UNARY = ["neg", "abs", "exp", "sin", "cos", "tanh", "sigmoid", "relu", "square", "clone"]
for shape in [(2, 3), (), (0, 2)]:
    for name in [*UNARY, "isnan", "isfinite"]:
        row(f"{name} {shape}", call(name), shape)
    for name in ["log", "sqrt", "rsqrt"]:
        row(f"{name} {shape}", call(name), positive(*shape))
for a, b in [((2, 1, 3), (2, 1)), ((), ()), ((0, 2), (2,))]:
    for name in ["add", "sub", "mul", "maximum", "minimum", "eq", "ne", "lt", "le", "gt", "ge"]:
        row(f"{name} {a} {b}", call(name), a, b)
    for name in ["div", "pow"]:
        row(f"{name} {a} {b}", call(name), positive(*a), positive(*b))
    row(f"where {a} {b}", call("where"), flags(*b), a, b)
    row(
        f"masked_fill {a} {b}",
        lambda F, x, m: F.masked_fill(x, m, 3),
        a,
        flags(*b[:-1], 1) if b else flags(),
    )
    for name in ["bitwise_and", "bitwise_or"]:
        row(f"{name} {a} {b}", call(name), flags(*a), flags(*b))
row("bitwise_not", call("bitwise_not"), flags(5))
row("add alpha", lambda F, a, b: (F.add(a, b, alpha=2), F.sub(a, b, alpha=3)), (3,), (3,))
row("numbers on the left", lambda F, x: (2 + x, 2 - x, 2 * x, 2 / x, 2**x), positive(3))
row("numbers on the right", lambda F, x: (x + 2, x - 2, x * 2, x / 2, x**3, x**0), (3,))
row(
    "clamp",
    lambda F, x: (F.clamp(x, -0.5, 0.5), F.clamp(x, 0.0), F.clamp(x, max=0.0)),
    distinct(12),
)
refuses("add", ValueError, r"add: shapes \(2,\) and \(3,\)", call("add"), (2,), (3,))
refuses("mul", TypeError, "mul: expected a Variable, but got str", lambda F, x: x * "2", (2,))
refuses("where", TypeError, "booleans", call("where"), (2,), (2,), (2,))
refuses("clamp", ValueError, "min, max or both", call("clamp"), (2,))
refuses("relu", NotImplementedError, "inplace", call("relu", inplace=True), (2,))
