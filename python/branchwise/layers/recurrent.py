"""Recurrent layers: a plain `for` loop over the steps."""

from __future__ import annotations

from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from branchwise import regularizers
from branchwise.base import nests
from branchwise.configs.configurable import Config
from branchwise.jit.variable import Variable
from branchwise.layers import activations, initializers
from branchwise.layers.base import Layer, LayerOptions
from branchwise.layers.core import Dropout, require_rank
from branchwise.layers.initializers import Initializer
from branchwise.nn import checks
from branchwise.nn.types import Array, Flag, Nest, PartialShape
from branchwise.regularizers import RegularizerLike


class _Recurrent(Layer):
    """The loop. A subclass gives the bias and one step, whose first state is also its output."""

    _gates: int
    _states: int
    zero_output_for_mask = False  # Otherwise a masked step repeats the output.
    kernel_regularizer = recurrent_regularizer = bias_regularizer = None  # For the pickles of 0.1.0.

    def __init__(
        self,
        units: int,
        activation: activations.ActivationLike = "tanh",
        recurrent_activation: activations.ActivationLike = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        recurrent_initializer: Initializer = "orthogonal",
        bias_initializer: Initializer = "zeros",
        *,
        kernel_regularizer: RegularizerLike = None,
        recurrent_regularizer: RegularizerLike = None,
        bias_regularizer: RegularizerLike = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        zero_output_for_mask: bool = False,
        **kwargs: Unpack[LayerOptions],
    ) -> None:
        super().__init__(**kwargs)
        self.units = checks.positive_integer(units, "units")
        self.activation = activations.get(activation)
        self.recurrent_activation = activations.get(recurrent_activation)
        self.use_bias = use_bias
        self.kernel_initializer = initializers.checked(kernel_initializer)
        self.recurrent_initializer = initializers.checked(recurrent_initializer)
        self.bias_initializer = initializers.checked(bias_initializer)
        self.kernel_regularizer = regularizers.get(kernel_regularizer)
        self.recurrent_regularizer = regularizers.get(recurrent_regularizer)
        self.bias_regularizer = regularizers.get(bias_regularizer)
        self.return_sequences = return_sequences
        self.return_state = return_state
        self.go_backwards = go_backwards
        self.zero_output_for_mask = zero_output_for_mask
        self.seed = seed
        # All steps of a sequence drop the same features.
        self._input_dropout = Dropout(dropout, (None, 1, None), seed, dtype=self.dtype)
        self._state_dropout = Dropout(
            recurrent_dropout, None, None if seed is None else seed + 1, dtype=self.dtype
        )

    def _settings(self) -> Config:
        rates = {"dropout": self._input_dropout.rate, "recurrent_dropout": self._state_dropout.rate}
        return super()._settings() | rates

    def build(self, input_shape: PartialShape) -> None:
        require_rank(self, input_shape, "batch", "steps", "features")
        width = self._gates * self.units
        self.kernel = self.add_weight(
            (input_shape[-1], width),
            self.kernel_initializer,
            name="kernel",
            regularizer=self.kernel_regularizer,
        )
        self.recurrent_kernel = self.add_weight(
            (self.units, width),
            self.recurrent_initializer,
            name="recurrent_kernel",
            regularizer=self.recurrent_regularizer,
        )
        if self.use_bias:
            self._add_bias(width)

    def _add_bias(self, width: int) -> None:
        self.bias = self.add_weight(
            (width,), self.bias_initializer, name="bias", regularizer=self.bias_regularizer
        )

    def _input_bias(self) -> Array | Variable:
        return self.bias

    def _step(self, projected: Array, seen: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        """Return the next states. `seen` is the first state after dropout."""
        raise NotImplementedError

    def _first_states(self, initial_state: Nest[ArrayLike] | None, zeros: Array) -> tuple[Array, ...]:
        if initial_state is None:
            return (zeros,) * self._states
        states = tuple(np.array(state, self.dtype) for state in nests.flatten(initial_state))
        if len(states) != self._states:
            raise ValueError(f"'{self.name}' has {self._states} states, but initial_state has {len(states)}")
        for state in states:
            checks.require_shape(state.shape, zeros.shape, "initial_state")
        return states

    def call(
        self,
        sequences: ArrayLike,
        initial_state: Nest[ArrayLike] | None = None,
        mask: ArrayLike | None = None,
        training: Flag = False,
    ) -> Array | tuple[Array, ...]:
        """Run over `(batch, steps, features)`. A masked step keeps the state and repeats the output."""
        projected = self._input_dropout(sequences, training=training) @ self.kernel
        if self.use_bias:
            projected = projected + self._input_bias()
        batch, steps, _ = projected.shape
        if mask is not None:
            mask = np.asarray(mask, bool)
            checks.require_shape(mask.shape, (batch, steps), "mask")

        output = np.zeros((batch, self.units), self.dtype)
        states = self._first_states(initial_state, output)
        kept = self._state_dropout(output + 1, training=training) if self._state_dropout.rate else None
        outputs = []
        for count in range(steps):
            step = steps - 1 - count if self.go_backwards else count
            new = self._step(projected[:, step], states[0] if kept is None else states[0] * kept, states)
            if mask is None:
                output, states = new[0], new
            else:
                is_real = mask[:, step, None]
                output = np.where(is_real, new[0], 0 if self.zero_output_for_mask else output)
                states = tuple(np.where(is_real, *pair) for pair in zip(new, states, strict=True))
            if self.return_sequences:
                outputs.append(output)
        result = np.stack(outputs, axis=1) if self.return_sequences else output
        return (result, *states) if self.return_state else result

    def compute_mask(self, inputs: ArrayLike, mask: ArrayLike | None = None) -> Nest[ArrayLike | None]:
        if mask is None or not self.return_sequences:
            return None
        mask = np.asarray(mask)[:, ::-1] if self.go_backwards else mask
        return (mask, *(None,) * self._states) if self.return_state else mask


class GRU(_Recurrent):
    """A gated recurrent unit. The gates lie side by side in the kernels: update, reset, candidate.

    With `reset_after` the reset gate applies after the recurrent product, which then has a bias of its own.
    """

    _gates, _states = 3, 1

    def __init__(self, units: int, *args: Any, reset_after: bool = True, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        self.reset_after = reset_after

    def _add_bias(self, width: int) -> None:
        self.bias = self.add_weight(
            (2, width) if self.reset_after else (width,),
            self.bias_initializer,
            name="bias",
            regularizer=self.bias_regularizer,
        )

    def _input_bias(self) -> Array | Variable:
        return self.bias[0] if self.reset_after else self.bias

    def _step(self, projected: Array, seen: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        units, gated = self.units, 2 * self.units
        recurrent = seen @ (self.recurrent_kernel if self.reset_after else self.recurrent_kernel[:, :gated])
        if self.reset_after and self.use_bias:
            recurrent = recurrent + self.bias[1]
        gates = self.recurrent_activation(projected[:, :gated] + recurrent[:, :gated])
        update, reset = gates[:, :units], gates[:, units:]
        if self.reset_after:
            recalled = reset * recurrent[:, gated:]
        else:
            recalled = (reset * seen) @ self.recurrent_kernel[:, gated:]
        candidate = self.activation(projected[:, gated:] + recalled)
        return (update * states[0] + (1 - update) * candidate,)


class LSTM(_Recurrent):
    """Long short-term memory. The gates lie side by side in the kernels: input, forget, candidate, output.

    With `unit_forget_bias` the forget gate's bias starts at 1. The states are the output and the cell.
    """

    _gates, _states = 4, 2

    def __init__(self, units: int, *args: Any, unit_forget_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        self.unit_forget_bias = unit_forget_bias

    def _add_bias(self, width: int) -> None:
        super()._add_bias(width)
        if self.unit_forget_bias:
            self.bias[self.units : 2 * self.units] = 1

    def _step(self, projected: Array, seen: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        gate = self.recurrent_activation
        write, forget, candidate, read = np.split(projected + seen @ self.recurrent_kernel, 4, axis=1)
        cell = gate(forget) * states[1] + gate(write) * self.activation(candidate)
        return gate(read) * self.activation(cell), cell


class SimpleRNN(_Recurrent):
    """The plain recurrent layer: `activation(x @ kernel + state @ recurrent_kernel + bias)` is its state."""

    _gates, _states = 1, 1

    def __init__(
        self,
        units: int,
        activation: activations.ActivationLike = "tanh",
        use_bias: bool = True,
        kernel_initializer: Initializer = "glorot_uniform",
        recurrent_initializer: Initializer = "orthogonal",
        bias_initializer: Initializer = "zeros",
        **kwargs: Any,
    ) -> None:
        starts = (kernel_initializer, recurrent_initializer, bias_initializer)
        super().__init__(units, activation, None, use_bias, *starts, **kwargs)

    def _settings(self) -> Config:
        return {name: value for name, value in super()._settings().items() if name != "recurrent_activation"}

    def _step(self, projected: Array, seen: Array, states: tuple[Array, ...]) -> tuple[Array, ...]:
        return (self.activation(projected + seen @ self.recurrent_kernel),)
