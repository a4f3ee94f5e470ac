#!/bin/sh
# Puts NCCL's clients and rondo's wheel in build/nccl, with a stand-in for CUDA's runtime.
# With the argument pytorch, it leaves out vLLM, SGLang and nccl4py.
set -eu
cd "$(dirname "$0")/.."

case "${1:-all}" in
all) lists="-r tests/nccl/requirements.txt -r tests/nccl/engines.txt" ;;
pytorch) lists="-r tests/nccl/requirements.txt" ;;
*) echo "usage: $0 [all|pytorch]" >&2 && exit 2 ;;
esac

home=build/nccl
[ -x $home/bin/pip ] || python3 -m venv $home
# shellcheck disable=SC2086 # the list is to be split
$home/bin/pip install -q --no-deps --no-compile $lists
$home/bin/pip install -q --no-deps --force-reinstall build/wheel/*.whl
driver=${RONDO_BUILD:-build/release}/lib/stand-in/libcuda.so.1
$home/bin/python -B tests/nccl/runtime/build.py "$driver"
