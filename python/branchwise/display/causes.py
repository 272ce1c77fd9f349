"""The loop compiler's reasons, in the user's terms: what stands in the way, and what to change."""

from __future__ import annotations

from typing import NamedTuple

from branchwise.base import listing
from branchwise.base.listing import Node


class Words(NamedTuple):
    """Both parts may name `{line}` and `{op}`, which are to blame, and `{scalar}` or `{array}`."""

    problem: str
    advice: str = ""


_BY_REASON = {
    "no_memory": Words("memory ran out"),
    "long_graph": Words(
        "the graph is too long to compile whole", "Let long loops stay loops, or split the function."
    ),
    "long_body": Words(
        "its body is too long or too deep, or uses too many arrays", "Split it into several loops."
    ),
    "only_raises": Words("it runs only on the way to an error"),
    "brief": Words("it is short, and the loop around it is not compiled as a whole"),
    "op": Words(
        "the loop compiler does not take the `{op}` of {line}",
        "If its arrays are small, write it with indices, or move it out of the loop.",
    ),
    "list": Words("{line} uses a list", "Make an array before the loop, and index that."),
    "large_array": Words("{line} works on whole arrays"),
    "changing_shape": Words(
        "{array} is made anew at {line}, and its shape is not fixed",
        "Make it once, and write into it with `[:] =`.",
    ),
    "unknown_array": Words(
        "{array} is not always the same array at {line}, as after a swap",
        "If the passes are short, keep both in one array, and alternate its first index.",
    ),
    "uncounted": Words(
        "the number of its passes is not known when it starts", "Write it as a `for` over a `range`."
    ),
    "exits": Words("it may end early", "If that saves little, let it run to its end."),
    "carried": Words(
        "{scalar} is carried from pass to pass",
        "If it is a sum or an extreme, store the terms in an array, and reduce that after the loop.",
    ),
    "ordered": Words("the compiled function at {line} must be called in order, on one thread"),
    "dependence": Words(
        "{line} writes elements of {array} that another pass may use",
        "If it can, let each pass write only at its own index, to an array that the others do not read.",
    ),
    "few_turns": Words("it has too few passes"),
    "much_scratch": Words("each pass makes too many temporary arrays", "Write them with indices."),
    "no_vector_code": Words("the `{op}` of {line} has no vector form"),
    "early_write": Words(
        "{line} writes to {array} before a step that may raise", "Work in variables, and write them last."
    ),
    "strided": Words(
        "neighbouring passes use elements of {array} that are far apart, at {line}",
        "Lay the array out so that this loop runs along its last axis.",
    ),
    "scattered": Words("{line} indexes {array} at positions that follow no simple pattern"),
    "divergent": Words("its passes take different ways at {line}"),
    "little_gain": Words("that would gain too little"),
    "little_work": Words("it is too little work"),
    "unplanned": Words("the data decide its length, which is taken to be short"),
    "no_undo": Words(
        "it may raise after writes to the caller's arrays, which could not be undone",
        "Write to new arrays, and return them.",
    ),
    "in_lanes": Words("it is inside the vectorised loop of {line}"),
    "in_tail": Words("it is in the part of the loop of {line} that runs pass by pass"),
}
_HOST_CALL = Words("{line} calls Python", "Move that out of the loop.")
_RECURSION = Words("{line} makes a recursive call")
_DRAW = Words(
    "the random draws of {line} come from one stream, in order",
    "Draw arrays before the loop, and index them.",
)
_CONTAINER = Words("{line} uses a set, a dict or a nested list", "Use arrays if you can.")
_ANY_CONTAINER = Words("{line} uses a list, a set or a dict", "Use arrays if you can.")
_TAPE = Words("it uses a list, such as the one in which a gradient keeps the values of each pass")


def is_for_containers(node: Node) -> bool:
    """Whether an op serves sets, dicts or nested lists."""
    return node.op.startswith(("row_", "table_", "pool_"))


def user_of_lists(loop: Node) -> Node | None:
    """Return the op that best shows the user why a loop holds a list."""
    nodes = [node for node in loop.regions[0].walk() if not node.regions]
    users = (node for node in nodes if any(value.is_list for value in node.inputs))
    return next(filter(is_for_containers, nodes), None) or next(users, None)


def words_for(reason: str, culprit: Node | None, *, has_tapes: bool, has_containers: bool) -> Words:
    """Return the words for a reason of `csrc/loops/causes.h`."""
    op = culprit.op if culprit and reason in ("op", "list", "ordered") else ""
    if op == "callback":
        return _HOST_CALL
    if op in ("call", "function"):
        return _RECURSION
    if op and culprit and is_for_containers(culprit):
        return _CONTAINER
    if reason == "list" and has_tapes and op != "list_append":
        return _TAPE
    if reason == "list" and has_containers:  # The items of those are in lists too.
        return _ANY_CONTAINER
    return _DRAW if op and listing.is_draw(op) else _BY_REASON[reason]
