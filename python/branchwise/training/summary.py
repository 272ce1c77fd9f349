"""The table that `Model.summary` prints."""

from __future__ import annotations

import contextlib
import math

from branchwise.base.errors import TraceError
from branchwise.display import page
from branchwise.jit import inference
from branchwise.jit.variable import Variable
from branchwise.layers import calling
from branchwise.training.hooks import Trainable


def _output_shapes(model: Trainable) -> dict[int, object]:
    specs = model._input_specs or model._first_input
    # A model that needs more arguments, or a fixed batch size, still has a summary.
    with calling.noting_output_shapes() as shapes, contextlib.suppress(TypeError, TraceError):
        if specs is not None:
            inference.result_specs(model, (specs,), {})
    return shapes


def _size(weights: list[Variable]) -> int:
    return sum(math.prod(weight.shape) for weight in weights)


def _rows(model: Trainable) -> list[tuple[str, str, str, str]]:
    shapes = _output_shapes(model)
    rows = [("Layer (type)", "Output shape", "Parameters", "Trainable")]
    for layer in model._sublayers():
        count = f"{_size(layer.weights):,}" if layer.built else "unbuilt"
        trained = "-" if not layer.weights else "Y" if layer.trainable_weights else "N"
        rows.append(
            (f"{layer.name} ({type(layer).__name__})", str(shapes.get(id(layer), "?")), count, trained)
        )
    return rows


def _totals(model: Trainable) -> str:
    total, trained = _size(model.weights), _size(model.trainable_weights)
    return f"Total: {total:,} parameters ({trained:,} trainable, {total - trained:,} not)"


def html(model: Trainable) -> str:
    """Return the table for a notebook."""
    heading, *rows = (row[:3] for row in _rows(model))
    return page.framed(f"Model '{model.name}'", page.table(heading, rows) + page.text(_totals(model)))


def lines(model: Trainable, show_trainable: bool) -> list[str]:
    """Return a row for each layer, and the totals."""
    rows = _rows(model)
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *body = (
        f"{name:{widths[0]}}  {shape:{widths[1]}}  {count:>{widths[2]}}" + f"  {trained}" * show_trainable
        for name, shape, count, trained in rows
    )
    rule = "-" * len(heading)
    return [f"Model '{model.name}'", heading, rule, *body, rule, _totals(model)]
