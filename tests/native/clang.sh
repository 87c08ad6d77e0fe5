#!/bin/sh
# Builds the C with Clang, with warnings as errors, and runs kernel tests against that build.
# It is not optimised, which takes a fraction of the time. As root on Debian, it installs a missing Clang.
# Usage: clang.sh PYTHON [PYTEST ARGUMENTS]
set -eu
python=$1 && shift
build=build/clang

if ! command -v clang > /dev/null; then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get > /dev/null; then
        echo "Clang is not on the PATH. On Debian, install it with: sudo apt-get install clang" >&2
        exit 1
    fi
    apt-get -qq update
    DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends clang > /dev/null
fi

CC=clang CFLAGS=-Werror GLOWCFG_OPTIMIZATION="${GLOWCFG_OPTIMIZATION:--O0 -g0}" \
    $python -c 'import setuptools; setuptools.setup()' --quiet build_ext --build-lib $build --build-temp $build
GLOWCFG_NATIVE=$build $python -m pytest -p tests.native.other_build --quiet "$@"
