"""The hooks that a Module takes, and how a call runs those for `forward` and `backward`."""

from functools import partial
from typing import Any

import minigrad.functional as F
from minigrad.autograd.function import Context, Function
from minigrad.autograd.modes import is_grad_enabled
from minigrad.autograd.variable import Variable
from minigrad.nn.modules.hooks import Callback, Handle, Hook, HooksFor, hooks_for


class _AttachedHooks:
    """Reads `_attached_hooks`. Unlike a property, it gives way to an attribute of its name."""

    def __get__(self, module: Any, kind: Any = None) -> Any:
        return self if module is None else module._attached_hooks


class ModuleHooks:
    """The part of Module that registers hooks. Each method returns a handle with `remove`."""

    _attached_hooks: tuple[Hook, ...] = ()
    _hooks = _AttachedHooks()  # Run folders of format 1 may hold a transformer.py that reads this.

    _forward_pre_hooks = HooksFor("forward_pre")
    _forward_hooks = HooksFor("forward")
    _backward_pre_hooks = HooksFor("backward_pre")
    _backward_hooks = HooksFor("backward")
    _state_dict_pre_hooks = HooksFor("state_dict_pre")
    _state_dict_hooks = HooksFor("state_dict_post")
    _load_state_dict_pre_hooks = HooksFor("load_pre")
    _load_state_dict_post_hooks = HooksFor("load_post")

    def register_forward_pre_hook(
        self, hook: Callback, *, prepend: bool = False, with_kwargs: bool = False
    ) -> Handle:
        """Call `hook(module, args)` before `forward`. It may return other arguments."""
        return Handle(self, Hook("forward_pre", hook, with_kwargs), prepend)

    def register_forward_hook(
        self,
        hook: Callback,
        *,
        prepend: bool = False,
        with_kwargs: bool = False,
        always_call: bool = False,
    ) -> Handle:
        """Call `hook(module, args, output)` after `forward`. It may return another output.

        With `always_call`, it runs even if the call raises.
        """
        return Handle(self, Hook("forward", hook, with_kwargs, always_call), prepend)

    def register_full_backward_pre_hook(self, hook: Callback, prepend: bool = False) -> Handle:
        """Call `hook(module, grad_output)` as backward reaches the outputs. It may replace them."""
        return Handle(self, Hook("backward_pre", hook), prepend)

    def register_full_backward_hook(self, hook: Callback, prepend: bool = False) -> Handle:
        """Call `hook(module, grad_input, grad_output)` as backward leaves the Module.

        `grad_input` has a gradient or None for each positional argument. The hook may return a
        tuple to take its place.
        """
        return Handle(self, Hook("backward", hook), prepend)

    def register_backward_hook(self, hook: Callback) -> Handle:
        """The same as `register_full_backward_hook`."""
        return self.register_full_backward_hook(hook)

    def register_state_dict_pre_hook(self, hook: Callback) -> Handle:
        """Call `hook(module, prefix, keep_vars)` before `state_dict` reads this Module."""
        return Handle(self, Hook("state_dict_pre", hook))

    def register_state_dict_post_hook(self, hook: Callback) -> Handle:
        """Call `hook(module, state_dict, prefix, local_metadata)` after it, to edit the dict."""
        return Handle(self, Hook("state_dict_post", hook))

    _register_state_dict_hook = register_state_dict_post_hook

    def register_load_state_dict_pre_hook(self, hook: Callback) -> Handle:
        """Before loading, call `hook(module, ...)` with `_load_from_state_dict`'s arguments."""
        return Handle(self, Hook("load_pre", hook))

    def _register_load_state_dict_pre_hook(
        self, hook: Callback, with_module: bool = False
    ) -> Handle:
        return Handle(self, Hook("load_pre", hook if with_module else partial(_drop_module, hook)))

    def register_load_state_dict_post_hook(self, hook: Callback) -> Handle:
        """After loading, call `hook(module, unmatched_keys)`, which may edit the two lists."""
        return Handle(self, Hook("load_post", hook))


def _drop_module(hook: Callback, module: Any, *args: Any) -> Any:
    return hook(*args)


class _EveryModule:
    """The owner of the global hooks."""

    _attached_hooks: tuple[Hook, ...] = ()

    def has_hooks(self) -> bool:
        return bool(self._attached_hooks)


every_module = _EveryModule()


def _in_turn(module: Any, event: str) -> list[Hook]:
    return hooks_for(every_module, event) + hooks_for(module, event)


