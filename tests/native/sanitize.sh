#!/bin/sh
# The kernels under AddressSanitizer and UndefinedBehaviorSanitizer, and the pool under ThreadSanitizer.
# Usage: sanitize.sh PYTHON [PYTEST ARGUMENTS]
set -eu
python=$1 && shift
build=build/sanitized
checks="-fsanitize=address,undefined -fno-sanitize-recover=all"

mkdir -p $build
cc -O1 -g -fsanitize=thread -Wall -Wextra -Werror tests/native/pool_stress.c native/pool.c -o $build/pool_stress
setarch -R $build/pool_stress # ThreadSanitizer cannot place its shadow memory under wide address randomisation

GLOWCFG_OPTIMIZATION="-O0 -g" CFLAGS=$checks \
    $python -c 'import setuptools; setuptools.setup()' --quiet build_ext --build-lib $build --build-temp $build
GLOWCFG_NATIVE=$build ASAN_OPTIONS=detect_leaks=0 \
    LD_PRELOAD="$(cc -print-file-name=libasan.so) $(cc -print-file-name=libstdc++.so.6)" \
    setarch -R $python -m pytest -p tests.native.other_build --capture=sys --quiet "$@"
