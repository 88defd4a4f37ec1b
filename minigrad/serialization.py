"""`mg.save` and `mg.load`: checkpoints in safetensors files, with nothing pickled.

Each array is a tensor of the file, named by the keys that lead to it. All else is JSON in the
file's metadata: None, booleans, numbers and text stand for themselves, and any other value is a
list of its kind and its parts, such as ["tuple", 1, 2].
"""

import json
import os
import shutil
import zlib
from argparse import Namespace
from collections import Counter, OrderedDict, defaultdict, deque, namedtuple
from collections.abc import Callable, Mapping
from datetime import date, datetime, timedelta
from pathlib import Path, PurePath
from tempfile import TemporaryDirectory
from types import SimpleNamespace
from typing import IO, Any, TypeAlias

import numpy as np
import safetensors
import safetensors.numpy

from minigrad.autograd.variable import Variable
from minigrad.backend.devices import Device, count_gpus
from minigrad.backend.dtypes import SUPPORTED
from minigrad.functional.complex_pairs import Complex, as_complex
from minigrad.functional.interop import from_dlpack
from minigrad.nn.parameter import Parameter

File: TypeAlias = str | os.PathLike[str] | IO[bytes]
Arrays: TypeAlias = dict[str, np.ndarray[Any, Any]]

FORMAT = 1
MARK = "minigrad.save"  # the metadata's one entry is MARK: "MARK FORMAT checksum JSON"
HEADER_LIMIT = 90_000_000  # bytes of JSON; safetensors reads no header of over 100 MB

# The kinds that are stored by name. A subclass comes before its base, and loads as that base.
MAPPINGS: dict[str, Any] = {"Counter": Counter, "OrderedDict": OrderedDict, "dict": dict}
COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
NAMESPACES: dict[str, Any] = {"Namespace": Namespace, "SimpleNamespace": SimpleNamespace}
FACTORIES: dict[str, Any] = COLLECTIONS | MAPPINGS | {"int": int, "float": float}
# For each of these: its class, what takes it apart, and what puts it together.
RECORDS: dict[str, tuple[Any, Callable[[Any], Any], Callable[..., Any]]] = {
    "deque": (deque, lambda x: (list(x), x.maxlen), deque),
    "complex": (complex, lambda x: (x.real, x.imag), complex),
    "Complex": (Complex, lambda x: (x.real, x.imag), Complex),
    "range": (range, lambda x: (x.start, x.stop, x.step), range),
    "slice": (slice, lambda x: (x.start, x.stop, x.step), slice),
    "Path": (PurePath, lambda x: [str(x)], Path),
    "datetime": (datetime, lambda x: [x.isoformat()], datetime.fromisoformat),
    "date": (date, lambda x: [x.isoformat()], date.fromisoformat),
    "timedelta": (timedelta, lambda x: (x.days, x.seconds, x.microseconds), timedelta),
    "dtype": (np.dtype, lambda x: [x.name if x in SUPPORTED else x.str], np.dtype),
    "device": (Device, lambda x: (x.type, x.index), Device),
    "scalar": (np.generic, lambda x: [np.asarray(x)], lambda array: array[()]),
    "bytes": (bytes, lambda x: [np.frombuffer(x, np.uint8)], bytes),
    "bytearray": (bytearray, lambda x: [np.frombuffer(x, np.uint8)], bytearray),
}


