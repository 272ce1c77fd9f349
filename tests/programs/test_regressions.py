"""Programs that once differed or were wrongly refused. regressions.txt has them, each under a `# title`."""

from pathlib import Path

import pytest
from comparing import Verdict, check

_TEXT = Path(__file__).with_name("regressions.txt").read_text()
PROGRAMS = dict(entry.split("\n", 1) for entry in f"\n{_TEXT}".split("\n# ")[1:])


@pytest.mark.parametrize("absent", ["omit", "pad"])
@pytest.mark.parametrize("title", PROGRAMS)
def test_program_matches(title, absent):
    assert check(PROGRAMS[title], absent) == Verdict("same")
