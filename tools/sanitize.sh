#!/usr/bin/env bash
# Builds the engine with sanitizers, under build/sanitize, and runs tests on it. See docs/internals/safety.md.
#
#   tools/sanitize.sh                      every check
#   tools/sanitize.sh --quick              the part that CI runs
#   tools/sanitize.sh address ARGUMENT...  Python, with these arguments, under AddressSanitizer and UBSan
#   tools/sanitize.sh thread ARGUMENT...   likewise, under ThreadSanitizer
#
# PYTHON names the interpreter, which needs the build's requirements. CC names the compiler, a gcc.
set -euo pipefail
cd "$(dirname "$0")/.."

compiler=${CC:-gcc}
python=$("${PYTHON:-python3}" -c 'import sys; print(sys.executable)')

# Python's -fwrapv would hide signed overflow, and its -DNDEBUG the engine's assertions.
# The code is compiled far more than it is run, and generated code most of all.
common_flags="-Og -g1 -fno-omit-frame-pointer -fno-wrapv -UNDEBUG"
generated_flags="-O0"
declare -A flags=(
    [address]="-fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all --param asan-instrumentation-with-call-threshold=0"
    [thread]="-fsanitize=thread"
)
declare -A runtimes=([address]=libasan.so [thread]=libtsan.so)

# One wrapper compiles the engine and the code that the engine generates. Its flags come last, and so win.
write_compiler() {
    local folder=$1 all_flags="$common_flags ${flags[$2]}"
    grep --quiet --no-messages --fixed-strings -e "$all_flags" "$folder/cc" || rm -rf "$folder"
    mkdir -p "$folder"
    cat >"$folder/cc.$$" <<END
#!/bin/sh
unset LD_PRELOAD
case "\$*" in *" program.c "*) level="$generated_flags" ;; *) level= ;; esac
PATH="$PATH" exec $compiler "\$@" $all_flags \$level
END
    chmod +x "$folder/cc.$$"
    mv "$folder/cc.$$" "$folder/cc"
}

build() {
    local folder=$1
    write_compiler "$@"
    CC=$folder/cc "$python" setup.py build --build-lib "$folder/lib" --build-temp "$folder/objects" \
        >"$folder/log" 2>&1 && return
    cat "$folder/log"
    return 1
}

# Python itself is not sanitized, so the run-time is preloaded; the C++ library too, for its exceptions.
# Nor is NumPy, whose own threads would seem to race.
# Python does not free all at exit, so leaks are left to the tests that count the engine's blocks.
under() {
    local sanitizer=$1 folder=$PWD/build/sanitize/$1
    shift
    build "$folder" "$sanitizer"
    ASAN_OPTIONS="detect_leaks=0:allocator_may_return_null=1:handle_abort=1:${ASAN_OPTIONS:-}" \
        UBSAN_OPTIONS="print_stacktrace=1:${UBSAN_OPTIONS:-}" \
        TSAN_OPTIONS="halt_on_error=1:allocator_may_return_null=1:die_after_fork=0:suppressions=$PWD/tools/sanitize.supp:${TSAN_OPTIONS:-}" \
        LD_PRELOAD="$($compiler -print-file-name="${runtimes[$sanitizer]}") libstdc++.so.6" \
        PYTHONPATH=$folder/lib BRANCHWISE_CC=$folder/cc BRANCHWISE_CACHE=0 \
        OPENBLAS_NUM_THREADS=1 PYTEST_ADDOPTS="--capture=sys ${PYTEST_ADDOPTS:-}" "$python" "$@"
}

# With Python's objects on the C heap, a reference that the binding drops too soon is seen. That is slow.
check_binding() {
    PYTHONMALLOC=malloc under address -m pytest -q tests/engine/test_{builder,dispatcher,feed_casts,patterns,templates}.py
}

case ${1:-} in
address | thread)
    under "$@"
    ;;
--quick)
    check_binding
    under address -m pytest -q tests/engine/test_{in_place,lists,random_graphs,vm}.py \
        tests/safety/test_{failed_allocations,forged_graphs}.py \
        -k "not (always or compiling or saving or tracing) or gradients or (callbacks and tracing)"
    under thread -m pytest -q tests/safety/test_races.py
    ;;
"")
    check_binding
    under address -m pytest -q
    export BRANCHWISE_FUZZ_SCALE=2
    under address -m pytest -q tests/safety
    under thread -m pytest -q tests/safety/test_races.py tests/conditions/test_{interrupts,many_threads,reentry}.py
    ;;
*)
    sed -n '2,9s/^# \?//p' "$0" >&2
    exit 2
    ;;
esac
