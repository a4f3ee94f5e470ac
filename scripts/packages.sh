#!/bin/sh
# Makes sure that the packages for one purpose, such as build or test, are there.
# Debian, Ubuntu and Fedora install what is missing; other systems are told what to install.
set -eu

# Each entry is DEBIAN:FEDORA:PROBE, with the package's two names. What only the tests and the
# benchmarks need has no name for Fedora, since they rely on Debian's layout. The probe is a command,
# a pkg-config module (pc=), a header (h=), a file (f=), one of clang's libraries (cc=), or a
# module (py=) or a header (pyh=) of Python.
build="gcc:gcc:cc libc6-dev:glibc-devel:h=stdio.h cmake:cmake:cmake ninja-build:ninja-build:ninja
  pkg-config:pkgconf-pkg-config:pkg-config python3:python3:python3
  libjansson-dev:jansson-devel:pc=jansson libsodium-dev:libsodium-devel:pc=libsodium
  libpopt-dev:popt-devel:pc=popt libisal-dev:isa-l-devel:pc=libisal
  libcmocka-dev:libcmocka-devel:pc=cmocka g++:gcc-c++:c++ libcadical-dev:cadical-devel:h=ccadical.h
  libibverbs-dev:rdma-core-devel:pc=libibverbs libxxhash-dev:xxhash-devel:h=xxhash.h"

# Fedora keeps each MPI in a folder of its own, off the PATH. The build looks there too.
fedora_openmpi=/usr/lib64/openmpi
openmpi_headers="libopenmpi-dev:openmpi-devel:pc=ompi-c"
openmpi="openmpi-bin:openmpi:mpirun.openmpi $openmpi_headers"
if [ -x $fedora_openmpi/bin/mpirun ]; then
  export PKG_CONFIG_PATH="${PKG_CONFIG_PATH:+$PKG_CONFIG_PATH:}$fedora_openmpi/lib/pkgconfig"
  openmpi=$openmpi_headers
fi
# A machine that has Open MPI gets its headers too, so that the build makes the drop-in.
if command -v mpirun.openmpi >/dev/null || [ -x $fedora_openmpi/bin/mpirun ]; then
  build="$build $openmpi_headers"
fi
mpi="$openmpi mpich::mpiexec.hydra libmpich-dev::pc=mpich"

python="python3-dev:python3-devel:pyh=Python.h python3-venv:python3-libs:py=ensurepip"
# Not the server, which would start at once; scripts/sshd.sh unpacks that.
ssh="openssh-client::ssh iputils-ping::ping libwrap0::f=/usr/share/doc/libwrap0"
# Some tests run the system's Python, whichever is first in the PATH.
test="python3-dev::f=/usr/bin/python3-config python3-venv::f=/usr/share/doc/python3-venv
  python3-numpy::f=/usr/lib/python3/dist-packages/numpy iproute2::ip nftables::nft $ssh
  netbase::f=/etc/protocols git::git locales::f=/usr/share/i18n/locales/tr_TR $mpi
  gfortran::gfortran hpcc::hpcc python3-mpi4py::f=/usr/lib/python3/dist-packages/mpi4py
  fish::fish tcsh::tcsh zsh::zsh"
machines="mmdebstrap::mmdebstrap systemd-container::systemd-nspawn"
rdma="qemu-system-x86::qemu-system-x86_64 busybox-static::f=/usr/share/doc/busybox-static cpio::cpio
  kmod::depmod iproute2::rdma ibverbs-providers::f=/etc/libibverbs.d/rxe.driver strace::strace"
vulkan="glslc::glslc spirv-headers::h=spirv/unified1/spirv.hpp"
fuzz="clang::clang libclang-rt-dev::cc=libclang_rt.fuzzer-$(uname -m).a"
lint="git::git clang-format::clang-format clang-tidy::clang-tidy shellcheck::shellcheck
  flake8::flake8 mypy::mypy"
arm64="g++-aarch64-linux-gnu::aarch64-linux-gnu-g++ qemu-user::qemu-aarch64"
peers="$mpi libgloo-dev::h=gloo/allreduce.h"

purpose=${1:-}
case "$purpose" in
build) wanted=$build ;;
test) wanted="$build $test" ;;
machines) wanted="$build $test $machines" ;;
python) wanted="$build $python" ;;
mlx) wanted="$build $python $openmpi" ;;
ggml) wanted="$build $test" ;;
llama) wanted="$build $test $vulkan curl::curl" ;;
rdma) wanted="$build $rdma" ;;
fuzz) wanted="$build $fuzz" ;;
lint) wanted="$build $python $lint $peers" ;;
package) wanted="$build $mpi dpkg::dpkg file::file" ;;
arm64) wanted="$build $arm64" ;;
portability) wanted="$build $arm64 clang::clang" ;;
bench) wanted="$build iproute2::ip iperf3::iperf3 rsync::rsync $ssh $peers quantum-espresso::pw.x
  gromacs::gmx_mpi quantum-espresso-data::f=/usr/share/espresso/pseudo" ;;
*) echo "usage: $0 PURPOSE" >&2 && exit 2 ;;
esac

# A package helps only if both the user's Python and the system's lack what it brings.
some_python_runs() {
  python3 -c "$@" 2>/dev/null || /usr/bin/python3 -c "$@" 2>/dev/null
}

present() {
  what=${1#*=}
  case "$1" in
  pc=*) pkg-config --exists "$what" 2>/dev/null ;;
  h=*) [ -e "/usr/include/$what" ] || [ -e "/usr/local/include/$what" ] ||
    echo "#include <$what>" | cc -E - >/dev/null 2>&1 ;;
  cc=*) [ -e "$(clang -print-file-name="$what" 2>/dev/null)" ] ;;
  f=*) [ -e "$what" ] ;;
  py=*) some_python_runs "import $what" ;;
  pyh=*) some_python_runs "import sysconfig; open(sysconfig.get_path('include') + '/$what')" ;;
  *) PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null ;;
  esac
}

debian='' fedora='' debian_only=''
for entry in $wanted; do
  IFS=: read -r debian_name fedora_name probe <<END
$entry
END
  case "$debian " in *" $debian_name "*) continue ;; esac
  present "$probe" && continue
  debian="$debian $debian_name"
  if [ -n "$fedora_name" ]; then
    fedora="$fedora $fedora_name"
  else
    debian_only="$debian_only $debian_name"
  fi
done
[ -n "$debian" ] || exit 0

fail() {
  echo "$1" >&2
  exit 1
}

as_root() {
  if [ "$(id -u)" -eq 0 ]; then "$@"; else sudo "$@"; fi
}

# Each family also packages the other's installer, so its presence alone says little.
is_fedora() {
  command -v dnf >/dev/null && { [ -e /etc/redhat-release ] || ! command -v apt-get >/dev/null; }
}

# shellcheck disable=SC2086 # the lists are to be split
if is_fedora; then
  [ -z "$debian_only" ] ||
    fail "The purpose '$purpose' needs Debian or Ubuntu, for these packages:$debian_only"
  echo "Installing missing packages:$fedora"
  as_root dnf install -q -y --setopt=install_weak_deps=False $fedora >/dev/null ||
    fail "That failed. As root, run: dnf install$fedora"
elif command -v apt-get >/dev/null; then
  echo "Installing missing packages:$debian"
  { as_root apt-get update -qq &&
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends $debian
  } >/dev/null || fail "That failed. As root, run: apt-get install$debian"
else
  fail "rondo needs these packages (Debian's names); install them and try again:$debian"
fi
