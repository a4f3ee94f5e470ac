! The sum of whose.c, from Fortran.
subroutine fortran_sum() bind(c)
  use mpi
  integer :: values(8192), rank, code
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, code)
  values = rank + 1
  call MPI_Allreduce(MPI_IN_PLACE, values, 8192, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD, code)
  print '(a, i0, a)', 'sum ', values(8192), ' on Fortran'
end subroutine

#ifndef C_MAIN
program main
  use mpi
  interface
    subroutine fortran_sum() bind(c)
    end subroutine
  end interface
  integer :: code
  call MPI_Init(code)
  call fortran_sum()
  call MPI_Finalize(code)
end program
#endif
