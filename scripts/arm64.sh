#!/bin/sh
# Usage: arm64.sh [TEST]
#
# Builds for Arm64, and runs one unit test or all of them under qemu-user. The Arm64 libraries come
# from the system's Debian sources, and are unpacked under build/ without changing the system.
set -eu
cd "$(dirname "$0")/.."
test=${1:-}
root=$PWD/build/arm64-root

if [ ! -d "$root/usr" ]; then
  mkdir -p "$root/apt/lists/partial" "$root/debs"
  touch "$root/apt/status"
  set -- -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$root/apt" \
    -o Dir::State::status="$root/apt/status" -o Dir::Cache="$root/apt" -o APT::Sandbox::User=root
  apt-get "$@" update
  (cd "$root/debs" && apt-get "$@" download libjansson-dev libjansson4 libsodium-dev libsodium23 \
    libpopt-dev libpopt0 libisal-dev libisal2 libcmocka-dev libcmocka0 libcadical-dev \
    libxxhash-dev)
  for package in "$root"/debs/*.deb; do dpkg-deb -x "$package" "$root"; done
fi

libraries=$root/usr/lib/aarch64-linux-gnu
export PKG_CONFIG_LIBDIR="$libraries/pkgconfig" PKG_CONFIG_SYSROOT_DIR="$root"
cmake --preset release -B build/arm64 --log-level=WARNING -DRONDO_WERROR=ON -DRONDO_MPI=OFF \
  -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 \
  -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_PREFIX_PATH="$root/usr" \
  -DCMAKE_C_FLAGS="-isystem $root/usr/include" -DCMAKE_BUILD_RPATH="$libraries" \
  -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;/usr/aarch64-linux-gnu"
cmake --build build/arm64 --target "${test:-all}"
ctest --test-dir build/arm64 -R "^unit.$test" -j "$(nproc)" --no-tests=error --output-on-failure
