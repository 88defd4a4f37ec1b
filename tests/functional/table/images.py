import numpy as np

from table import call, distinct, positive, refuses, row

for name, x, weight, options in [
    ("conv1d", (2, 2, 7), (3, 2, 3), {"stride": 2, "padding": 1}),
    ("conv1d", (2, 6), (2, 1, 2), {"groups": 2, "dilation": 2, "padding": "valid"}),
    ("conv1d", (1, 1, 2), (1, 1, 1), {"padding": 3}),
    ("conv2d", (2, 2, 4, 3), (2, 2, 3, 2), {"stride": (2, 1), "padding": (1, 0)}),
    ("conv2d", (1, 4, 3, 3), (2, 2, 3, 2), {"groups": 2, "padding": "same", "dilation": (1, 2)}),
    ("conv2d", (2, 3, 2, 2), (2, 3, 1, 1), {}),
    ("conv2d", (1, 2, 4, 3), (2, 2, 1, 1), {"stride": 2}),
    ("conv2d", (0, 2, 3, 3), (1, 2, 2, 2), {}),
    ("conv3d", (1, 2, 3, 2, 3), (2, 2, 2, 1, 2), {"stride": (1, 1, 2), "padding": (0, 0, 1)}),
    ("conv_transpose1d", (2, 2, 3), (2, 3, 3), {"stride": 2, "padding": 1, "output_padding": 1}),
    ("conv_transpose1d", (2, 3), (2, 1, 2), {"dilation": 3, "output_padding": 2}),
    ("conv_transpose2d", (1, 4, 2, 2), (4, 1, 2, 3), {"stride": (3, 1), "groups": 2}),
    ("conv_transpose2d", (0, 2, 2, 2), (2, 1, 2, 2), {"stride": 2}),
    ("conv_transpose3d", (1, 2, 2, 1, 2), (2, 2, 2, 2, 1), {"stride": 2, "padding": (1, 0, 0)}),
]:
    outputs = weight[1] * options.get("groups", 1) if "transpose" in name else weight[0]
    row(f"{name} {x} {options}", call(name, **options), x, weight, (outputs,))
row("conv2d without bias", call("conv2d", padding="same"), (1, 1, 3, 3), (2, 1, 3, 3))

for name, error, words, x, weight, options in [
    ("conv2d", ValueError, "has 3 channels", (1, 3, 4, 4), (2, 2, 3, 3), {}),
    ("conv2d", ValueError, "must have 4 axes", (1, 2, 4, 4), (2, 2, 3), {}),
    ("conv2d", ValueError, "must have shape", (4, 4), (2, 2, 3, 3), {}),
    ("conv2d", ValueError, "does not fit", (1, 2, 2, 4), (2, 2, 3, 3), {}),
    ("conv2d", ValueError, "stride must be", (1, 2, 4, 4), (2, 2, 3, 3), {"stride": (1, 1, 1)}),
    ("conv1d", ValueError, "dilation must be", (1, 2, 4), (2, 2, 3), {"dilation": 0}),
    ("conv1d", ValueError, "padding must be", (1, 2, 4), (2, 2, 3), {"padding": -1}),
    ("conv1d", ValueError, "'same' or 'valid'", (1, 2, 4), (2, 2, 3), {"padding": "full"}),
    ("conv1d", ValueError, "stride of 1", (1, 2, 4), (2, 2, 3), {"padding": "same", "stride": 2}),
    ("conv1d", ValueError, "into 2 groups", (1, 4, 4), (3, 2, 3), {"groups": 2}),
    ("conv1d", TypeError, "expected floats", np.ones((1, 2, 4), int), (2, 2, 3), {}),
    ("conv1d", TypeError, "a parameter is", np.ones((1, 2, 4), np.float32), (2, 2, 3), {}),
    ("conv_transpose1d", TypeError, "integers", (1, 2, 4), (2, 2, 3), {"padding": "same"}),
    ("conv_transpose1d", ValueError, "has 3 channels", (1, 3, 4), (2, 3, 3), {}),
    ("conv_transpose1d", ValueError, "less than", (1, 2, 4), (2, 2, 3), {"output_padding": 1}),
    ("conv_transpose1d", ValueError, "leaves an output", (1, 2, 1), (2, 2, 1), {"padding": 1}),
]:
    refuses(f"{name} {words}", error, words, call(name, **options), x, weight)
