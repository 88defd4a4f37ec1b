"""The habits of PyTorch's libraries do not stop a replay, and a replay notices what they change."""

import abc
import contextlib
import copy
import random
import threading
from contextvars import ContextVar
from types import SimpleNamespace

import minigrad as mg


def replays(compiled):
    return int(mg.compile_report(compiled).split(" replay")[0].split()[-1])


def test_pytorchs_older_methods_are_replayed():
    def function(x):
        y = x.clone().add_(2, x).type(mg.DoubleTensor).to("cpu", copy=True)
        return mg._foreach_mul([y], mg.finfo(x.dtype).bits)[0] * x.dtype.is_floating_point

    compiled = mg.compile(function)
    assert [compiled(mg.full((1,), float(n))).item() for n in range(3)] == [0, 96, 192]
    assert replays(compiled) == 2


def test_a_threads_own_values_and_context_variables_are_watched():
    own, variable = threading.local(), ContextVar("factor", default=1)
    own.shift = 0
    compiled, x = mg.compile(lambda x: x * variable.get() + own.shift), mg.ones(1)
    assert [compiled(x).item() for _ in range(3)] == [1, 1, 1]
    assert replays(compiled) == 2
    own.shift = 10
    assert compiled(x).item() == 11
    variable.set(2)
    assert compiled(x).item() == 12


def test_pythons_generator_stops_a_replay_only_if_it_is_used():
    def layer_drop(x, p):
        return x if p > 0 and random.random() < p else x * 2

    def reseeding(x, p):
        random.seed(0)
        return x * random.random()

    for function, p, expected in (layer_drop, 0, 2), (layer_drop, 0.5, 0), (reseeding, 0, 0):
        compiled = mg.compile(function)
        for _ in range(3):
            compiled(mg.ones(1), p)
        assert replays(compiled) == expected


def test_a_config_of_a_librarys_kind_is_watched():
    class fixed(property):
        pass

    class Config(abc.ABC):  # noqa: B024
        @fixed
        def factor(self):
            return copy.copy(self.values).factor

    def function(x, name):
        import minigrad as torch

        return x * getattr(config, name) + hasattr(torch, "npu")

    config, compiled, x = Config(), mg.compile(function), mg.ones(1)
    config.values = SimpleNamespace(factor=2)
    assert [compiled(x, "factor").item() for _ in range(4)] == [2] * 4
    assert replays(compiled) > 0
    config.values.factor = 3
    assert compiled(x, "factor").item() == 3


def test_code_can_ask_whether_it_is_compiled_and_a_checkpoint_gets_one_answer():
    def factor(x):
        return (x * 2).exp() if mg.compiler.is_compiling() else x.sin()

    x = mg.zeros(1, requires_grad=True)
    assert (factor(x).item(), mg.compile(factor)(x).item()) == (0, 1)
    mg.compile(lambda x: mg.utils.checkpoint.checkpoint(factor, x))(x).backward()
    assert x.grad.item() == 1


def test_a_table_by_the_ids_of_functions_is_replayed_and_followed():
    chosen, factors = [mg.sin], {id(mg.sin): 2, id(mg.cos): 3}

    @mg.compile
    def scaled(x):
        function = chosen[0]
        return x * factors[id(function)]

    assert [scaled(mg.ones(1)).item() for _ in range(3)] == [2, 2, 2]
    assert replays(scaled) == 2
    chosen[0] = mg.cos
    assert scaled(mg.ones(1)).item() == 3


def test_a_function_under_a_context_decorator_is_replayed_and_its_context_watched():
    class Switch(contextlib.ContextDecorator):
        def __enter__(self):
            settings.factor = self.factor

        def __exit__(self, *exception):
            settings.factor = 1

    @contextlib.contextmanager
    def switched(source):
        with source:
            yield

    settings, switch, x = SimpleNamespace(factor=1), Switch(), mg.ones(1)
    for decorator in switch, switched(switch):
        compiled = mg.compile(decorator(lambda x: x * settings.factor))
        for switch.factor in 2, 3:
            assert [compiled(x).item() for _ in range(3)] == [switch.factor] * 3
        assert replays(compiled) == 4
