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


@pytest.mark.parametrize(
    ("body", "complaint"),
    [
        ("box = Box(x[0], 0, x); return [box for n0 in range(j)]", "a named object"),
        ("o0.items = [[x[0]] for n0 in range(j + 1)]; o0.items[0][0] = x[1]", "that Python keeps"),
        ("l0 = list(x); return [l0.clear() for s0 in reversed(l0)]", "got too short"),
        ("d0 = {'a': j}; return [d0.update(b=d0.pop(key)) for key in d0]", "keys were replaced"),
    ],
)
def test_program_is_refused(body, complaint):
    verdict = check(f"def main(x, j, o0):\n    {body}\n")
    assert verdict.kind.startswith(("TraceError", "refused"))
    assert complaint in verdict.detail
