#!/bin/sh
# Builds the Python package as pip does, and adds the libraries that it links, in build/wheel.
set -eu
cd "$(dirname "$0")/.."

tools=build/wheel-tools
python3 -m venv $tools
$tools/bin/pip install -q auditwheel patchelf
rm -rf build/wheel $tools/plain
$tools/bin/pip wheel -q --no-deps --config-settings=build-dir=build/pip -w $tools/plain .
# libibverbs must be the machine's own, which knows its drivers; and MPI must be the program's own.
PATH=$PWD/$tools/bin:$PATH auditwheel repair --exclude libibverbs.so.1 --exclude 'libmpi*' \
  --exclude '*/librondo-pmpi-*' -w build/wheel $tools/plain/*.whl
