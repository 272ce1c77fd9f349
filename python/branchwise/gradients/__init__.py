"""Reverse-mode gradients. The engine differentiates the graph; this package says of what, and by what."""

from branchwise.gradients.custom import custom_gradient, stop_gradient
from branchwise.gradients.pullbacks import vjp
from branchwise.gradients.transforms import grad, jacobian, value_and_grad

__all__ = ["custom_gradient", "grad", "jacobian", "stop_gradient", "value_and_grad", "vjp"]
