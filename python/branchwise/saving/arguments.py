"""The arguments of a loaded graph whose classes stayed behind: records, and objects that were fixed."""

from __future__ import annotations

from typing import Any, NamedTuple

from branchwise._engine import Pattern
from branchwise.base.errors import FeedError
from branchwise.core import structures
from branchwise.saving import fingerprints

# The class of each named tuple or dataclass that was traced, by its place among the arguments.
Records = dict[str, str]


class FixedObject(NamedTuple):
    """The test for an object that is built into a saved graph. `...` stands for that object."""

    name: str
    description: str = "object"
    fingerprint: str | None = None

    def __call__(self, value: object) -> bool:
        """Accept an object in the same state, and raise for any other."""
        if value is ... or (self.fingerprint and fingerprints.of(value) == self.fingerprint):
            return True
        problem = "differs from" if self.fingerprint else "cannot be compared with"
        raise FeedError(
            f"input '{self.name}' {problem} the {self.description} that is built into this saved graph.\n"
            "To use that one, leave the input out or pass `...`. For another, trace and save it again."
        )

    def __str__(self) -> str:
        return f"the saved {self.description}"


def record_name(kind: type) -> str:
    """Name a record's class, with the fields that its positions stand for."""
    fields = getattr(kind, "_fields", None)
    return f"{kind.__name__}({', '.join(fields)})" if fields else kind.__name__


def as_plain(value: object, pattern: Pattern, name: str, records: Records) -> Any:
    """Return an argument with its records as the tuples and dicts that the saved pattern matches."""
    if pattern[0] == "keep":
        return as_plain(value, pattern[2], name, records)
    if pattern[0] not in ("sequence", "dict"):
        return value
    is_dataclass = structures.is_dataclass_instance(value)
    if is_dataclass or structures.is_namedtuple(value):
        given = record_name(type(value))
        if records.get(name, given) != given:
            raise FeedError(f"input '{name}' is a {given}, but the graph was saved for a {records[name]}")
    if is_dataclass:
        value = structures.attributes_of(value)
    if pattern[0] == "dict" and isinstance(value, dict):
        children = dict(zip(pattern[2], pattern[3], strict=True))
        return {
            key: as_plain(item, children.get(key, ("any",)), f"{name}[{key!r}]", records)
            for key, item in value.items()
        }
    if pattern[0] == "sequence" and isinstance(value, pattern[1]) and len(value) == len(pattern[2]):
        pairs = enumerate(zip(value, pattern[2], strict=True))
        return pattern[1](as_plain(item, child, f"{name}[{at}]", records) for at, (item, child) in pairs)
    return value
