from table import call, method, refuses, row

row("reshape", call("reshape", (3, -1)), (2, 3, 2))
row("reshape 0-d", call("reshape", (1, 1)), ())
row("reshape empty", call("reshape", (-1, 3)), (0, 2))
row("flatten", lambda F, x: (F.flatten(x), F.flatten(x, 1), F.flatten(x, 0, 1)), (2, 3, 2))
row("flatten 0-d", call("flatten"), ())
row("unflatten", call("unflatten", 1, (-1, 2)), (2, 6))
row("squeeze", lambda F, x: (F.squeeze(x), F.squeeze(x, 0), F.squeeze(x, 1)), (1, 3, 1))
row("unsqueeze", lambda F, x: (F.unsqueeze(x, -1), F.unsqueeze(x, 0)), (3,))
row("permute", call("permute", (2, 0, 1)), (2, 3, 4))
row("transpose", call("transpose", 0, -1), (2, 3, 2))
row("transpose 0-d", call("transpose", 0, -1), ())
row("expand", lambda F, x: x.expand(2, -1, 3), (2, 1))
row("cat", lambda F, *xs: F.cat(xs, 1), (2, 1), (2, 0), (2, 3))
row("stack", lambda F, *xs: F.stack(xs, -1), (2,), (2,))
row("stack 0-d", lambda F, *xs: F.stack(xs), (), ())
row("split", lambda F, x: (*F.split(x, 2, 1), *F.split(x, [1, 0, 1])), (2, 5))
row("split with a piece unused", lambda F, x: F.split(x, 2)[1], (5,))
row("chunk", call("chunk", 3, -1), (2, 5))
row("chunk empty", call("chunk", 2), (0, 2))
row("unbind", call("unbind", 1), (2, 3))
refuses("reshape", ValueError, "cannot arrange 6", call("reshape", (4, -1)), (6,))
refuses("permute", ValueError, "not an order", call("permute", (0, 0)), (2, 3))
refuses("expand", ValueError, "cannot expand", lambda F, x: x.expand(3, 3), (2, 3))
refuses("cat", ValueError, "differ in no other", lambda F, *xs: F.cat(xs), (2, 1), (2, 2))
refuses("stack", ValueError, "must be equal", lambda F, *xs: F.stack(xs), (2,), (3,))
refuses("split", ValueError, "cannot split", call("split", [1, 1]), (3,))

row("t", lambda F, x: (F.t(x), F.t(x[0])), (2, 3))
row("swapaxes", call("swapaxes", 0, 2), (2, 3, 1))
row("movedim", lambda F, x: (F.movedim(x, 0, -1), F.movedim(x, (2, 0), (0, 1))), (2, 3, 4))
row("broadcast_to", call("broadcast_to", (2, 3)), (3,))
row("broadcast_tensors", call("broadcast_tensors"), (3,), (2, 1))
row("shapes of others", lambda F, x, y: (x.reshape_as(y), x[0].expand_as(y.t())), (2, 3), (3, 2))
row("narrow", lambda F, x: (F.narrow(x, 1, 1, 2), F.narrow(x, -1, -1, 0)), (2, 4))
row("select", lambda F, x: (F.select(x, 1, -1), F.select(x[0], 0, 1)), (2, 3))
row("concat", lambda F, *xs: F.concat(xs, 1), (0,), (2, 1), (2, 2))
for count in [8, 9]:
    row(f"stack {count} pieces", lambda F, x: F.stack([y * 2 for y in x]), (count, 1))
row("hstack", lambda F, a, b: (F.hstack([a, b]), F.hstack([a[0], b[0, 0]])), (2, 1), (2, 2))
row("vstack", lambda F, *xs: F.vstack(xs), (2,), (2, 2))
row("flip", lambda F, x: (F.flip(x, (0, -1)), x.flip(1), F.flip(x, dims=())), (2, 3, 2))
row("flip 0-d", call("flip", (0,)), ())
row("roll", lambda F, x: (F.roll(x, 4), F.roll(x, (-1, 7), (0, 1)), F.roll(x, 0, 0)), (2, 3))
row("roll empty", call("roll", 1, 0), (0, 2))
row("repeat", lambda F, x: (x.repeat(2, 1, 3), x.repeat(1, 1), x.repeat(0, 2)), (2, 2))
row("tile", call("tile", (2,)), (2, 3))
row(
    "repeat_interleave", lambda F, x: (F.repeat_interleave(x, 2), x.repeat_interleave(3, 0)), (2, 2)
)
row("repeat_interleave counts", call("repeat_interleave", 1), (2, 3), [2, 0, 1], compiles=False)
row("unfold", lambda F, x: (x.unfold(0, 3, 2), x.unfold(-1, 1, 1)), (6, 2))
for indexing in ["ij", "xy"]:
    row(f"meshgrid {indexing}", call("meshgrid", indexing=indexing), (2,), (3,), ())
