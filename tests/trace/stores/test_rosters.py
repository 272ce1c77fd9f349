"""Objects from outside among which a run picks: a model's agents, and the nodes of a tree."""

import collections
import copy
import dataclasses
import random

import numpy as np
import pytest

import branchwise as bw
from branchwise.core import folding
from branchwise.trace.flow import loops, sharing

MANY = sharing.MOST_TOLD_APART + 2
STEPS = 300


class Agent:
    rate = 2

    def __init__(self, number):
        self.wealth, self.height, self.friend = number % 5, number / 2, None
        self.state, self.position = "SI"[number % 2], np.array([number, 1.0])

    def give(self, other):
        if self is not other and self.wealth > 0:
            self.wealth -= 1
            other.wealth += self.rate

    @property
    def is_rich(self):
        return self.wealth > 3

    def __lt__(self, other):
        return self.height < other.height

    def __repr__(self):
        return f"Agent({self.wealth})"


class Donor(Agent):
    def give(self, other):
        super().give(other)
        self.height += 1


class Slotted:
    __slots__ = ("wealth",)

    def __init__(self, number):
        self.wealth = number % 5


@dataclasses.dataclass
class Account:
    wealth: int


def either(number):
    return (Agent, Donor)[number % 2](number)


def pick(agents):
    return agents[np.random.randint(len(agents))]


def trade(agents, steps=STEPS):
    for _ in range(steps):
        a, b = pick(agents), pick(agents)
        if a.wealth > 0 and a != b:
            a.wealth -= 1
            b.wealth += 1
    agents[1].wealth += agents[0].wealth
    return agents[1].wealth, a is agents[2]


def call_methods(agents):
    count = 0
    for _ in range(STEPS):
        a = random.choice(agents)
        a.give(random.choice(agents))
        count += a.is_rich + isinstance(a, Donor) + (type(a) is Agent) + (a < agents[7])
    return count


def befriend(agents):
    for _ in range(STEPS):
        a = pick(agents)
        if a.friend is None:
            a.friend = pick(agents)
        elif a.friend.state == "I":
            a.state = "I"
            a.position += a.friend.position / 8
            a.wealth += 0.25


def add_attributes(agents):
    for _ in range(STEPS):
        a = pick(agents)
        a.rate += 1
        a.last = pick(agents).rate
    return sorted(vars(agents[0]))[:2]


def hand_out(agents):
    chosen = []
    for step in range(STEPS):
        a = pick(agents)
        label, twin = f"{a}", a
        a.wealth += 1
        if step % 100 == 0:
            print(label, twin)
            chosen.append(a)
    return chosen, a


def copy_one(agents):
    a = pick(agents)
    a.wealth += 1
    twin = copy.copy(a)
    twin.wealth += 5
    return a.wealth, twin.wealth, a == twin


def miss_an_attribute(agents):
    a = pick(agents)
    a.wealth += 1
    return a.debt


def shown(value, agents):
    """Name an agent by its position, so that a copy would show."""
    if isinstance(value, (list, tuple)):
        return [shown(item, agents) for item in value]
    return next((at for at, agent in enumerate(agents) if agent is value), repr(value))


def outcome(function, agents, capsys):
    np.random.seed(0)
    random.seed(0)
    try:
        result = shown(function(agents), agents)
    except AttributeError as error:
        result = str(error)
    fields = [getattr(agent, "__dict__", None) or {"wealth": agent.wealth} for agent in agents]
    return result, [shown(list(each.items()), agents) for each in fields], capsys.readouterr().out


