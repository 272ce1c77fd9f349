"""What happens around a layer's `call`: building on first use, and handing `training` and masks on."""

from __future__ import annotations

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from types import MethodType
from typing import Any, Protocol, TypeVar

import numpy as np

from branchwise.base import nests, signatures
from branchwise.base.dtypes import DTYPE_CODES
from branchwise.base.specs import TensorSpec
from branchwise.core.hints import Retry
from branchwise.core.registry import trace_aware
from branchwise.core.symbolic import Choice
from branchwise.core.tensor import Tensor
from branchwise.jit import inference
from branchwise.layers import masking, penalties
from branchwise.nn.types import Nest, PartialShape
from branchwise.trace.boundary import attempts
from branchwise.trace.objects import constness
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import Tracer, running

Result = TypeVar("Result")


class Callee(penalties.Payer, Protocol):
    """What a call needs of a layer."""

    built: bool
    _first_input: Nest[TensorSpec | None]

    def __call__(self, *args: Any, **kwargs: Any) -> object: ...
    def call(self, *args: Any, **kwargs: Any) -> object: ...
    def build(self, input_shape: Any) -> None: ...
    def _build_for_call(self, shapes: tuple[object, ...]) -> None: ...
    def _record(self, args: tuple[object, ...], kwargs: dict[str, object]) -> object: ...
    def _defines_mask(self) -> bool: ...


class _Calls(threading.local):
    """The layer calls that are under way on this thread."""

    training: object = None
    training_trace: Tracer | None = None  # The trace in which `training` was set.
    traced_depth = 0
    is_stale = False  # Whether the trace has read a layer that was built afterwards.
    outputs: dict[int, object] | None = None


_calls = _Calls()
_being_built: set[int] = set()  # Ids of layers. `super().build` sets `built` before a subclass is done.


