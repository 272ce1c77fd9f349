"""Traces both sides of a run-time test, and joins what they wrote."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from branchwise._engine import Region, Value
from branchwise.trace import catching, exceptions, filtering, flags, forms, landing, leaves, places
from branchwise.trace.context import Flag, Trace, Unreachable, refuse, require_stack
from branchwise.trace.forms import Mode
from branchwise.trace.joiner import Joiner
from branchwise.trace.journal import Level, Place
from branchwise.trace.places import Items
from branchwise.trace.symbolic import ABSENT, DEAD, Choice, Mismatch, Return

MAX_NESTING = 500


@contextlib.contextmanager
def inside(trace: Trace, region: Region) -> Iterator[Level]:
    """Emit into a region, and undo every write on the way out."""
    if len(trace.region_starts) >= MAX_NESTING:
        raise refuse(
            f"run-time branches and loops are nested more than {MAX_NESTING} deep here.",
            "Use a loop, or index a table with the value that you test.",
        )
    require_stack(len(trace.region_starts))
    trace.builder.enter(region)
    level = trace.journal.open(trace.tick())
    trace.region_starts.append(level.start)
    try:
        yield level
    finally:
        trace.region_starts.pop()
        trace.journal.roll_back()
        trace.builder.leave()


def is_unchanged(old: Any, new: Any) -> bool:
    if type(old) is not Items:
        return old is new
    keys_match = old.keys == new.keys and old.ranks is new.ranks
    return keys_match and len(old) == len(new) and all(a is b for a, b in zip(old, new, strict=True))


def changes(level: Level) -> dict[Hashable, tuple[Place, Any]]:
    """Return the places that now differ from when the level opened, with their new values."""
    now = ((key, place, old, place.get()) for key, (place, old) in level.old.items())
    return {key: (place, new) for key, place, old, new in now if not is_unchanged(old, new)}


class Side:
    """One side of a `cond`."""

    def __init__(self, trace: Trace) -> None:
        self.region = trace.builder.new_region()
        self.result: Any = DEAD
        self.raises = True
        self.writes: dict[Hashable, tuple[Place, Any]] = {}

    @contextlib.contextmanager
    def entered(self, trace: Trace, test: Value, outcome: bool) -> Iterator[Level]:
        with inside(trace, self.region) as level:
            flags.assume(trace, test, outcome)
            yield level
            self.path = trace.journal.path

    def finish(self, result: Any, level: Level) -> None:
        self.result, self.raises, self.writes = result, False, changes(level)

    @classmethod
    def traced(cls, trace: Trace, test: Value, outcome: bool, thunk: Callable[[], Any]) -> Side:
        side = cls(trace)
        with side.entered(trace, test, outcome) as level, exceptions.deferring(trace):
            if trace.landings:
                side.finish(landing.scope(trace, lambda: places.run_block(trace, thunk), defers=True), level)
            else:
                side.finish(places.run_block(trace, thunk), level)
        return side

    def value_of(self, place: Place) -> Any:
        if self.raises or (type(self.result) is Return and place.key in self.result.frame):
            return DEAD
        return self.writes[place.key][1] if place.key in self.writes else place.get()

    def flatten(self, trace: Trace, joined: Sequence[forms.Form | None], values: Sequence[Any]) -> Any:
        flattener = leaves.Flattener(trace)
        with inside(trace, self.region):
            for place, value in self.writes.values():
                if type(value) is not Items:
                    trace.journal.write(place, value)
            for form, value in zip(joined, values, strict=True):
                flattener.add(form, value)
        return flattener


def cond(
    trace: Trace,
    test: Flag,
    if_true: Callable[[], Any],
    if_false: Callable[[], Any],
    mode: Mode = Mode.STRICT,
    name: str = "the result",
) -> Any:
    """Return `if_true() if test else if_false()`."""
    if not isinstance(test, bool):
        trace.loop_log.note_test(test, trace.site, trace.unrolled_trips)
    if trace.catchers:
        return catching.cond(
            trace, test, lambda settled: _cond(trace, settled, if_true, if_false, mode, name)
        )
    return _cond(trace, test, if_true, if_false, mode, name)


def _cond(
    trace: Trace, test: Flag, if_true: Callable[[], Any], if_false: Callable[[], Any], mode: Mode, name: str
) -> Any:
    test = flags.simplify(trace, test)
    if isinstance(test, bool):
        return places.run_block(trace, if_true if test else if_false)
    site, start = trace.site, trace.tick()
    first = Side.traced(trace, test, True, if_true)
    trace.site = site
    if first.raises:  # Whatever runs after this took the other side, which so needs no region.
        trace.stamp().cond(test, first.region, (), trace.builder.new_region(), ())
        flags.assume(trace, test, False)
        return places.run_block(trace, if_false)
    second = Side.traced(trace, test, False, if_false)
    trace.site = site
    result = _join(Joiner(trace, site, start, mode), test, (first, second), name)
    if second.raises:
        flags.assume(trace, test, True)
    if trace.landings:
        landing.resume(trace)
    return result


def join(trace: Trace, start: int, test: Value, sides: tuple[Side, Side]) -> Any:
    """Emit the `cond` of two sides that were traced since `start`, and return its result."""
    return _join(Joiner(trace, trace.site, start, Mode.STRICT), test, sides, "the result")


def _join(joiner: Joiner, test: Value, sides: tuple[Side, Side], name: str) -> Any:
    trace = joiner.trace
    written = [place for place, _ in (sides[0].writes | sides[1].writes).values()]
    pairs = [[side.value_of(place) for side in sides] for place in written]
    prefixes = [_strip_common_prefix(pair) for pair in pairs]
    pairs.append([side.result for side in sides])

    joined: list[forms.Form | None] = []
    for place, (a, b) in zip([*written, None], pairs, strict=True):
        if place is not None:
            require_joinable(trace, place)
        form = joiner.merge(joiner.form_of(a), joiner.form_of(b), place.name if place else name)
        if type(a) is Items and place is not None and forms.is_broken(form):
            form = joiner.merge(joiner.form_of(a), joiner.form_of(b), places.name_of(trace, place))
        joined.append(form)

    flat = [side.flatten(trace, joined, [pair[at] for pair in pairs]) for at, side in enumerate(sides)]
    values = leaves.emit_cond(trace, test, [side.region for side in sides], flat[0].values, flat[1].values)
    sources = list(zip(flat[0].sources, flat[1].sources, strict=True))
    identities = [(tuple(map(id, a)), tuple(map(id, b))) for a, b in sources]
    assembler = leaves.Assembler(trace, values, identities)
    built = [assembler.build(form) for form in joined]
    for side, flattened in zip(sides, flat, strict=True):
        with trace.journal.revisiting(side.path):
            leaves.link(trace, assembler.lives, flattened.sources)

    for form, pair, value in zip(joined, pairs, built, strict=True):
        filtering.note_join(trace, form, pair, value, joiner.mode)
    for place, prefix, value in zip(written, prefixes, built, strict=False):
        if value is not DEAD:
            trace.journal.write(place, Items(prefix + value) if prefix else value)
    return built[-1]


def require_joinable(trace: Trace, place: Place) -> None:
    container = getattr(place, "container", [])
    if not isinstance(container, (list, dict)):
        raise refuse(
            f"the {type(container).__name__} `{places.name_of(trace, place)}` is changed "
            "under a run-time test.",
            "Use a list, or a boolean array for membership.",
        )


def _strip_common_prefix(pair: list[Any]) -> tuple[Any, ...]:
    """Leave out the items that two versions of a list start with, so that appends take linear time."""
    first, second = pair
    if type(first) is not Items or type(second) is not Items or first.keys is not None:
        return ()
    length = min(len(first), len(second))
    common = next((at for at in range(length) if first[at] is not second[at]), length)
    pair[:] = Items(first[common:]), Items(second[common:])
    return first[:common]


def split(trace: Trace, value: Any, action: Callable[[Any], Any], mode: Mode = Mode.EXACT) -> Any:
    """Return `action(value)`, traced once for each thing that `value` may be."""
    value = flags.narrow(trace, value)
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is not Choice:
        return action(value)
    # Absence goes first: it usually raises, and then the rest needs no region.
    options = sorted(value.options, key=lambda option: option[1] is not ABSENT and option[1] is not None)
    return select(trace, options, action, mode)


def select(
    trace: Trace, options: Sequence[tuple[Flag, Any]], action: Callable[[Any], Any], mode: Mode
) -> Any:
    """Apply `action` to the option whose flag holds. The last flag is not consulted."""
    if len(options) == 1:
        return split(trace, options[0][1], action, mode)
    middle = len(options) // 2
    test: Flag = False
    for flag, _ in options[:middle]:
        test = flags.either(trace, test, flag)

    def half(chosen: Sequence[tuple[Flag, Any]]) -> Any:
        if len(chosen) == 1 and not isinstance(chosen[0][0], bool):
            flags.assume(trace, chosen[0][0], True)
        return select(trace, chosen, action, mode)

    return cond(trace, test, lambda: half(options[:middle]), lambda: half(options[middle:]), mode)


def split_all(
    trace: Trace, values: Sequence[Any], action: Callable[..., Any], mode: Mode = Mode.EXACT
) -> Any:
    """Return `action(*values)`, with no `Choice` among them."""
    for position, value in enumerate(values):
        if type(value) in (Choice, Mismatch):
            before, after = values[:position], values[position + 1 :]
            return split(
                trace,
                value,
                lambda option: split_all(trace, (*before, option, *after), action, mode),  # noqa: B023
                mode,
            )
    return action(*values)


def require_present(trace: Trace, value: Any, error: Callable[[], BaseException]) -> Any:
    """Return a variable's or an item's value, raising `error()` wherever it is absent."""
    value = flags.narrow(trace, value)
    if value is ABSENT:
        raise error()
    if value is DEAD:
        raise Unreachable
    if type(value) is Mismatch:
        raise value.error()
    if type(value) is not Choice or (absent := value.flag_of(ABSENT)) is False:
        return value

    def fail() -> None:
        raise error()

    return cond(trace, absent, fail, lambda: leaves.present_part(value))
