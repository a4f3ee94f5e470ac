#!/bin/sh
# Runs the drop-in's differential tests on Open MPI 5 and MPICH 5, which it gets from conda-forge.
set -eu
cd "$(dirname "$0")/.."

home=$PWD/build/mpi5
mkdir -p "$home/bin"
for mpi in openmpi mpich; do
  [ -d "$home/$mpi" ] || micromamba create -q -y -p "$home/$mpi" -c conda-forge "$mpi=5" gfortran
done
ln -sf libfabric.so.1 "$home/mpich/lib/libfabric.so" # which its pkg-config module names

# The tests know the tools by Debian's names.
alias_for() { printf '#!/bin/sh\nexec %s "$@"\n' "$2" >"$home/bin/$1" && chmod +x "$home/bin/$1"; }
alias_for mpirun.openmpi "$home/openmpi/bin/mpirun"
alias_for mpiexec.hydra "$home/mpich/bin/mpiexec.hydra"
alias_for mpif90.openmpi "env OMPI_FC=gfortran $home/openmpi/bin/mpif90"
# MPICH's Fortran modules can be read only by the compiler that wrote them.
alias_for mpif90.mpich "env MPICH_FC=$home/mpich/bin/gfortran $home/mpich/bin/mpif90"
alias_for mpicc_abi "env MPICH_CC=cc $home/mpich/bin/mpicc_abi -Wl,-rpath,$home/mpich/lib"

cmake -S . -B "$home/build" -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=RelWithDebInfo \
  -DRONDO_MPI_MODULE_openmpi="$home/openmpi/lib/pkgconfig/ompi-c.pc" \
  -DRONDO_MPI_MODULE_mpich="$home/mpich/lib/pkgconfig/mpich.pc" >/dev/null
cmake --build "$home/build" --target rondo_cli rondo-pmpi-abi rondo-pmpi-openmpi rondo-pmpi-mpich \
  mpi-differential-openmpi mpi-differential-mpich mpi-meaning-openmpi mpi-meaning-mpich
PATH=$home/bin:$PATH RONDO_BUILD=$home/build python3 -B tests/system/test_mpi.py -v \
  -k Mpi.test_results -k Mpich.test_results -k promises -k fortran -k counts -k standard_abi
