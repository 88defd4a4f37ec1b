"""What PyTorch's programs expect of a Tensor, its types and its surroundings."""

import copy
import gc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import minigrad as mg
from minigrad import nn, optim
from minigrad.utils.data import DataLoader, random_split

# Each is evaluated with `t` as PyTorch and as minigrad, and with x as that library's (2, 3) floats.
EXPRESSIONS = """
t.Tensor([1, 2]), t.Tensor(2, 3).shape, t.Tensor().shape, t.Tensor(x.shape).shape, t.Tensor(x)
t.LongTensor([1.5]), t.FloatTensor(np.arange(2)), t.BoolTensor([0, 2]), t.ByteTensor(3).shape
isinstance(x, t.Tensor), isinstance(x, t.FloatTensor), isinstance(x, t.LongTensor)
isinstance(t.nn.Parameter(x), t.Tensor), isinstance(1, t.Tensor), type(x) == t.Tensor
issubclass(t.nn.Parameter, t.Tensor), isinstance(x, t.Tensor | None), {t.Tensor: 1}[type(x)]
x.type(), x.type(t.LongTensor), x.type("torch.DoubleTensor"), x.long().type(x.type())
x.new([1, 2]), x.new(4).zero_(), x.new(x.size()).shape, x.ndimension(), x.nbytes, x.get_device()
x.shape.numel(), x.size()[1:].numel(), isinstance(x.shape, t.Size), t.Size([2]) + x.shape
x.dtype.is_floating_point, t.long.is_floating_point, t.bfloat16.is_floating_point
isinstance(x.dtype, t.dtype), t.uint8.is_signed, t.promote_types(t.long, t.half) == t.half
t.finfo(t.bfloat16).min, t.finfo().eps, 1 - t.finfo(t.half).tiny, t.iinfo(t.int8).min
isinstance(x.device, t.device), t.device("cuda", 0).type, t.device("mps") == x.device
x[1].storage_offset(), x[1].untyped_storage().nbytes(), t.asarray([1.5]), x.clone().sgn_()
x.is_sparse, x.is_meta, x.is_complex(), x.layout == t.strided, x.to(copy=True) is x
x.clone().add_(2, x), x.clone().addcmul_(3, x, x), x.addcdiv(2, x, x + 1), x.sub(2, x)
t.ones(2, 3, 4, 5).to(memory_format=t.channels_last).stride(), x.T.clone().stride()
x.T.clone(memory_format=t.contiguous_format).stride(), x.to("cpu", t.half, True)
t.ones(2, 3, 4, 5).is_contiguous(memory_format=t.channels_last), x.is_contiguous()
t.zeros_like(x, memory_format=t.preserve_format, layout=t.strided, pin_memory=False)
f"{x.sum()} {x.sum():.2f}", np.exp(x), np.float64(2) * x, x * np.ones(3), np.asarray(x).tolist()
t._foreach_mul([x, x], [2, 3]), t._foreach_norm([x]), t._foreach_addcmul([x], [x], [x], [2])
t._foreach_lerp([x], [x * 2], 0.25), t._foreach_add([x], [x], alpha=3), t._foreach_pow([x], 2)
t.autograd.functional.jacobian(lambda a, b: (a * b, a.sum(0)), (x, x + 1))
t.autograd.functional.hessian(lambda a: (a**3).sum(), x)
t.autograd.functional.vjp(t.sin, x, x), t.autograd.functional.jvp(lambda a: a @ a.T, x, x + 1)
t.autograd.functional.hvp(lambda a: a.sum(0).prod(), x, x)
t.func.vmap(t.func.grad(lambda w, a: (w["k"] * a).sum() ** 2), (None, 0))({"k": x[0]}, x)
t.func.vjp(t.mul, x, x + 1)[1](x), t.vmap(t.dot, 1)(x, x)
t.func.functional_call(t.nn.Linear(3, 2), {"weight": x, "bias": x[:, 0]}, x)
t.utils._pytree.tree_map(lambda a: a + 1, {"a": [x, (1, 2)]})["a"]
t.utils.checkpoint.checkpoint_sequential([t.sin, t.exp, t.cos], 2, x, use_reentrant=False)
t.logspace(0, 2, 3), t.detach(x), x.conj().to_dense(), x.byte() & -2, t._shape_as_tensor(x)
x.clone().resize_(2, 2), t.Tensor().resize_as_(x).copy_(x), t.tensor_split(x, indices=(1,))
t.nn.utils.skip_init(t.nn.Linear, 2, 3).weight.shape
t.nn.functional.softmax(x), t.nn.functional.log_softmax(x[None]), t.nn.functional.elu_(-x)
t.nn.functional.upsample_bilinear(x[None, None], 4), isinstance(t.nn.GRU(1, 1), t.nn.RNNBase)
t.nn.functional.dropout2d(t.ones(4, 8, 3)).std(2), t.nn.functional.dropout1d(t.ones(8, 3)).std(1)
t.svd(x).S, t.svd(x).V.abs(), t.cholesky_solve(x, t.cholesky(x @ x.T)), t.linalg.vecdot(x, x)
t.triangular_solve(x, x[:, 1:], transpose=True), t.linalg.multi_dot([x, x.T, x])
[t.matrix_power(x[:, 1:], n) for n in (-2, 0, 5)], t.linalg.matrix_rank(x.T @ x)
t.nn.SyncBatchNorm.convert_sync_batchnorm(t.nn.Sequential(t.nn.BatchNorm1d(3))).eval()(x)
t.distributions.constraints.positive_definite.check(t.stack([x @ x.T, -x @ x.T]))
t.jit.is_scripting(), t.jit.is_tracing(), t.compiler.is_compiling(), t.jit.unused(lambda: 1)()
t.distributed.is_initialized(), t.is_autocast_enabled(), t.backends.mps.is_available()
""".strip().splitlines()


