"""Finds the C compiler of the `compiler` extra, and says so when hot code has to do without any."""

import importlib.util
import os
from pathlib import Path

from branchwise import _engine


def offer_installed() -> None:
    """Tell the engine where `ziglang` keeps its compiler, if that package is installed."""
    spec = importlib.util.find_spec("ziglang")
    if spec is not None and spec.origin is not None:
        _engine.set_spare_compiler(os.fsencode(Path(spec.origin).absolute().with_name("zig")))


def report_failure(reason: bytes) -> None:
    """Log why a hot graph stays on the VM. A warning could fail the user's tests, and only on slow runs."""
    import logging

    logging.getLogger("branchwise").warning(
        "branchwise could not compile a function that runs often, because %s. Its results are the same, but "
        "loops over scalars may take 10 to 20 times as long. BRANCHWISE_NATIVE=0 silences this.",
        os.fsdecode(reason),
    )
