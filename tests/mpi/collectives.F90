! Each collective of the drop-in's, from Fortran, against what it must give. Define F08 for
! `use mpi_f08` or HEADER for mpif.h; otherwise it has `use mpi`.
#ifdef F08
#define HANDLE(kind) type(kind)
#else
#define HANDLE(kind) integer
#endif

program collectives
#ifdef F08
  use mpi_f08
#elif !defined(HEADER)
  use mpi
#endif
  implicit none
#ifdef HEADER
  include 'mpif.h'
#endif
  integer, parameter :: n = 6000, most = 8
  HANDLE(MPI_Comm) :: world
  HANDLE(MPI_Datatype) :: precise
  integer :: rank, ranks, code, level, i, r, total
  integer :: counts(0:most), places(0:most), own(n), blocks(n, 0:most), traded(n, 0:most)
  integer(8) :: long(n)
  real(8) :: doubles(n), pairs(2, n)
  complex(8) :: waves(n), products(n)
  logical :: flags(n)

  call MPI_Init_thread(MPI_THREAD_FUNNELED, level, code)
  world = MPI_COMM_WORLD
  call MPI_Comm_rank(world, rank, code)
  call MPI_Comm_size(world, ranks, code)
  total = ranks * (ranks - 1) / 2
  call reductions()
  call moves()
  call MPI_Sendrecv_replace(own, n, MPI_INTEGER, mod(rank + 1, ranks), 0, &
                            mod(rank + ranks - 1, ranks), 0, world, MPI_STATUS_IGNORE, code)
  if (rank == 0) print '(a)', 'Fortran agrees'
  call MPI_Finalize(code)

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds .and. code == MPI_SUCCESS) return
    print '(a, a)', what, ' is wrong'
    error stop
  end subroutine

  subroutine reductions()
    doubles = rank
    call MPI_Allreduce(MPI_IN_PLACE, doubles, n, MPI_REAL8, MPI_SUM, world, code)
    call expect(all(doubles == total), 'a sum of REAL8')
    call MPI_Type_create_f90_real(12, 100, precise, code)
    call MPI_Allreduce(MPI_IN_PLACE, doubles, n, precise, MPI_SUM, world, code)
    call expect(all(doubles == total * ranks), 'a sum of a chosen precision')
    long = rank * 2_8**40
    call MPI_Allreduce(MPI_IN_PLACE, long, n, MPI_INTEGER8, MPI_MAX, world, code)
    call expect(all(long == (ranks - 1) * 2_8**40), 'a maximum of INTEGER8')
    waves = cmplx(rank, -1, 8)
    call MPI_Allreduce(MPI_IN_PLACE, waves, n, MPI_DOUBLE_COMPLEX, MPI_SUM, world, code)
    call expect(all(waves == cmplx(total, -ranks, 8)), 'a complex sum')
    waves = (0, 1)
    call MPI_Reduce(waves, products, n, MPI_COMPLEX16, MPI_PROD, 1, world, code)
    call expect(rank /= 1 .or. all(products == (0, 1)**ranks), 'a complex product')
    flags = [(mod(i, ranks + 1) == rank, i = 1, n)]
    call MPI_Allreduce(MPI_IN_PLACE, flags, n, MPI_LOGICAL, MPI_LOR, world, code)
    call expect(all(flags .eqv. [(mod(i, ranks + 1) < ranks, i = 1, n)]), 'a logical or')
    pairs(1, :) = abs(rank - 1)
    pairs(2, :) = rank
    call MPI_Allreduce(MPI_IN_PLACE, pairs, n, MPI_2DOUBLE_PRECISION, MPI_MINLOC, world, code)
    call expect(all(pairs(2, :) == 1), 'the place of a minimum')

    call fill_blocks()
    counts = n
    call MPI_Reduce_scatter(blocks, own, counts, MPI_INTEGER, MPI_SUM, world, code)
    call expect(all(own == 100 * total + ranks * rank), 'a reduce-scatter')
    call MPI_Reduce_scatter_block(blocks, own, n, MPI_INTEGER, MPI_MIN, world, code)
    call expect(all(own == rank), 'a reduce-scatter of blocks')
  end subroutine

  subroutine fill_blocks()
    do r = 0, ranks - 1
      blocks(:, r) = 100 * rank + r
    end do
  end subroutine

  ! Block r must begin with counts(r) times `first + r * step`, and be untouched after that.
  subroutine expect_blocks(first, step, what)
    integer, intent(in) :: first, step
    character(*), intent(in) :: what
    do r = 0, ranks - 1
      call expect(all(traded(:counts(r), r) == first + r * step), what)
      call expect(all(traded(counts(r) + 1:, r) == -1), what)
    end do
    traded = -1
  end subroutine

  subroutine moves()
    own = rank
    call MPI_Bcast(own, n, MPI_INTEGER, 1, world, code)
    call expect(all(own == 1), 'a broadcast')
    own = rank
    traded = -1
    call MPI_Allgather(own, n, MPI_INTEGER, traded, n, MPI_INTEGER, world, code)
    call expect_blocks(0, 1, 'an allgather')
    call MPI_Alltoall(blocks, n, MPI_INTEGER, traded, n, MPI_INTEGER, world, code)
    call expect_blocks(rank, 100, 'an all-to-all')
    call MPI_Gather(own, n, MPI_INTEGER, traded, n, MPI_INTEGER, 0, world, code)
    if (rank == 0) call expect_blocks(0, 1, 'a gather')
    call MPI_Scatter(blocks, n, MPI_INTEGER, own, n, MPI_INTEGER, 1, world, code)
    call expect(all(own == 100 + rank), 'a scatter')

    counts = [(n - r, r = 0, most)]
    places = [(n * r, r = 0, most)]
    call MPI_Allgatherv(own, n - rank, MPI_INTEGER, traded, counts, places, MPI_INTEGER, world, code)
    call expect_blocks(100, 1, 'an uneven allgather')
    call MPI_Gatherv(own, n - rank, MPI_INTEGER, traded, counts, places, MPI_INTEGER, 1, world, code)
    if (rank == 1) call expect_blocks(100, 1, 'an uneven gather')
    call MPI_Scatterv(blocks, counts, places, MPI_INTEGER, own, n - rank, MPI_INTEGER, 0, world, code)
    call expect(all(own(:n - rank) == rank) .and. all(own(n - rank + 1:) == 100 + rank), &
                'an uneven scatter')
    counts = counts - rank
    call MPI_Alltoallv(blocks, counts, places, MPI_INTEGER, traded, counts, places, MPI_INTEGER, &
                       world, code)
    call expect_blocks(rank, 100, 'an uneven all-to-all')
  end subroutine
end program
