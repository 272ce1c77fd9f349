"""What all optimizers share: the learning rate, clipping, weight decay and the state of each Variable."""

from __future__ import annotations

import contextlib
import math
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from branchwise.base import nests
from branchwise.configs.configurable import Config, Configurable
from branchwise.core import sites
from branchwise.core.context import refuse
from branchwise.core.registry import trace_aware
from branchwise.jit.variable import Variable
from branchwise.layers.hooks import refuse_hooks
from branchwise.nn import checks
from branchwise.nn.types import Array, Nest
from branchwise.optimizers import schedules
from branchwise.trace.state import frames
from branchwise.trace.state.tracer import running

LearningRate = float | Callable[[int], float]


class OptimizerOptions(TypedDict, total=False):
    """The keywords that every optimizer takes."""

    weight_decay: float | None
    clipnorm: float | None
    clipvalue: float | None
    global_clipnorm: float | None


def _checked_rate(rate: object) -> float:
    if not isinstance(rate, (int, float, np.number)) or not 0 <= rate < math.inf:
        raise ValueError(f"learning_rate must be a number of at least 0, or a schedule, not {rate!r}")
    return float(rate)


def _scaled_to(gradients: list[Array], limit: float) -> list[Array]:
    """Scale gradients down, so that together they have a norm of at most `limit`."""
    norm = np.sqrt(sum(np.square(gradient, dtype=np.float64).sum() for gradient in gradients))
    scale = float(limit / np.maximum(norm, limit))
    return [gradient * scale for gradient in gradients]


