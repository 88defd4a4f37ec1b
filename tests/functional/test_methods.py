"""Variable's methods, edits in place, `out=`, and the functions that make Variables."""

from inspect import signature

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg
import minigrad.functional as F
from minigrad.functional import synonyms
from minigrad.functional.methods import Methods

EDITS = {
    "add": (2,), "sub": (2,), "mul": (2,), "div": (2,), "pow": (2,), "floor_divide": (0.25,),
    "remainder": (0.25,), "clamp": (0.3, 0.5), "clip": (0.3,), "clamp_min": (0.3,),
    "clamp_max": (0.3,), "lerp": ("x", 0.5), "addcmul": ("x", "x"), "addcdiv": ("x", "x"),
    "scatter": (0, "square", "x"), "scatter_add": (0, "square", "x"), "index_add": (0, "row", "x"),
    "index_copy": (0, "row", "x"), "index_fill": (0, "row", 3.0), "masked_fill": ("mask", 3.0),
    "scatter_reduce": (0, "square", "x", "mean"), "masked_scatter": ("mask", "x"),
    "index_put": ("rows", "x"), "fmod": (0.25,), "copysign": (-1,), "cumsum": (0,),
    "renorm": (2, 0, 0.5),
    "cumprod": (1,), "addmm": ("x", "x"), "addmv": ("x", "vector"), "addr": ("vector", "vector"),
    "baddbmm": ("batch", "batch"), "unsqueeze": (1,), "transpose": (0, 1),
    **dict.fromkeys(["eq", "ne", "lt", "le", "gt", "ge"], (0.5,)),
    **{f"{a}_{b}": ("mask",) for a in ["logical", "bitwise"] for b in ["and", "or", "xor"]},
}  # fmt: skip


@pytest.mark.parametrize(
    "name", [n[:-1] for n in vars(Methods) if n.endswith("_") and hasattr(Methods, n[:-1])]
)
def test_an_edit_in_place_gives_what_its_operation_returns(name, device):
    x = mg.tensor([[0.2, 0.7], [0.4, 0.9]], device=device, requires_grad=True)
    index = mg.tensor([[1, 0], [0, 1]], device=device)
    known = {"x": x.T, "square": index, "row": index[0], "mask": index > 0}
    known |= {"rows": (index[0],), "vector": x[0], "batch": x[None]}
    x = x > 0.3 if name.startswith("bitwise") else {"baddbmm": x[None], "addmv": x[1]}.get(name, x)
    arguments = [known.get(argument, argument) for argument in EDITS.get(name, ())]
    edited = x.clone()
    mg.manual_seed(0)
    expected = getattr(x, name)(*arguments) if name != "bernoulli" else x.bernoulli(0.5)
    mg.manual_seed(0)
    assert getattr(edited, name + "_")(*arguments) is edited
    assert edited.equal(expected)
    if expected.requires_grad:
        gradients = [mg.grad(y.sum(), x, retain_graph=True)[0] for y in (edited, expected)]
        assert mg.allclose(*gradients)


def test_pytorch_has_every_method_by_that_name(torch):
    assert [n for n in vars(Methods) if n[0] != "_" and not hasattr(torch.Tensor, n)] == []


def test_operators_on_integers(device):
    x = same = mg.tensor([6, 13], device=device)
    assert [(x ^ 3).tolist(), (x << 1).tolist(), (1 << x[:1]).tolist()] == [[5, 14], [12, 26], [64]]
    x //= 2
    x |= 8
    x %= 4
    assert x is same
    assert (+x).tolist() == [3, 2]
    assert [2 in x, 4 in x] == [True, False]
    assert "abcd"[x[0]] == "d"
    with pytest.raises(TypeError):
        range(x[0].float())


def test_conversions(device):
    x, other = mg.tensor([1.5, 0]), mg.zeros(2, 1, dtype=mg.half, device=device)
    assert (x.type_as(other).dtype, x.type_as(other).device) == (mg.float16, other.device)
    assert [x.type(mg.long).tolist(), x.view_as(other).shape] == [[1, 0], (2, 1)]
    assert x.where(x > 1, 7).tolist() == [1.5, 7]
    assert mg.as_tensor(x) is x
    assert [mg.is_tensor(x), mg.is_tensor(x.array)] == [True, False]
    assert [mg.is_floating_point(x), mg.is_floating_point(x.long())] == [True, False]
    assert other.new_ones(size=(2, 1)).shape == other.new_zeros(size=(2, 1)).shape == (2, 1)
    assert [mg.ones(2, 3).T.stride(), other.element_size()] == [(1, 3), 2]
    assert mg.tensor([x[0], x[1]]).tolist() == [1.5, 0]
    assert other.masked_fill(other == 0, mg.finfo(mg.half).min).tolist() == [[-65504]] * 2


