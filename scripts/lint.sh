#!/bin/sh
# Runs the formatter, the linters and the type checker. Needs a configured build/release.
set -eu
cd "$(dirname "$0")/.."

files() { git ls-files -co --exclude-standard "$@"; }

files '*.c' '*.h' '*.cc' | xargs clang-format --dry-run --Werror
files '*.sh' .ci/run | xargs shellcheck
files '*.py' | xargs flake8
# make test-pytorch checks the types of what imports PyTorch.
files '*.py' '*.pyi' ':!tests' ':!python/rondo/torch' ':!python/_rondo_*.py' \
  ':!examples/pytorch' ':!bench/*_rank.py' | xargs -r mypy --strict --cache-dir build/mypy
# Those in tests/llama need llama.cpp's headers, and those in tests/nccl/runtime CUDA's.
files '*.c' ':!tests/llama' ':!tests/nccl/runtime' | xargs -P "$(nproc)" -n 1 clang-tidy --quiet \
  --extra-arg=-Wno-ignored-optimization-argument -p build/release 2>build/tidy.log