refuses("conv1d bias", ValueError, "bias has shape", call("conv1d"), (1, 2, 4), (3, 2, 1), (2,))

for name, x, arguments, options in [
    ("max_pool1d", (2, 2, 7), (3, 2, 1), {"return_indices": True}),
    ("max_pool1d", (2, 8), (2, 3), {"dilation": 2, "ceil_mode": True}),
    ("max_pool2d", (1, 2, 5, 4), (3, 2, 1), {"return_indices": True}),
    ("max_pool2d", (2, 3, 3), ((2, 1),), {"ceil_mode": True}),
    ("max_pool2d", (0, 2, 2, 2), (2,), {}),
    ("max_pool3d", (1, 2, 3, 2, 3), (2, 1), {"return_indices": True}),
    ("avg_pool1d", (2, 2, 6), (3, 2, 1), {"ceil_mode": True}),
    ("avg_pool2d", (1, 2, 4, 5), (3, 2, 1), {"count_include_pad": False, "ceil_mode": True}),
    ("avg_pool2d", (2, 4, 3), (2,), {"divisor_override": 3}),
    ("avg_pool2d", (0, 2, 2, 2), (2,), {}),
    ("avg_pool3d", (1, 2, 3, 2, 3), (2, 1, (0, 1, 0)), {}),
    ("adaptive_max_pool1d", (2, 2, 5), (3,), {}),
    ("adaptive_max_pool2d", (1, 2, 5, 3), ((2, None),), {"return_indices": True}),
    ("adaptive_max_pool3d", (2, 3, 2, 3), (2,), {}),
    ("adaptive_avg_pool1d", (2, 2, 3), (5,), {}),
    ("adaptive_avg_pool2d", (2, 2, 3, 3), (1,), {}),
    ("adaptive_avg_pool3d", (1, 2, 3, 2, 3), ((2, None, 1),), {}),
]:
    row(f"{name} {x}", call(name, *arguments, **options), distinct(*x))
refuses("max_pool1d padding", ValueError, "at most half", call("max_pool1d", 2, 1, 2), (1, 1, 5))
refuses("max_pool2d", ValueError, "does not fit", call("max_pool2d", 3), (1, 1, 2, 5))
refuses("max_pool1d empty", ValueError, "does not fit", call("max_pool1d", 2, 1, 1, 2), (1, 1, 1))
refuses("avg_pool2d", ValueError, "not be 0", call("avg_pool2d", 1, divisor_override=0), (1, 2, 2))
refuses("adaptive_avg_pool1d", ValueError, "positive", call("adaptive_avg_pool1d", 1), (1, 1, 0))
refuses("adaptive_max_pool1d", ValueError, "output_size", call("adaptive_max_pool1d", 0), (1, 3))