def plain(value):
    if isinstance(value, tuple | list):
        return [plain(part) for part in value]
    if isinstance(value, dict):
        return plain(list(value.items()))
    if isinstance(value, torch.Tensor | mg.Variable):
        values = value.detach().double().numpy().round(4).tolist()
        return str(value.dtype).removeprefix("torch."), values
    return value


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_an_expression_means_what_it_does_in_pytorch(expression):
    pytest.importorskip("torch.utils.checkpoint")
    ours, theirs = (
        eval(expression, {"t": t, "np": np, "x": t.arange(6.0).view(2, 3)}) for t in (mg, torch)
    )
    assert plain(ours) == plain(theirs)


def test_a_method_that_is_added_to_tensor_reaches_every_variable(monkeypatch):
    monkeypatch.setattr(mg.Tensor, "twice", lambda x: x * 2, raising=False)
    assert mg.ones(1).twice().item() == 2


def test_any_variable_takes_attributes_and_its_copy_keeps_them():
    x = mg.ones(1)
    x.note = [1]
    assert copy.deepcopy(x).note == [1]


def test_numpy_does_not_cut_a_gradient_in_silence():
    with pytest.raises(RuntimeError, match="detach"):
        np.exp(mg.ones(2, requires_grad=True))


def test_pytorchs_bfloat16_becomes_ours():
    x = mg.tensor(torch.tensor([1.5, -3], dtype=torch.bfloat16))
    assert (x.dtype, x.tolist()) == (mg.bfloat16, [1.5, -3])


@pytest.mark.parametrize("kind", [ValueError, RuntimeError])
def test_an_error_can_be_caught_as_either_type(kind):
    with pytest.raises(kind):
        mg.ones(2).item()


def test_the_default_dtype_holds_for_new_values_and_a_replay_follows_it():
    step = mg.compile(lambda x: x + mg.ones(2))
    x = mg.ones(2)
    assert [step(x).dtype for _ in range(3)] == [mg.float32] * 3
    mg.set_default_dtype(mg.float64)
    try:
        made = [mg.tensor(0.1), mg.rand(1), mg.eye(1), mg.Tensor([1]), mg.arange(2) / 2, step(x)]
        assert {y.dtype for y in [*made, nn.Linear(1, 1).weight]} == {mg.float64}
    finally:
        mg.set_default_dtype(mg.float32)


