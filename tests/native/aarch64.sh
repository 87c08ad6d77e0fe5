#!/bin/sh
# Builds the portable kernels for aarch64 and runs their tests under emulation.
# Needs Debian's gcc-aarch64-linux-gnu and qemu-user, and micromamba for an aarch64 Python.
# Usage: aarch64.sh PYTHON [PYTEST ARGUMENTS]
set -eu
host_python=$1 && shift
build=$PWD/build/aarch64
python="qemu-aarch64 -L /usr/aarch64-linux-gnu $build/python/bin/python3.11"

if [ ! -d "$build/packages" ]; then
    micromamba create --yes --quiet --channel conda-forge --platform linux-aarch64 --prefix "$build/python" \
        python=3.11
    $host_python -m pip install --quiet --target "$build/packages" --python-version 3.11 --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        cffi filelock graphviz 'ml-dtypes!=0.7.0' numpy pytest PyYAML setuptools
fi

export PYTHONPATH="$build/packages" CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared"
CFLAGS=-Werror $python -c 'import setuptools; setuptools.setup()' --quiet \
    build_ext --build-lib "$build" --build-temp "$build"
GLOWCFG_NATIVE=$build $python -m pytest -p tests.native.other_build --quiet "$@"
