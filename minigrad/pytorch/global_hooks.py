"""Hooks for every Module. They run before a Module's own."""

from typing import Any

from minigrad.nn import Module
from minigrad.nn.modules.hooks import Callback, Handle, Hook
from minigrad.nn.modules.module_hooks import call_with_hooks, every_module

_WITHOUT_HOOKS = Module.call_uncompiled


class _GlobalHandle(Handle):
    """While a global hook exists, Module has another method for its calls.

    So an ordinary call spends no time on asking for one.
    """

    def __init__(self, hook: Hook) -> None:
        super().__init__(every_module, hook)
        type.__setattr__(Module, "call_uncompiled", call_with_hooks)

    def remove(self) -> None:
        super().remove()
        if not every_module.has_hooks():
            type.__setattr__(Module, "call_uncompiled", _WITHOUT_HOOKS)


def register_module_forward_pre_hook(hook: Callback) -> Handle:
    return _GlobalHandle(Hook("forward_pre", hook))


def register_module_forward_hook(
    hook: Callback, *, with_kwargs: bool = False, always_call: bool = False
) -> Handle:
    return _GlobalHandle(Hook("forward", hook, with_kwargs, always_call))


def register_module_full_backward_pre_hook(hook: Callback) -> Handle:
    return _GlobalHandle(Hook("backward_pre", hook))


def register_module_full_backward_hook(hook: Callback) -> Handle:
    return _GlobalHandle(Hook("backward", hook))


NAMES: dict[str, dict[str, Any]] = {
    "nn.modules.module": {
        "register_module_backward_hook": register_module_full_backward_hook,
        "register_module_forward_hook": register_module_forward_hook,
        "register_module_forward_pre_hook": register_module_forward_pre_hook,
        "register_module_full_backward_hook": register_module_full_backward_hook,
        "register_module_full_backward_pre_hook": register_module_full_backward_pre_hook,
    }
}