def test_a_device_is_the_default_inside_its_block(device):
    with mg.device(device):
        made = [mg.ones(1), mg.tensor([1]), mg.randn(1), nn.Linear(1, 1).weight]
        assert {x.device.type for x in made} == {device}
        assert not mg.from_numpy(np.ones(1)).is_cuda
    assert not mg.ones(1).is_cuda


def test_autocast_holds_for_the_device_that_it_names(device):
    x, other = mg.ones(8, 8, device=device), "cpu" if device == "cuda" else "cuda"
    with mg.autocast(other):
        assert (x @ x).dtype == mg.float32
    with mg.autocast(device_type=device, dtype=mg.float16), mg.autocast(other, enabled=False):
        assert (x @ x).dtype == mg.get_autocast_dtype(device) == mg.float16
        with mg.autocast(device, enabled=False):
            assert (x @ x).dtype == mg.float32


def test_custom_fwd_gives_a_function_its_own_precision():
    class Square(mg.Function):
        @staticmethod
        @mg.amp.custom_fwd(device_type="cpu", cast_inputs=mg.float32)
        def forward(ctx, x):
            return x @ x

    with mg.autocast("cpu"):
        assert Square.apply(mg.ones(2, 2).bfloat16()).dtype == mg.float32


def test_a_custom_operation_has_the_derivative_that_is_registered():
    mg.library.custom_op("tests::double", lambda x: x * 2, mutates_args=())
    mg.library.register_autograd("tests::double", lambda ctx, dy: dy * 5)
    x = mg.ones(1, requires_grad=True)
    (y := mg.ops.tests.double(x)).backward()
    assert (y.item(), x.grad.item()) == (2, 5)


DRAWS = [
    lambda **own: mg.randn(5, **own),
    lambda **own: mg.randint(99, (5,), **own),
    lambda **own: mg.randperm(9, **own),
    lambda device, **own: mg.ones(9, device=device).multinomial(4, **own),
    lambda device, **own: mg.full((40,), 0.5, device=device).bernoulli(**own),
    lambda device, **own: mg.zeros(5, device=device).uniform_(**own).normal_(**own),
    lambda device, **own: nn.init.trunc_normal_(mg.zeros(5, device=device), **own),
    lambda device, **own: nn.init.sparse_(mg.zeros(4, 2, device=device), 0.5, **own),
]


@pytest.mark.parametrize("draw", DRAWS)
def test_a_generator_has_a_stream_of_its_own(draw, device):
    generator, before = mg.Generator(device).manual_seed(3), mg.get_rng_state()
    state = generator.get_state()
    first, second = (draw(device=device, generator=generator) for _ in range(2))
    assert draw(device=device, generator=generator.set_state(state)).equal(first)
    assert not first.equal(second)
    assert mg.get_rng_state().equal(before)


def test_a_generator_draws_afresh_at_each_replay_and_the_same_in_a_checkpoint(device):
    generator, x = mg.Generator(device), mg.ones(4, device=device, requires_grad=True)

    def noisy(x):
        return x * mg.randn(4, device=device, generator=generator)

    def step():
        y = mg.utils.checkpoint.checkpoint(noisy, x)
        return y.detach(), mg.grad(y.sum(), x)[0]

    compiled, runs = mg.compile(step), []
    for function in (step, compiled):
        generator.manual_seed(1)
        runs.append([[y.tolist() for y in function()] for _ in range(4)])
    assert runs[0] == runs[1]
    assert all(y == gradient for y, gradient in runs[1])
    assert "3 replay(s)" in mg.compile_report(compiled)


def test_a_generator_orders_a_loader_and_a_split():
    def order(seed):
        generator = mg.Generator().manual_seed(seed)
        part, _ = random_split(range(20), [10, 10], generator)
        return [x.tolist() for x in DataLoader(part, 5, shuffle=True, generator=generator)]

    assert order(1) == order(1) != order(2)


