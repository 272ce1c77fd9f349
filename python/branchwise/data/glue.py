"""The nine tasks of the GLUE benchmark: their TSV files, and their examples as BERT's inputs."""

from __future__ import annotations

import codecs
import dataclasses
import itertools
import math
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from branchwise.data.dataset import Dataset
from branchwise.nn import checks
from branchwise.nn.types import Array

__all__ = ["convert_examples_to_features", "read"]

_NO_LABEL = -1
_TOP_SCORE = 5
_MOST_TITLE_LINES = 20
_QUOTED = re.compile(r'"(?:[^"]|"")*"')

_Row = tuple[int, list[str]]  # A line's number, and its cells.


@dataclasses.dataclass(frozen=True)
class _Task:
    texts: dict[str, str]  # Each text's key in an example, and its column's name in a file.
    label: str = "label"
    classes: tuple[str, ...] = ("0", "1")  # There are none for a score.
    implied_header: tuple[str, ...] = ()


_PAIR = {"sentence1": "sentence1", "sentence2": "sentence2"}
_ENTAILMENT = ("entailment", "not_entailment")
_TASKS = {
    "cola": _Task({"sentence": "sentence"}, implied_header=("source", "label", "mark", "sentence")),
    "sst-2": _Task({"sentence": "sentence"}),
    "mrpc": _Task({"sentence1": "#1 String", "sentence2": "#2 String"}, "Quality"),
    "sts-b": _Task(_PAIR, "score", ()),
    "qqp": _Task({"question1": "question1", "question2": "question2"}, "is_duplicate"),
    "mnli": _Task(
        {"premise": "sentence1", "hypothesis": "sentence2"},
        "gold_label",
        ("entailment", "neutral", "contradiction"),
    ),
    "qnli": _Task({"question": "question", "sentence": "sentence"}, classes=_ENTAILMENT),
    "rte": _Task(_PAIR, classes=_ENTAILMENT),
    "wnli": _Task(_PAIR),
}


