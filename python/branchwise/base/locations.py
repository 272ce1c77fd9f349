"""How a line of source is named: `path:2` in a file, and `Cell In[3], line 2` in a notebook."""

from __future__ import annotations

import os
import sys

_CELL = "Cell In["


def source_name(filename: str) -> str:
    """Return what IPython calls the cell that it compiled under this name, or else the name."""
    get_shell = getattr(sys.modules.get("IPython"), "get_ipython", None)
    compiler = getattr(get_shell and get_shell(), "compile", None)
    name_cell = getattr(compiler, "format_code_name", None)
    words = name_cell and name_cell(filename)
    return " ".join(words) if words else filename


def short_name(filename: str) -> str:
    """Return the name of a cell, or of a file without its folder."""
    return source_name(filename).rpartition(os.sep)[2]


def label(filename: str, line: int) -> str:
    """Name a line. `filename` may also be what `short_name` gave, as in a saved graph."""
    name = source_name(filename)
    return f"{name}, line {line}" if name.startswith(_CELL) else f"{name}:{line}"
