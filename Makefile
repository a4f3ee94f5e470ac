# A front for CMake that also installs missing packages. See README.md.
PREFIX ?= /usr/local
CMAKE_FLAGS ?=
BENCHES ?= cluster groups launch launch_checks cp short_calls loopback one_machine planning calls \
  mpi applications failures elections pytorch averages encryption threads decoding machine_limits \
  llama nccl
FUZZ_FLAGS ?= -max_total_time=30
TORCH ?= torch==2.13.0
JOBS ?= $(shell nproc)

.PHONY: all demo test sanitize races wheel venv frameworks mlx test-pytorch test-frameworks \
  test-setup test-programs test-install test-gpu test-llama test-nccl test-rdma test-neon \
  test-mpi5 fuzz lint format install package portability bench figures clean

all: build-release

build-%:
	@scripts/packages.sh build
	@cmake --preset $* --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build/$* -j $(JOBS)

packages-%:
	@scripts/packages.sh $*

demo: build-release
	build/release/bin/rondo run -t torus:3x3 -- build/release/bin/example-allreduce
	build/release/bin/rondo bench allreduce -t torus:3x3 --bytes 8,64KiB,4MiB
	@# A rank of this job is killed, which the exit status reports.
	build/release/bin/rondo run -t torus:3x3 --keep-going -- build/release/bin/example-survive; \
	  test $$? -eq 137

test: packages-test build-release
	ctest --test-dir build/release -j $(JOBS) --output-on-failure

# The same tests, with assertions, under AddressSanitizer and UndefinedBehaviorSanitizer.
sanitize: packages-test build-asan
	ctest --test-dir build/asan -j $(JOBS) --output-on-failure

# Random programs with threads, under ThreadSanitizer.
races: packages-test
	@cmake --preset tsan --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build/tsan -j $(JOBS) --target rondo_cli rank-script rank-leaving rank-groups \
	  rank-workers
	RONDO_BUILD=$(CURDIR)/build/tsan python3 -B tests/system/test_groups.py RandomPrograms LinksAndLocks
	RONDO_BUILD=$(CURDIR)/build/tsan python3 -B tests/system/test_leaving.py -k threads -k another_thread
	RONDO_BUILD=$(CURDIR)/build/tsan python3 -B tests/system/test_workers.py Threads

# The RDMA link, on soft-RoCE in two emulated machines. RDMA_TESTS=Short is a quick selection.
test-rdma: packages-rdma build-release
	scripts/guest.sh
	python3 -B tests/rdma/test_rdma.py -v $(RDMA_TESTS)

# The bits of the Arm64 kernels, under qemu-user.
test-neon: packages-arm64
	scripts/arm64.sh test_float_kernels

# The drop-in on the MPIs' newer releases, and on the standard ABI. It needs micromamba.
test-mpi5: packages-test
	scripts/mpi5.sh

# A wheel that carries its libraries.
wheel: packages-python
	scripts/wheel.sh

