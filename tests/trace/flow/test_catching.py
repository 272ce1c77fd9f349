"""An `except` catches what is raised under a run-time test."""

import math

import numpy as np
import pytest
from oracle import check

ARRAYS = [np.array(row, float) for row in ([1, -2, 3, 0.5], [-1, 2, 0.25, -4], [2, 2, 7, 1], [0, 0, 0, 0])]
PROGRAMS = []
program = PROGRAMS.append


def checked(v):
    if v <= 0:
        raise ValueError(f"bad {v}")
    return np.log(v)


@program
def writes_before_each_raise_stay(x):
    y = x.copy()
    done = []
    try:
        y[0] = checked(x[0])
        done.append(0)
        y[1] = checked(x[1])
        done.append(1)
    except ValueError as e:
        return (y, done, str(e))
    else:
        y *= 2
    finally:
        y[3] = 9
    return (y, done, "ok")


@program
def a_try_in_a_run_time_loop(x):
    total = 0.0
    skipped = 0
    while np.abs(x).max() > 0.5:
        x = x / 2
        try:
            total += checked(x[0] + x[1])
        except ValueError:
            skipped += 1
            continue
        total += 1
    return (total, skipped)


@program
def a_loop_in_a_try(x):
    total = 0.0
    try:
        for v in x:
            total += checked(v)
    except ValueError:
        total -= 100
    return total


@program
def nested_tries_and_tests(x):
    try:
        try:
            if x[2] > 1:
                if x[1] < 0:
                    raise KeyError("k")
                y = checked(x[0] - 1.5)
            else:
                y = x[0]
        except KeyError:
            y = checked(x[3])
        z = checked(y + 1)
    except ValueError:
        z = np.float64(-7)
    return z


@program
def other_errors_pass(x):
    try:
        if x[0] == 0:
            raise KeyError("through")
        y = x if x[1] > 0 else -x
        assert y[0] > 0
        return y
    except AssertionError:
        return x * 0


@program
def a_math_domain_error(x):
    try:
        return math.sqrt(x[0])
    except ValueError:
        return -1.0


@program
def a_missing_key(x):
    try:
        return {1: 10, 2: 20}[int(x[0])]
    except KeyError as e:
        print("missing", e)
        return 0


@program
def an_attribute_of_none(x):
    best = x if x[0] > 0 else None
    try:
        return best.sum()
    except AttributeError:
        return np.float64(0)


@program
def raised_again(x):
    try:
        return checked(x[0])
    except ValueError:
        if x[1] > 0:
            raise
        return x[0]


@program
def under_a_test(x):
    if x[0] > 0:
        try:
            y = checked(x[1])
        except Exception:
            y = x[0]
        x += y
    return x


@program
def one_flag_tested_twice(x):
    bad = x[0] > 0
    try:
        if bad:
            x = x * 2
        if bad:
            raise ValueError
    except ValueError:
        x = x + 1
    return x


@program
def retried(x):
    for scale in (1, -1, 0):
        try:
            y = checked(x[0] * scale)
            break
        except ValueError:
            pass
    else:
        raise RuntimeError("no luck")
    return y


@program
def an_exhausted_iterator(x):
    try:
        return next(v for v in x.tolist() if v > 1)
    except StopIteration:
        return 0.0


@program
def raised_as_another_type(x):
    try:
        if x[0] < 0:
            raise KeyError("a")
    except KeyError as e:
        raise RuntimeError("b") from e
    return x


@program
def an_error_of_a_run_time_loop(x):
    try:
        while np.abs(x).sum() < 40:
            x = x * 2 + 1
            if x[0] > 9:
                raise ValueError(f"{x[0]} is too large")
            x[1] += 1
    except ValueError as error:
        return x, str(error)
    return -x, "ok"


@program
def an_error_after_an_effect(x):
    try:
        print(x)
        y = checked(x[1]) + checked(x[0])
        print(y > 0)
    except ValueError:
        y = x[2]
    finally:
        x[3] = 0
    return y


@program
def an_error_that_passes_an_inner_try(x):
    total = 0.0
    try:
        for v in x:
            x[3] += 1
            try:
                if v > 5:
                    raise KeyError(v)
                total += checked(v)
            except ValueError:
                continue
            finally:
                total += 10
    except KeyError:
        total = -total
    return total


@program
def an_index_out_of_bounds(x):
    try:
        return x[int(x[2])]
    except IndexError:
        return x[0] * 100


@program
def a_write_out_of_bounds(x):
    y = np.zeros((2, 2))
    try:
        y[1, int(x[0])] = x[1]
    except IndexError:
        y -= 1
    return y


@program
def a_division_by_zero(x):
    try:
        return 7 // int(x[0]) + 1 / float(x[3])
    except ZeroDivisionError as error:
        print(error)
        return 0.0


@program
def finally_after_a_failing_index(x):
    total = 0.0
    try:
        for step in range(int(abs(x[0])) + 1):
            total += x[int(x[2]) + step] / (1 / float(x[1]))
        return total
    finally:
        x[0] = total + 1


@pytest.mark.parametrize("function", PROGRAMS)
def test_program_matches_from_one_graph(function):
    assert check(function, *((x,) for x in ARRAYS)).trace_count == 1