def save(
    obj: Any,
    f: File,
    pickle_module: Any = None,
    pickle_protocol: int = 2,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Store nested dicts, lists and tuples of Variables, arrays, numbers and text.

    A file at the path `f` is replaced only once the new one is whole and on disk. PyTorch's
    arguments about pickling have no effect.
    """
    encoder = Encoder()
    text = json.dumps(encoder.encode(obj, ""), separators=(",", ":"))
    if len(json.dumps(text)) > HEADER_LIMIT:
        raise ValueError("save: the numbers and text take over 90 MB. Store them as arrays.")
    arrays = encoder.arrays
    metadata = {MARK: _entry(arrays, text)}
    if not isinstance(f, str | os.PathLike):
        f.write(safetensors.numpy.save(arrays, metadata))
    elif Path(f).exists() and not Path(f).is_file():  # a pipe or a device, which must stay one
        Path(f).write_bytes(safetensors.numpy.save(arrays, metadata))
    else:
        _replace(Path(f).resolve(), arrays, metadata)


def _replace(path: Path, arrays: Arrays, metadata: dict[str, str]) -> None:
    try:
        with TemporaryDirectory(".partial", ".", path.parent) as folder:
            draft = Path(folder, "draft")
            draft.touch()
            permissions = (path if path.exists() else draft).stat().st_mode
            safetensors.numpy.save_file(arrays, draft, metadata)
            with draft.open("r+b") as file:
                os.fsync(file.fileno())
            draft.chmod(permissions)  # safetensors would let nobody else read it
            draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    except safetensors.SafetensorError as error:
        raise OSError(f"save: cannot write {path}: {error}") from None


def load(
    f: File,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    encoding: str | None = None,
) -> Any:
    """What `save` stored, or any other safetensors file as a dict of Variables.

    Each Variable returns to the kind of device that it was on, unless `map_location` is a device,
    a dict from old devices to new ones, or a function of a CPU Variable and its old device's name.
    Loading runs no code from the file, so PyTorch's other arguments have no effect.
    """
    if not isinstance(f, str | os.PathLike):
        with TemporaryDirectory() as folder:  # safetensors reads metadata only from a path
            with Path(folder, "copy").open("wb") as copy:
                shutil.copyfileobj(f, copy)
            arrays, tree = _read(Path(copy.name), getattr(f, "name", "the file"))
    else:
        arrays, tree = _read(Path(f), f)
    return Decoder(arrays, map_location).decode(tree)


def _read(path: Path, shown: object) -> tuple[Arrays, Any]:
    with path.open("rb") as start:
        first = start.read(9)
    if first.startswith((b"PK\x03\x04", b"\x80")) and not first.endswith(b"{"):
        raise ValueError(
            f"load: {shown} is pickled, and minigrad never unpickles, as that can run code. Where "
            'PyTorch is installed, convert it: mg.save(torch.load(OLD, "cpu", weights_only=True), '
            "NEW)"
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            arrays = {name: file.get_tensor(name) for name in file.offset_keys()}
    except safetensors.SafetensorError as error:
        raise ValueError(f"load: {shown} is damaged, or is no safetensors file: {error}") from None
    # The mark is in both the key and the value, so that damage to one does not hide the checksum.
    entry = next((x for key, x in metadata.items() if key == MARK or x.startswith(MARK)), None)
    if entry is None:
        return arrays, [
            "dict",
            *[[name, ["Variable", name, "cpu", False, n]] for n, name in enumerate(arrays)],
        ]
    _, version, _, text = [*entry.split(" ", 3), "", "", ""][:4]
    if version.isdecimal() and int(version) > FORMAT:
        raise ValueError(f"load: {shown} has format {version}, which needs a newer minigrad")
    if metadata.get(MARK) != _entry(arrays, text):
        raise ValueError(f"load: {shown} is damaged: its checksum does not match")
    return arrays, json.loads(text)


def _entry(arrays: Arrays, text: str) -> str:
    crc = zlib.crc32(text.encode())
    for name in sorted(arrays):
        array = arrays[name]
        crc = zlib.crc32(json.dumps([name, array.dtype.name, array.shape]).encode(), crc)
        crc = zlib.crc32(_bytes_of(array).data, crc)
    return f"{MARK} {FORMAT} {crc:08x} {text}"


def _bytes_of(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


class Encoder:
    """Turns a value into JSON, and gathers its arrays. `where` is the keys that lead to a part."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self._names: dict[int, str] = {}  # by the id of a Variable's array: tied ones share a name
        self._numbers: dict[Variable, int] = {}  # a Variable that is met twice loads as one

    def encode(self, x: Any, where: str) -> Any:
        if isinstance(x, Variable):
            return self._variable(x, where)
        if isinstance(x, np.ndarray):
            return self._array(x, where)
        for kind, (cls, parts_of, _) in RECORDS.items():
            if isinstance(x, cls):
                return [kind, *[self.encode(part, where) for part in parts_of(x)]]
        if x is None or isinstance(x, int | float | str):
            return x
        if isinstance(x, Mapping):
            return self._mapping(x, where)
        if isinstance(x, tuple) and hasattr(x, "_fields"):
            return ["namedtuple", type(x).__name__, self.encode(x._asdict(), where)]  # type: ignore[attr-defined]
        if kind := _kind_of(x, COLLECTIONS):
            return [kind, *[self.encode(item, _within(where, n)) for n, item in enumerate(x)]]
        if kind := _kind_of(x, NAMESPACES):
            return [kind, self.encode(vars(x), where)]
        if hasattr(x, "__dlpack__") and hasattr(x, "detach"):  # a tensor of PyTorch's
            convert = as_complex if x.is_complex() else from_dlpack
            return self.encode(convert(x.detach()), where)
        if (type(x).__module__, type(x).__name__) == ("torch", "device"):
            return ["device", x.type, x.index]
        if (type(x).__module__, type(x).__name__) == ("torch", "dtype"):
            return self.encode(np.dtype(str(x).removeprefix("torch.")), where)
        advice = "its state_dict()" if hasattr(x, "state_dict") else "its contents as a dict"
        place = f" at {where}" if where else ""
        raise TypeError(f"save: the {type(x).__name__}{place} would need pickling. Save {advice}.")

    def _mapping(self, x: Mapping[Any, Any], where: str) -> Any:
        pairs = [
            [self.encode(key, where), self.encode(value, _within(where, key))]
            for key, value in x.items()
        ]
        encoded = [_kind_of(x, MAPPINGS) or "dict", *pairs]
        if isinstance(x, defaultdict):
            factories = (name for name, kind in FACTORIES.items() if kind is x.default_factory)
            return ["defaultdict", next(factories, None), encoded]
        if isinstance(x, OrderedDict) and hasattr(x, "_metadata"):  # the Modules' versions
            return ["state_dict", encoded, self.encode(x._metadata, where)]
        return encoded

    def _variable(self, x: Variable, where: str) -> Any:
        if (memory := id(x.array)) not in self._names:
            self._names[memory] = self._store(x.numpy(), where)
        kind = "Parameter" if isinstance(x, Parameter) else "Variable"
        number = self._numbers.setdefault(x, len(self._numbers))
        return [kind, self._names[memory], str(x.device), x.requires_grad, number]

    def _array(self, x: np.ndarray[Any, Any], where: str) -> Any:
        if isinstance(x, np.ma.MaskedArray) or x.dtype.hasobject or x.dtype.names:
            raise TypeError(f"save: the array at {where!r} holds more than numbers or text")
        if x.dtype in SUPPORTED:
            return ["ndarray", self._store(x, where)]
        return ["raw", self._store(_bytes_of(x), where), x.dtype.str, x.shape]

    def _store(self, array: np.ndarray[Any, Any], where: str) -> str:
        name = where.encode(errors="replace").decode() or "value"
        while name in self.arrays or name == "__metadata__":
            name += "+"
        self.arrays[name] = np.asarray(array, order="C")  # safetensors ignores strides
        return name


def _kind_of(x: Any, kinds: dict[str, Any]) -> str:
    return next((kind for kind, cls in kinds.items() if isinstance(x, cls)), "")


def _within(where: str, key: Any) -> str:
    return f"{where}/{key}" if where else str(key)


class Decoder:
    """The inverse of `Encoder`. It makes only the kinds that are named in this file."""

    def __init__(self, arrays: Arrays, map_location: Any) -> None:
        self._arrays, self._map_location = arrays, map_location
        self._placed: dict[str, Variable] = {}
        self._variables: dict[int, Variable] = {}

    def decode(self, tree: Any) -> Any:
        match tree:
            case ["Variable" | "Parameter" as kind, name, device, requires_grad, number]:
                if name not in self._placed:
                    self._placed[name] = self._place(Variable(self._arrays[name]), device)
                cls = Parameter if kind == "Parameter" else Variable
                return self._variables.setdefault(number, cls(self._placed[name], requires_grad))
            case ["ndarray", name]:
                return self._arrays[name]
            case ["raw", name, dtype, shape]:
                return self._arrays[name].view(dtype).reshape(shape)
            case ["state_dict", items, metadata]:
                state_dict = self.decode(items)
                state_dict._metadata = self.decode(metadata)
                return state_dict
            case ["defaultdict", factory, items]:
                return defaultdict(FACTORIES.get(factory), self.decode(items))
            case ["namedtuple", name, items]:
                fields = self.decode(items)
                return namedtuple(name, fields, rename=True)(*fields.values())
            case [kind, *pairs] if kind in MAPPINGS:
                return MAPPINGS[kind]({self.decode(key): self.decode(x) for key, x in pairs})
            case [kind, *items] if kind in COLLECTIONS:
                return COLLECTIONS[kind](map(self.decode, items))
            case [kind, items] if kind in NAMESPACES:
                return NAMESPACES[kind](**self.decode(items))
            case [kind, *parts] if kind in RECORDS:
                return RECORDS[kind][2](*map(self.decode, parts))
            case list() | dict():
                raise ValueError(f"load: the file holds something unknown: {str(tree)[:60]!r}")
        return tree

    def _place(self, x: Variable, old: str) -> Variable:
        new = self._map_location
        if callable(new):
            if (placed := new(x, old)) is not None:
                return placed
            new = None
        elif isinstance(new, Mapping):
            new = {str(key): device for key, device in new.items()}.get(old)
        if new is None and old != "cpu" and not count_gpus():
            raise RuntimeError('load: it was saved from a GPU. Pass map_location="cpu".')
        return x.to(old.partition(":")[0] if new is None else new)