class Optimizer(Configurable):
    """Changes Variables by their gradients, in `fit` or in a step of your own, decorated or not.

    `learning_rate` is a number, or a function of the step such as those in `schedules`. At most one kind of
    clipping applies: of each element (`clipvalue`), each gradient's norm (`clipnorm`), or the norm of all
    (`global_clipnorm`). `weight_decay` shrinks each weight by that fraction of the learning rate.
    """

    def __init__(
        self,
        learning_rate: LearningRate,
        *,
        weight_decay: float | None = None,
        clipnorm: float | None = None,
        clipvalue: float | None = None,
        global_clipnorm: float | None = None,
    ) -> None:
        hooks = ("build", "update_step", "finalize_variable_values", "scale_loss")
        refuse_hooks(self, hooks, "Override `apply` to change a step.")
        limits = [limit for limit in (clipnorm, clipvalue, global_clipnorm) if limit is not None]
        if len(limits) > 1 or any(not limit > 0 for limit in limits):
            raise ValueError("give at most one of clipnorm, clipvalue and global_clipnorm, above 0")
        self.weight_decay = weight_decay
        self.clipnorm = clipnorm
        self.clipvalue = clipvalue
        self.global_clipnorm = global_clipnorm
        self.iterations = Variable(0, np.int64, "iterations")
        self._schedule = learning_rate if callable(learning_rate) else None
        self._rate = Variable(0.0 if self._schedule else _checked_rate(learning_rate), name="learning_rate")
        self._states: dict[Variable, tuple[Variable, ...]] = {}
        self._undecayed: set[Variable] = set()
        self._undecayed_names: list[str] = []

    def _settings(self) -> Config:
        return super()._settings() | {"learning_rate": self._schedule or float(self._rate)}

    @property
    def learning_rate(self) -> Variable | float:
        """The rate of the next step. Setting it, also in a callback, costs no new trace."""
        return self._rate if self._schedule is None else self._schedule(int(self.iterations))

    @learning_rate.setter
    def learning_rate(self, rate: Variable | float) -> None:
        if self._schedule is not None:
            raise TypeError("this optimizer's learning rate follows a schedule, and cannot be set")
        self._rate.assign(rate)

    def _plan(self, count_steps: Callable[[], int]) -> None:
        """Tell a schedule that has no length of its own where this `fit` will end."""
        if isinstance(self._schedule, schedules._Decay) and self._schedule.decay_steps is None:
            try:
                self._schedule._end_at(int(self.iterations) + count_steps())
            except TypeError as error:
                raise ValueError(f"the schedule has no decay_steps, and {error}") from None

    def _reuse_complaint(self, variables: Iterable[Variable]) -> str | None:
        """Say so if all steps so far were taken on other Variables than these."""
        if not self._states or any(each in self._states for each in variables) or not int(self.iterations):
            return None
        return (
            f"this optimizer is at step {int(self.iterations)} from training other weights, and its schedule "
            "and its corrections would go on from there. Make a new optimizer for a new model."
        )

    def _refuse_spent_schedule(self, weights: Iterable[Variable]) -> None:
        """Raise if a new model would start in the middle of the schedule, or after its end."""
        if self._schedule is not None and (complaint := self._reuse_complaint(weights)):
            raise ValueError(complaint)

    @trace_aware
    def _warn_of_reuse(self, *variables: Variable) -> None:
        """Unlike in Keras this is no error, since one optimizer may serve several sets of weights in turn."""
        trace = running.trace
        with contextlib.nullcontext() if trace is None else frames.suspended(trace):
            if complaint := self._reuse_complaint(variables):
                site = sites.of_caller()
                warnings.warn_explicit(complaint, UserWarning, site.code.co_filename, sites.line_of(site))

    def exclude_from_weight_decay(
        self, var_list: Iterable[Variable] | None = None, var_names: Iterable[str] | None = None
    ) -> None:
        """Spare these Variables, and those in whose `name` one of these regular expressions is found.

        A weight's name, such as `bias`, leaves out its layer's. Each call replaces the one before.
        """
        if self._states:
            raise ValueError("exclude Variables from weight decay before the first step")
        if isinstance(var_names, str) or isinstance(var_list, Variable):
            raise TypeError("var_list and var_names must be lists")
        self._undecayed = set(var_list or ())
        self._undecayed_names = list(var_names or ())

    def apply_gradients(self, grads_and_vars: Iterable[tuple[ArrayLike | None, Variable]]) -> Variable:
        """Take one step, from pairs of a gradient and its Variable, and return `iterations`."""
        pairs = list(grads_and_vars)
        self.apply([gradient for gradient, _ in pairs], [variable for _, variable in pairs])
        return self.iterations

    def apply(self, grads: Nest[ArrayLike | None], trainable_variables: Nest[Variable]) -> None:
        """Take one step. The arguments have one structure. A gradient of `None` is skipped."""
        variables, gradients = _paired(grads, trainable_variables)
        self._warn_of_reuse(*variables)
        rate, step = float(self.learning_rate), int(self.iterations) + 1
        for variable, gradient in zip(variables, self._clipped(gradients), strict=True):
            state, decays = self._state_of(variable)
            change = self._change(gradient, state, rate, step)
            if self.weight_decay and decays:
                change = change + variable * (self.weight_decay * rate)
            variable -= change
        self.iterations.assign(step)

    def _clipped(self, gradients: list[Array]) -> list[Array]:
        if self.clipvalue is not None:
            return [np.clip(gradient, -self.clipvalue, self.clipvalue) for gradient in gradients]
        if self.clipnorm is not None:
            return [_scaled_to([gradient], self.clipnorm)[0] for gradient in gradients]
        return gradients if self.global_clipnorm is None else _scaled_to(gradients, self.global_clipnorm)

    @trace_aware
    def _state_of(self, variable: Variable) -> tuple[tuple[Variable, ...], bool]:
        """Return a Variable's state, and whether it decays. Neither ever changes, so no guard is needed."""
        trace = running.trace
        if trace is not None:
            if not trace.outside.is_outside(self):
                raise refuse("an optimizer cannot be made inside a decorated function.", "Make it outside.")
            trace.outside.require_identity(variable)
            with frames.suspended(trace):
                return self._state_of(variable)
        if variable not in self._states:
            self._states[variable] = tuple(
                Variable._taking(
                    np.zeros(variable.shape, variable.dtype), f"{variable.path or 'weight'}/{name}"
                )
                for name in self._state_names()
            )
        is_named = any(re.search(pattern, variable.name or "") for pattern in self._undecayed_names)
        return self._states[variable], not is_named and variable not in self._undecayed

    def _state_names(self) -> tuple[str, ...]:
        """Name the arrays that are kept for each Variable. They start as zeros."""
        raise NotImplementedError

    def _change(self, gradient: Array, state: Sequence[Variable], rate: float, step: int) -> Array:
        """Update one Variable's state, and return what to subtract from it. The first step is number 1."""
        raise NotImplementedError


def _paired(grads: Nest[ArrayLike | None], variables: Nest[Variable]) -> tuple[list[Variable], list[Array]]:
    """Return the Variables that have gradients, and those, once all of them are known to fit."""
    if isinstance(grads, dict) and isinstance(variables, dict):
        grads = [grads[key] for key in variables]
    gradients, targets = nests.flatten(grads), nests.flatten(variables)
    if len(gradients) != len(targets):
        raise ValueError(f"there are {len(gradients)} gradients for {len(targets)} Variables")
    pairs = []
    for gradient, variable in zip(gradients, targets, strict=True):
        if not isinstance(variable, Variable):
            raise TypeError(
                "an optimizer changes only `bw.Variable`s, which come second, after the gradients"
            )
        if gradient is not None:
            if variable.dtype.kind != "f":
                raise TypeError(f"a Variable of dtype {variable.dtype} cannot be trained")
            variable._require_trainable()
            gradient = np.asarray(gradient, variable.dtype)
            checks.require_shape(gradient.shape, variable.shape, "a gradient")
            pairs.append((variable, gradient))
    if not pairs:
        raise ValueError("there is no gradient to apply; a model has no weights before its first call")
    return [variable for variable, _ in pairs], [gradient for _, gradient in pairs]
