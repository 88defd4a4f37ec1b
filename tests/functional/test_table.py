from functools import partial

import numpy as np
import pytest

import minigrad as mg
import minigrad.functional as F
from minigrad import testing
from minigrad.backend import replacements
from minigrad.functional import synonyms
from table import REFUSALS, ROWS


def over(rows):
    return pytest.mark.parametrize("row", rows, ids=lambda row: row.name)


def listed(outputs):
    return list(outputs) if isinstance(outputs, tuple) else [outputs]


def variables(row, device):
    return [mg.tensor(x, device=device, requires_grad=x.dtype == float) for x in row.inputs]


DIFFERENTIABLE = [row for row in ROWS if any(x.dtype == float for x in row.inputs)]


@pytest.mark.gradcheck
@over(DIFFERENTIABLE)
def test_first_and_second_derivatives(row):
    testing.check_gradients(partial(row.function, F), *row.inputs)


@over(ROWS)
def test_strided_inputs(row, device):
    testing.check_strides(partial(row.function, F), *row.inputs, device=device)


@over(ROWS)
def test_each_type_agrees_with_float64_on_the_cpu(row, device, same_masks, monkeypatch):
    monkeypatch.delitem(replacements.routines, "uniform", raising=False)  # as with the masks
    testing.check_dtypes(partial(row.function, F), *row.inputs, device=device)


@over(ROWS)
def test_inputs_are_left_alone(row, device):
    inputs = variables(row, device)
    for y in listed(row.function(F, *inputs)):
        if y.requires_grad:
            y.sum().backward(retain_graph=True)
    for x, original in zip(inputs, row.inputs, strict=True):
        np.testing.assert_array_equal(x.numpy(), original)


@over(ROWS)
def test_compiled_calls_repeat_the_plain_one(row, device):
    def step(*arguments):
        inputs = [x.clone().requires_grad_(x.is_floating_point()) for x in arguments]
        outputs = listed(row.function(F, *inputs))
        roots = [y.square().sum() for y in outputs if y.requires_grad]
        leaves = [x for x in inputs if x.requires_grad]
        if len(outputs) > 1:  # Overlapping views that have a graph are never replayed.
            outputs = [y.detach() for y in outputs]
        return [*outputs, *(mg.grad(roots, leaves, allow_unused=True) if roots else ())]

    def results(function):
        mg.manual_seed(0)
        return [y.numpy() for y in function(*arguments) if y is not None]

    arguments = [mg.tensor(x, dtype=mg.float32 if x.dtype == float else None) for x in row.inputs]
    arguments, compiled = [x.to(device) for x in arguments], mg.compile(step)
    expected = results(step)
    for _ in range(3):
        np.testing.assert_equal(results(compiled), expected)
    report = mg.compile_report(compiled)
    assert ("2 replay(s)" in report) == row.compiles, report


@over([row for row in ROWS if row.in_torch])
@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_values_and_types_are_pytorchs(row, dtype, torch):
    class Torch:
        def __getattr__(self, name):
            return getattr(torch.nn.functional, name, None) or getattr(torch, name)

    arrays = [x.astype(dtype) if x.dtype == float else x for x in row.inputs]
    expected = listed(row.in_torch(Torch(), *map(torch.tensor, arrays)))
    actual = listed(row.function(F, *map(mg.tensor, arrays)))
    tolerance = 200 * np.finfo(dtype).eps
    for y, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(y.numpy(), theirs.numpy(), tolerance, tolerance, strict=True)


@pytest.mark.parametrize(("row", "error", "words"), REFUSALS, ids=[r[0].name for r in REFUSALS])
def test_bad_arguments(row, error, words, device):
    with pytest.raises(error, match=words):
        row.function(F, *variables(row, device)).numpy()


def test_every_operation_has_a_row():
    # These make Variables, or return none, and are tested one by one.
    others = """allclose arange as_tensor bernoulli empty equal eye from_dlpack from_numpy full
        is_floating_point is_tensor linspace manual_seed multinomial normal ones rand randint randn
        randperm tensor numel zeros broadcast_shapes tril_indices triu_indices
        hann_window hamming_window"""
    operations = {name.removesuffix("_like") for name in F.__all__ if name.islower()}
    operations -= set(synonyms.__all__)
    assert operations - {row.name.split()[0] for row in ROWS} == set(others.split())
