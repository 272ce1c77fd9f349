#!/usr/bin/env bash
# Cross-builds the engine for 64-bit Arm, and runs tests on it under qemu, with an Arm Python and NumPy.
#
#   tools/check_arm.sh              the tests of the kernels and of generated code
#   tools/check_arm.sh ARGUMENT...  the Arm Python, with these arguments
#
# It needs micromamba, pip, and Debian's gcc-aarch64-linux-gnu, libc6-dev-arm64-cross and qemu-user.
# All goes in build/arm, or in the folder that FOLDER names.
set -euo pipefail
cd "$(dirname "$0")/.."

folder=$(realpath --canonicalize-missing "${FOLDER:-build/arm}")
prefix=$folder/python
version=3.13
python=$prefix/bin/emulated-python

install_python() {
    micromamba create --quiet --yes --prefix "$prefix" --platform linux-aarch64 --channel conda-forge "python=$version"
    python3 -m pip install --quiet --no-compile --target "$prefix/lib/python$version/site-packages" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 --python-version $version --only-binary=:all: \
        "$(grep --only-matching 'scipy-openblas32==[0-9.]*' pyproject.toml)" \
        setuptools numpy safetensors tqdm pytest mpmath scipy
    # The engine and the tests look for `cc`, which runs at full speed, outside the emulator.
    mkdir -p "$folder/bin"
    ln -sf "$(command -v aarch64-linux-gnu-gcc)" "$folder/bin/cc"
    # With -0 this script is `sys.executable`, so tests can start other Pythons. The CPU is that of a Graviton 2.
    cat >"$python" <<END
#!/bin/sh
exec $(command -v qemu-aarch64) -cpu neoverse-n1 -L /usr/aarch64-linux-gnu -0 "$python" "$prefix/bin/python$version" "\$@"
END
    chmod +x "$python"
}

[[ -x $python ]] || install_python
export PATH=$folder/bin:$PATH PYTHONPATH=$folder/lib
unset BRANCHWISE_CC OPENBLAS_CORETYPE
CC=cc LDSHARED="cc -shared" BRANCHWISE_WERROR=1 \
    "$python" setup.py --quiet build --build-lib "$folder/lib" --build-temp "$folder/objects"

if (($# == 0)); then
    # The emulator takes many minutes over the largest products.
    set -- -m pytest -q -k "not larger_than_the_caches and not large_products" tests/numpy_api/test_fft.py tests/trace/draws \
        tests/engine/test_{accuracy,compact,complex,convolution,elementwise,fusion,half,linalg,matmul,reductions,shortcuts}.py \
        tests/codegen/test_{bits,dtypes,integer_loops,loop_nests,loop_products,nest_corners,random_nests}.py
fi
exec "$python" "$@"
