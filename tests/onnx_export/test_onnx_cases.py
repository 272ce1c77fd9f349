"""Each whole program exports and gives the graph's results, or is refused at its line."""

import copy

import pytest
from onnx_support import assert_agrees, export
from oracle import load_cases

import branchwise as bw

CASES = load_cases()
REFUSED = """
    argument_updated_in_one_branch bandit bisection bouncing_bodies dataclass_in_and_out
    dict_argument_entry_replaced finally_runs_after_early_return game_of_life_until_still gillespie
    heat_equation_with_swapped_buffers insertion_sort_in_place ising_with_the_global_generator
    kalman_filter_with_missing_readings metropolis_hastings minibatch_training_with_early_stopping
    orthogonal_matching_pursuit overlapping_shift particle_filter
    rejection_sampling_with_pythons_generator same_array_passed_twice seeded_generator_advances
    value_read_before_a_write
""".split()


def check(name, folder):
    function, calls = CASES[name]()
    decorated, sessions = bw.function(function), {}
    for call in calls:
        if callable(call):
            call()
            sessions.clear()  # An export holds the captures' values as they were.
            continue
        graph = decorated.trace(*copy.deepcopy(call))
        if graph._traced.program not in sessions:
            sessions[graph._traced.program] = export(graph, folder)
        assert_agrees(sessions[graph._traced.program], graph, *call, tolerance=10)


@pytest.mark.parametrize("name", [name for name in CASES if ".case_" in name])
def test_case_matches_or_is_refused_at_its_line(name, tmp_path):
    file, _, case = name.partition(".case_")
    if case not in REFUSED and file != "recursion":
        check(name, tmp_path)
        return
    with pytest.raises(bw.TraceError, match=rf"{file}\.py:\d+: .* cannot be exported to ONNX"):
        check(name, tmp_path)
