"""A converted function gives the results, errors and side effects of the original."""

import ast
import colorsys
import difflib
import fnmatch
import fractions
import heapq
import posixpath
import shlex
import statistics
import textwrap
import traceback
import urllib.parse

import programs
import pytest
import reference_runtime as rt

from branchwise.convert import convert

PROGRAMS = [value for name, value in vars(programs).items() if name.startswith("program_")]
LIBRARY_CALLS = [
    (ast.literal_eval, "{'a': [1, -2.0, (3j,)]}"),
    (colorsys.rgb_to_hls, 0.2, 0.4, 0.9),
    (difflib.get_close_matches, "appel", ["ape", "apple", "peach"]),
    (difflib.ndiff, ["one\n", "two\n"], ["ore\n", "two\n", "three\n"]),
    (fnmatch.translate, "a*[!b-d]?.py"),
    (fractions.Fraction.limit_denominator, fractions.Fraction(3.14159), 100),
    (heapq.merge, [1, 4], [2, 3], [0]),
    (posixpath.relpath, "/a/b/c", "/a/d"),
    (shlex.split, 'a \'b c\' "d\\"" e'),
    (statistics.variance, [1.5, 2.5, 4.0]),
    (textwrap.fill, "the quick brown fox jumps over the lazy dog", 11),
    (urllib.parse.urljoin, "scheme://a/b/c?q", "../d#e"),
]


def observe(function, n):
    log = []

    def see(value):
        log.append(repr(value))
        return value

    programs.COUNTER = 0
    try:
        return log, repr(function(see, n))
    except Exception as error:
        frames = traceback.extract_tb(error.__traceback__)
        last = [frame for frame in frames if frame.filename == programs.__file__][-1]
        return log, repr(error), repr(error.__cause__), last.lineno, last.name


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda program: program.__name__)
def test_program(program):
    converted = convert(program, rt)
    for n in range(8):
        assert observe(converted, n) == observe(program, n)


@pytest.mark.parametrize("case", LIBRARY_CALLS, ids=lambda case: case[0].__name__)
def test_standard_library(case):
    function, *args = case
    actual, expected = convert(function, rt)(*args), function(*args)
    if hasattr(expected, "__next__"):
        actual, expected = list(actual), list(expected)
    assert actual == expected