def test_seeding_the_gpu_or_forking_leaves_the_cpus_stream():
    mg.manual_seed(5)
    expected = mg.rand(3)
    mg.manual_seed(5)
    with mg.random.fork_rng():
        mg.rand(1)
    mg.cuda.manual_seed_all(6)
    assert (mg.initial_seed(), mg.rand(3).tolist()) == (5, expected.tolist())


@pytest.mark.parametrize("name", ["Adam", "Adagrad", "OwnStep"])
def test_a_scaler_skips_overflows_and_adapts_as_pytorchs_does(name, device):
    def train(t, device, wrap):
        w = t.nn.Parameter(t.ones(3, device=device))

        class OwnStep(t.optim.SGD):
            def step(self):
                super().step()

        optimizer = getattr(t.optim, name, OwnStep)([w], lr=0.1)
        scaler = t.amp.GradScaler(device, init_scale=8.0, growth_interval=2)

        def step(x):
            optimizer.zero_grad()
            scaler.scale((w * w * x).sum()).backward()
            scaler.step(optimizer)
            scaler.update()

        step = wrap(step)
        for x in [1, 2, 3, np.inf, 1, np.nan, 2, 1, 3]:
            step(t.full((3,), float(x), device=device))
        return w.tolist(), scaler.state_dict(), step

    ours, theirs = train(mg, device, mg.compile), train(torch, "cpu", lambda step: step)
    assert_allclose(ours[0], theirs[0], rtol=1e-5)
    assert ours[1] == theirs[1]
    assert (": 0 replay" in mg.compile_report(ours[2])) == (name == "OwnStep")


def test_a_copy_of_a_model_with_its_optimizer_trains_on_its_own():
    model = nn.Linear(2, 1)
    twin, optimizer = copy.deepcopy((model, optim.Adam(model.parameters())))
    twin(mg.ones(2)).backward()
    optimizer.step()
    assert not twin.weight.equal(model.weight)


@pytest.mark.gpu
def test_the_memory_helpers_follow_what_is_allocated():
    gc.collect()
    mg.cuda.reset_peak_memory_stats()
    before = mg.cuda.memory_allocated()
    size = mg.cuda.memory_reserved() - before + 2**26  # too large to be cut from a block in use
    with mg.cuda.device(0):
        x = mg.ones(size, dtype=mg.uint8, device="cuda")
    assert mg.cuda.memory_allocated() == before + size <= mg.cuda.memory_reserved()
    del x
    assert mg.cuda.memory_allocated() == before <= mg.cuda.max_memory_allocated() - size
    reserved = mg.cuda.memory_reserved()
    mg.cuda.empty_cache()
    assert mg.cuda.memory_reserved() + size <= reserved <= mg.cuda.max_memory_reserved()
    free, total = mg.cuda.mem_get_info()
    assert 0 < free < total == mg.cuda.get_device_properties(0).total_memory


@pytest.mark.skipif(mg.cuda.is_available(), reason="it is about a machine without a GPU")
def test_the_memory_helpers_work_without_a_gpu():
    mg.cuda.empty_cache(), mg.cuda.reset_peak_memory_stats()
    assert mg.cuda.memory_allocated() == mg.cuda.max_memory_allocated() == 0


def test_data_parallel_moves_its_arguments():
    model = nn.DataParallel(nn.Linear(2, 1))
    assert model(mg.ones(2)).is_cuda == mg.cuda.is_available()
    assert list(model.state_dict()) == ["module.weight", "module.bias"]


def test_assert_close_names_what_differs():
    mg.testing.assert_close({"a": [mg.ones(2)]}, {"a": [mg.ones(2) + 1e-6]})
    for other, word in (mg.ones(2) + 1e-3, "tolerance"), (mg.ones(2).double(), "dtype"):
        with pytest.raises(AssertionError, match=word):
            mg.testing.assert_close(mg.ones(2), other)


def test_a_number_on_the_cpu_joins_any_device(device):
    x = mg.ones(2, device=device, requires_grad=True)
    (mg.tensor(3.0) * x - mg.tensor(1)).sum().backward()
    assert x.grad.tolist() == [3, 3]
