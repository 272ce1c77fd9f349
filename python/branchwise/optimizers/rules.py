"""The update rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np

from branchwise.jit.variable import Variable
from branchwise.nn import checks
from branchwise.nn.types import Array
from branchwise.optimizers.base import LearningRate, Optimizer, OptimizerOptions


def _averaged(average: Variable, value: Array, decay: float) -> Array:
    """Move a running average towards a value, and return it."""
    updated: Array = average + (value - average) * (1 - decay)
    average.assign(updated)
    return updated


class SGD(Optimizer):
    """Gradient descent, with classical or Nesterov momentum. Other keywords are `Optimizer`'s."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.01,
        momentum: float = 0.0,
        nesterov: bool = False,
        **kwargs: Unpack[OptimizerOptions],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum = checks.fraction(momentum, "momentum")
        self.nesterov = nesterov

    def _state_names(self) -> tuple[str, ...]:
        return ("velocity",) if self.momentum else ()

    def _change(self, gradient: Array, state: Sequence[Variable], rate: float, step: int) -> Array:
        descent = gradient * rate
        if not state:
            return descent
        velocity: Array = state[0] * self.momentum + descent
        state[0].assign(velocity)
        return velocity * self.momentum + descent if self.nesterov else velocity


class RMSprop(Optimizer):
    """Divides each gradient by the root of its running mean square. Other keywords are `Optimizer`'s."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        rho: float = 0.9,
        *,
        epsilon: float = 1e-7,
        **kwargs: Unpack[OptimizerOptions],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho = checks.fraction(rho, "rho")
        self.epsilon = float(epsilon)

    def _state_names(self) -> tuple[str, ...]:
        return ("square",)

    def _change(self, gradient: Array, state: Sequence[Variable], rate: float, step: int) -> Array:
        return gradient * rate / np.sqrt(_averaged(state[0], gradient * gradient, self.rho) + self.epsilon)


class Adam(Optimizer):
    """Adam, with `epsilon` added before the bias correction. Other keywords are `Optimizer`'s."""

    def __init__(
        self,
        learning_rate: LearningRate = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Unpack[OptimizerOptions],
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1 = checks.fraction(beta_1, "beta_1")
        self.beta_2 = checks.fraction(beta_2, "beta_2")
        self.epsilon = float(epsilon)
        self.amsgrad = amsgrad

    def _state_names(self) -> tuple[str, ...]:
        return ("mean", "square", "largest_square") if self.amsgrad else ("mean", "square")

    def _change(self, gradient: Array, state: Sequence[Variable], rate: float, step: int) -> Array:
        mean = _averaged(state[0], gradient, self.beta_1)
        square = _averaged(state[1], gradient * gradient, self.beta_2)
        if self.amsgrad:
            square = np.maximum(state[2], square)
            state[2].assign(square)
        corrected_rate = rate * math.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        return mean * corrected_rate / (np.sqrt(square) + self.epsilon)


class AdamW(Adam):
    """Adam with weight decay, which is kept apart from the gradient. Other keywords are `Adam`'s."""

    def __init__(
        self, learning_rate: LearningRate = 0.001, weight_decay: float = 0.004, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, weight_decay=weight_decay, **kwargs)


def _orthogonalized(matrix: Array) -> Array:
    """Bring the singular values near 1, by five steps of Muon's Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalized(matrix.T).T
    x: Array = matrix / (np.sqrt((matrix * matrix).sum()) + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = 3.4445 * x + (2.0315 * (gram @ gram) - 4.775 * gram) @ x
    return x


class Muon(Adam):
    """Moves each matrix along its orthogonalised Nesterov momentum, which gives weak directions a full step.

    The step is scaled to be about as large as Adam's, and the momentum is `beta_1`. Weights that are not
    matrices with both sides at least `min_side` follow Adam. Other keywords are `Adam`'s.
    """

    def __init__(self, learning_rate: LearningRate = 0.001, *, min_side: int = 32, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.min_side = checks.positive_integer(min_side, "min_side")

    def _change(self, gradient: Array, state: Sequence[Variable], rate: float, step: int) -> Array:
        if gradient.ndim != 2 or min(gradient.shape) < self.min_side:
            return super()._change(gradient, state, rate, step)
        mean = _averaged(state[0], gradient, self.beta_1)
        ahead = gradient + (mean - gradient) * self.beta_1
        return _orthogonalized(ahead) * (rate * 0.2 * math.sqrt(max(gradient.shape)))
