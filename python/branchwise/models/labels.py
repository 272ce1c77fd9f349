"""Keeps a config's `num_labels`, `id2label` and `label2id` in step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from branchwise.nn import checks

_MOST_UNNAMED = 1 << 22  # Each gets a name, in two dicts.


def completed(
    num_labels: int | None, id2label: Mapping[int, str] | None, label2id: Mapping[str, int] | None
) -> dict[str, object]:
    """Return all three settings from those that are given, or nothing if none is."""
    if num_labels is not None:
        num_labels = checks.positive_integer(num_labels, "num_labels")
    if not isinstance(label2id, Mapping | None):
        raise ValueError(f"label2id must map names to integers, not be {label2id!r}")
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
    names = {int(key): name for key, name in id2label.items()}  # JSON's keys are strings.
    if num_labels not in (None, len(names)):
        raise ValueError(f"num_labels is {num_labels}, but id2label has {len(names)} labels")
    numbers = {name: number for number, name in names.items()} if label2id is None else dict(label2id)
    return {"num_labels": len(names), "id2label": names, "label2id": numbers}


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
    return {name: value for name, value in settings.items() if name in changes or name not in stale}