def test_keywords_that_pytorch_gives_every_operation(device):
    x = mg.ones(2, 3).to(device, non_blocking=True)
    assert x.sum(axis=0, keepdims=True).shape == mg.mean(x, axis=0, keepdims=True).shape == (1, 3)
    assert mg.linalg.norm(x, axis=0, keepdims=True).shape == (1, 3)
    assert x.clone().copy_(x * 2, non_blocking=True).equal(x * 2)
    assert mg.cat([x, x], axis=1).shape == mg.randn(2, 6, generator=None).shape
    with pytest.raises(TypeError, match="axis"):
        x.sum(axis=0, dim=1)
    with pytest.raises(TypeError, match="generator must be an mg"):
        mg.randn(2, generator=np.random.default_rng())


def test_new_variables(device):
    assert mg.eye(2, 3, device=device).tolist() == [[1, 0, 0], [0, 1, 0]]
    assert [mg.linspace(3, 4, n, device=device).tolist() for n in (0, 1, 3)] == [
        [],
        [3],
        [3, 3.5, 4],
    ]
    assert_allclose(
        mg.linspace(-1, 0.1, 12, dtype=mg.double).numpy(), np.linspace(-1, 0.1, 12), atol=1e-15
    )
    count = mg.tensor(2, device=device)
    assert mg.arange(count).dtype == mg.full((), np.int64(2)).dtype == (count // np.int64(2)).dtype
    assert (
        mg.numel(mg.zeros(size=(2, 3))) == mg.rand(size=(6,)).reshape(shape=(3, 2)).nelement() == 6
    )
    mg.full((99,), mg.nan, device=device)  # leaves its memory for the next array
    assert not mg.empty(99, device=device).any()
    assert mg.empty_like(mg.eye(2, dtype=mg.int8)).dtype == mg.int8


def test_out_receives_the_result_and_may_be_an_input(device):
    x = mg.tensor([[1.0, 2], [4, 3]], device=device)
    assert mg.matmul(x, x, out=x) is x
    assert x.tolist() == [[9, 8], [16, 17]]
    values, indices = x.new_zeros(2, dtype=mg.float64), x.new_zeros(2, dtype=mg.int64)
    assert F.max(x, 1, out=(values, indices)).indices is indices
    assert (values.tolist(), indices.tolist()) == ([9, 17], [0, 1])
    mg.exp(x[0] * 0, out=x[:, 0])
    assert x.tolist() == [[1, 8], [1, 17]]


def test_out_is_refused_where_it_does_not_fit_or_a_graph_is_recorded():
    x, w = mg.ones(2), mg.ones(2, requires_grad=True)
    for out in (mg.ones(3), mg.ones(1, 2), mg.ones(2, dtype=mg.int64)):
        with pytest.raises(ValueError, match="exp: the result is a float32"):
            mg.exp(x, out=out)
    for source, out in [(w, x), (x, w)]:
        with pytest.raises(RuntimeError, match="exp: out= records no graph"):
            mg.exp(source, out=out)
    with pytest.raises(ValueError, match="sort: out must hold 2"):
        mg.sort(x, out=x)
    y = w * x
    with mg.no_grad():
        assert mg.add(w, 1, out=x).tolist() == [2, 2]
    with pytest.raises(RuntimeError, match="changed in place"):
        y.sum().backward()


@pytest.mark.parametrize("options", [{}, {"out": mg.ones(2, 2)}])
def test_arguments_are_checked_with_and_without_out(options):
    x = mg.ones(2, 2)
    with pytest.raises(IndexError, match="gather: dim -3"):
        mg.gather(x, -3, x.long(), **options)
    with pytest.raises(ValueError, match="addmm: cannot multiply"):
        mg.addmm(x, x, mg.ones(3, 2), **options)


@pytest.mark.gpu
def test_mixed_devices_are_named_by_the_operation():
    a, b = mg.ones(2), mg.ones(2, device="cuda")
    names = "dot outer remainder mulsum logaddexp isclose logical_and mse_loss kl_div searchsorted"
    for name in names.split():
        with pytest.raises(ValueError, match=rf"{name}: got .* on cpu and a .* on cuda:0"):
            getattr(F, name)(a, b)


@pytest.mark.parametrize("name", synonyms.__all__)
def test_a_second_name_means_what_it_does_in_pytorch(name, torch):
    a, b = np.array([0.5, -0.25, 1, 1.5]), np.array([0.5, 2, -1, 3])
    results = []
    for library in (mg, torch):
        x, y = library.tensor(a), library.tensor(b)
        count = sum(p.default is p.empty for p in signature(getattr(mg, name)).parameters.values())
        arguments = {1: (x,), 2: (x, y), 3: (x.reshape(1, 2, 2), 0, 2)}[count]
        arguments = ([x, y],) if name in ("concatenate", "row_stack") else arguments
        arguments = (x.reshape(2, 2),) if name.endswith("inverse") else arguments
        results.append(getattr(library, name)(*arguments).numpy())
    assert_allclose(*results, strict=True)


@pytest.mark.parametrize("name", ["hann_window", "hamming_window"])
def test_windows_are_pytorchs(name, torch):
    for arguments in [(0,), (1,), (5,), (5, False)]:
        ours, theirs = (getattr(library, name)(*arguments).numpy() for library in (mg, torch))
        assert_allclose(ours, theirs, atol=1e-6, strict=True)
