"""The compiled function of `scipy.ndimage` that gives a list of run-time length."""

import numpy as np

from branchwise.base.dtypes import RealArray


def find_objects(labels: RealArray, count: int) -> list[tuple[slice, ...] | None]:
    """Return the bounding box of each label from 1 to `count`."""
    count = max(int(count), 0)
    flat = labels.ravel().astype(np.intp)
    owners = np.where((flat > 0) & (flat <= count), flat, 0)
    starts = np.full((labels.ndim, count + 1), labels.size, np.intp)
    stops = np.zeros((labels.ndim, count + 1), np.intp)
    for axis in range(labels.ndim):
        sizes = [1] * labels.ndim
        sizes[axis] = labels.shape[axis]
        positions = np.broadcast_to(np.arange(labels.shape[axis]).reshape(sizes), labels.shape).ravel()
        np.minimum.at(starts[axis], owners, positions)
        np.maximum.at(stops[axis], owners, positions + 1)
    boxes: list[tuple[slice, ...] | None] = []
    for label in range(1, count + 1):
        box = tuple(slice(int(starts[axis, label]), int(stops[axis, label])) for axis in range(labels.ndim))
        boxes.append(box if stops[0, label] else None)
    return boxes
