"""Learning rates that depend on the step, which counts from 0. Any function of the step is one too."""

from __future__ import annotations

import math
from collections.abc import Sequence

from branchwise.configs.configurable import Config, Configurable
from branchwise.nn import checks

__all__ = [
    "CosineDecay",
    "ExponentialDecay",
    "LearningRateSchedule",
    "PiecewiseConstantDecay",
    "PolynomialDecay",
]


class LearningRateSchedule(Configurable):
    """Subclass it, and return the rate from `__call__(step)`."""

    def __call__(self, step: int) -> float:
        """Return the rate at this step."""
        raise NotImplementedError(f"{type(self).__name__} must define `__call__`")


class ExponentialDecay(LearningRateSchedule):
    """Multiplies the rate by `decay_rate` every `decay_steps`: smoothly, or with `staircase` at once."""

    def __init__(
        self, initial_learning_rate: float, decay_steps: int, decay_rate: float, staircase: bool = False
    ) -> None:
        self.initial_learning_rate = float(initial_learning_rate)
        self.decay_steps = checks.positive_integer(decay_steps, "decay_steps")
        self.decay_rate = float(decay_rate)
        self.staircase = staircase

    def __call__(self, step: int) -> float:
        """Return the rate at this step."""
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate * math.pow(self.decay_rate, periods)


class _Decay(LearningRateSchedule):
    """A fall that lasts `decay_steps`, or without them until the last step of `fit`."""

    def __init__(self, decay_steps: int | None, start: int = 0) -> None:
        self.decay_steps = (
            None if decay_steps is None else checks.positive_integer(decay_steps, "decay_steps")
        )
        self._start = start
        self._length = self.decay_steps

    def _end_at(self, step: int) -> None:
        self._length = max(step - self._start, 1)

    def _done(self, step: int) -> float:
        length = self.decay_steps or self._length
        if length is None:
            raise ValueError("outside `fit`, a schedule needs its decay_steps")
        return min((step - self._start) / length, 1.0)


class PolynomialDecay(_Decay):
    """Falls to `end_learning_rate` in `decay_steps`, by default in a straight line, and stays there.

    Without `decay_steps` it takes as long as `fit` does.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int | None = None,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
    ) -> None:
        super().__init__(decay_steps)
        self.initial_learning_rate = float(initial_learning_rate)
        self.end_learning_rate = float(end_learning_rate)
        self.power = float(power)

    def __call__(self, step: int) -> float:
        """Return the rate at this step."""
        left = math.pow(1 - self._done(step), self.power)
        return self.end_learning_rate + (self.initial_learning_rate - self.end_learning_rate) * left


class CosineDecay(_Decay):
    """Falls along half a cosine to `alpha` times its peak, in `decay_steps` or by the end of `fit`.

    With a `warmup_target` it first rises to that in a straight line, for `warmup_steps`.
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: int | None = None,
        alpha: float = 0.0,
        *,
        warmup_target: float | None = None,
        warmup_steps: int = 0,
    ) -> None:
        self.initial_learning_rate = float(initial_learning_rate)
        self.alpha = float(alpha)
        self.peak = float(initial_learning_rate if warmup_target is None else warmup_target)
        self.warmup_steps = 0 if warmup_target is None else warmup_steps
        super().__init__(decay_steps, self.warmup_steps)

    def _settings(self) -> Config:
        has_target = self.warmup_steps or self.peak != self.initial_learning_rate
        return super()._settings() | {"warmup_target": self.peak if has_target else None}

    def __call__(self, step: int) -> float:
        """Return the rate at this step."""
        if step < self.warmup_steps:
            return (
                self.initial_learning_rate
                + (self.peak - self.initial_learning_rate) * step / self.warmup_steps
            )
        done = self._done(step)
        return self.peak * (self.alpha + (1 - self.alpha) * (1 + math.cos(math.pi * done)) / 2)


class PiecewiseConstantDecay(LearningRateSchedule):
    """Is `values[i]` up to and including the step `boundaries[i]`, and the last value afterwards."""

    def __init__(self, boundaries: Sequence[int], values: Sequence[float]) -> None:
        if len(values) != len(boundaries) + 1 or list(boundaries) != sorted(boundaries):
            raise ValueError("boundaries must rise, and there must be one more value than boundaries")
        self.boundaries = tuple(boundaries)
        self.values = tuple(map(float, values))

    def __call__(self, step: int) -> float:
        """Return the rate at this step."""
        rate = self.values[0]
        for boundary, value in zip(self.boundaries, self.values[1:], strict=True):
            if step > boundary:
                rate = value
        return rate
