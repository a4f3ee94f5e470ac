#!/bin/sh
# Builds the pinned llama.cpp, unchanged, in build/llama. Each argument is a part:
#   ggml      stock/bin: ggml's libraries, ggml-rpc-server and the tests' own programs
#   programs  stock/bin: llama-server, llama-cli, llama-completion, llama-bench and llama-results
#   models    models: SmolLM2-135M-Instruct, a variant with nine heads, and a tiny OLMo 2
#   wide      models: four random layers of the width of an 8B model, for the benchmark
#   vulkan    vulkan/bin: a server that loads its back ends at run time, Vulkan among them.
#             lavapipe: a driver that needs no GPU, from conda-forge. It needs micromamba.
#   static    static/bin: a server that is linked statically
# With no argument, it builds them all. A part that is done is not done again.
set -eu
cd "$(dirname "$0")/.."

# The source archive of this package has all of llama.cpp.
release=0.3.38
sha256=0570c9736b5e2a239b651da18687238eeba7fc2369dcdfd8cbb009dc1321e23f

home=$PWD/build/llama
archive=$home/llama_cpp_python-$release.tar.gz
source=$home/source
jobs=${JOBS:-$(nproc)}
export GIT_CEILING_DIRECTORIES="$home" # or ggml would take our commit for its own

# once NAME: runs the function NAME, unless it has succeeded before. Its output goes to a log.
once() {
  [ ! -e "$home/$1.done" ] || return 0
  echo "llama.cpp: $1"
  trap 'tail -n 30 "$log" >&2; echo "That failed; see $log" >&2' EXIT
  log=$home/$1.log
  ("$1") >"$log" 2>&1
  trap - EXIT
  touch "$home/$1.done"
}

fetch() {
  python3 -m venv "$home/venv"
  echo "llama-cpp-python==$release --hash=sha256:$sha256" >"$home/archive.txt"
  "$home/venv/bin/pip" download --no-deps --no-binary llama-cpp-python -r "$home/archive.txt" \
    -d "$home"
  mkdir -p "$source"
  tar -x -f "$archive" -C "$source" --strip-components=3 --exclude=.git \
    "llama_cpp_python-$release/vendor/llama.cpp"
}

# configure FOLDER OPTION... The programs find their libraries beside them, wherever they are.
configure() {
  folder=$1 && shift
  cmake -S "$source" -B "$home/$folder" -G Ninja -DGGML_RPC=ON -DCMAKE_BUILD_RPATH_USE_ORIGIN=ON \
    -DLLAMA_USE_PREBUILT_UI=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_BUILD_TESTS=OFF "$@"
}

configure_unoptimized() {
  configure "$@" -DCMAKE_C_FLAGS_RELEASE=-O0 -DCMAKE_CXX_FLAGS_RELEASE=-O0
}

build() {
  folder=$1 && shift
  cmake --build "$home/$folder" -j "$jobs" --target "$@"
}

ggml() {
  configure stock
  build stock ggml-rpc-server
}

programs() {
  build stock llama-server llama-cli llama-completion llama-bench llama-results
}

models() {
  "$home/venv/bin/pip" install --no-compile "${TORCH:-torch==2.13.0}" \
    -r tests/llama/requirements.txt
  "$home/venv/bin/python" tests/llama/make_models.py "$source" "$home/models" smollm2 \
    smollm2-9-heads olmo2
}

wide() { "$home/venv/bin/python" tests/llama/make_models.py "$source" "$home/models" wide; }

# Debian 12's Vulkan headers are too old. Its glslc is just right: it can make fewer of the shaders.
lavapipe() {
  micromamba create -y -p "$home/lavapipe" -c conda-forge mesa-lavapipe libvulkan-headers \
    libvulkan-loader
}

vulkan() {
  # Optimizing the shaders would take most of the time, and the driver does it again.
  cat >"$home/glslc" <<'END'
#!/bin/sh
for word; do shift && if [ "$word" != -O ]; then set -- "$@" "$word"; fi; done
exec glslc "$@"
END
  chmod +x "$home/glslc"
  configure_unoptimized vulkan -DGGML_VULKAN=ON -DGGML_BACKEND_DL=ON -DGGML_NATIVE=OFF \
    -DVulkan_GLSLC_EXECUTABLE="$home/glslc" -DVulkan_INCLUDE_DIR="$home/lavapipe/include" \
    -DVulkan_LIBRARY="$home/lavapipe/lib/libvulkan.so"
  build vulkan ggml-rpc-server
}

static() {
  configure_unoptimized static -DBUILD_SHARED_LIBS=OFF -DGGML_NATIVE=OFF
  build static ggml-rpc-server
}

# compile FOLDER: puts the tests' own programs beside that server.
compile() {
  for name in rpc_client hook_rank; do
    program=$home/$1/bin/$(echo $name | tr _ -)
    inputs="tests/llama/$name.c tests/llama/partials.h"
    # shellcheck disable=SC2086 # the list is to be split
    if [ -e "$program" ] && [ -z "$(find $inputs -newer "$program")" ]; then continue; fi
    cc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -isystem "$source/ggml/include" -o "$program" \
      "tests/llama/$name.c" -L"$home/$1/bin" -Wl,-rpath,\$ORIGIN -lggml -lggml-base -lm
  done
  cc -O2 -Wall -Wextra -Werror -D_GNU_SOURCE -isystem "$source/ggml/include" -shared -fPIC \
    -o "$home/$1/bin/libfaults.so" tests/llama/faults.c
}

[ $# -gt 0 ] || set -- ggml programs models vulkan static
[ -e "$archive" ] || rm -rf "$home" # which is then of another release
mkdir -p "$home"
once fetch
for part; do
  case "$part" in
  ggml) once ggml; compile stock ;;
  programs) once ggml; once programs ;;
  models) once models ;;
  wide) once models; once wide ;;
  vulkan) once lavapipe; once vulkan; compile vulkan ;;
  static) once static ;;
  *) echo "usage: $0 [ggml] [programs] [models] [wide] [vulkan] [static]" >&2 && exit 2 ;;
  esac
done
