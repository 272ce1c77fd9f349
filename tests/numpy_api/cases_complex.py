"""Functions of the parts of complex numbers."""

from drawing import COMPLEX, DTYPES
from harness import case


def mostly_complex(d, **options):
    return d.array(dtypes=d.choice(COMPLEX, COMPLEX, DTYPES), **options)


@case("real", "imag", "conj", "iscomplex", "isreal", "sort_complex", "round", "real_if_close")
def of_complex(d, name):
    return f"np.{name}({d.python_scalar() if d.chance(0.1) and name != 'round' else mostly_complex(d)})"


@case()
def angle(d):
    return f"np.angle({d.python_scalar() if d.chance(0.1) else mostly_complex(d)}{d.keywords(deg=True)})"


@case("real", "imag")
def set_part(d, name):
    a = mostly_complex(d)
    return f"{a}.{name} = {d.operand(a.shape, ('int8', 'float32', 'float64'), special=False)}\n{a}"


@case(*COMPLEX, draws=6, refusals="of two values", since="2.4.0")
def from_two_parts(d, name):
    return f"np.{name}({d.array((), ('int8', 'float32', 'float64'))}[()], {d.number(0.5)})"