@pytest.mark.parametrize(
    ("function", "make", "traces"),
    [
        (trade, Slotted, 1),
        (trade, Account, 1),
        (call_methods, either, 1),
        (befriend, Agent, 2),
        (add_attributes, Agent, 2),
        (hand_out, Agent, 1),
        (copy_one, Account, 1),
        (miss_an_attribute, Agent, 1),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_picked_agents_change_as_in_python(function, make, traces, capsys):
    decorated = bw.function(function)
    mine, theirs = ([make(number) for number in range(MANY)] for _ in range(2))
    for _ in range(traces + (traces == 1)):
        assert outcome(decorated, mine, capsys) == outcome(function, theirs, capsys)
    assert decorated.trace_count == traces


def count_ops(function, *args):
    return sum(bw.function(function).trace(*args).ops().values())


def test_the_graph_does_not_grow_with_the_agents():
    few, many = ([Slotted(number) for number in range(size)] for size in (MANY, 10 * MANY))
    assert count_ops(trade, few) == count_ops(trade, many)


def test_a_long_loop_that_picks_among_a_few_is_not_unrolled(capsys):
    mine, theirs = ([Slotted(number) for number in range(3)] for _ in range(2))
    decorated = bw.function(trade)
    assert outcome(decorated, mine, capsys) == outcome(trade, theirs, capsys)
    assert sum(decorated.trace(mine).ops().values()) < STEPS


def test_a_change_between_calls_is_seen(capsys):
    decorated = bw.function(trade)
    mine, theirs = ([Slotted(number) for number in range(MANY)] for _ in range(2))
    for wealth in (100, 0.5):
        assert outcome(decorated, mine, capsys) == outcome(trade, theirs, capsys)
        mine[3].wealth = theirs[3].wealth = wealth
    assert outcome(decorated, mine, capsys) == outcome(trade, theirs, capsys)


def test_a_callback_that_changes_a_member_is_refused():
    agents = [Slotted(number) for number in range(MANY)]

    def tax():
        agents[0].wealth = -1

    def step():
        pick(agents).wealth += 1
        bw.callback(tax, None)
        return pick(agents).wealth

    with pytest.raises(bw.TraceError, match=r"the callback at .* has changed"):
        bw.function(step)()


class Node:
    def __init__(self, key, left, right):
        self.key, self.left, self.right = key, left, right


class SizedNode(Node):
    """Its special method keeps it out of a roster."""

    def __len__(self):
        return 1


DataNode = dataclasses.make_dataclass(
    "DataNode", ["key", "left", "right"], namespace={"__module__": __name__}
)
TupleNode = collections.namedtuple("TupleNode", "key left right")


def tree(kind, start, stop):
    middle = (start + stop) // 2
    return kind(middle, tree(kind, start, middle), tree(kind, middle + 1, stop)) if start < stop else None


def preorder(node):
    keys, stack = [], Node(node, None, None)
    while stack is not None:
        node, stack = stack.key, stack.left
        keys.append(node.key)
        if node.right is not None:
            stack = Node(node.right, stack, None)
        if node.left is not None:
            stack = Node(node.left, stack, None)
    return keys


def find(node, key):
    while node is not None and node.key != key:
        node = node.left if key < node.key else node.right
    return node


@pytest.mark.parametrize("kind", [Node, DataNode, SizedNode, TupleNode])
def test_a_long_walk_with_a_linked_stack_ends(kind, monkeypatch):
    monkeypatch.setattr(folding, "BUDGET", 200)
    monkeypatch.setattr(folding, "ROLLING", 3000)
    root = tree(kind, 0, 60)
    assert bw.function(preorder)(root) == preorder(root)


def test_a_search_of_a_tree_or_a_chain_is_one_loop():
    chain = None
    for key in range(99, -1, -1):
        chain = Node(key, None, chain)
    for root in (tree(Node, 0, 100), chain):
        decorated = bw.function(find, absent="omit")
        for key in np.array([0, 37, 99]):
            assert decorated(root, key) is find(root, key)
        assert decorated(root, np.int64(100)) is None
        assert sum(decorated.trace(root, key).ops().values()) < 60


def test_too_many_objects_without_a_roster_are_refused(monkeypatch):
    monkeypatch.setattr(sharing, "MOST_OPTIONS", MANY)
    with pytest.raises(bw.TraceError, match=r"test_rosters\.py:\d+: .* more than 34 objects"):
        bw.function(find)(tree(SizedNode, 0, 200), np.int64(3))


def test_a_class_that_gains_a_truth_value_is_traced_again(monkeypatch):
    def count(agents):
        return sum(1 if agents[np.random.randint(len(agents))] else 0 for _ in range(STEPS))

    agents, decorated = [Agent(number) for number in range(MANY)], bw.function(count)
    assert decorated(agents) == STEPS
    monkeypatch.setattr(Agent, "__bool__", lambda _: False, raising=False)
    assert decorated(agents[:3]) == decorated(agents) == 0


def test_a_loop_that_can_be_no_op_is_refused_once_unrolling_proves_hopeless(monkeypatch):
    def count_picks(agents):
        counts = {}
        for _ in range(10 * STEPS):
            agent = agents[np.random.randint(len(agents))]
            counts[agent] = counts.get(agent, 0) + 1
        return max(counts.values())

    monkeypatch.setattr(loops, "ROLLING", 2000)
    with pytest.raises(bw.TraceError, match="order of this dict's keys"):
        bw.function(count_picks)([Agent(number) for number in range(17)])