for x, options in [
    ((2, 2, 3), {"size": 7}),
    ((1, 2, 3, 4), {"scale_factor": (1.7, 0.6)}),
    ((1, 1, 2, 3, 2), {"scale_factor": 2}),
    ((1, 2, 5), {"size": 3, "mode": "nearest-exact"}),
    ((1, 2, 5, 3), {"size": 2, "mode": "area"}),
    ((2, 2, 3), {"scale_factor": 2.5, "mode": "linear"}),
    ((1, 2, 3), {"scale_factor": 2.5, "mode": "linear", "recompute_scale_factor": True}),
    ((1, 2, 3, 4), {"size": (5, 3), "mode": "bilinear"}),
    ((1, 2, 3, 4), {"size": (5, 3), "mode": "bilinear", "align_corners": True}),
    ((0, 2, 2, 2), {"size": 3, "mode": "bilinear"}),
    ((1, 1, 2, 3, 2), {"size": (3, 2, 2), "mode": "trilinear"}),
    ((1, 2, 3, 4), {"size": (5, 3), "mode": "bicubic"}),
    ((1, 1, 3, 4), {"scale_factor": (1.2, 1.5), "mode": "bicubic"}),
    ((1, 1, 3, 4), {"size": (5, 1), "mode": "bicubic", "align_corners": True}),
    ((1, 2, 7, 2), {"size": 3, "mode": "bilinear", "antialias": True}),
    ((1, 1, 7, 3), {"scale_factor": (0.3, 1.7), "mode": "bicubic", "antialias": True}),
    ((1, 1, 5, 3), {"size": (2, 3), "mode": "bicubic", "antialias": True, "align_corners": True}),
]:
    row(f"interpolate {x} {options}", call("interpolate", **options), x)
for error, words, options in [
    (ValueError, "either size or", {}),
    (ValueError, "either size or", {"size": 2, "scale_factor": 2}),
    (ValueError, "cannot scale", {"scale_factor": 0.1}),
    (ValueError, "cannot scale", {"scale_factor": (2, 2)}),
    (ValueError, "takes 2 axes", {"size": 2, "mode": "bilinear"}),
    (ValueError, "mode must be", {"size": 2, "mode": "cubic"}),
    (ValueError, "align_corners", {"size": 2, "align_corners": True}),
    (ValueError, "takes 2 axes", {"size": 2, "mode": "bicubic"}),
    (ValueError, "antialias", {"size": 2, "mode": "linear", "antialias": True}),
]:
    refuses(f"interpolate {options}", error, words, call("interpolate", **options), (1, 1, 3))


def trained(F, x, weight=None, bias=None):
    return F.batch_norm(x, None, None, weight, bias, training=True)


def running(x):
    return x.new_full(x.shape[1:2], 0.25), x.new_full(x.shape[1:2], 1.5)


def evaluated(F, x, weight, bias):
    return F.batch_norm(x, *running(x), weight, bias)


def fused(training):
    def ours(F, x, weight, bias, residual=None):
        return F.batch_norm_relu(x, *running(x), weight, bias, training, residual=residual)

    def theirs(F, x, weight, bias, residual=0):
        return F.relu(F.batch_norm(x, *running(x), weight, bias, training) + residual)

    return ours, theirs


for x in [(5, 3), (2, 2, 3), (1, 3, 2, 2), (2, 1, 2, 1, 2), (0, 2, 2)]:
    row(f"batch_norm training {x}", trained, x, x[1:2], x[1:2])
row("batch_norm bare", trained, (4, 2))
row("batch_norm at weight 0", trained, (4, 2), np.zeros(2))
row("batch_norm evaluation", evaluated, (2, 3, 2), (3,), (3,))
row("batch_norm evaluation of one", evaluated, (1, 3), (3,), (3,))
for training in [True, False]:
    ours, theirs = fused(training)
    inputs = (2, 2, 2, 2), (2,), (2,)
    row(f"batch_norm_relu {training=}", ours, *inputs, torch=theirs)
    row(f"batch_norm_relu residual {training=}", ours, *inputs, inputs[0], torch=theirs)
refuses("batch_norm one value", ValueError, "more than one value", trained, (1, 3))
refuses("batch_norm vector", ValueError, "must have shape", trained, (3,))
refuses("batch_norm weight", ValueError, "weight has shape", trained, (4, 3), (4,))
refuses("batch_norm evaluation", ValueError, "running_mean", call("batch_norm", None, None), (4, 3))
refuses("batch_norm running", ValueError, "gradient", call("batch_norm"), (4, 3), (3,), positive(3))
refuses("batch_norm_relu", ValueError, "residual has", fused(True)[0], (4, 3), (3,), (3,), (3,))

