"""Draws random arguments, and writes them into the source text of a small function."""

import random

import numpy as np

BOOLS = ("bool",)
SIGNED = ("int8", "int16", "int32", "int64")
UNSIGNED = ("uint8", "uint16", "uint32", "uint64")
INTEGERS = SIGNED + UNSIGNED
FLOATS = ("float32", "float64")
COMPLEX = ("complex64", "complex128")
INEXACT = (*FLOATS, *FLOATS, "float16", *COMPLEX)
REALS = INTEGERS + FLOATS * 3 + ("float16",) * 2
NUMBERS = REALS + COMPLEX * 2
DTYPES = BOOLS * 2 + NUMBERS


class Argument:
    """An array or a NumPy scalar that the function takes. In an f-string it is the parameter's name."""

    def __init__(self, name, contents, arrange):
        self.name = name
        self.contents = contents
        self.arrange = arrange
        self.shape, self.ndim, self.size, self.dtype = (
            contents.shape,
            contents.ndim,
            contents.size,
            contents.dtype,
        )

    def fresh(self):
        """Return the value in new memory, so that one call's writes do not reach another."""
        return self.arrange(self.contents.copy())

    def literal(self):
        """Return source text that makes the value."""
        items = [
            Code(f"complex({z.real}, {z.imag})") if type(z) is complex else z
            for z in self.contents.ravel().tolist()
        ]
        array = f"np.array({items}, np.{self.dtype}).reshape({self.shape})"
        return f"{array}[()]" if self.arrange is scalar else array

    def __repr__(self):
        return self.name


class Code(str):
    """Source text that stays bare inside the `repr` of a tuple or a list."""

    __repr__ = str.__str__


def c_order(a):
    return a


def scalar(a):
    return a[()]


def fortran_order(a):
    return a.copy(order="F")


def reversed_rows(a):
    return a[::-1].copy()[::-1]


def every_other(a):
    return np.repeat(a, 2, axis=-1)[..., ::2]


