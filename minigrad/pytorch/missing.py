"""What minigrad says when a program uses a name of PyTorch's that it lacks."""

import difflib
import sys
from typing import Any, NoReturn

# What to use instead, for a path and all below it.
INSTEAD = {
    "_inductor": "mg.compile",
    "autograd.profiler": "mg.profiler.profile",
    "export": "mg.compile",
    "fx": "mg.compile",
    "hub": "mg.load, on a safetensors file that you have downloaded",
    "jit": "mg.compile",
    "jit.load": "mg.load",
    "jit.save": "mg.save, on the model's state_dict",
    "nested": "mg.Sequences",
    "nn.attention": "F.scaled_dot_product_attention",
    "nn.parallel": "mg.distributed.DistributedDataParallel",
    "onnx": "mg.save, on the model's state_dict",
    "ops": "mg.library.custom_op",
    "profiler": "mg.profile",
    "sparse_csr_tensor": "mg.sparse.csr",
    "utils.cpp_extension": "mg.cuda.replaces",
}


def message(module: str, name: str) -> str:
    """That `minigrad.module` lacks `name`, and the nearest thing that it has."""
    path = f"{module}.{name}".removeprefix("minigrad.").split(".")
    advised = [INSTEAD.get(".".join(path[:end])) for end in range(len(path), 0, -1)]
    others = [
        x
        for x in vars(sys.modules.get(module, object))
        if x[0] != "_" and x != name and x not in ("missing", "paths")
    ]
    spelled = [f"{module}.{x}" for x in difflib.get_close_matches(name, others, 1)]
    nearest = next(filter(None, advised + spelled), None)
    advice = f" The nearest that it has is {nearest}." if nearest else ""
    return f"minigrad has no {'.'.join(path)}.{advice} docs/pytorch.md says how it differs."


def attribute(module: str, name: str) -> AttributeError:
    # Tools probe every module for names such as `__wrapped__`, and read no message.
    return AttributeError(name if name.startswith("__") else message(module, name))


def unsupported(path: str, names: str) -> dict[str, Any]:
    """Names that libraries import and test for, but do not call on the way to a result.

    Each is a class with no instances: to call it raises.
    """
    module = f"minigrad.{path}".rstrip(".")

    def refusing(name: str) -> type:
        def refuse(*args: Any, **kwargs: Any) -> NoReturn:
            raise NotImplementedError(message(module, name))

        return type(name, (), {"__new__": refuse, "__module__": module})

    return {name: refusing(name) for name in names.split()}