for name, x in [
    ("dropout1d", (2, 3, 2)),
    ("dropout2d", (2, 3, 2, 2)),
    ("dropout3d", (2, 3, 2, 1, 2)),
]:
    row(name, call(name, 0.5), x, torch=None)
    refuses(name, ValueError, "must have shape", call(name), (2,))
row("dropout2d evaluation", call("dropout2d", 0.5, False), (1, 2, 2, 2))

row("pixel_shuffle", call("pixel_shuffle", 2), (2, 8, 1, 2))
row("pixel_shuffle empty", call("pixel_shuffle", 2), (0, 4, 1, 2))
row("pixel_unshuffle", call("pixel_unshuffle", 2), (2, 2, 4))
window = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 0), "stride": (1, 2)}
row("unfold", call("unfold", **window), (1, 2, 3, 5))
row("unfold of one", call("unfold", 2), (2, 3, 3))
row("unfold empty", call("unfold", 2), (0, 2, 3, 3))
row("fold", call("fold", (3, 5), **window), (1, 6, 6))
row("fold of one", call("fold", 3, 2), (8, 4))
row("fold empty", call("fold", 3, 2), (0, 8, 4))
refuses("pixel_shuffle", ValueError, "no blocks", call("pixel_shuffle", 2), (6, 2, 2))
refuses("pixel_unshuffle", ValueError, "no blocks", call("pixel_unshuffle", 2), (1, 2, 3))
refuses("unfold", ValueError, "no window fits", call("unfold", 3), (1, 2, 4))
refuses("unfold rank", ValueError, "unfold: expected", call("unfold", 1), (2, 2))
refuses("fold", ValueError, r"expected \(N, C \* 4, 4\)", call("fold", 3, 2), (1, 4, 5))

# Points inside the image and around it, exact in 16 bits and on no pixel's edge.
GRID = np.reshape([-43, 5, 21, -13, 75, -27, 3, 37, -29, -101, 11, 27], (2, 1, 3, 2)) / 32
for mode in ["bilinear", "nearest", "bicubic"]:
    for padding, aligned in [
        ("zeros", False),
        ("border", True),
        ("reflection", False),
        ("reflection", True),
    ]:
        sample = call("grid_sample", mode, padding, aligned)
        row(f"grid_sample {mode} {padding} {aligned}", sample, (2, 2, 2, 3), GRID)
sample = call("grid_sample", align_corners=False)
row("grid_sample volumes", sample, (1, 1, 2, 3, 2), GRID.reshape(1, 2, 1, 2, 3) / 2)
row("grid_sample no points", sample, (1, 2, 2, 2), (1, 0, 2, 2))
for aligned in [False, True]:
    row(f"affine_grid {aligned}", call("affine_grid", (2, 1, 2, 3), aligned), (2, 2, 3))
row("affine_grid volumes", call("affine_grid", (1, 1, 2, 1, 3), False), (1, 3, 4))
refuses("grid_sample", ValueError, "grid has shape", sample, (1, 1, 2, 2), (1, 2, 2, 3))
refuses("grid_sample mode", ValueError, "no mode", call("grid_sample", "area"), (1,), (1,))
refuses("affine_grid", ValueError, "theta has shape", call("affine_grid", (1, 1, 2, 2)), (1, 3, 3))

for rank in [1, 2, 3]:

    def unpooled(F, x, rank=rank):
        pooled = getattr(F, f"max_pool{rank}d")(x, 2, return_indices=True)
        unpool = getattr(F, f"max_unpool{rank}d")
        return unpool(*pooled, 2, output_size=x.shape if rank > 1 else None)

    row(f"max_unpool{rank}d", unpooled, distinct(1, 2, *[2] * (rank - 1), 3))
row("channel_shuffle", call("channel_shuffle", 2), (1, 6, 2))
row(
    "upsample",
    call("upsample", scale_factor=2),
    (1, 1, 2),
    torch=call("interpolate", scale_factor=2),
)