# That wheel beside PyTorch, in build/venv.
venv: wheel
	python3 -m venv build/venv
	build/venv/bin/pip install -q '$(TORCH)' -r tests/pytorch/requirements.txt
	build/venv/bin/pip install -q --force-reinstall build/wheel/*.whl

test-pytorch: packages-test venv
	build/venv/bin/mypy --strict --cache-dir build/mypy-venv python examples/pytorch \
	  bench/pytorch_rank.py bench/trainer_rank.py
	build/venv/bin/python -B -m unittest discover -v -s tests/pytorch

# Trainer, Accelerate, Lightning, DeepSpeed and MLX, also in build/venv.
frameworks: venv
	build/venv/bin/pip install -q '$(TORCH)' -r tests/frameworks/requirements.txt

# The back end on a GPU, which the ranks share. It fails without one.
test-gpu: frameworks
	build/venv/bin/python -B -m unittest discover -v -s tests/gpu

# Their plain scripts, on rondo. FRAMEWORK_TESTS='Trainer Lightning' selects by parts of names.
test-frameworks: packages-test frameworks
	build/venv/bin/python -B -m unittest discover -v -s tests/frameworks \
	  $(addprefix -k ,$(FRAMEWORK_TESTS))

# `rondo llama`, with the pinned llama.cpp in build/llama. It needs root and micromamba.
# LLAMA_TESTS selects by parts of names. Those that start with Ggml need only ggml.
GGML_ONLY = $(if $(filter-out Ggml%,$(or $(LLAMA_TESTS),all)),,ggml)
test-llama: packages-$(or $(GGML_ONLY),llama) build-release
	JOBS=$(JOBS) TORCH='$(TORCH)' scripts/llama.sh $(GGML_ONLY)
	python3 -B -m unittest discover -v -s tests/llama $(addprefix -k ,$(LLAMA_TESTS))

# The NCCL drop-in under its real clients, in build/nccl, on stand-ins for CUDA. It needs root.
# NCCL_TESTS selects by parts of names. Only those that start with Engine need more than PyTorch,
# and NCCL_CLIENTS=pytorch installs no more.
test-nccl: packages-test build-release wheel
	scripts/nccl.sh $(NCCL_CLIENTS)
	build/nccl/bin/python -B -m unittest discover -v -s tests/nccl $(addprefix -k ,$(NCCL_TESTS))

# `rondo setup`, on containers with the real managers of ports and firewalls. It needs root.
test-setup: packages-machines build-release
	scripts/machine-image.sh
	python3 -B tests/setup/test_setup.py
	python3 -B tests/setup/test_mending.py

# Ray and vLLM after `rondo setup`, in build/programs. vLLM's own requirements would bring CUDA.
test-programs: packages-machines wheel
	scripts/machine-image.sh
	python3 -m venv build/programs
	build/programs/bin/pip install -q '$(TORCH)'
	build/programs/bin/pip install -q --no-deps -r tests/setup/requirements.txt
	build/programs/bin/pip install -q --no-deps --force-reinstall build/wheel/*.whl
	build/programs/bin/python -B tests/setup/test_programs.py -v

# The manual's ways to install, and `make test`, in a fresh Debian system. It needs root.
test-install: packages-machines
	TORCH='$(TORCH)' python3 -B tests/install/test_fresh_system.py

fuzz: packages-fuzz
	@cmake --preset fuzz --log-level=WARNING $(CMAKE_FLAGS) >/dev/null
	@cmake --build build/fuzz -j $(JOBS) --target fuzzers
	scripts/fuzz.sh $(FUZZ_FLAGS)

lint: packages-lint build-release
	scripts/lint.sh

format:
	git ls-files -co --exclude-standard '*.c' '*.h' '*.cc' | xargs clang-format -i

install: build-release
	cmake --install build/release --prefix "$(PREFIX)"

package: packages-package build-release
	cd build/release && cpack && cpack --config CPackSourceConfig.cmake

# Another compiler, no MPI, and another processor.
portability: packages-portability build-clang
	ctest --test-dir build/clang -R '^unit' -j $(JOBS) --output-on-failure
	scripts/arm64.sh

# A peer of the benchmarks, in build/mlx. The link there leads to its headers and library.
mlx: packages-python
	python3 -m venv build/mlx
	build/mlx/bin/pip install -q 'mlx[cpu]==0.32.5'
	cd build/mlx && ln -sfn lib/python*/site-packages/mlx package

# Prints the tables, and keeps them in build/bench.md. It needs root.
bench: packages-bench build-release $(if $(filter cluster decoding,$(BENCHES)),mlx) \
  $(if $(filter pytorch,$(BENCHES)),frameworks)
	$(if $(filter llama,$(BENCHES)),TORCH='$(TORCH)' scripts/llama.sh programs wide)
	@bash -o pipefail -c 'for name in machine $(BENCHES); do \
	  python3 -B bench/$$name.py || exit; done | tee build/bench.md'

# Puts that run's tables and picture into the manual.
figures:
	python3 -B bench/figures.py build/bench.md

clean:
	rm -rf build
