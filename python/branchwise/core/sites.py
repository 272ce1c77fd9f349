"""Where in the user's code something happened, and tracebacks that show it."""

from __future__ import annotations

import ast
import bisect
import functools
import itertools
import linecache
import os
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from types import CodeType, FrameType, TracebackType
from typing import NamedTuple

import numpy as np

from branchwise.base import locations

_FRAME_GETTER = "<frame>"  # No variable's name, so a debugger does not take it for the user's.
_machinery: list[str] = []


class Site(NamedTuple):
    """An instruction of the traced program, and the calls that led to it."""

    code: CodeType
    offset: int  # Negative for the function's definition.
    caller: Site | None = None
    cleanup: object = None  # The tracer's record of the enclosing `try` or `with`.

    def chain(self) -> Iterator[Site]:
        """Yield this site, then its callers."""
        site: Site | None = self
        while site is not None:
            yield site
            site = site.caller


PACKAGE = __file__.rsplit(os.sep, 2)[0] + os.sep
_NUMPY = np.__file__.rpartition(os.sep)[0] + os.sep
_STANDARD_LIBRARY = os.__file__.rpartition(os.sep)[0] + os.sep


def key_of(site: Site) -> tuple[int, int]:
    """Identify a place in the source, whoever called it."""
    return id(site.code), site.offset


def path_of(site: Site) -> tuple[tuple[int, int], ...]:
    """Identify a place in the source, and the calls that led there."""
    return tuple(map(key_of, site.chain()))


def is_standard_library(filename: str) -> bool:
    if filename.startswith("<frozen"):
        return True
    return filename.startswith(_STANDARD_LIBRARY) and "-packages" not in filename


def is_library(filename: str) -> bool:
    """Whether a file belongs to an installed package, other than branchwise."""
    return ("-packages" in filename or filename.startswith(_NUMPY)) and not is_ours(filename)


def is_users(filename: str) -> bool:
    return not (is_ours(filename) or is_library(filename) or is_standard_library(filename))


def is_users_class(kind: type) -> bool:
    """Whether a class is defined outside the installed libraries."""
    return "-packages" not in (getattr(sys.modules.get(kind.__module__), "__file__", None) or "")


@dataclass(frozen=True)
class _CodeKey:
    """Hashing a code object takes as long as it is, with all the blocks in it."""

    identity: int
    code: CodeType = field(compare=False)


@functools.lru_cache(maxsize=256)
def _line_table(key: _CodeKey) -> tuple[list[int], list[int]]:
    ranges = [(start, line) for start, _, line in key.code.co_lines() if line]
    return [start for start, _ in ranges], [line for _, line in ranges]


def line_of(site: Site) -> int:
    code, offset = site.code, site.offset
    if offset < 0:
        return code.co_firstlineno
    starts, lines = _line_table(_CodeKey(id(code), code))
    return lines[max(bisect.bisect_right(starts, offset) - 1, 0)] if lines else code.co_firstlineno


