"""The manual's examples run, and its links lead somewhere."""

import itertools
import os
import pathlib
import re
import subprocess
import sys

import pytest

import branchwise as bw

ROOT = pathlib.Path(__file__).parents[2]
INDEX = ROOT / "docs" / "README.md"
MANUAL = sorted((ROOT / "docs").rglob("*.md"))
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", *MANUAL]
ERRORS = ROOT / "docs" / "reference" / "errors.md"


def name_of(page):
    return str(page.relative_to(ROOT))


def examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def run(source, folder):
    script = folder / "model.py"
    script.write_text(source)
    environment = os.environ | {"PYTHONPATH": str(pathlib.Path(bw.__file__).parents[1])}
    return subprocess.run(
        [sys.executable, script], cwd=folder, env=environment, capture_output=True, text=True
    )


@pytest.mark.parametrize("page", [p for p in PAGES if examples(p) and p != ERRORS], ids=name_of)
def test_examples_run(page, tmp_path):
    source = "\n".join(examples(page))
    if "import onnxruntime" in source:
        pytest.importorskip("onnxruntime")
    done = run(source, tmp_path)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("source", examples(ERRORS), ids=range(len(examples(ERRORS))))
def test_errors_are_quoted_exactly(source, tmp_path):
    """An example fails with the text that follows it, or succeeds if there is none."""
    quoted = re.search(re.escape(source) + r"```\n\n```text\n(.*?)```", ERRORS.read_text(), re.DOTALL)
    imports = "import numpy as np, branchwise as bw\n"
    done = run(imports + source, tmp_path)
    if quoted is None:
        assert done.returncode == 0, done.stderr
        return
    shown = done.stderr.replace(f"{tmp_path}{os.sep}", "")
    shown = re.sub(r'(model\.py:|model\.py", line )(\d+)', lambda at: f"{at[1]}{int(at[2]) - 1}", shown)
    without_carets = re.sub(r"^ *[~^]*\n", "", shown, flags=re.MULTILINE)
    assert without_carets.endswith(quoted[1]), shown


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)


def links(page):
    """Return each link's file and heading."""
    found = re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [((page.parent / (target or page.name)).resolve(), anchor) for target, anchor in found]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_resolve(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target)


@pytest.mark.parametrize("contents", [ROOT / "README.md", INDEX], ids=name_of)
def test_every_page_is_listed(contents):
    listed = {contents.resolve(), *(target for target, _ in links(contents))}
    assert [page.name for page in MANUAL if page.resolve() not in listed] == []


def test_each_page_of_the_guide_leads_to_the_next():
    guide = [target for target, _ in links(INDEX) if target.parent.name == "guide"]
    for page, following in itertools.pairwise(guide):
        last_line = page.read_text().splitlines()[-1]
        assert re.fullmatch(rf"Next: \[.*\]\({following.name}\)\.", last_line), page.name


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_named_files_exist(page):
    paths = re.findall(
        r"(?<![\w/])(?:benchmarks|csrc|docs|examples|python|tests|tools)/[\w/.-]*\w", page.read_text()
    )
    assert [path for path in paths if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_sources_named_by_their_last_folders_exist(page):
    sources = [path.as_posix() for top in ("csrc", "python", "tests") for path in (ROOT / top).rglob("*.*")]
    names = re.findall(r"`((?:\w+/)+\w+\.(?:py|c|h|inc))`", prose(page))
    missing = [name for name in names if not any(source.endswith(f"/{name}") for source in sources)]
    assert [name for name in missing if not (ROOT / name).exists()] == []
