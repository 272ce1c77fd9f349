"""The base class of layers."""

from __future__ import annotations

import collections
import functools
import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from branchwise import feeds, nests
from branchwise.layers import calling, initializers
from branchwise.layers.initializers import Initializer
from branchwise.specs import TensorSpec
from branchwise.trace import attributes, native
from branchwise.trace.context import refuse, running
from branchwise.trace.overrides import trace_aware
from branchwise.variable import Variable

_name_counts: collections.Counter[str] = collections.Counter()


@trace_aware
def unique_name(kind: str) -> str:
    """Return `layer_normalization` for `LayerNormalization`, then `layer_normalization_1`, and so on."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", kind).lower()
    count = _name_counts[name]
    _name_counts[name] += 1
    return f"{name}_{count}" if count else name


def _marking_built(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def marking(self: Layer, *args: Any, **kwargs: Any) -> None:
        before = self._added, self.built
        try:
            build(self, *args, **kwargs)
        except Exception:
            self._added, self.built = before
            raise
        self.built = True

    return marking


class Layer:
    """A function with weights. Subclass it: make the weights in `build`, and compute with NumPy in `call`.

    Layers and Variables that are attributes, also in lists, tuples and dicts, belong to the layer.
    `input_shape`, without the batch axis, declares the input of a `Sequential` that starts with this layer.
    """

    supports_masking = False
    built = False

    def __init__(
        self,
        *,
        name: str | None = None,
        dtype: Any = None,
        trainable: bool = True,
        input_shape: Sequence[int | None] | None = None,
    ) -> None:
        self.name = name or unique_name(type(self).__name__)
        self.dtype = np.dtype(np.float32 if dtype is None else dtype)
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"a layer's dtype is float32 or float64, not {self.dtype}")
        self._trainable = trainable
        self._added: tuple[tuple[Variable, bool], ...] = ()  # Each with whether it may be trained.
        self._declared_shape = input_shape
        self._first_input: Any = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if "build" in vars(cls):
            cls.build = _marking_built(cls.build)  # type: ignore[method-assign]

    def build(self, input_shape: Any) -> None:
        """Make the weights. It runs once, before the first call; a size that may vary is `None`."""

    def call(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the output. It gets `training` and `mask` if it has parameters of those names."""
        raise NotImplementedError(f"{type(self).__name__} must define `call`")

    @trace_aware
    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Build the layer if need be, and run `call`. `training=` also holds for the layers that it calls."""
        if "_added" not in vars(self):
            raise RuntimeError(f"{type(self).__name__}.__init__ must call `super().__init__()`")
        return calling.call(self, args, kwargs)

    def _build_for_call(self, shapes: tuple[Any, ...]) -> None:
        self.build(*shapes)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """Return which steps of the output count, given which steps of the input do."""
        return mask if self.supports_masking else None

    def _call_masked(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], masks: Sequence[Any], named_masks: dict[str, Any]
    ) -> tuple[Any, Any]:
        """Call the layer with the masks of its arguments, and return the output and its mask."""
        names = calling.parameter_names(self.call)
        by_name = dict(zip(names, masks, strict=False)) | named_masks
        first_mask = kwargs.get("mask", by_name.get(names[0]))
        offered = {"mask": first_mask} | {f"{name}_mask": mask for name, mask in by_name.items()}
        taken = {key: mask for key, mask in offered.items() if mask is not None and key in names[len(args) :]}
        if "_with_mask" in names:
            outputs, mask = self(*args, **(taken | kwargs), _with_mask=True)
            return outputs, mask
        outputs = self(*args, **(taken | kwargs))
        return outputs, self.compute_mask(args[0] if args else kwargs.get(names[0]), first_mask)

    @trace_aware
    def add_weight(
        self,
        shape: Sequence[int] = (),
        initializer: Initializer | None = None,
        dtype: Any = None,
        trainable: bool = True,
        name: str | None = None,
    ) -> Variable:
        """Make a weight. `initializer` is a name, or a function of a shape and a dtype.

        The default is `"glorot_uniform"` for floats, and `"zeros"` for other dtypes.
        """
        if running.trace is not None:
            raise refuse(
                f"the layer '{self.name}' would get new weights on every call.",
                "Make layers outside the decorated function, and their weights in `__init__` or `build`.",
            )
        label = f"{self.name}/{name or 'weight'}"
        if None in shape:
            raise ValueError(f"the shape {tuple(shape)} of '{label}' depends on a size that is not fixed")
        dtype = np.dtype(self.dtype if dtype is None else dtype)
        initializer = initializer or ("glorot_uniform" if dtype.kind == "f" else "zeros")
        values = initializers.draw(initializer, tuple(map(operator.index, shape)), dtype)
        weight = Variable._taking(values, label)
        self._added += ((weight, trainable),)
        return weight

    @trace_aware
    def _attributes(self, kind: type) -> tuple[Any, ...]:
        """Return the objects of this kind that the attributes hold, each once."""
        trace = running.trace
        table = vars(self) if trace is None else native.expose(trace, attributes.own_attributes(trace, self))
        return tuple({id(leaf): leaf for leaf in nests.flatten(table) if isinstance(leaf, kind)}.values())

    def _every_layer(self) -> list[Layer]:
        """Return this layer and all below it, each once, parents first."""
        found: dict[int, Layer] = {}
        pending = [self]
        while pending:
            layer = pending.pop()
            if id(layer) not in found:
                found[id(layer)] = layer
                pending.extend(layer._attributes(Layer)[::-1])
        return list(found.values())

    def _every_weight(self) -> list[tuple[Variable, bool]]:
        """Return each weight once, with whether it is trained."""
        found: dict[int, tuple[Variable, bool]] = {}
        for layer in self._every_layer():
            fixed = [id(weight) for weight, trainable in layer._added if not trainable]
            for weight in layer._attributes(Variable):
                if id(weight) not in found:
                    is_trained = layer.trainable and weight.dtype.kind == "f" and id(weight) not in fixed
                    found[id(weight)] = (weight, is_trained)
        return list(found.values())

    @property
    def trainable(self) -> bool:
        """Whether training changes the weights. Setting it sets it for the layers inside too."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self._every_layer():
            layer._trainable = bool(trainable)

    @property
    def weights(self) -> list[Variable]:
        """The layer's own weights in the order of their making, then those of the layers inside."""
        return [weight for weight, _ in self._every_weight()]

    @property
    def trainable_weights(self) -> list[Variable]:
        """The weights that training changes."""
        return [weight for weight, is_trained in self._every_weight() if is_trained and self.trainable]

    @property
    def non_trainable_weights(self) -> list[Variable]:
        """The other weights."""
        return [weight for weight, is_trained in self._every_weight() if not (is_trained and self.trainable)]

    trainable_variables = trainable_weights

    def count_params(self) -> int:
        """Return how many numbers the weights hold."""
        return sum(int(np.prod(weight.shape)) for weight in self.weights)

    def get_weights(self) -> list[Any]:
        """Return copies of the weights."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: Sequence[Any]) -> None:
        """Replace the weights, in the order of `weights`. If any value does not fit, none is changed."""
        targets = self.weights
        if len(weights) != len(targets):
            advice = "" if self.built else " Weights are made by the first call, or by `build(input_shape)`."
            raise ValueError(f"'{self.name}' has {len(targets)} weights, but got {len(weights)}.{advice}")
        values = [
            np.array(feeds.feed(TensorSpec(target.shape, target.dtype), value, target.name or "weights"))
            for target, value in zip(targets, weights, strict=True)
        ]
        for target, value in zip(targets, values, strict=True):
            target.assign(value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} '{self.name}'>"
