"""Recursive programs as people write them."""

from . import arithmetic, arrays, backtracking, trees

CASES = {
    name: case
    for module in (arithmetic, arrays, backtracking, trees)
    for name, case in vars(module).items()
    if name.startswith("case_")
}