def call_with_hooks(module: Any, args: Any, kwargs: Any) -> Any:
    output, waiting = None, None
    try:
        for hook in _in_turn(module, "forward_pre"):
            if hook.with_kwargs:
                args, kwargs = hook.function(module, args, kwargs) or (args, kwargs)
            elif (changed := hook.function(module, args)) is not None:
                args = changed if isinstance(changed, tuple) else (changed,)
        backward = BackwardHooks(module)
        args = backward.tap_inputs(args)
        output = module.forward(*args, **kwargs)
        waiting = _in_turn(module, "forward")
        while waiting:
            output = _after_forward(waiting.pop(0), module, args, kwargs, output)
    except Exception:
        for hook in _in_turn(module, "forward") if waiting is None else waiting:
            if hook.always_call:
                _after_forward(hook, module, args, kwargs, output)
        raise
    return backward.tap_output(output)


def _after_forward(hook: Hook, module: Any, args: Any, kwargs: Any, output: Any) -> Any:
    given = (args, kwargs) if hook.with_kwargs else (args,)
    changed = hook.function(module, *given, output)
    return output if changed is None else changed


Gradients = tuple[Variable | None, ...]


class BackwardHooks:
    """Runs the backward hooks for one call of a Module, from a `Tap` on each side of the call."""

    def __init__(self, module: Any) -> None:
        self._module = module
        self._before, self._after = _in_turn(module, "backward_pre"), _in_turn(module, "backward")
        self._grad_output: Gradients | None = None
        self._arguments, self._inputs_are_tapped = 0, False

    def tap_inputs(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        if not self._after:
            return args
        self._arguments, self._inputs_are_tapped = len(args), any(map(_is_in_graph, args))
        return _tapped(args, self._leave)

    def tap_output(self, output: Any) -> Any:
        if not (self._before or self._after):
            return output
        if isinstance(output, Variable):
            return _tapped((output,), self._enter)[0]
        if not isinstance(output, tuple):
            raise TypeError(
                f"{type(self._module).__name__} has a backward hook, so it must return a Variable "
                f"or a tuple, not a {type(output).__name__}"
            )
        tapped = _tapped(output, self._enter)
        return type(output)(*tapped) if hasattr(output, "_fields") else tapped

    def _enter(self, grad_output: Gradients) -> Gradients:
        for hook in self._before:
            grad_output = _replaced(grad_output, hook.function(self._module, grad_output))
        self._grad_output = grad_output
        if not self._inputs_are_tapped:  # Backward will not come to them, so their turn is now.
            self._leave((None,) * self._arguments)
        return grad_output

    def _leave(self, grad_input: Gradients) -> Gradients:
        grad_output, self._grad_output = self._grad_output, None
        for hook in self._after if grad_output is not None else ():
            changed = hook.function(self._module, grad_input, grad_output)
            grad_input = _replaced(grad_input, changed)
        return grad_input


def _replaced(gradients: Gradients, changed: Any) -> Gradients:
    if changed is None:
        return gradients
    if not isinstance(changed, tuple | list) or len(changed) != len(gradients):
        raise RuntimeError(f"a backward hook must return None or {len(gradients)} gradient(s)")
    return tuple(changed)


def _is_in_graph(x: Any) -> bool:
    return isinstance(x, Variable) and x.requires_grad and is_grad_enabled()


def _tapped(values: tuple[Any, ...], listener: Callback) -> tuple[Any, ...]:
    """The same values, whose gradients will pass through `listener`.

    It is shown zeros for a Variable that has no gradient, and None for what is no Variable.
    """
    places = [place for place, x in enumerate(values) if _is_in_graph(x)]
    if not places:
        return values
    forms = [(x.shape, x.dtype, x.device) if isinstance(x, Variable) else None for x in values]

    def on_backward(gradients: Gradients) -> Gradients:
        shown = dict(zip(places, gradients, strict=True))
        for place, form in enumerate(forms):
            if form is not None and place not in shown:
                shown[place] = F.zeros(form[0], dtype=form[1], device=form[2])
        changed = listener(tuple(shown.get(place) for place in range(len(forms))))
        return tuple(changed[place] for place in places)

    copies = dict(zip(places, Tap.apply(on_backward, *[values[p] for p in places]), strict=True))
    return tuple(copies.get(place, x) for place, x in enumerate(values))


class Tap(Function):
    """The identity, which shows its gradients to a function that may change them.

    It returns copies, as editing a view in place would take this node out of the graph.
    """

    @staticmethod
    def forward(ctx: Context, on_backward: Callback, *values: Variable) -> tuple[Variable, ...]:
        ctx.on_backward = on_backward
        return tuple(x.clone() for x in values)

    @staticmethod
    def backward(ctx: Context, *gradients: Variable | None) -> Gradients:
        return None, *ctx.on_backward(gradients)
