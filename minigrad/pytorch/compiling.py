"""`Module.compile`. The compiler lies above `nn`, so the method is attached from here."""

from typing import Any

from minigrad import compiler
from minigrad.nn import Module


def compile(self: Module, **options: Any) -> None:
    """Make this Module's own calls those of `mg.compile`, whose options it takes."""

    def run(*args: Any, **kwargs: Any) -> Any:
        return self.call_uncompiled(args, kwargs)

    run.__qualname__ = type(self).__name__
    call = compiler.compile(run, **options)
    # `compile_report` reads the second of these.
    vars(self).update(_compiled_call_impl=call, _compiled=vars(call).get("_compiled"))


def attach() -> None:
    Module.compile = compile  # type: ignore[attr-defined]
