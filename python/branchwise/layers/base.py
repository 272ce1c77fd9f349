"""The base class of layers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from branchwise import regularizers
from branchwise.base import nests, signatures
from branchwise.base.dtypes import DType
from branchwise.base.specs import TensorSpec
from branchwise.configs import copying
from branchwise.configs.configurable import Config, Configurable
from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.jit import feeds, inference
from branchwise.jit.inference import SymbolicTensor
from branchwise.jit.variable import Variable
from branchwise.layers import activations, calling, initializers, ordering, penalties
from branchwise.layers.hooks import Replaceable
from branchwise.layers.initializers import Initializer
from branchwise.layers.naming import unique_name
from branchwise.nn.types import Array, Nest, PartialShape
from branchwise.regularizers import Penalty, RegularizerLike
from branchwise.trace.objects import constness, lookups
from branchwise.trace.state.tracer import running

Item = TypeVar("Item")


class LayerOptions(TypedDict, total=False):
    """The keywords that every layer takes."""

    name: str | None
    dtype: DTypeLike | None
    trainable: bool
    input_shape: PartialShape | None
    activity_regularizer: RegularizerLike


def _marking_built(build: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(build)
    def marking(self: Layer, *args: object, **kwargs: object) -> None:
        before = self._added, self.built
        # A second build would leave the first one's weights behind, listed and saved but never used.
        finished = dict(vars(self)) if self.built and self._added else None
        try:
            build(self, *args, **kwargs)
        except Exception:
            self._added, self.built = before
            raise
        if finished is not None and len(self._added) > len(finished["_added"]):
            vars(self).update(finished)
            raise ValueError(f"'{self.name}' is already built, so `build` cannot give it new weights")
        self.built = True
        self._built_for = signatures.of(build).bind(self, *args, **kwargs).args[1:] if kwargs else args

    return marking


class SymbolicCall:
    """What a layer was called on, and returned. Pickles leave it out: it leads through the whole model."""

    def __init__(self, inputs: Nest[SymbolicTensor], outputs: Nest[SymbolicTensor]) -> None:
        self.inputs = inputs
        self.outputs = outputs

    def __reduce__(self) -> tuple[type[None], tuple[()]]:
        return type(None), ()


class Layer(Configurable):
    """A function with weights. Subclass it: make the weights in `build`, and compute with NumPy in `call`.

    Layers and Variables that are attributes, also in lists, tuples and dicts, belong to the layer.
    `input_shape`, without the batch axis, declares the input of a `Sequential` that starts with this layer.
    `activity_regularizer` adds a penalty on each output to `losses`, divided by the size of the batch.
    """

    supports_masking = False
    built = False
    activity_regularizer: Penalty | None = None
    _built_for: tuple[object, ...] | None = None  # The arguments of `build`.
    _first_call: SymbolicCall | None = None
    _serial = 0

    def __init__(
        self,
        *,
        name: str | None = None,
        dtype: DTypeLike | None = None,
        trainable: bool = True,
        input_shape: PartialShape | None = None,
        activity_regularizer: RegularizerLike = None,
    ) -> None:
        self.name = name or unique_name(type(self).__name__)
        self.dtype: DType = np.dtype(np.float32 if dtype is None else dtype)
        if self.dtype not in (np.float32, np.float64):
            raise ValueError(f"a layer's dtype is float32 or float64, not {self.dtype}")
        self.activity_regularizer = regularizers.get(activity_regularizer)
        self._serial = ordering.next_serial()
        self._trainable = trainable
        self._added: tuple[tuple[Variable, bool], ...] = ()  # Each with whether it may be trained.
        self._declared_shape = input_shape
        self._first_input: Nest[TensorSpec | None] = None
        penalties.last_call(self)

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        if "build" in vars(cls):
            cls.build = _marking_built(cls.build)  # type: ignore[method-assign]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        penalties.last_call(self)
        if "_serial" not in state:  # In the pickles of earlier releases, only the layer knew what is trained.
            for weight, may_train in self._added:
                weight.trainable = may_train and self._trainable

    def _settings(self) -> Config:
        settings = super()._settings()
        own = {"dtype": self.dtype.name, "trainable": self._trainable, "input_shape": self._declared_shape}
        named = {
            name: activations.name_of(settings[name]) for name in settings if name.endswith("activation")
        }
        return settings | named | {name: value for name, value in own.items() if "name" in settings}

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Return a new layer, from what `get_config` returned. It has new copies of any layers in that."""
        return super().from_config(copying.Copier(Layer).copy(dict(config)))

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

    def _build_for_call(self, shapes: tuple[object, ...]) -> None:
        self.build(*shapes)

    def _build_again(self, shapes: Sequence[object] | None) -> None:
        """Build a loaded layer as the saved one was built."""
        if not self.built and shapes is not None:
            self._build_for_call(tuple(shapes))
        self.built = True

    def _record(self, args: tuple[object, ...], kwargs: dict[str, object]) -> Any:
        outputs = inference.record(self, args, kwargs)
        if self._first_call is None:
            tensors = [leaf for leaf in nests.flatten((args, kwargs)) if isinstance(leaf, SymbolicTensor)]
            self._first_call = SymbolicCall(tensors[0] if len(tensors) == 1 else tensors, outputs)
        return outputs

    def _symbolic_call(self) -> SymbolicCall:
        if self._first_call is None:
            raise AttributeError(f"'{self.name}' has not been called on the symbolic tensors of a model")
        return self._first_call

    @Replaceable
    def input(self) -> Any:
        """The symbolic tensors of the layer's first call in a functional model."""
        return self._symbolic_call().inputs

    @Replaceable
    def output(self) -> Any:
        """What that call returned. `Model(model.input, layer.output)` shares a model's layers up to here."""
        return self._symbolic_call().outputs

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """Return which steps of the output count, given which steps of the input do."""
        return mask if self.supports_masking else None

    def _defines_mask(self) -> bool:
        return type(self).compute_mask is not Layer.compute_mask

    @trace_aware
    def add_weight(
        self,
        shape: PartialShape = (),
        initializer: Initializer | None = None,
        dtype: DTypeLike | None = None,
        trainable: bool = True,
        name: str | None = None,
        *,
        regularizer: RegularizerLike = None,
    ) -> Variable:
        """Make a weight. `initializer` is a name, or a function of a shape and a dtype.

        The default is `"glorot_uniform"` for floats, and `"zeros"` for other dtypes. The `regularizer`'s
        penalty is among `losses` while the weight is trainable.
        """
        if running.trace is not None:
            raise refuse(
                f"the layer '{self.name}' would get new weights on every call.",
                "Make layers outside the decorated function, and their weights in `__init__` or `build`.",
            )
        label = f"{self.name}/{name or 'weight'}"
        sizes = tuple(operator.index(size) for size in shape if size is not None)
        if len(sizes) < len(shape):
            raise ValueError(f"the shape {tuple(shape)} of '{label}' depends on a size that is not fixed")
        dtype = np.dtype(self.dtype if dtype is None else dtype)
        initializer = initializer or ("glorot_uniform" if dtype.kind == "f" else "zeros")
        values = initializers.draw(initializer, sizes, dtype)
        weight = Variable._taking(values, label)
        weight.name, weight.trainable = label.rpartition("/")[2], bool(trainable and self._trainable)
        weight.regularizer = regularizers.get(regularizer)
        self._added += ((weight, trainable),)
        return weight

    def add_loss(self, loss: Nest[ArrayLike]) -> None:
        """In `call`, add a scalar to `losses`, and so to the loss of `fit` and `evaluate`."""
        for part in nests.flatten(loss):
            penalties.add(self, np.asarray(part))

    def _all_losses(self) -> list[Any]:
        weights = self.trainable_weights
        held = [
            weight.regularizer(np.asarray(weight)) for weight in weights if weight.regularizer is not None
        ]
        return penalties.of_call(self) + held

    @Replaceable
    def losses(self) -> list[Any]:
        """What the last call added, here and in the layers inside, then the trainable weights' penalties."""
        return self._all_losses()

    @trace_aware
    def _attributes(self, kind: type[Item], skipping: str | None = None) -> tuple[Item, ...]:
        """Return the objects of this kind that the attributes hold, each once."""
        trace = running.trace
        table = vars(self) if trace is None else constness.expose(trace, lookups.own_attributes(trace, self))
        wanted = (kind, tuple, list, dict)
        holders = [item for name, item in table.items() if isinstance(item, wanted) and name != skipping]
        leaves = nests.flatten(holders)
        return tuple({id(leaf): leaf for leaf in leaves if isinstance(leaf, kind)}.values())

    @trace_aware
    def _sublayers(self) -> tuple[Layer, ...]:
        """Return the layers directly inside. Those made since this one are in the order of their making."""
        inside = self._attributes(Layer)
        ranks = [layer._serial if layer._serial > self._serial else None for layer in inside]
        return tuple(ordering.sorted_in_place(inside, ranks))

    @trace_aware
    def _own_weights(self) -> tuple[tuple[Variable, bool], ...]:
        """Return this layer's weights, with whether each was made to be trained. Those come first."""
        ranks = {id(weight): rank for rank, (weight, _) in enumerate(self._added)}
        fixed = {id(weight) for weight, trainable in self._added if not trainable}
        held = (*self._attributes(Variable, skipping="_added"), *self._attributes(Variable))
        weights = list({id(weight): weight for weight in held}.values())
        weights = ordering.sorted_in_place(weights, [ranks.get(id(weight)) for weight in weights])
        weights.sort(key=lambda weight: id(weight) in fixed)
        return tuple((weight, id(weight) not in fixed) for weight in weights)

    def _every_layer(self) -> list[Layer]:
        """Return this layer and all below it, each once, parents first."""
        return ordering.depth_first(self, lambda layer: layer._sublayers())

    def _every_weight(self) -> list[tuple[Variable, bool]]:
        """Return each weight once, with whether it is trained."""
        found: dict[int, tuple[Variable, bool]] = {}
        for layer in self._every_layer():
            added = [id(weight) for weight, _ in layer._added]
            for weight, _ in layer._own_weights():
                if id(weight) not in found:
                    # A plain Variable in an attribute has not been told that its layer was made frozen.
                    is_trained = weight.trainable and (id(weight) in added or layer.trainable)
                    found[id(weight)] = (weight, is_trained and weight.dtype.kind == "f")
        return list(found.values())

    @property
    def trainable(self) -> bool:
        """Whether training changes the weights. Setting it sets it for the layers inside too."""
        return self._trainable

    @trainable.setter
    def trainable(self, trainable: bool) -> None:
        for layer in self._every_layer():
            layer._trainable = bool(trainable)
            for weight, may_train in layer._own_weights():
                if may_train or not trainable:
                    weight.trainable = bool(trainable)

    @property
    def weights(self) -> list[Variable]:
        """The layer's own weights, the trainable ones first, then those of the layers inside."""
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
        if not self.built and not all(layer.built for layer in self._sublayers() or (self,)):
            raise ValueError(f"'{self.name}' is not built yet: call it once, or use `build(input_shape)`")
        return sum(int(np.prod(weight.shape)) for weight in self.weights)

    def get_weights(self) -> list[Array]:
        """Return copies of the weights."""
        return [weight.numpy() for weight in self.weights]

    def set_weights(self, weights: Sequence[ArrayLike]) -> None:
        """Replace the weights, in the order of `weights`. If any value does not fit, none is changed."""
        targets = self.weights
        if len(weights) != len(targets):
            advice = "" if self.built else " Weights are made by the first call, or by `build(input_shape)`."
            raise ValueError(f"'{self.name}' has {len(targets)} weights, but got {len(weights)}.{advice}")
        values = [
            np.array(feeds.feed(TensorSpec(target.shape, target.dtype), value, target.path or "weights"))
            for target, value in zip(targets, weights, strict=True)
        ]
        for target, value in zip(targets, values, strict=True):
            target._require_exact(value)
        for target, value in zip(targets, values, strict=True):
            target.assign(value)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} '{self.name}'>"
