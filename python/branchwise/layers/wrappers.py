"""Layers that are made of a function, or of another layer."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base import nests, signatures
from branchwise.configs.configurable import Config, is_ours
from branchwise.core.registry import trace_aware
from branchwise.layers import calling
from branchwise.layers.base import Layer, LayerOptions
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag, Nest, PartialShape


@trace_aware
def _options_of(function: Callable[..., object]) -> tuple[str, ...]:
    """Return which of `mask` and `training` a function takes."""
    try:
        names = signatures.of(function).parameters
    except ValueError:  # A ufunc has no signature.
        return ()
    return tuple(name for name in ("mask", "training") if name in names)


def _shapes_in(shapes: Any) -> list[PartialShape]:
    """Return the shapes in a nest of them."""
    items = list(shapes.values() if isinstance(shapes, dict) else shapes)
    is_nested = any(isinstance(item, (tuple, list, dict)) for item in items)
    return [shape for item in items for shape in _shapes_in(item)] if is_nested else [tuple(items)]


class Lambda(Layer):
    """Calls `function(inputs, **arguments)`, with `mask` and `training` if it has such parameters.

    `mask` is the output's mask, or a function `(inputs, mask)` that returns it. `output_shape` is never
    needed, but is checked: it leaves out the batch axis, or is a function of the whole input shape.
    """

    def __init__(
        self,
        function: Callable[..., object],
        output_shape: Nest[int | None] | Callable[..., object] | None = None,
        mask: ArrayLike | Callable[..., object] | None = None,
        arguments: Mapping[str, object] | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        if not callable(function):
            raise TypeError(f"Lambda takes a function, not {function!r:.60}")
        self.function = function
        self.output_shape = output_shape
        self.mask = mask
        self.arguments = dict(arguments or {})

    def _cast(self, x: Any) -> Any:
        return np.asarray(x, self.dtype) if isinstance(x, np.ndarray) and x.dtype.kind == "f" else x

    def call(self, inputs: Any, mask: Any = None, training: Flag | None = None) -> Any:
        inputs = nests.map_leaves(self._cast, np.asarray(inputs) if nests.is_literal(inputs) else inputs)
        offered = {"mask": mask, "training": training}
        options = {name: offered[name] for name in _options_of(self.function)}
        outputs = self.function(inputs, **(self.arguments | options))
        if self.output_shape is not None:
            self._check(inputs, outputs)
        return outputs

    def _check(self, inputs: object, outputs: object) -> None:
        if callable(self.output_shape):
            shapes = _shapes_in(self.output_shape(nests.map_leaves(np.shape, inputs)))
        else:
            shapes = [(None, *shape) for shape in _shapes_in(self.output_shape)]
        for output, shape in zip(nests.flatten(outputs), shapes, strict=True):
            checks.require_shape(np.shape(output), shape, f"by its output_shape, the output of '{self.name}'")

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self.mask(inputs, mask) if callable(self.mask) else self.mask


def _copy_of(layer: Any, direction: str, **changes: object) -> Any:
    copy = type(layer).from_config(layer.get_config() | changes)
    copy.name = f"{direction}_{layer.name.removeprefix(f'{direction}_')}"
    return copy


class Bidirectional(Layer):
    """Runs two copies of a recurrent layer, the second from the last step back, and merges their outputs.

    `merge_mode` is `"concat"`, `"sum"`, `"mul"`, `"ave"`, or `None` for both. A masked step's output is 0.
    With `return_state`, the forward states and then the backward ones follow, as in `initial_state`.
    """

    def __init__(
        self,
        layer: Layer,
        merge_mode: str | None = "concat",
        weights: Sequence[ArrayLike] | None = None,
        backward_layer: Layer | None = None,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        for each in (layer, layer if backward_layer is None else backward_layer):
            if not isinstance(each, Layer) or not hasattr(each, "go_backwards"):
                raise ValueError(f"Bidirectional takes a recurrent layer, such as LSTM(8), not {each!r}")
        if merge_mode is not None:
            checks.look_up(merge_mode, dict.fromkeys(("concat", "sum", "mul", "ave")), "merge_mode")
        super().__init__(**kwargs)
        self.merge_mode = merge_mode
        self.forward_layer = _copy_of(layer, "forward")
        backward: Any = backward_layer or _copy_of(layer, "backward", go_backwards=True)
        forward, self.backward_layer = self.forward_layer, backward
        if forward.go_backwards == backward.go_backwards:
            raise ValueError("the forward and the backward layer must differ in go_backwards")
        if (forward.return_sequences, forward.return_state) != (
            backward.return_sequences,
            backward.return_state,
        ):
            raise ValueError(
                "the forward and the backward layer must agree in return_sequences and return_state"
            )
        self.return_sequences, self.return_state = forward.return_sequences, forward.return_state
        forward.zero_output_for_mask = backward.zero_output_for_mask = self.return_sequences
        self._first_weights = weights

    def _settings(self) -> Config:
        layers = {"layer": self.forward_layer, "backward_layer": self.backward_layer}
        return super()._settings() | layers | {"weights": self._first_weights}

    def build(self, input_shape: PartialShape) -> None:
        for layer in (self.forward_layer, self.backward_layer):
            if not layer.built:
                layer.build(input_shape)
        if self._first_weights is not None:
            self.set_weights(self._first_weights)
            self._first_weights = None

    def call(
        self,
        sequences: ArrayLike,
        initial_state: Sequence[ArrayLike] | None = None,
        mask: ArrayLike | None = None,
        training: Flag | None = None,
    ) -> Any:
        firsts = [] if initial_state is None else nests.flatten(initial_state)
        half = len(firsts) // 2
        ahead = self.forward_layer(
            sequences, initial_state=firsts[:half] or None, mask=mask, training=training
        )
        back = self.backward_layer(
            sequences, initial_state=firsts[half:] or None, mask=mask, training=training
        )
        states = ()
        if self.return_state:
            ahead, back, states = ahead[0], back[0], (*ahead[1:], *back[1:])
        outputs = self._merge(ahead, back[:, ::-1] if self.return_sequences else back)
        return outputs[0] if len(outputs) == 1 and not self.return_state else (*outputs, *states)

    def _merge(self, ahead: Array, back: Array) -> tuple[Array, ...]:
        if self.merge_mode is None:
            return ahead, back
        if self.merge_mode == "concat":
            return (np.concatenate([ahead, back], axis=-1),)
        checks.require_shape(back.shape, ahead.shape, f"to be merged, the backward output of '{self.name}'")
        if self.merge_mode == "mul":
            return (ahead * back,)
        return (ahead + back if self.merge_mode == "sum" else (ahead + back) / 2,)

    def compute_mask(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Nest[ArrayLike | None]:
        if mask is None or not self.return_sequences:
            return None
        return (mask, mask) if self.merge_mode is None else mask


def _treats_samples_apart(layer: Layer) -> bool:
    """Whether a layer is known to do the same for a sample, whichever others are in its batch."""
    has_users_code = not is_ours(type(layer)) or isinstance(layer, Lambda) or getattr(layer, "_wiring", None)
    has_statistics = not all(is_trained for _, is_trained in layer._added)
    is_shared = getattr(layer, "noise_shape", None) or layer.activity_regularizer
    return not (has_users_code or has_statistics or is_shared)


class TimeDistributed(Layer):
    """Applies one layer to each step of `(batch, steps, ...)`."""

    supports_masking = True

    def __init__(self, layer: Layer, **kwargs: Unpack[LayerOptions]) -> None:
        if not isinstance(layer, Layer):
            raise ValueError(f"TimeDistributed takes a layer, not {layer!r:.60}")
        super().__init__(**kwargs)
        self.layer = layer

    def build(self, input_shape: PartialShape) -> None:
        is_array = isinstance(input_shape, (tuple, list)) and len(input_shape) >= 3
        if not is_array or isinstance(input_shape[0], (tuple, list)):
            raise ValueError(f"'{self.name}' takes one array of shape (batch, steps, ...), not {input_shape}")
        if not self.layer.built:
            calling.build_for(self.layer, (input_shape[0], *input_shape[2:]))

    def call(self, inputs: ArrayLike, training: Flag | None = None, mask: ArrayLike | None = None) -> Array:
        x = np.asarray(inputs)
        batch, steps = x.shape[:2]
        if mask is not None:
            mask = np.asarray(mask)
            checks.require_shape(
                mask.shape[:2], (batch, steps), f"the first axes of the mask of '{self.name}'"
            )
        if all(map(_treats_samples_apart, self.layer._every_layer())):  # Then all steps can be one batch.
            outputs = self._apply(
                _folded(x), None if mask is None or mask.ndim == 2 else _folded(mask), training
            )
            return outputs.reshape((batch, steps, *outputs.shape[1:]))
        each = []
        for step in range(steps):
            each.append(self._apply(x[:, step], None if mask is None else mask[:, step], training))
        return np.stack(each, axis=1)

    def _apply(self, x: Array, mask: Array | None, training: Flag | None) -> Array:
        outputs, _ = calling.call_masked(self.layer, (x,), {"training": training}, (mask,), {})
        if isinstance(outputs, (tuple, list, dict)):
            raise ValueError(f"the layer in '{self.name}' must return one array")
        return np.asarray(outputs)

    def compute_mask(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> ArrayLike | None:
        return mask if mask is None or np.ndim(mask) == 2 else None


def _folded(x: Array) -> Array:
    return x.reshape((x.shape[0] * x.shape[1], *x.shape[2:]))