def call(layer: Callee, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    """Do what `layer(*args, **kwargs)` does, in or out of a trace."""
    leaves = nests.flatten((args, kwargs)) if running.trace is None else ()
    if any(isinstance(leaf, inference.SymbolicTensor) for leaf in leaves):
        return layer._record(args, kwargs)
    with masking.scope() as is_nested, penalties.calling(layer):
        if not is_nested:  # No array has a mask yet, and none will have one afterwards.
            return _run(layer, args, kwargs)
        names = parameter_names(layer.call)
        given = dict(zip(names, args, strict=False)) | kwargs
        inputs = args[0] if args else given.get(names[0] if names else "")
        mask = masking.masks_of(inputs) if given.get("mask") is None else given["mask"]
        if masking.any_attached():
            kwargs = kwargs | _masks_to_pass(layer, names[len(args) :], given, mask)
        outputs = _run(layer, args, kwargs)
        _hand_mask_on(layer, inputs, mask, outputs)
        return outputs


def _masks_to_pass(
    layer: Callee, free: Sequence[str], given: dict[str, object], first: object
) -> dict[str, object]:
    """Return the masks for the parameters `mask`, and `x_mask` of an argument `x`, that were given none."""
    offered = {"mask": first} | {f"{name}_mask": masking.masks_of(value) for name, value in given.items()}
    passed = {}
    for name, mask in offered.items():
        if name not in free or mask is None or given.get(name) is not None:
            continue
        if not masking.is_unknown(mask):
            passed[name] = mask
        elif not any(key.endswith("mask") for key in given):
            raise masking.unknown_mask(f"the input of '{layer.name}'", f"Pass `{name}=`, which may be None.")
    return passed


def _hand_mask_on(layer: Callee, inputs: object, mask: object, outputs: object) -> None:
    """Give the outputs their masks, unless the layers inside have done so."""
    if layer._defines_mask():
        known = None if masking.is_unknown(mask) else mask
        masking.attach(outputs, _invoke(_attribute(layer, "compute_mask"), inputs, known))
        masking.settle(outputs)
    elif mask is not None and _attribute(layer, "supports_masking"):
        masking.attach(outputs, mask)
    elif _hides_masks(layer, mask):
        sequences = [leaf for leaf in nests.flatten(outputs) if np.ndim(leaf) > 2]
        masking.attach(sequences, [masking.UNKNOWN] * len(sequences))


def _hides_masks(layer: Callee, mask: object) -> bool:
    """Whether a decorated `call` has just run as a graph, whose results are new arrays, with masks inside."""
    if running.trace is not None or type(layer.call) is MethodType:
        return False
    return mask is not None or any(getattr(inner, "mask_zero", False) for inner in layer._every_layer())


def _attribute(layer: Callee, name: str) -> Any:
    trace = running.trace
    return getattr(layer, name) if trace is None else trace.get_attribute(layer, name)


def _invoke(function: Callable[..., Result], /, *args: object, **kwargs: object) -> Result:
    trace = running.trace
    return function(*args, **kwargs) if trace is None else trace.call(function, args, kwargs)


@trace_aware
def with_masks(function: Callable[..., Result], *args: object) -> Result:
    """Call a function in which arrays carry their masks, as they do in a layer's `call`."""
    with masking.scope():
        return _invoke(function, *args)


@trace_aware
def call_masked(
    layer: Callee,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    masks: Sequence[object],
    named_masks: dict[str, object],
) -> tuple[object, object]:
    """Call a layer with the masks of its arguments, and return the output and its mask."""
    with masking.scope():
        for value, mask in zip(args, masks, strict=True):
            masking.attach(value, mask)
        for name, mask in named_masks.items():
            masking.attach(kwargs[name], mask)
        outputs = _invoke(layer, *args, **kwargs)
        return outputs, masking.masks_of(outputs)


def _run(layer: Callee, args: tuple[object, ...], kwargs: dict[str, object]) -> object:
    trace = running.trace
    if trace is None:
        if not layer.built or id(layer) in _being_built:
            with attempts.LOCK:  # A thread that builds while tracing holds it too.
                if not layer.built:
                    _build(layer, args, kwargs)
        return _regularized(layer, _with_training(layer.call, args, kwargs))

    _calls.traced_depth += 1
    try:
        if not layer.built:
            _build_while_tracing(trace, layer, args, kwargs)
        result = _regularized(layer, _with_training(trace.get_attribute(layer, "call"), args, kwargs))
        if _calls.outputs is not None:
            _calls.outputs[id(layer)] = nests.map_leaves(_shape_of, result)
        return result
    finally:
        _calls.traced_depth -= 1
        if _calls.is_stale and not _calls.traced_depth:  # Only now, so that one retry serves a whole model.
            _calls.is_stale = False
            raise Retry


def _regularized(layer: Callee, outputs: Result) -> Result:
    regularizer = _attribute(layer, "activity_regularizer")
    if regularizer is not None:
        _invoke(penalties.add_for_activity, layer, regularizer, outputs)
    return outputs


@contextlib.contextmanager
def noting_output_shapes() -> Iterator[dict[int, object]]:
    """Collect the output shapes of the layers that are traced inside, by their ids."""
    _calls.outputs = {}
    try:
        yield _calls.outputs
    finally:
        _calls.outputs = None


@trace_aware
def parameter_names(method: Callable[..., object]) -> tuple[str, ...]:
    """Return the names of a bound method's parameters."""
    function = getattr(method, "__func__", None)
    return _names(method) if function is None else _names(function)[1:]


@functools.lru_cache(maxsize=1024)
def _names(function: Callable[..., object]) -> tuple[str, ...]:
    return tuple(signatures.of(function).parameters)


def _with_training(
    method: Callable[..., Result], args: tuple[object, ...], kwargs: dict[str, object]
) -> Result:
    """Call a method with `training` if it takes that, and with it in force for the layers that it calls."""
    names = parameter_names(method)
    is_positional = "training" in names[: len(args)]
    given = args[names.index("training")] if is_positional else kwargs.pop("training", None)
    if "training" in names and not is_positional:
        training = _inherited_training() if given is None else given
        if training is not None:
            kwargs["training"] = training
    if given is None:
        return _invoke(method, *args, **kwargs)
    with _training_set_to(given):
        return _invoke(method, *args, **kwargs)


@contextlib.contextmanager
def _training_set_to(training: object) -> Iterator[None]:
    outer = _calls.training, _calls.training_trace
    _calls.training, _calls.training_trace = training, running.trace
    try:
        yield
    finally:
        _calls.training, _calls.training_trace = outer


def _inherited_training() -> object:
    trace, training = running.trace, _calls.training
    if trace is not None and _calls.training_trace is not trace and _Calls not in trace.outside.overlay:
        # The next call of this graph may come from a layer in another mode.
        trace.outside.overlay[_Calls] = training
        trace.outside.guard("value", _calls, None, ("test", lambda now: now.training is training), "training")
    return training


def _build_while_tracing(
    trace: Tracer, layer: Callee, args: tuple[object, ...], kwargs: dict[str, object]
) -> None:
    args, kwargs = constness.expose(trace, (args, dict(kwargs)))
    if not trace.outside.is_outside(layer):  # It lives for one call, so it can have no weights.
        trace.call(layer.build, _build_arguments(layer, args, kwargs), {})
        return
    with frames.suspended(trace):
        _build(layer, args, kwargs)
        affected = {id(part) for part in layer._every_layer()}
    if any(type(location) is tuple and location[0] in affected for location in trace.outside.overlay):
        _calls.is_stale = True


def _build(layer: Callee, args: tuple[object, ...], kwargs: dict[str, object]) -> None:
    _being_built.add(id(layer))
    try:
        with _training_set_to(None), masking.scope(isolated=True):
            layer._build_for_call(_build_arguments(layer, args, kwargs))
    finally:
        _being_built.discard(id(layer))
    layer.built = True
    if args:
        layer._first_input = _map_tensors(_batch_spec, args[0])


def build_for(layer: Callee, input_shape: PartialShape) -> None:
    """Build a layer as its first call on one array would. A model leaves its layers to that call."""
    layer._build_for_call((input_shape,) if parameter_names(layer.build) else ())


def _build_arguments(
    layer: Callee, args: tuple[object, ...], kwargs: dict[str, object]
) -> tuple[object, ...]:
    """Return the shape of the first argument, or of each argument `x` if `build` has several `x_shape`s."""
    names = parameter_names(layer.call)
    given = dict(zip(names, args, strict=False)) | kwargs
    wanted = parameter_names(layer.build)
    if len(wanted) > 1 and all(name.endswith("_shape") for name in wanted):
        return tuple(_map_tensors(_shape_of, given.get(name.removesuffix("_shape"))) for name in wanted)
    if wanted and not given:
        raise TypeError(f"the layer '{layer.name}' was called without an input")
    return (_map_tensors(_shape_of, given.get(names[0] if names else "")),) if wanted else ()


def _map_tensors(function: Callable[[object], Result], nest: object) -> Nest[Result]:
    return function(np.asarray(nest)) if nests.is_literal(nest) else nests.map_leaves(function, nest)


def _shape_of(value: Any) -> tuple[int | None, ...] | None:
    if type(value) is Choice:
        shapes = (_shape_of(option) for _, option in value.options)
        return next((shape for shape in shapes if shape is not None), None)
    if isinstance(value, Tensor):
        return tuple(size if size >= 0 else None for size in value.dims)
    return tuple(value.shape) if hasattr(type(value), "shape") else None


def _batch_spec(value: Any) -> TensorSpec | None:
    shape = _shape_of(value)
    if not shape or type(value) is Choice or value.dtype not in DTYPE_CODES:
        return None
    return TensorSpec((None, *shape[1:]), value.dtype)
