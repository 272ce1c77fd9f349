"""Check many random programs: `python tests/programs/fuzz.py START COUNT [--shrink] [--smooth]`."""

import argparse
import collections
import faulthandler
import signal
import sys
import time

from comparing import Verdict, check, is_suitable
from generator import generate
from program_support import compile_program
from shrinking import shrink

SECONDS_PER_PROGRAM = 5
SECONDS_TO_SHRINK = 10


class _TooSlowError(KeyboardInterrupt):
    """Stops a trace or a running graph as Ctrl-C would."""


def absent_mode(seed):
    return "pad" if seed % 4 == 3 else "omit"


def check_in_time(source, absent, smooth, may_not_end=False):
    def interrupt(*_):
        raise _TooSlowError

    signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, SECONDS_PER_PROGRAM, 0.5)
    try:
        return check(source, absent, smooth, may_not_end=may_not_end)
    except _TooSlowError:
        pass
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    return Verdict("too slow" if is_suitable(compile_program(source), smooth) else "unsuitable")


def report(seed, verdict, options):
    source, absent = generate(seed, options.smooth), absent_mode(seed)
    if options.shrink and verdict.kind != "too slow":
        deadline = time.process_time() + SECONDS_TO_SHRINK

        def still_fails(variant):
            if time.process_time() > deadline:
                return False
            return check_in_time(variant, absent, options.smooth, may_not_end=True).kind == verdict.kind

        source = shrink(source, still_fails)
        verdict = check_in_time(source, absent, options.smooth)
    print(f"--- seed {seed}, absent={absent!r}: {verdict.kind}\n{source}{verdict.detail}\n", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("start", type=int, help="the first seed")
    parser.add_argument("count", type=int, help="how many programs to check")
    parser.add_argument("--shrink", action="store_true", help="shrink the programs that are shown")
    parser.add_argument("--smooth", action="store_true", help="check smooth programs with a scalar result")
    parser.add_argument("--show", type=int, default=1, help="programs to show for each kind of failure")
    options = parser.parse_args()
    faulthandler.enable()
    started = time.process_time()
    passed, failed = collections.Counter(), collections.defaultdict(list)
    for seed in range(options.start, options.start + options.count):
        if sys.stderr.isatty():
            print(seed, end="\r", file=sys.stderr)  # After a crash, this names the program.
        verdict = check_in_time(generate(seed, options.smooth), absent_mode(seed), options.smooth)
        if not verdict.failed:
            passed[f"{verdict.kind} {verdict.detail}"] += 1
            continue
        failed[verdict.kind].append(seed)
        if len(failed[verdict.kind]) <= options.show:
            report(seed, verdict, options)
    for kind, count in passed.most_common():
        print(f"{count:7} {kind}")
    for kind, seeds in failed.items():
        print(f"{len(seeds):7} FAILED {kind}, seeds {seeds[:8]}")
    print(f"{options.count} programs in {time.process_time() - started:.0f} s of processor time")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
