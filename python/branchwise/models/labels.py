"""Keeps a config's `num_labels`, `id2label` and `label2id` in step."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from branchwise.models import sources
from branchwise.nn import checks

_MOST_UNNAMED = 1 << 22  # Each gets a name, in two dicts.


def completed(
    num_labels: int | None, id2label: Mapping[int, str] | None, label2id: Mapping[str, int] | None
) -> dict[str, object]:
    """Return all three settings from those that are given, or nothing if none is.

    `dataclasses.replace` hands on the old dict beside a new one. So default names give way to others, and
    any other contradiction is an error.
    """
    if num_labels is not None:
        num_labels = checks.positive_integer(num_labels, "num_labels")
    if not isinstance(label2id, Mapping | None):
        raise ValueError(f"label2id must map names to integers, not be {label2id!r}")
    if contradict(id2label, label2id):
        if are_defaults(label2id or ()):
            label2id = None
        elif id2label and are_defaults(id2label.values()) and len(id2label) == len(label2id or ()):
            id2label = None
        else:
            raise ValueError(
                f"id2label is {id2label!r:.80}, but label2id is {label2id!r:.80}. Give None for one of them, "
                "and it follows the other."
            )
    if id2label is None and label2id is not None and num_labels in (None, len(label2id)):
        id2label = {number: name for name, number in label2id.items()}
    if id2label is None:
        if num_labels is None:
            return {}
        if num_labels > _MOST_UNNAMED:
            raise ValueError(f"num_labels may be at most {_MOST_UNNAMED}, and is {num_labels}")
        id2label = {number: f"LABEL_{number}" for number in range(num_labels)}
    if not isinstance(id2label, Mapping) or not all(str(key).lstrip("-").isdecimal() for key in id2label):
        raise ValueError(f"id2label must map integers to names, not be {id2label!r}")
    names = {int(key): str(name) for key, name in id2label.items()}  # JSON's keys are strings.
    if num_labels not in (None, len(names)):
        raise ValueError(f"num_labels is {num_labels}, but id2label has {len(names)} labels")
    numbers = inverse(names) if label2id is None else {str(name): _plain(n) for name, n in label2id.items()}
    return {"num_labels": len(names), "id2label": names, "label2id": numbers}


def _plain(number: Any) -> Any:
    return int(number) if str(number).lstrip("-").isdecimal() else number


def inverse(id2label: Mapping[int, str]) -> dict[str, int]:
    """Return the number of each name."""
    return {str(name): int(number) for number, name in id2label.items()}


def are_defaults(names: Iterable[object]) -> bool:
    """Whether nobody has named these labels."""
    return all(re.fullmatch(r"LABEL_\d+", str(name)) for name in names)


def contradict(id2label: object, label2id: object) -> bool:
    """Whether a label's name does not lead back to it. Labels may share a name, and have several."""
    if not isinstance(id2label, Mapping) or not isinstance(label2id, Mapping):
        return False
    names = {str(number): str(name) for number, name in id2label.items()}
    numbers = {str(name): str(number) for name, number in label2id.items()}
    return any(names.get(numbers.get(name, "")) != name for name in names.values())


def changed(settings: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return the settings without the stored ones that the caller's changes to the labels make stale."""
    names, count = settings.get("id2label"), changes.get("num_labels")
    stale: set[str] = set()
    if names is not None and (count is None or "id2label" in changes):
        stale.add("num_labels")
    if "id2label" in changes:
        stale.add("label2id")
    elif count is not None and count != len(names or ()):
        stale |= {"id2label", "label2id"}
    elif contradict(names, numbers := settings.get("label2id")):
        stale.add("id2label" if "label2id" in changes else "label2id")
        if "label2id" not in changes and not are_defaults(numbers or ()):
            sources.warn("config.json has a label2id that contradicts its id2label, which takes its place")
    return {name: value for name, value in settings.items() if name in changes or name not in stale}
