"""The calls that lead from a functional model's inputs to its outputs."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from branchwise.base import nests
from branchwise.base.specs import TensorSpec
from branchwise.configs import copying
from branchwise.core.registry import trace_aware
from branchwise.jit import feeds
from branchwise.jit.inference import SymbolicTensor, nodes_behind
from branchwise.jit.variable import Variable
from branchwise.layers import calling, naming
from branchwise.layers.base import Layer, SymbolicCall
from branchwise.nn.types import Array, Nest
from branchwise.trace.objects import constness
from branchwise.trace.state.tracer import running

Specs: TypeAlias = Nest[TensorSpec | None]


@trace_aware
def feed_inputs(specs: Specs, inputs: Any) -> tuple[Array, ...]:
    """Check and cast a model's inputs, and return them in the order of the specs. A dict may name them."""
    if running.trace is not None:
        specs, inputs = constness.expose(running.trace, (specs, inputs))
    declared = nests.flatten(specs)
    if isinstance(inputs, Mapping) and not isinstance(inputs, dict):
        inputs = dict(inputs)
    if isinstance(inputs, dict) and not isinstance(specs, dict):
        specs = {spec.name: spec for spec in declared}
    elif isinstance(specs, (tuple, list)) and len(specs) == 1 and not _is_list_of_arrays(inputs):
        specs = specs[0]
    elif isinstance(specs, TensorSpec) and _is_list_of_arrays(inputs) and len(inputs) == 1:
        inputs = inputs[0] if getattr(inputs[0], "ndim", None) == len(specs.shape) else inputs
    fed = {}
    feeds.map_specs(
        lambda spec, value, name: fed.update({id(spec): feeds.feed(spec, value, name)}),
        specs,
        inputs,
        "inputs",
    )
    return tuple(fed[id(spec)] for spec in declared)


def _is_list_of_arrays(value: object) -> bool:
    return isinstance(value, (tuple, list)) and not nests.is_literal(value)


class InputLayer(Layer):
    """Stands for an input among a functional model's `layers`."""

    def __init__(self, name: str | None) -> None:
        super().__init__(name=name)
        self.built = True

    def call(self, inputs: object) -> object:
        """Return the inputs as they are."""
        return inputs


class _Slot:
    """Where a run keeps one tensor. The inputs are step 0."""

    def __init__(self, step: int, position: int) -> None:
        self.step = step
        self.position = position


def _leaves_by_key(nest: object) -> list[object]:
    """Return the leaves, with those of a dict in the order of its keys."""
    if isinstance(nest, dict):
        nest = [nest[key] for key in sorted(nest, key=str)]
    if isinstance(nest, (tuple, list)):
        return [leaf for item in nest for leaf in _leaves_by_key(item)]
    return [nest]


def _steps_in(nest: object) -> list[int]:
    """Return the steps that make the tensors of a nest. Input `n` counts as step `-1 - n`."""
    return [leaf.step or -1 - leaf.position for leaf in _leaves_by_key(nest) if type(leaf) is _Slot]


def _owned_in(nest: object) -> tuple[Layer | Variable, ...]:
    return tuple(item for item in nests.flatten(nest) if isinstance(item, (Layer, Variable)))


def _filled(nest: object, table: list[list[Array]]) -> Any:
    return nests.map_leaves(
        lambda leaf: table[leaf.step][leaf.position] if type(leaf) is _Slot else leaf, nest
    )


def _mask_of(nest: object, masks: list[list[object]]) -> object:
    """Return a nest of masks like this nest of slots, or `None` if it would hold none."""
    found = [masks[leaf.step][leaf.position] if type(leaf) is _Slot else None for leaf in nests.flatten(nest)]
    return None if all(mask is None for mask in found) else nests.pack(nest, found)


def _one_each(mask: object, count: int) -> list[object]:
    """Return a mask for each of a result's leaves. A single mask belongs to the first."""
    masks = nests.flatten(mask)
    return masks + [None] * (count - len(masks))


def _elementwise_mask(args: Sequence[Array], masks: Sequence[object], result: Array) -> object:
    """Return the first mask of an operand that has the result's rank."""
    for operand, mask in zip(args, masks, strict=True):
        if mask is not None and operand.ndim == result.ndim:
            return mask
    return None


