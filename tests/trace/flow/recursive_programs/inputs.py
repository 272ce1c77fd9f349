"""The arguments that the programs share."""

import numpy as np

VALUES = np.sin(np.arange(24.0) ** 2)
VECTORS = [(VALUES,), (np.arange(24.0),), (np.arange(24.0) % 3,)]


def integers(*rows):
    return [tuple(map(np.int64, row)) for row in rows]
