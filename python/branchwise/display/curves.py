"""A training history as curves in SVG: one chart for each metric, with its validation curve beside it."""

from __future__ import annotations

import math
from collections.abc import Sequence

from branchwise.display.page import escape, framed, text

_WIDTH, _HEIGHT = 340, 190
_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 330, 42, 168
_STROKES = ('stroke="#3b8eea"', 'stroke="#e8912d" stroke-dasharray="5 3"')


def history_html(epochs: Sequence[int], history: dict[str, list[float]]) -> str:
    """Return the view of a `History`."""
    names = dict.fromkeys(name.removeprefix("val_") for name in history)
    groups = ({key: history[key] for key in (name, f"val_{name}") if key in history} for name in names)
    charts = "".join(_chart(epochs, curves) for curves in groups)
    title = f"History of {len(epochs)} epoch{'s' * (len(epochs) != 1)}"
    return framed(title, f"<div>{charts or text('nothing was recorded', 'note')}</div>")


def _label(x: float, y: float, content: str, anchor: str = "start") -> str:
    return f'<text x="{x}" y="{y}" text-anchor="{anchor}">{escape(content)}</text>'


def _chart(epochs: Sequence[int], curves: dict[str, list[float]]) -> str:
    finite = [value for values in curves.values() for value in values if math.isfinite(value)]
    low, high = min(finite, default=0.0), max(finite, default=0.0)
    parts = [
        f'<path d="M{_LEFT} {_TOP}V{_BOTTOM}H{_RIGHT}" fill="none" stroke="#888"/>',
        _label(_LEFT - 4, _TOP + 8, f"{high:.3g}", "end"),
        _label(_LEFT - 4, _BOTTOM, f"{low:.3g}", "end"),
        _label(_LEFT, _HEIGHT - 6, str(epochs[0] + 1)),
        _label(_RIGHT, _HEIGHT - 6, f"epoch {epochs[-1] + 1}", "end"),
    ]
    for row, ((name, values), stroke) in enumerate(zip(curves.items(), _STROKES, strict=False)):
        points = [
            (
                _LEFT + (_RIGHT - _LEFT) * at / max(len(values) - 1, 1),
                _BOTTOM - (_BOTTOM - _TOP) * (value - low) / (high - low or 1),
            )
            for at, value in enumerate(values)
            if math.isfinite(value)
        ]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        parts.append(f'<polyline points="{path}" fill="none" stroke-width="2" {stroke}/>')
        parts += [
            f'<circle cx="{x:.1f}" cy="{y:.1f}" r="1.5" stroke-width="3" {stroke}/>' for x, y in points[-1:]
        ]
        baseline = 14 + 15 * row
        parts.append(f'<path d="M{_LEFT} {baseline - 4}h18" stroke-width="2" {stroke}/>')
        parts.append(_label(_LEFT + 24, baseline, f"{name} {values[-1]:.4g}"))
    return f'<svg viewBox="0 0 {_WIDTH} {_HEIGHT}" role="img">{"".join(parts)}</svg>'
