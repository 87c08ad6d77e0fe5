#!/bin/sh
# Builds the portable kernels for aarch64 and runs their tests under emulation, on Debian 12.
# Needs gcc-aarch64-linux-gnu and qemu-user. An aarch64 Python is unpacked under build/, not installed.
# Usage: aarch64.sh PYTHON [PYTEST ARGUMENTS]
set -eu
host_python=$1 && shift
build=$PWD/build/aarch64
root=$build/root

if [ ! -d "$build/packages" ]; then
    mkdir -p "$build/apt/lists/partial" "$build/apt/archives/partial" && touch "$build/apt/status"
    apt="apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Debug::NoLocking=true
        -o Dir::State=$build/apt -o Dir::State::status=$build/apt/status -o Dir::Cache=$build/apt"
    $apt update
    $apt install --download-only --no-install-recommends python3.11 libpython3.11-dev libstdc++6
    for package in "$build"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$root"; done
    $host_python -m pip install --quiet --target "$build/packages" --python-version 3.11 --only-binary :all: \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        cffi filelock graphviz 'ml-dtypes!=0.7.0' numpy pytest PyYAML setuptools
fi

python="qemu-aarch64 -L $root $root/usr/bin/python3.11"
export PYTHONPATH="$build/packages" PYTHONHOME="$root/usr"
CFLAGS="-Werror -idirafter $root/usr/include" $python -c 'import setuptools; setuptools.setup()' --quiet \
    build_ext --build-lib "$build" --build-temp "$build"
GLOWCFG_NATIVE=$build $python -m pytest -p tests.native.other_build --quiet "$@"
