"""Write docs/reference/api.md from the docstrings of the public names: `python tools/api_page.py`."""

import inspect
import pathlib

import branchwise as bw

PAGE = pathlib.Path(__file__).parent.parent / "docs" / "reference" / "api.md"

INTRODUCTION = """\
# API

<!-- Written by tools/api_page.py. -->

Every public name, after `import branchwise as bw`. `help(name)` says more. A class lists the members that it
adds to its base. Whatever is not here is private, and may change.
"""

# Functions make these, so their constructors are not for users.
NOT_CONSTRUCTED = (Exception, bw.Function, bw.Graph, bw.Tensor)
# The rest of a Tensor is NumPy's, or the tracer's own.
TENSOR_MEMBERS = ("dtype", "ndim", "shape", "size")


class Elided:
    """Stands for a default that has no short spelling."""

    def __repr__(self):
        return "..."


def exports(module=bw, path="bw"):
    """Yield `(path, module)` for the package and for each public module below it."""
    yield path, module
    for name in module.__all__:
        if inspect.ismodule(value := getattr(module, name)):
            yield from exports(value, f"{path}.{name}")


def contents(module):
    """Return a module's public objects by name, submodules aside."""
    values = {name: getattr(module, name) for name in sorted(module.__all__, key=str.lower)}
    return {name: value for name, value in values.items() if not inspect.ismodule(value)}


def public_base(cls):
    """Return the nearest base class that users know, or None."""
    known = [value for _, module in exports() for value in contents(module).values()]
    for base in cls.__mro__[1:-1]:
        if base in known or base.__module__ == "builtins":
            return base
    return None


def is_constant(value):
    """Return whether this is plain data, which cannot have a docstring."""
    return not callable(value) and not hasattr(value, "__get__")


def members(cls):
    """Return the public methods and properties of a class by name, inherited ones included."""
    names = TENSOR_MEMBERS if cls is bw.Tensor else dir(cls)
    values = {name: getattr(cls, name) for name in names if not name.startswith("_")}
    return {name: value for name, value in values.items() if not is_constant(value)}


def new_members(cls):
    """Return the members that a class adds to its public base, or describes anew."""
    base = public_base(cls) or object
    return {
        name: value
        for name, value in members(cls).items()
        if not hasattr(base, name) or summary(value) != summary(getattr(base, name))
    }


def summary(value):
    """Return the first paragraph of an object's docstring on one line, or an empty string."""
    text = value.__doc__ if inspect.isclass(value) else inspect.getdoc(value)
    return " ".join((text or "").split("\n\n")[0].split())


def parameters(value):
    """Return a callable's parameters as its caller writes them, without annotations."""
    if not callable(value) or value is bw.data.Dataset:
        return ""
    if inspect.isclass(value) and issubclass(value, NOT_CONSTRUCTED):
        return ""
    shown = []
    for parameter in inspect.signature(value).parameters.values():
        if parameter.default is not parameter.empty and callable(parameter.default):
            parameter = parameter.replace(default=Elided())
        if parameter.name != "self" and not parameter.name.startswith("_"):
            shown.append(parameter.replace(annotation=parameter.empty))
    return str(inspect.Signature(shown))


def row(name, value):
    """Return the line of the table for one object."""
    if is_constant(value):
        return f"| `{name}` | The constant {value!r}. |"
    text = summary(value)
    if inspect.isclass(value) and (base := public_base(value)):
        text += f" Base: `{base.__name__}`."
    return f"| `{name}{parameters(value)}` | {text} |"


def section(path, module):
    """Return the table of one module."""
    rows = [f"## `{path}`", "", summary(module)]
    if contents(module):
        rows += ["", "| Name | What it does |", "| --- | --- |"]
    for name, value in contents(module).items():
        if (
            inspect.isclass(value)
            and value.__name__ != name
            and getattr(module, value.__name__, None) is value
        ):
            rows.append(f"| `{name}` | Another name for `{value.__name__}`. |")
            continue
        rows.append(row(name, value))
        if inspect.isclass(value):
            rows += [row(f"{name}.{member}", item) for member, item in new_members(value).items()]
    return "\n".join(rows) + "\n"


def render():
    """Return the text of the page."""
    return "\n".join([INTRODUCTION, *(section(path, module) for path, module in exports())])


if __name__ == "__main__":
    PAGE.write_text(render())