class Draw:
    """The random choices of one call. With `dynamic`, sizes and numbers are known only at run time."""

    def __init__(self, seed, dynamic):
        self.random = random.Random(seed)
        self.generator = np.random.default_rng(self.random.getrandbits(64))
        self.dynamic = dynamic
        self.arguments = []

    def choice(self, *options):
        return self.random.choice(options)

    def chance(self, probability=0.5):
        return self.random.random() < probability

    def flag(self):
        return self.chance()

    def integer(self, low, high):
        """Return an integer between the bounds, both included."""
        return self.random.randint(low, high)

    def dtype(self, dtypes=DTYPES):
        """Return the source text of a dtype."""
        return Code(f"np.{self.choice(*dtypes)}")

    def size(self, empty=True):
        return 0 if empty and self.chance(0.05) else self.choice(1, 2, 2, 3, 3, 4, 5)

    def shape(self, rank=None, *, min_rank=0, max_rank=5, empty=True):
        if rank is None:
            rank = self.choice(*(r for r in (0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5) if min_rank <= r <= max_rank))
        if rank == 1 and self.chance(0.2):
            return (self.choice(9, 17, 40),)  # Longer than a vector register.
        return tuple(self.size(empty) for _ in range(rank))

    def broadcastable(self, shape, *, wrong=0.0):
        """Return a shape that broadcasts to `shape`, except with probability `wrong`."""
        kept = shape[self.choice(0, 0, self.integer(0, len(shape))) :]
        sizes = [1 if self.chance(0.2) else size for size in kept]
        if sizes and self.chance(wrong):
            sizes[-1] = shape[-1] + 2
        return tuple(sizes)

    def array(
        self, shape=None, dtypes=DTYPES, *, low=-6, high=6, special=True, scalars=True, **shape_options
    ):
        """Add an argument. With `special` it may hold NaN, infinities or its dtype's extremes."""
        shape = self.shape(**shape_options) if shape is None else tuple(shape)
        dtype = np.dtype(self.choice(*dtypes) if isinstance(dtypes, tuple) else dtypes)
        if dtype.kind == "b":
            contents = self.generator.random(shape) < 0.5
        elif dtype.kind in "fc":  # Eighths add up exactly, in any order.
            contents = self.generator.integers(8 * low, 8 * high, shape, endpoint=True) / 8
            if dtype.kind == "c":
                imag = self.generator.integers(8 * low, 8 * high, shape, endpoint=True) / 8
                contents = contents + 1j * np.where(self.generator.random(shape) < 0.2, 0, imag)
        else:
            lowest = max(low, 0) if dtype.kind == "u" else low
            contents = self.generator.integers(lowest, max(high, lowest), shape, endpoint=True)
        contents = np.array(contents, dtype)
        if special and dtype.kind != "b" and self.chance(0.25):
            if dtype.kind == "f":
                extremes = [np.nan, np.inf, -np.inf, 0.0, -0.0]
            elif dtype.kind == "c":  # With infinities, each order of the arithmetic gives other NaNs.
                extremes = [np.nan, complex(1, np.nan), 0, 1, -1j]
            else:
                extremes = [np.iinfo(dtype).min, np.iinfo(dtype).max]
            chosen = self.generator.choice(np.array(extremes, dtype), shape)
            contents = np.where(self.generator.random(shape) < 0.25, chosen, contents)
        return self.given(contents, scalars=scalars)

    def given(self, contents, *, scalars=True):
        """Add an argument with these contents, in a random layout. Rank 0 may be a scalar."""
        contents = np.array(contents)
        if contents.ndim:
            arrange = self.choice(c_order, c_order, c_order, fortran_order, reversed_rows, every_other)
        else:
            arrange = scalar if scalars and self.chance(0.6) else c_order
        self.arguments.append(Argument(f"a{len(self.arguments)}", contents, arrange))
        return self.arguments[-1]

    def number(self, value):
        """Return the source text of a Python number: a literal, or one that is known only at run time."""
        fits = type(value) is not int or -(2**63) <= value < 2**63
        if not (self.dynamic and fits and self.chance(0.7)):
            return Code(f"({value!r})" if np.isfinite(complex(value)) else f"float('{value}')")
        self.arguments.append(Argument(f"a{len(self.arguments)}", np.array(value), scalar))
        return Code(f"{type(value).__name__}({self.arguments[-1]})")

    def numbers(self, values):
        return tuple(self.number(value) for value in values)

    def python_scalar(self):
        return self.number(
            self.choice(0, 1, 2, 3, -1, -2, 300, 2**40, 0.5, 2.0, -1.5, True, False, 1j, 0.5 - 2j)
        )

    def operand(self, shape, dtypes=DTYPES, **options):
        """Return something that broadcasts to `shape`: mostly an array, sometimes a Python number."""
        if self.chance(0.25):
            return self.python_scalar()
        return self.array(self.broadcastable(shape), dtypes, **options)

    def axis(self, rank, *, none=False):
        """Return an axis, which is now and then out of range."""
        if none and self.chance(0.25):
            return None
        return rank if not rank or self.chance(0.03) else self.integer(-rank, rank - 1)

    def axes(self, rank):
        """Return what a reduction takes: `None`, an axis or a tuple of them."""
        if self.chance(0.7):
            return self.axis(rank, none=True)
        chosen = self.random.sample(range(rank), self.integer(0, rank))
        return tuple(axis - rank if self.flag() else axis for axis in chosen)

    def keywords(self, probability=0.3, **options):
        """Return some of these as keyword arguments, each after a comma. Callables are called if chosen."""
        chosen = [name for name in options if self.chance(probability)]
        return "".join(
            f", {name}={options[name]() if callable(options[name]) else options[name]!r}" for name in chosen
        )

    def call(self, name, first, rest=""):
        """Return a call of `np.name`, or of the method of that name. `rest` starts with a comma."""
        return f"np.{name}({first}{rest})" if self.flag() else f"{first}.{name}({rest[2:]})"