def span_of(site: Site) -> tuple[int | None, int | None, int | None, int | None]:
    """Return the first and last lines and columns of the site's expression, as far as they are known."""
    if site.offset < 0:
        return None, None, None, None
    return next(itertools.islice(site.code.co_positions(), site.offset // 2, None))


def users_site(site: Site) -> Site:
    """Return the innermost call in the user's own files, or if there is none, in a library's."""
    inner = innermost(site)
    candidate = inner
    while is_library(candidate.code.co_filename):
        if candidate.caller is None:
            return inner
        candidate = innermost(candidate.caller)
    filename = candidate.code.co_filename
    return inner if is_ours(filename) or is_standard_library(filename) else candidate


def in_library(site: Site) -> bool:
    """Whether this is a line of an installed package, or runs on behalf of one."""
    return is_library(innermost(site).code.co_filename)


def library_note(site: Site) -> str:
    """Return a line that shows the place in a library, if `label` shows the user's call of that."""
    inner = innermost(site)
    if inner is users_site(site):
        return ""
    filename, line = inner.code.co_filename, line_of(inner)
    return f"\nIn {locations.label(filename, line)}\n    {linecache.getline(filename, line).strip()[:120]}"


def innermost(site: Site) -> Site:
    """Return the innermost call outside branchwise, the standard library, and a library's generated code."""
    for candidate in site.chain():
        filename = candidate.code.co_filename
        is_generated = filename == "<string>" and candidate.caller and in_library(candidate.caller)
        if not is_ours(filename) and not is_standard_library(filename) and not is_generated:
            return candidate
    return site


def label(site: Site) -> str:
    """Return `path:line`, or `Cell In[3], line 2`."""
    site = users_site(site)
    return locations.label(site.code.co_filename, line_of(site))


def source_text(site: Site) -> str:
    site = users_site(site)
    return linecache.getline(site.code.co_filename, line_of(site)).strip()[:120]


def quote(site: Site) -> str:
    """Return the source line, indented on a line of its own, if there is one."""
    text = source_text(site)
    return f"\n    {text}" if text else ""


def of_caller() -> Site:
    """Return the site of the nearest running frame outside branchwise and NumPy."""
    frame = sys._getframe(1)
    while frame.f_back is not None and frame.f_code.co_filename.startswith((PACKAGE, _NUMPY)):
        frame = frame.f_back
    return Site(frame.f_code, frame.f_lasti)


@functools.lru_cache(maxsize=256)
def _code_at(line: int, end_line: int, column: int, end_column: int) -> CodeType:
    """Compile an expression that gives its own frame, and whose every instruction has this position."""
    tree = ast.Expression(ast.Call(ast.Name(_FRAME_GETTER, ast.Load()), [], []))
    for node in ast.walk(tree.body):
        if isinstance(node, ast.expr):
            node.lineno, node.end_lineno = line, end_line
            node.col_offset, node.end_col_offset = column, end_column
    return compile(tree, "", "eval", dont_inherit=True)


def is_synthetic(code: CodeType) -> bool:
    return code.co_names == (_FRAME_GETTER,)


def at_line(filename: str, line: int, function: str) -> Site:
    """Return a site in code that is not here."""
    code = _code_at(1, 1, -1, -1).replace(co_filename=filename, co_firstlineno=line, co_name=function)
    return Site(code, -1)


def _frame_at(site: Site) -> FrameType:
    """Return a finished frame whose last instruction has the site's position.

    Tools read a traceback's line from that instruction, and show the source from the code's first line.
    """
    code, line = site.code, line_of(site)
    first_line = min(code.co_firstlineno, line)
    start, end, column, end_column = span_of(site)
    if start != line or end is None or column is None or end_column is None:
        end, column, end_column = line, -1, -1
    # A code object's lines count from its first.
    synthetic = _code_at(line - first_line + 1, end - first_line + 1, column, end_column).replace(
        co_filename=code.co_filename,
        co_name=code.co_name,
        co_qualname=code.co_name,
        co_firstlineno=first_line,
    )
    frame: FrameType = eval(synthetic, {_FRAME_GETTER: sys._getframe}, {})
    return frame


def traceback_of(site: Site, inner: TracebackType | None = None) -> TracebackType | None:
    """Build the traceback that plain Python would show at `site`, on top of `inner`."""
    traceback = inner
    for current in site.chain():
        frame = _frame_at(current)
        traceback = TracebackType(traceback, frame, frame.f_lasti, line_of(current))
    return traceback


def users_frames(error: BaseException) -> TracebackType | None:
    """Return an error's traceback without the frames of branchwise that it starts with."""
    traceback = error.__traceback__
    while traceback is not None and traceback.tb_frame.f_code.co_filename.startswith(PACKAGE):
        traceback = traceback.tb_next
    return traceback


def add_machinery(package_file: str) -> None:
    """Declare that a package's functions handle stand-ins themselves, and so are never converted."""
    _machinery.append(package_file.rpartition(os.sep)[0] + os.sep)


def is_machinery(filename: str) -> bool:
    return filename.startswith(tuple(_machinery))


def is_ours(filename: str) -> bool:
    return filename.startswith(PACKAGE)
