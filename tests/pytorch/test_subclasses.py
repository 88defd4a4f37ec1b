"""Subclasses of Tensor, and their `__torch_function__`."""

import copy
import pickle

import pytest
import torch

import minigrad as mg


class Labelled(mg.Tensor):
    def __new__(cls, values, label):
        x = mg.tensor(values).as_subclass(cls)
        x.label = label
        return x


def test_results_keep_the_subclass_and_the_graph_as_in_pytorch():
    def history(t):
        class Own(t.Tensor):
            pass

        leaf, plain = t.ones(2, 2, requires_grad=True), t.ones(2, 2)
        x = leaf.as_subclass(Own)
        results = [x + 1, plain * x, x[0], x.T, x.max(0).values, x.detach(), Own([1, 2])]
        results += [t.cat([plain, x]), t.nn.Linear(2, 2)(x), t.nn.functional.relu(input=x)]
        results += [x.as_subclass(t.Tensor), t.Tensor._make_subclass(Own, plain), *x.unbind()]
        (x * x).sum().backward()
        return [type(y) is Own for y in results], leaf.grad.tolist(), x.tolist()

    assert history(mg) == history(torch)


def test_a_subclass_sees_and_replaces_operations_as_in_pytorch():
    def history(t):
        seen, replaced = [], {t.mean: lambda x: "mean", t.Tensor.sum: lambda x: "sum"}

        class Own(t.Tensor):
            @classmethod
            def __torch_function__(cls, func, types, args=(), kwargs=None):
                seen.append(func.__name__)
                if func in replaced:
                    return replaced[func](*args)
                if func is t.cos:
                    return NotImplemented
                return super().__torch_function__(func, types, args, kwargs)

        x = t.ones(2).as_subclass(Own)
        seen += [t.mean(x), x.sum(), t.stack([x, x]).exp().tolist()[0][0] > 2]
        with t._C.DisableTorchFunctionSubclass():
            seen.append(type(x.sum()) is Own)
        with pytest.raises(TypeError, match="__torch_function__"):
            t.cos(x)
        return seen

    assert history(mg) == history(torch)


def test_copies_keep_the_class_and_attributes():
    for y in copy.deepcopy(x := Labelled([1, 2], "cat")), pickle.loads(pickle.dumps(x)):
        assert (type(y), y.label, y.tolist()) == (Labelled, "cat", [1, 2])
    layer = pickle.loads(pickle.dumps(copy.deepcopy(mg.nn.GELU())))
    assert type(layer(x.float())) is Labelled


def test_a_compiled_call_asks_a_subclass_every_time_and_still_replays_without_one():
    x, layer = Labelled([1.0, 2.0], "cat"), mg.nn.Linear(2, 2)
    compiled = mg.compile(lambda x: mg.tanh(layer(x)).detach())
    for _ in range(3):
        assert type(compiled(mg.ones(2))) is mg.Variable
    assert ": 2 replay(s)" in mg.compile_report(compiled)
    assert [type(compiled(x)) for _ in range(3)] == [Labelled] * 3
