"""Finding and choosing the GPU, against a stand-in for CuPy that fails as CUDA does."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.machinery import ModuleSpec
from types import SimpleNamespace

import pytest

import minigrad as mg
from minigrad.backend import devices
from minigrad.training.components import InputError, choose_device


class CUDARuntimeError(RuntimeError):
    def __init__(self, status, name):
        super().__init__(name)
        self.status = status


TOO_OLD = CUDARuntimeError(35, "cudaErrorInsufficientDriver")


@pytest.fixture
def machine(monkeypatch):
    """Installs a CUDA that finds a number of GPUs or an error. Gives each thread's device."""
    current = threading.local()

    def install(found, driver=13000):
        def count():
            if isinstance(found, Exception):
                raise found
            return found

        cuda = SimpleNamespace(
            runtime=SimpleNamespace(getDeviceCount=count, driverGetVersion=lambda: driver),
            Device=lambda index: SimpleNamespace(use=lambda: setattr(current, "index", index)),
        )
        cupy = SimpleNamespace(cuda=cuda, __spec__=ModuleSpec("cupy", None))
        monkeypatch.setitem(sys.modules, "cupy", cupy)
        return lambda: getattr(current, "index", 0)

    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(devices, "_gpu", None)
    monkeypatch.setattr(devices, "_thread", devices._Thread())
    profiler = threading.getprofile()
    devices.count_gpus.cache_clear()
    yield install
    devices.count_gpus.cache_clear()
    threading.setprofile(profiler)


@pytest.mark.parametrize(
    ("found", "driver"), [(TOO_OLD, 0), (CUDARuntimeError(100, "cudaErrorNoDevice"), 13000)]
)
def test_no_driver_or_no_card_means_the_cpu(machine, found, driver):
    machine(found, driver)
    assert not mg.cuda.is_available()
    assert choose_device("auto") == devices.CPU


@pytest.mark.parametrize("error", [TOO_OLD, CUDARuntimeError(803, "cudaErrorSystemDriverMismatch")])
def test_a_broken_driver_never_means_the_cpu(machine, error, monkeypatch):
    machine(error, driver=11080)
    with pytest.raises(RuntimeError, match=str(error)):
        mg.cuda.is_available()
    with pytest.raises(InputError, match=f"device: CUDA .* does not work: {error}"):
        choose_device("auto")
    assert choose_device("cpu") == devices.CPU
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert choose_device("auto") == devices.CPU


def test_a_cupy_that_fails_to_import_never_means_the_cpu(machine, monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("raise ImportError('libcudart.so.12 is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "cupy", raising=False)
    with pytest.raises(RuntimeError, match="libcudart"):
        mg.cuda.device_count()


def test_every_thread_uses_the_chosen_gpu(machine):
    current = machine(4)
    with ThreadPoolExecutor(1) as older, ThreadPoolExecutor(1) as newer:
        assert older.submit(current).result() == 0
        mg.device("cuda:2")
        assert current() == newer.submit(current).result() == 2
        assert newer.submit(sys.getprofile).result() is None
        older.submit(mg.device, "cuda")
        assert older.submit(current).result() == 2


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [mg.uint8, mg.bfloat16, mg.float64])
def test_a_large_array_may_change_as_soon_as_it_has_been_sent(dtype):
    values = mg.randint(100, (3, 2**22 + 1)).to(dtype)
    first, sent = values.clone(), []
    for _ in range(5):
        sent.append(values.to("cuda"))
        values += 1
    assert all(mg.equal(x.cpu(), first + n) for n, x in enumerate(sent))
