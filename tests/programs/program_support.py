"""What a program finds in its module, and the inputs that it is called with."""

import bisect
import contextlib
import copy
import dataclasses
import heapq
import inspect
import itertools
import linecache
import logging
import os
import random
import sys
import threading
import typing
import warnings

import numpy as np
from scipy import ndimage, special
from scipy.linalg import blas

FILENAME = "<program {}>"
_OVERLAPPING = 4  # The call in which one argument is a view of another.
_serial_numbers = itertools.count()


class _Printer(logging.Handler):
    """Puts records among what a program prints, so that their order is compared too."""

    def emit(self, record):
        print(record.lineno, record.getMessage())


log = logging.Logger("program", logging.INFO)
log.addHandler(_Printer())


class Failure(Exception):  # noqa: N818
    pass


class Box:
    def __init__(self, s, n, v):
        self.s = s
        self.n = n
        self.v = v
        self.q = None
        self.items = []

    def bump(self, amount):
        if amount > 0.37:
            self.s = self.s + amount
        else:
            self.n += 1


@dataclasses.dataclass
class Record:
    s: object
    n: object
    v: object
    q: object = None


class Scope:
    def __init__(self, box):
        self.box = box

    def __enter__(self):
        self.box.n += 1

    def __exit__(self, *error):
        self.box.s = self.box.s + 1


class _Settings(threading.local):
    scale = 1


SETTINGS = _Settings()


@contextlib.contextmanager
def scaled(scale):
    old, SETTINGS.scale = SETTINGS.scale, scale
    try:
        yield
    finally:
        SETTINGS.scale = old


class Pair(typing.NamedTuple):
    first: object
    second: object


class Unpadded(typing.NamedTuple):
    """A list that must have its true length, even where absent outputs are padded."""

    items: list


def walk(items, offset):
    for item in items:
        yield item + offset


def descend(value, depth):
    if depth == 0 or value < 0.37:
        return value
    return descend(value - 1, depth - 1) + 2


def draw_value(name, rng, smooth=False):
    """A value for the argument or global `name`, whose first letter is its kind."""

    def scalar():
        return np.float64(rng.uniform(-2, 2) if smooth else rng.randint(-3, 4))

    def vector(size=3):
        return np.array([scalar() for _ in range(size)])

    makers = {
        "x": vector,
        "j": lambda: np.int64(rng.randint(0, 4)),
        "s": scalar,
        "k": lambda: np.int64(rng.randint(-1, 3)),
        "n": lambda: rng.choice([1, 1, 1, 1, 1, 2]),
        "v": vector,
        "m": lambda: vector(9).reshape(3, 3),
        "g": lambda: vector(2),
        "l": lambda: [scalar()],
        "d": lambda: {"a": scalar()},
        "o": lambda: Box(scalar(), 0, vector()),
        "b": lambda: [Box(scalar(), 0, vector()) for _ in range(12)],
        "c": lambda: Record(scalar(), 0, vector()),
    }
    return makers[name[0]]()


def draw_arguments(function, seed, smooth=False):
    """Arguments for a program's `main`. Each depends only on its name and the seed, which helps shrinking."""
    names = inspect.signature(function).parameters
    arguments = {name: draw_value(name, random.Random(f"{name} {seed}"), smooth) for name in names}
    if seed == _OVERLAPPING and "v0" in arguments:
        arguments["v0"] = arguments["m0"][::-1, 1] if "m0" in arguments else arguments.get("x", np.ones(3))
    return list(arguments.values())


def compile_program(source):
    """Compile `source` under a file name whose text `inspect` can find."""
    filename = FILENAME.format(next(_serial_numbers))
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    return compile(source, filename, "exec")


def load(code):
    """Run a compiled program as a new module, and return its globals. The function to call is `main`."""
    module = {
        "__name__": "program",
        "np": np,
        "blas": blas,
        "ndimage": ndimage,
        "special": special,
        "dataclasses": dataclasses,
        "copy": copy,
        "itertools": itertools,
        "heapq": heapq,
        "bisect": bisect,
        "log": log,
        "os": os,
        "sys": sys,
        "Pair": Pair,
        "Unpadded": Unpadded,
        "walk": walk,
        "descend": descend,
        "Box": Box,
        "Record": Record,
        "Scope": Scope,
        "SETTINGS": SETTINGS,
        "scaled": scaled,
        "warnings": warnings,
        "Failure": Failure,
        "PARTICLE": np.dtype([("k", np.int8), ("s", np.float64), ("v", np.float64, 3)], align=True),
        "NEW": np.random.default_rng(0),
        "OLD": np.random.RandomState(0),
        "PYTHONS": random.Random(0),
        "FIXED": True,
        "initial": lambda name: draw_value(name, random.Random(name)),
    }
    exec(code, module)
    return module
