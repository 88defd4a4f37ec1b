"""Complex values and Fourier transforms against PyTorch's, with their gradients."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose

import minigrad as mg

# x is (3, 10) floats, and z is (3, 5) complex values that come from it.
EXPRESSIONS = """
z * z.conj()[0] + 1j - z / (z + 2)
2 * -z * x[:, :5] + x[:, 5:]
t.polar(x.abs(), x).view(3, 2, 5).transpose(0, 1).sum(0).exp()
t.cat([z, t.complex(x, x * x)], 1).angle() + t.abs(z).sum()
t.real(z) + t.imag(z.to(t.complex64).to(t.complex128)).detach().round()
(lambda y: (y.__imul__(z), y.__isub__(2 - z), y.__setitem__(0, z[1]), y)[-1])(t.fft.fft(z))
x[:, :5] * (z == z[0]) + (z != 1j) + bool(z[0, 0])
t.fft.fft(x)
t.fft.fft(z, 134, norm="ortho")
t.fft.ifft(z, 2, 0, "forward")
t.fft.rfft(x.repeat(1, 900)[:, 1:-4] * t.arange(8995, device=x.device).double().sin())
t.fft.irfft(z)
t.fft.irfft(z, 7, norm="ortho")
t.fft.fftshift(t.fft.fft2(x))
t.fft.ifftn(t.fft.ifftshift(z, 1), (4,))
t.fft.irfft2(t.fft.rfftn(x, (4, 6)) * z[0, :4])
t.fft.fftfreq(10, 0.5, dtype=x.dtype, device=x.device) * x
t.fft.rfftfreq(9, dtype=x.dtype, device=x.device) * x[:, :5]
t.stft(x, 8, 3, 5, t.hann_window(5, dtype=x.dtype, device=x.device), return_complex=True)
t.stft(x[0], 4, center=False, normalized=True, onesided=False, return_complex=False)
""".strip().splitlines()


@pytest.mark.parametrize("expression", EXPRESSIONS)
def test_values_and_gradients_are_pytorchs(expression, device, torch):
    def results(t, device):
        x = t.tensor(np.random.default_rng(0).normal(size=(3, 10)), device=device).requires_grad_()
        y = eval(expression, {"t": t, "x": x, "z": t.view_as_complex(x.view(3, 5, 2))})
        y = t.view_as_real(y) if y.is_complex() else y
        y.sin().sum().backward()
        return y.detach().cpu().numpy(), x.grad.cpu().numpy()

    for ours, theirs in zip(results(mg, device), results(torch, "cpu"), strict=True):
        assert_allclose(ours, theirs, 1e-7, 1e-7, strict=True)


def test_rotary_positions_and_a_transform_replay_with_the_same_bits(device):
    turns = mg.polar(mg.ones(4, device=device), mg.arange(4.0, device=device))

    def rotated(x):
        return mg.view_as_real(mg.fft.fft(mg.view_as_complex(x) * turns))

    compiled = mg.compile(rotated)
    for x in mg.randn(3, 4, 2, device=device):
        assert compiled(x).equal(rotated(x))
    assert ": 2 replay(s)" in mg.compile_report(compiled)


@pytest.mark.parametrize(
    "use", ["mg.sin(z)", "z.to(mg.float)", "x * z", "mg.nn.Linear(1, 1).register_parameter('z', z)"]
)
def test_what_takes_no_complex_values_raises(use):
    with pytest.raises((TypeError, NotImplementedError), match=r"[cC]omplex"):
        eval(use, {"mg": mg, "x": mg.ones(2), "z": mg.fft.fft(mg.ones(2))})


def rotary(t, base=1.0):
    class Rotary(t.nn.Module):
        def __init__(self):
            super().__init__()
            angles = t.outer(t.arange(6.0), t.tensor([base, 0.1]))
            self.register_buffer("turns", t.polar(t.ones_like(angles), angles))
            self.weight = t.nn.Parameter(t.arange(1.0, 5))

        def forward(self, x):
            z = t.view_as_complex((x * self.weight).float().reshape(len(x), 2, 2))
            self.turns = self.turns.to(z.device)
            return t.view_as_real(z * self.turns[: len(x)]).flatten(1)

    return Rotary()


def test_a_complex_buffer_is_moved_copied_saved_and_loaded(torch, device, tmp_path):
    theirs, model = rotary(torch, 2.0), rotary(mg).to(device).half().float()
    compiled, x = mg.compile(model), mg.ones(3, 4, device=device)
    other, before = copy.deepcopy(model), model(x)
    assert all(compiled(x).equal(before) for _ in range(3))
    model.load_state_dict(theirs.state_dict())
    assert_allclose(model(x).numpy(), theirs(torch.ones(3, 4)).detach(), 1e-6)
    assert compiled(x).equal(model(x))
    assert other(x).equal(before)
    for source in model, theirs:
        mg.save(source.state_dict(), tmp_path / "state")
        empty = rotary(mg).to("meta").to_empty(device=device)
        empty.load_state_dict(mg.load(tmp_path / "state"))
        assert empty(x).equal(model(x))
    assert model.state_dict()["turns"].dtype == mg.complex64
    with mg.no_grad():
        assert all(compiled(x).equal(model(x)) for _ in range(3))
    assert ": 0 replay" not in mg.compile_report(compiled)
    average = mg.optim.swa_utils.AveragedModel(other)
    average.update_parameters(model)
    assert average(x).equal(model(x))


def test_new_complex_values_share_no_memory():
    x = mg.ones(2)
    z = mg.complex(x, x)
    shifted = z + x
    x.zero_()
    shifted.copy_(x)
    assert z.numpy().tolist() == [1 + 1j] * 2