def _simplified(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _find_task(name: str) -> _Task:
    for key, task in _TASKS.items():
        if _simplified(key) == _simplified(str(name)):
            return task
    raise ValueError(f"unknown task {name!r}: the names are {', '.join(_TASKS)}")


def _rows(path: Path, encoding: str | None) -> Iterator[_Row]:
    """Yield the lines that are not blank. A quote never joins lines or cells: GLUE has unbalanced ones."""
    if encoding is None:
        with path.open("rb") as start:
            encoding = "utf-16" if start.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else "utf-8"
    with path.open(encoding=encoding, errors="surrogateescape") as file:
        for number, line in enumerate(file, 1):
            if not line.isascii() and re.search("[\udc80-\udcff]", line):
                raise ValueError(
                    f"{path}, line {number}: this is not {encoding}. Give the file's `encoding=`."
                )
            cells = line.lstrip("\ufeff").rstrip("\n").split("\t")
            if any(cell.strip() not in ("", '""') for cell in cells):
                yield number, cells


def _split_header(path: Path, task: _Task, rows: Iterator[_Row]) -> tuple[list[str], Iterator[_Row]]:
    """Return the simplified names of the columns, and the rows below them."""
    wanted = {_simplified(name) for name in task.texts.values()}
    top = list(itertools.islice(rows, _MOST_TITLE_LINES))
    for place, (number, cells) in enumerate(top):
        names = [_simplified(cell) for cell in cells]
        while names and not names[-1]:
            names.pop()
        if not wanted <= set(names):
            continue
        if _simplified(task.label) not in names and names[0] not in ("index", "id", "idx"):
            raise ValueError(
                f"{path}, line {number}: the header has no column {task.label!r}, and does not start with "
                "'index' as a test file's does"
            )
        for name in (*task.texts.values(), task.label):
            if names.count(_simplified(name)) > 1:
                raise ValueError(f"{path}, line {number}: the header has two columns {name!r}")
        return names, itertools.chain(top[place + 1 :], rows)
    if task.implied_header:
        top = list(itertools.dropwhile(lambda row: not "".join(row[1][1:]).strip(), top))
        if top:
            return list(task.implied_header), itertools.chain(top, rows)
    columns = " and ".join(map(repr, task.texts.values()))
    raise ValueError(f"{path} has no tab-separated header with {columns}. Is it a file of this task?")


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _label(task: _Task, cell: str) -> np.float32 | np.int64:
    text = cell.strip().strip('"').casefold()
    if not task.classes:
        if 0 <= _number(text) <= _TOP_SCORE:
            return np.float32(text)
        raise ValueError(f"the score must be a number from 0 to {_TOP_SCORE}, not {cell!r}")
    for position, name in enumerate(task.classes):
        if text == name or _number(text) == _number(name):
            return np.int64(position)
    raise ValueError(f"the label must be one of {', '.join(task.classes)}, not {cell!r}")


def _example(task: _Task, header: list[str], places: dict[str, int], cells: list[str]) -> dict[str, Any]:
    if len(cells) < len(header) or any(cell.strip(' "') for cell in cells[len(header) :]):
        raise ValueError(f"expected {len(header)} tab-separated columns, but found {len(cells)}")
    example: dict[str, Any] = {key: cells[places[key]].strip() for key in task.texts}
    if "label" in places:
        example["label"] = _label(task, cells[places["label"]])
    else:
        example["label"] = np.int64(_NO_LABEL) if task.classes else np.float32(_NO_LABEL)
    return example


def _undo_quoting(examples: list[dict[str, Any]], task: _Task) -> None:
    """Remove a spreadsheet's quotes, which are told from the text's own by being well formed throughout."""
    quoted = [(example, key) for example in examples for key in task.texts if '"' in example[key]]
    if all(_QUOTED.fullmatch(example[key]) for example, key in quoted):
        for example, key in quoted:
            example[key] = example[key][1:-1].replace('""', '"').strip()


def read(path: str | os.PathLike[str], task: str, encoding: str | None = None) -> Dataset:
    """Check a whole TSV file, and return its examples: dicts of the task's texts, `label` and `idx`.

    `task` is cola, sst-2, mrpc, sts-b, qqp, mnli, qnli, rte or wnli. A test file's labels are -1. A bad row
    is a `ValueError` that gives the file and the line. `encoding` is UTF-8, or what a byte-order mark says.
    """
    layout, path = _find_task(task), Path(path)
    header, rows = _split_header(path, layout, _rows(path, encoding))
    columns = {key: _simplified(name) for key, name in (layout.texts | {"label": layout.label}).items()}
    places = {key: header.index(name) for key, name in columns.items() if name in header}
    examples: list[dict[str, Any]] = []
    for number, cells in rows:
        try:
            examples.append(_example(layout, header, places, cells) | {"idx": np.int64(len(examples))})
        except ValueError as error:
            raise ValueError(f"{path}, line {number}: {error}") from None
    _undo_quoting(examples, layout)
    return Dataset.from_sequence(examples)


def _configured(tokenizer: Any, max_length: int, is_pair: bool, padding: bool) -> Any:
    """Return a copy of the tokenizer that truncates and pads. The caller's keeps its settings."""
    tokenizer = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(tokenizer, "to_str"):
        raise TypeError(f"tokenizer must be a tokenizers.Tokenizer, not a {type(tokenizer).__name__}")
    from tokenizers import Tokenizer

    own = Tokenizer.from_str(tokenizer.to_str())
    special = own.num_special_tokens_to_add(is_pair)
    if checks.positive_integer(max_length, "max_length") <= special:
        raise ValueError(f"max_length={max_length} leaves no room beside the {special} special tokens")
    own.enable_truncation(max_length)
    usual_ids = (own.token_to_id(token) for token in ("[PAD]", "<pad>"))
    pad_id = own.padding["pad_id"] if own.padding else next((id_ for id_ in usual_ids if id_ is not None), 0)
    own.no_padding()
    if padding:
        own.enable_padding(length=max_length, pad_id=pad_id)
    return own


def _is_padded(padding: object) -> bool:
    if padding not in (True, "max_length", False, None, "do_not_pad"):
        raise ValueError(
            f"padding must be True, 'max_length', False or 'do_not_pad', not {padding!r}. To pad each batch "
            "to its longest row, pass False and use `padded_batch`."
        )
    return padding in (True, "max_length")


def _field(example: object, key: str, task: str) -> Any:
    """Return one value, also from the vector of one that `parse_example` makes of it."""
    if not isinstance(example, Mapping) or key not in example:
        raise ValueError(f"an example of {task} must be a dict with the key {key!r}, not {example!r:.80}")
    value = example[key]
    if isinstance(value, np.ndarray):
        if value.size != 1:
            raise ValueError(f"{key!r} has {value.size} values: convert the examples before `batch`")
        value = value.item()
    return value.decode() if isinstance(value, bytes) else value


def convert_examples_to_features(
    dataset: Dataset, tokenizer: Any, max_length: int, task: str, *, padding: bool | str = True
) -> Dataset:
    """Return `(inputs, label)` for each example, lazily and with the same count.

    The inputs are `input_ids`, `attention_mask` and `token_type_ids`: int32 vectors of `max_length`, or
    with `padding=False` or `"do_not_pad"` of at most that, for `padded_batch`.
    """
    layout = _find_task(task)
    if not isinstance(dataset, Dataset):
        raise TypeError(f"expected a Dataset, not a {type(dataset).__name__}: use Dataset.from_sequence")
    encoder = _configured(tokenizer, max_length, len(layout.texts) == 2, _is_padded(padding))

    def convert(example: object) -> tuple[dict[str, Array], np.float32 | np.int64]:
        encoding = encoder.encode(*(_field(example, key, task) for key in layout.texts))
        inputs = {
            "input_ids": np.array(encoding.ids, np.int32),
            "attention_mask": np.array(encoding.attention_mask, np.int32),
            "token_type_ids": np.array(encoding.type_ids, np.int32),
        }
        return inputs, _numbered(layout, _field(example, "label", task))

    return dataset.map(convert)


def _numbered(task: _Task, label: Any) -> np.float32 | np.int64:
    if isinstance(label, str):
        return _label(task, label)
    if not task.classes:
        return np.float32(label)
    if label not in range(_NO_LABEL, len(task.classes)):
        raise ValueError(f"the label must be a whole number below {len(task.classes)}, not {label}")
    return np.int64(label)