class Wiring:
    """The recorded calls between symbolic inputs and outputs, in an order in which they can run."""

    def __init__(self, inputs: object, outputs: Any) -> None:
        sources = nests.flatten(inputs)
        for tensor in sources:
            if not isinstance(tensor, SymbolicTensor) or tensor.node is not None:
                raise TypeError(f"a model's inputs come from `layers.Input`, and {tensor!r} does not")
        for tensor in nests.flatten(outputs):
            if not isinstance(tensor, SymbolicTensor):
                raise TypeError(f"a model's outputs are computed from its inputs, and {tensor!r} is not")
        if len({tensor.name for tensor in sources}) < len(sources):
            raise ValueError(f"a model's inputs need different names: {[tensor.name for tensor in sources]}")

        nodes = nodes_behind(outputs)
        step_of = {node: step for step, node in enumerate(nodes, 1)}
        position_of = {id(tensor): position for position, tensor in enumerate(sources)}

        def locate(leaf: object) -> object:
            if not isinstance(leaf, SymbolicTensor):
                return leaf
            if leaf.node is not None:
                return _Slot(step_of[leaf.node], leaf.position)
            if id(leaf) not in position_of:
                raise ValueError(
                    f"the outputs depend on '{leaf.name}', which is not among the model's inputs"
                )
            return _Slot(0, position_of[id(leaf)])

        self.specs = nests.map_leaves(lambda tensor: tensor.spec, inputs)
        self._steps: list[Any] = [
            (node.function, *nests.map_leaves(locate, (node.args, node.kwargs))) for node in nodes
        ]
        is_wrapped = isinstance(outputs, (tuple, list)) and len(outputs) == 1
        self._outputs = nests.map_leaves(locate, outputs[0] if is_wrapped else outputs)

    def owned_by_call(self) -> tuple[Layer | Variable, ...]:
        """Return the layers and Variables in the order in which they were called."""
        return _owned_in(self._steps)

    def owned_by_depth(self) -> tuple[Layer | Variable, ...]:
        """Return them in Keras's order: the farthest from the outputs first, and ties as they are reached."""
        return _owned_in([self._steps[step - 1] for step in self._steps_by_depth() if step > 0])

    def layers_by_depth(self) -> list[Layer]:
        """Return the layers in that order, with one for each input."""
        steps = self._steps_by_depth()
        owned = _owned_in([self._steps[n - 1] if n > 0 else self._input_layers[-1 - n] for n in steps])
        found = (item for item in (*owned, *self._input_layers) if isinstance(item, Layer))
        return list({id(layer): layer for layer in found}.values())

    @functools.cached_property
    def _input_layers(self) -> list[Layer]:
        return [InputLayer(name=spec.name) for spec in nests.flatten(self.specs)]

    def link_inputs(self, inputs: object) -> None:
        """Make these symbolic tensors the `output` of the inputs' layers."""
        for layer, tensor in zip(self._input_layers, nests.flatten(inputs), strict=True):
            layer._first_call = SymbolicCall(tensor, tensor)

    def _steps_by_depth(self) -> list[int]:
        reached, finished = self._walk_back()
        # The calls of a shared layer are one operation, which lies as deep as the deepest.
        operations = {step: self._operation_of(step) for step in reached}
        step_depths = dict.fromkeys(reached, 0)
        depths = dict.fromkeys(operations.values(), 0)
        for step in reversed(finished):
            depth = depths[operations[step]] = max(step_depths[step], depths[operations[step]])
            for source in self._sources(step):
                step_depths[source] = max(step_depths[source], depth + 1)
        return sorted(reached, key=lambda step: -depths[operations[step]])

    def _sources(self, step: int) -> list[int]:
        return _steps_in(self._steps[step - 1]) if step > 0 else []

    def _operation_of(self, step: int) -> tuple[str, int]:
        function = self._steps[step - 1][0] if step > 0 else None
        return ("layer", id(function)) if isinstance(function, Layer) else ("step", step)

    def _walk_back(self) -> tuple[list[int], list[int]]:
        """Search depth first from the outputs. Return the steps as they are entered, and as they are left."""
        reached: dict[int, None] = {}
        finished = []
        pending = [(step, False) for step in reversed(_steps_in(self._outputs))]
        while pending:
            step, is_leaving = pending.pop()
            if is_leaving:
                finished.append(step)
            elif step not in reached:
                reached[step] = None
                pending.append((step, True))
                pending += [(source, False) for source in reversed(self._sources(step))]
        return list(reached), finished

    def replay(self) -> tuple[Nest[SymbolicTensor], Nest[SymbolicTensor]]:
        """Record the calls again, and return the new inputs and outputs."""
        inputs = nests.map_leaves(SymbolicTensor, self.specs)
        values = [nests.flatten(inputs)]
        for function, *slots in self._steps:
            values.append(copying.replay(function, *_filled(slots, values)))
        self.link_inputs(inputs)
        return inputs, _filled(self._outputs, values)

    def output_names(self) -> list[str]:
        """Return for each output the name of the layer that makes it, or else `output_` and its position."""
        names: list[str] = []
        for position, slot in enumerate(nests.flatten(self._outputs)):
            function = self._steps[slot.step - 1][0] if slot.step else None
            name = function.name if isinstance(function, Layer) else f"output_{position}"
            names.append(naming.unused(name, names))
        return names

    def run(self, inputs: object, mask: object, options: dict[str, object]) -> tuple[object, object]:
        """Return the outputs and their masks. Each layer gets the options that it was not wired with."""
        values = [list(feed_inputs(self.specs, inputs))]
        masks = [_one_each(mask, len(values[0]))]
        for function, arg_slots, keyword_slots in self._steps:
            args, kwargs = _filled((arg_slots, keyword_slots), values)
            arg_masks = [_mask_of(slot, masks) for slot in arg_slots]
            if isinstance(function, Layer):
                named_masks = {name: _mask_of(slot, masks) for name, slot in keyword_slots.items()}
                result, result_mask = calling.call_masked(
                    function, args, options | kwargs, arg_masks, named_masks
                )
            else:
                result = function(*args, **kwargs)
                is_elementwise = isinstance(function, np.ufunc) and function.nout == 1
                result_mask = _elementwise_mask(args, arg_masks, result) if is_elementwise else None
            values.append(nests.flatten(result))
            masks.append(_one_each(result_mask, len(values[-1])))
        return _filled(self._outputs, values), _mask_of(self._outputs, masks)
