from minigrad import bfloat16, bool, float16, float32, float64, int32, int64
from specialisations import FLOATS, OLDEST, SPECIALISATIONS, each_float


def norm(x, total, real, **constants):
    return {"X": x, "R": total, "Y": x, "Real": real, **constants}


def heads(dtype, width, pitch, **constants):
    return {"T": dtype, "WIDTH": width, "PITCH": pitch, **constants}


SPECIALISATIONS |= {
    "attention/packed": [
        heads(bfloat16, 64, 128, STAGE=128, DROPOUT=True, BIAS=False, GROUP=1),
        heads(float16, 24, 64, STAGE=128, DROPOUT=False, BIAS=True, GROUP=3),
        heads(bfloat16, 128, 256, STAGE=64, DROPOUT=True, BIAS=False, GROUP=1),
    ],
    "losses/cross_entropy": each_float(PACK=8, TEAM=256, HELD=4, PADDED=True),
    "losses/exponentials": [{"T": bfloat16, "STAGES": 5}],
    "losses/r_drop": each_float(PACK=8, TEAM=128),
    "products/relu_nans": [{**types, "Y": types["T"], "PACK": 2} for types in FLOATS],
    "codegen/generated": [
        {"Index": int64, "SIZES": 3, "PACK": 4, "PACKS": 2, "ACROSS": 64, "DOWN": 4}
    ],
    "attention/gathered": each_float(WIDTH=24, PACK=8, TEAM=4),
    "products/feed_forward": [{"T": dtype, "STAGES": 5} for dtype in (bfloat16, float16)],
    "normalization/layer_norm": [
        norm(bfloat16, bfloat16, float32, ADD=True, WIDTH=512, PACK=8, TEAM=32),
        norm(float16, float32, float32, ADD=True, WIDTH=8192, PACK=8, TEAM=256),
        norm(float64, float64, float64, ADD=False, WIDTH=1023, PACK=1, TEAM=64),
    ],
    "random/philox": each_float(),
    "indexing/embedding": [
        *each_float(Index=int64, PACK=2),
        {"T": bool, "Real": bool, "Index": int32, "PACK": 16},
    ],
    "indexing/faults": [{"Index": int64}, {"Index": int32}],
    "products/lowering": [{"T": bfloat16}, {"T": float16}],
    "indexing/scatter": [{"T": t, "PACK": n} for t, n in [(bfloat16, 8), (float64, 1), (bool, 16)]],
    "indexing/nonzero": [{"RANK": 1}, {"RANK": 3}],
    "normalization/softmax": each_float(TEAM=256),
    "indexing/topk": each_float(),
    "indexing/likeliest": [
        {"T": bfloat16, "A": bfloat16, "PACK": 8},
        {"T": float16, "A": float32, "PACK": 1},
    ],
    "optim/adam": each_float(TENSORS=64, CHUNK=8192),
}
OLDEST["attention/packed"] = 80  # before that, its launcher leaves the work to the formula
OLDEST["products/feed_forward"] = OLDEST["losses/exponentials"] = 90
