"""Lets the pickles of 0.1.0 open. They name private modules, whose classes and functions have moved since."""

import importlib
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# For each module of 0.1.0, what has left it, and the path of that now. A module that still
# exists must `forward`, as `public.publish` makes a package do.
MOVED = {
    "control": {name: name for name in ("callback", "cond", "constant", "while_loop")},
    "decorator": {"Method": "pickled.Method", "eager": "eager", "function": "function"},
    "gradients.custom": {
        "_call": "transforms.custom._call",
        "custom_gradient": "custom_gradient",
        "stop_gradient": "stop_gradient",
    },
    "gradients.pullbacks": {
        "_pullback": "pickled.pullback",
        "_repeat": "pickled.repeat_pullback",
        "vjp": "vjp",
    },
    "gradients.staging": {"Derivative": "transforms.staging.Derivative"},
    "gradients.transforms": {
        "_grad": "pickled.grad",
        "_jacobian": "pickled.jacobian",
        "_value_and_grad": "pickled.value_and_grad",
        "grad": "grad",
        "jacobian": "jacobian",
        "value_and_grad": "value_and_grad",
    },
    "graph": {"DeferredError": "pickled.DeferredError"},
    "inference": {
        "Node": "pickled.Node",
        "SymbolicTensor": "pickled.SymbolicTensor",
        "_attribute": "pickled.get_attribute",
        "_item": "pickled.get_item",
        "_method": "pickled.call_method",
    },
    "kernels": {"run": "pickled.run_op"},
    "layers.convolution": {"GlobalAveragePooling1D": "layers.GlobalAveragePooling1D"},
    "nn": {
        "_along_axis": "pickled.along_axis_op",
        "_attention": "pickled.attention_op",
        "_elementwise": "pickled.elementwise_op",
        "_layer_norm": "pickled.layer_norm_op",
        "_relu": "pickled.relu_op",
    },
    "pickling": {"_rebuild": "pickled.rebuild_function"},
    "profiling": {"LineTime": "pickled.LineTime", "Profile": "pickled.Profile"},
    "seeds": {
        "RandomStream": "pickled.RandomStream",
        "generator": "nn.seeds.generator",
        "set_random_seed": "set_random_seed",
    },
    "selecting": {"_top_k": "pickled.top_k_op", "scatter_nd_update": "scatter_nd_update", "top_k": "top_k"},
    "specs": {"TensorSpec": "TensorSpec"},
}
_PREFIX = "branchwise."


def forward(module: ModuleType) -> None:
    """Let a module answer for what has left it."""
    names = MOVED.get(module.__name__.removeprefix(_PREFIX), {})

    def find(name: str) -> object:
        if name not in names:
            raise AttributeError(f"module '{module.__name__}' has no attribute '{name}'")
        home, _, new_name = f"{_PREFIX}{names[name]}".rpartition(".")
        return getattr(importlib.import_module(home), new_name)

    if names:
        vars(module)["__getattr__"] = find


class _Importer:
    """Makes the modules that are gone. It comes last, and so is asked for no other."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        is_package = any(f"{_PREFIX}{old}".startswith(f"{name}.") for old in MOVED)
        is_known = name.startswith(_PREFIX) and (is_package or name.removeprefix(_PREFIX) in MOVED)
        # Importing the base class of loaders would take longer than all of `base`.
        return ModuleSpec(name, self, is_package=is_package) if is_known else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        forward(module)


def install() -> None:
    """Make the old names importable."""
    sys.meta_path.append(_Importer())
