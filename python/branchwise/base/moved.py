"""Lets the pickles of 0.1.0 open. They name private modules that have moved since."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "branchwise.checks": "branchwise.nn.checks",
    "branchwise.control": "branchwise.jit.control",
    "branchwise.decorator": "branchwise.jit.decorator",
    "branchwise.pickling": "branchwise.jit.pickling",
    "branchwise.seeds": "branchwise.nn.seeds",
    "branchwise.selecting": "branchwise.nn.selecting",
    "branchwise.specs": "branchwise.base.specs",
    "branchwise.variable": "branchwise.jit.variable",
}


class _Importer:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = importlib.import_module(MOVED[module.__name__]).__getattribute__


def install() -> None:
    """Make the old names importable."""
    sys.meta_path.append(_Importer())