for mode in ["constant", "reflect", "replicate", "circular"]:
    row(f"pad {mode}", call("pad", (2, 1, 0, 1), mode), (1, 2, 3))
    row(f"pad {mode} and crop", call("pad", (-1, 2), mode), (1, 5))
row("pad value", call("pad", (1, 0), value=2.5), (2, 0))
for offset in [0, 1, -2, 5]:
    row(f"diagonal {offset}", call("diagonal", offset, 2, 0), (3, 2, 4))
    row(f"diag_embed {offset}", call("diag_embed", offset, 2, 0), (1, 2))
    row(f"diag {offset}", lambda F, x, n=offset: (F.diag(x, n), F.diag(x[0], n)), (3, 2))
    for name in ["tril", "triu"]:
        row(f"{name} {offset}", call(name, offset), (2, 3, 2))
row("trace", call("trace"), (3, 4))
refuses("t", ValueError, "more than two", call("t"), (1, 1, 1))
refuses("movedim", ValueError, "must pair", call("movedim", (0, 0), (0, 1)), (2, 3))
refuses("narrow", IndexError, "has no 2 from 2", call("narrow", 0, 2, 2), (3,))
refuses("select", IndexError, "has no index 3", call("select", 0, 3), (3,))
refuses("flip", ValueError, "twice", call("flip", (0, -1)), (3,))
refuses("roll", ValueError, "pairs", call("roll", (1, 1), 0), (3,))
refuses("repeat", ValueError, "cannot repeat", method("repeat", 2), (2, 2))
refuses("repeat_interleave", ValueError, "none negative", call("repeat_interleave"), (2,), [1, -1])
refuses("unfold", ValueError, "no windows", method("unfold", 0, 4, 1), (3,))
refuses("pad", ValueError, "must be pairs", call("pad", (1, 1, 1, 1)), (3,))
refuses("pad reflect", ValueError, "too short", call("pad", (3, 0), "reflect"), (1, 3))
refuses("pad crop", ValueError, "cannot crop", call("pad", (-2, -2)), (3,))
refuses("diagonal", ValueError, "different axes", call("diagonal", 0, 1, -1), (2, 2))
refuses("tril", ValueError, "expected matrices", call("tril"), (2,))

row("squeeze no axes", call("squeeze", ()), (1, 2))
row("ravel", call("ravel"), (2, 3))
for name in ["atleast_1d", "atleast_2d", "atleast_3d"]:
    row(name, lambda F, *xs, f=name: (*getattr(F, f)(xs), getattr(F, f)(xs[1])), (), (2,), (2, 1))
row(
    "tensor_split",
    lambda F, x: (*F.tensor_split(x, 3, 1), *x.tensor_split([3, 1, -1, 9], 1)),
    (1, 5),
)
row("split_with_sizes", call("split_with_sizes", [1, 2]), (3,))
row("dstack", lambda F, *xs: F.dstack(xs), (2,), (1, 2, 2))
row("column_stack", lambda F, *xs: F.column_stack(xs), (2,), (2, 2))
row("block_diag", call("block_diag"), (2, 1), (2,), ())
row("cartesian_prod", call("cartesian_prod"), (2,), (3,))
row("flipud", call("flipud"), (2, 3))
row("fliplr", call("fliplr"), (2, 3))
row("rot90", lambda F, x: tuple(F.rot90(x, k, (2, 0)) for k in range(-1, 3)), (2, 1, 3))
row(
    "repeat_interleave to a known size",
    call("repeat_interleave", 1, output_size=3),
    (1, 5),
    [0, 2, 0, 1, 0],
)
row("repeat_interleave of places", call("repeat_interleave"), [1, 0, 2], compiles=False)
row("as_strided", lambda F, x: F.as_strided(x.contiguous()[1:].T, (2, 3), (2, 1)), (3, 3))
refuses("as_strided gaps", ValueError, "between", lambda F, x: x[::2].as_strided((2,), (1,)), (3,))
refuses(
    "repeat_interleave size",
    ValueError,
    "add up",
    call("repeat_interleave", output_size=2),
    (2,),
    [1, 2],
)
refuses("as_strided", ValueError, "past the input's end", call("as_strided", (2,), (3,)), (3,))
refuses("tensor_split", ValueError, "at least 1", call("tensor_split", 0), (3,))

row("unfold 0-d", method("unfold", 0, 1, 1), ())

row("hsplit", call("hsplit", 2), (2, 4))
row("hsplit of a vector", call("hsplit", [1]), (3,))
row("vsplit", call("vsplit", [1, 2]), (4, 2))
refuses("hsplit", ValueError, "no 3 equal sections", call("hsplit", 3), (2, 4))
row("split by its method's keyword", lambda F, x: x.split(split_size=2), (3,))
row("flip by reversed", lambda F, x: reversed(x), (3, 2))
